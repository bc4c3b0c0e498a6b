// Options become requests, and our output becomes the SDK's messages.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bash, Case, call, ofType, say, success, system, test, unguarded, variable } from "./harness.js";

test("the example in the manual", async () => {
  const run = new Case(call("Write", { file_path: "fixed.txt", content: "x" }), say("The test passes."));
  const example = fileURLToPath(new URL("example.js", import.meta.url));
  assert.equal(execFileSync("node", [example], { cwd: run.project, env: run.env }).toString(), "The test passes.\n");
  assert.ok(run.has("fixed.txt"));
});

test("the GitHub action's inputs in the manual, passed on as the action does", async () => {
  const manual = readFileSync(join(variable("REPOSITORY"), "docs/sdks.md"), "utf8");
  const input = (name: string): string => manual.match(new RegExp(`^ +${name}: (.*)$`, "m"))?.[1] ?? assert.fail(name);
  const flags = input("claude_args").split(/(?:^| )--/);
  const extraArgs = Object.fromEntries(flags.slice(1).map((flag) => [flag.split(" ")[0], flag.split(" ")[1] ?? null]));
  const run = new Case(bash("touch allowed"), say("Reviewed."));
  run.write(".claude/settings.json", JSON.stringify({ permissions: { allow: ["Bash(touch *)"] } }));
  run.write(".claude/commands/review.md", "REVIEW $0");
  const conversation = run.converse({
    pathToClaudeCodeExecutable: input("path_to_claude_code_executable").replace(
      "/usr/local/bin/agent",
      variable("AGENT"),
    ),
    systemPrompt: { type: "preset", preset: "claude_code" },
    settingSources: ["user", "project", "local"],
    allowedTools: ["LS", "Read"],
    extraArgs,
  });
  const content = ["The context of the event", "/review 12"].map((text) => ({ type: "text" as const, text }));
  conversation.send("", { message: { role: "user", content } });
  const messages = await conversation.readTo();
  assert.equal(success(messages).session_id, system("init", messages)[0].session_id);
  assert.ok(success(messages).num_turns <= Number(extraArgs["max-turns"]) && run.has("allowed"));
  assert.match(run.sent(0), /The context of the event.*REVIEW 12/);
});

test("options reach the request, whether as flags or in initialize", async () => {
  for (const delivery of ["argv", "initialize"] as const) {
    const run = new Case(say("Done."));
    for (const name of ["one", "two"]) run.write(`${name}/skills/lint/SKILL.md`, "---\ndescription: Lints\n---\nLint.");
    const errors: string[] = [];
    const messages = await run.run({
      settings: { model: "sonnet", permissions: { deny: ["Grep"] } },
      settingsDelivery: delivery,
      plugins: [
        { type: "local", path: "one" },
        { type: "local", path: "two", skipMcpDiscovery: true },
      ],
      pluginDelivery: delivery,
      mcpServers: {
        sh: { command: "sh", args: [join(variable("REPOSITORY"), "crates/cli/tests/e2e/mcp/server.sh"), "sh"] },
      },
      mcpServersDelivery: delivery,
      managedSettings: { permissions: { deny: ["Glob"] } },
      systemPrompt: ["PART ONE", "PART TWO"],
      tools: ["Read", "Grep", "Glob"],
      fallbackModel: "haiku",
      effort: "low",
      thinking: { type: "adaptive", display: "summarized" },
      maxTurns: 3,
      maxBudgetUsd: 5,
      taskBudget: { total: 50_000 },
      additionalDirectories: [variable("CASES")],
      permissionMode: "dontAsk",
      permissionPrompts: "none",
      settingSources: [],
      strictMcpConfig: true,
      persistSession: false,
      debugFile: join(run.project, "debug.log"),
      stderr: (text) => errors.push(text),
    });
    const [request, [init]] = [run.request(0), system("init", messages)];
    assert.equal(success(messages).result, "Done.");
    assert.match(request.model, /sonnet/);
    assert.equal(request.system?.[0].text, "PART ONE\n\nPART TWO");
    assert.deepEqual(request.thinking, { type: "adaptive", display: "summarized" });
    assert.equal(
      run
        .tools(0)
        .filter((name) => !name.startsWith("mcp__"))
        .join(),
      "Read",
    );
    assert.deepEqual(init.skills, ["one:lint", "two:lint"]);
    assert.deepEqual(init.mcp_servers, [{ name: "sh", status: "connected" }]);
    assert.deepEqual([errors, run.has("debug.log")], [[], true]);
  }
});

test("an option that must not be ignored stops the run with its name", async () => {
  await assert.rejects(new Case().run({ toolAliases: { Bash: "mcp__remote__bash" } }), /toolAliases/);
});

test("partial messages and structured output", async () => {
  const run = new Case({ ...say("Counting them."), ...call("StructuredOutput", { n: 3 }) });
  const outputFormat = { type: "json_schema" as const, schema: { type: "object", required: ["n"] } };
  const messages = await run.run({ includePartialMessages: true, outputFormat });
  const deltas = ofType("stream_event", messages).map(({ event }) =>
    event.type === "content_block_delta" && event.delta.type === "text_delta" ? event.delta.text : "",
  );
  assert.deepEqual([deltas.join(""), success(messages).structured_output], ["Counting them.", { n: 3 }]);
});

test("a failure of the API is a result and then an exception", async () => {
  const conversation = new Case({ error: 400 }).converse();
  const messages = await conversation.turn("Go");
  assert.deepEqual(
    [ofType("assistant", messages)[0].error, ofType("result", messages)[0].is_error],
    ["invalid_request", true],
  );
  await assert.rejects(conversation.end(), /As scripted/);
});

test("an agent from the options runs the main conversation", async () => {
  const run = new Case(say("Done."));
  const agents = { critic: { description: "Finds fault", prompt: "FIND FAULT", tools: ["Read"] } };
  success(await run.run({ agents, agent: "critic", ...unguarded }));
  assert.deepEqual([run.request(0).system?.[0].text, run.tools(0)], ["FIND FAULT", ["Read"]]);
});

test("a suggestion follows the result", async () => {
  const run = new Case(say("Fixed."), { ...say("Run the tests"), when: "haiku" });
  const messages = await run.run({ promptSuggestions: true });
  assert.equal(ofType("prompt_suggestion", messages)[0].suggestion, "Run the tests");
});

test("a prompt that was cut inside an emoji", async () => {
  const run = new Case(say("Done."));
  success(await run.run({}, "Crab 🦀".slice(0, -1)));
  assert.match(run.sent(0), /Crab \ufffd/);
});
