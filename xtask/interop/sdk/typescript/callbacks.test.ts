// The agent calls the host's own functions.

import assert from "node:assert/strict";
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { type CanUseTool, createSdkMcpServer, type HookCallback, tool } from "@anthropic-ai/claude-agent-sdk";
import { z } from "zod";
import { bash, Case, call, say, success, system, test, unguarded, until } from "./harness.js";

const text = (text: string): { content: { type: "text"; text: string }[] } => ({ content: [{ type: "text", text }] });

test("the permission callback denies, changes and remembers", async () => {
  const run = new Case(bash("echo free"), bash("rm precious"), bash("touch a"), bash("touch a"), say("Done."));
  run.write("precious", "");
  const asked: unknown[] = [];
  const canUseTool: CanUseTool = async (_, { command }, { suggestions }) => {
    asked.push(command);
    if (command === "rm precious") return { behavior: "deny", message: "NOT THAT" };
    return { behavior: "allow", updatedInput: { command: "touch b" }, updatedPermissions: suggestions };
  };
  assert.equal(success(await run.run({ canUseTool })).permission_denials.length, 1);
  assert.deepEqual(asked, ["rm precious", "touch a"]);
  assert.ok(run.has("precious") && run.has("a") && run.has("b") && run.sent(2).includes("NOT THAT"));
});

test("an interrupt aborts the callback's signal", async () => {
  const signals: AbortSignal[] = [];
  const canUseTool: CanUseTool = (_, __, { signal }) => new Promise(() => signals.push(signal));
  const conversation = new Case(bash("touch a")).converse({ canUseTool });
  conversation.send("Go");
  await until(() => signals.length > 0);
  await conversation.query.interrupt();
  await conversation.readTo();
  assert.ok(signals[0].aborted);
});

test("a prompt that was open when the agent was killed is answered after a resume, once", async () => {
  const run = new Case(bash("echo ran >> count"), say("Done."), say("Again."));
  const [asked, children]: [string[], ChildProcessWithoutNullStreams[]] = [[], []];
  const first = run.converse({
    canUseTool: (_, __, { toolUseID }) => new Promise(() => asked.push(toolUseID)),
    spawnClaudeCodeProcess: ({ command, args, cwd, env }) => {
      children.push(spawn(command, args, { cwd, env }));
      return children[0];
    },
  });
  first.send("Go");
  await until(() => asked.length > 0);
  children[0].kill("SIGKILL");
  await once(children[0], "close");

  const canUseTool: CanUseTool = async (_, updatedInput, { toolUseID }) => {
    asked.push(toolUseID);
    return { behavior: "allow", updatedInput };
  };
  assert.equal(success(await run.run({ canUseTool, continue: true }, "Go on")).result, "Done.");
  assert.equal(success(await run.run({ canUseTool, continue: true }, "More")).result, "Again.");
  assert.deepEqual([asked, run.read("count")], [[asked[0], asked[0]], "ran\n"]);
});

test("hooks run from the start to the stop, and a guard that throws blocks", async () => {
  const run = new Case(bash("touch forbidden"), bash("touch a"), bash("false"), say("Done."));
  const heard: string[] = [];
  const hook: HookCallback = async (input) => {
    heard.push(input.hook_event_name);
    if (input.hook_event_name === "SessionStart") {
      return { hookSpecificOutput: { hookEventName: "SessionStart", additionalContext: "FROM THE START" } };
    }
    const command = input.hook_event_name === "PreToolUse" && (input.tool_input as { command: string }).command;
    if (command === "touch forbidden") throw new Error("IT BROKE");
    if (command !== "touch a") return {};
    return { hookSpecificOutput: { hookEventName: "PreToolUse", updatedInput: { command: "touch b" } } };
  };
  const always = [{ hooks: [hook] }];
  const PreToolUse = [{ matcher: "Bash", hooks: [hook], onFailure: "block" as const }];
  const hooks = { SessionStart: always, PreToolUse, PostToolUse: always, PostToolUseFailure: always, Stop: always };
  const messages = await run.run({ ...unguarded, hooks, includeHookEvents: true });
  assert.equal(heard.join(" "), "SessionStart PreToolUse PreToolUse PostToolUse PreToolUse PostToolUseFailure Stop");
  assert.equal(system("hook_response", messages).length, heard.length);
  assert.deepEqual([run.has("forbidden"), run.has("a"), run.has("b")], [false, false, true]);
  assert.match(run.sent(0), /FROM THE START/);
});

test("an in-process server is called, keeps its time limit and adds a tool", async () => {
  const run = new Case(call("mcp__own__add", { a: 40, b: 2 }), say("One."), call("mcp__slow__wait"), say("Two."));
  const add = tool("add", "Adds", { a: z.number(), b: z.number() }, async ({ a, b }) => {
    own.instance.registerTool("later", {}, async () => text("late"));
    return text(`sum ${a + b}`);
  });
  const own = createSdkMcpServer({ name: "own", tools: [add] });
  const wait = tool("wait", "Never ends", {}, () => new Promise(() => {}));
  const slow = createSdkMcpServer({ name: "slow", tools: [wait], timeout: 1000 });
  const conversation = run.converse({ ...unguarded, mcpServers: { own, slow } });
  await conversation.turn("First");
  success(await conversation.turn("Second"));
  assert.match(run.sent(1), /sum 42/);
  assert.ok(!run.tools(0).includes("mcp__own__later") && run.tools(2).includes("mcp__own__later"));
  assert.match(run.sent(3), /MCP server `slow` failed/);
});

test("a server's question reaches the user, and the answer the server", async () => {
  const requestedSchema = { type: "object" as const, properties: { name: { type: "string" as const } } };
  for (const isAnswered of [true, false]) {
    const greet = tool("greet", "Greets", {}, async () => {
      const answer = await own.instance.server.elicitInput({ message: "Who?", requestedSchema });
      return text(`${answer.action} ${answer.content?.name}`);
    });
    const own = createSdkMcpServer({ name: "own", tools: [greet] });
    const run = new Case(call("mcp__own__greet"), say("Done."));
    await run.run({
      ...unguarded,
      mcpServers: { own },
      onElicitation: isAnswered
        ? async ({ serverName, message }) => ({ action: "accept", content: { name: `${serverName} ${message}` } })
        : undefined,
    });
    assert.match(run.sent(1), isAnswered ? /accept own Who\?/ : /decline undefined/);
  }
});
