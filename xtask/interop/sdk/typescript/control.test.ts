// A query steers a running agent.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { bash, Case, call, ofType, say, success, system, test, unguarded, until, variable } from "./harness.js";

test("many turns, with changes of model, thinking and mode", async () => {
  const write = call("Write", { file_path: "a", content: "x" });
  const run = new Case(write, say("Denied."), write, say("Written."));
  const conversation = run.converse({ agents: { critic: { description: "Finds fault", prompt: "Find fault" } } });
  const { query } = conversation;
  assert.ok((await query.supportedCommands()).some((command) => command.name === "compact"));
  assert.ok((await query.supportedAgents()).some((agent) => agent.name === "critic"));
  assert.ok((await query.supportedModels()).some((model) => model.value.startsWith("claude-haiku-4-5")));
  assert.equal(system("permission_denied", await conversation.turn("FIRST"))[0].tool_name, "Write");

  await query.setModel("claude-haiku-4-5");
  await query.setMaxThinkingTokens(3000);
  await query.setPermissionMode("acceptEdits");
  await assert.rejects(query.applyFlagSettings({ model: "opus", hooks: {} }), /hooks/);
  assert.deepEqual(await query.reinitialize(), await query.initializationResult());
  assert.equal(success(await conversation.turn("Second")).result, "Written.");
  const usage = await query.getContextUsage();
  await conversation.end();
  assert.ok(run.has("a") && run.sent(2).includes("FIRST") && usage.totalTokens > 0);
  assert.deepEqual(
    [usage.model, run.request(2).thinking],
    [run.request(2).model, { type: "enabled", budget_tokens: 3000 }],
  );
});

test("a message joins the running turn", async () => {
  const run = new Case(bash("touch started; until [ -e go ]; do sleep 0.05; done"), say("Both done."));
  const [conversation, uuids] = [run.converse(unguarded), [randomUUID(), randomUUID()]];
  conversation.send("Start", { uuid: uuids[0] });
  await until(() => run.has("started"));
  conversation.send("AND THIS", { uuid: uuids[1] });
  // The first may overtake the message, which the SDK takes from a stream. The second cannot.
  await conversation.query.mcpServerStatus();
  await conversation.query.mcpServerStatus();
  run.write("go", "");
  assert.deepEqual(success(await conversation.readTo()).user_message_uuids, uuids);
  assert.match(run.sent(1), /AND THIS/);
});

test("an interrupt ends the turn and not the session", async () => {
  const run = new Case({ hang: true }, say("Again."));
  const conversation = run.converse();
  conversation.send("Go");
  await until(() => run.has("../requests.jsonl"));
  assert.deepEqual(await conversation.query.interrupt(), { still_queued: [] });
  assert.equal(ofType("result", await conversation.readTo())[0].terminal_reason, "aborted_streaming");
  assert.equal(success(await conversation.turn("Again")).result, "Again.");
});

test("a subagent is stopped, and the turn goes on", async () => {
  const job = call("Agent", { description: "A job", prompt: "THE JOB" });
  const conversation = new Case(job, { hang: true, when: "THE JOB" }, say("Done without it.")).converse();
  conversation.send("Go");
  const [task] = system("task_started", await conversation.readTo("task_started"));
  await conversation.query.stopTask(task.task_id);
  const messages = await conversation.readTo();
  assert.equal(system("task_notification", messages)[0].status, "stopped");
  assert.equal(success(messages).result, "Done without it.");
});

test("an external server is listed, toggled and reconnected", async () => {
  const run = new Case(call("mcp__sh__ping"), say("One."), say("Two."));
  const sh = { command: "sh", args: [join(variable("REPOSITORY"), "crates/cli/tests/e2e/mcp/server.sh"), "sh"] };
  const conversation = run.converse({ mcpServers: { sh }, allowedTools: ["mcp__sh"] });
  const status = async (): Promise<string> => (await conversation.query.mcpServerStatus())[0].status;
  await conversation.turn("First");
  const first = run.read("sh.pid");
  await conversation.query.reconnectMcpServer("sh");
  assert.ok((await status()) === "connected" && run.read("sh.pid") !== first);
  await conversation.query.toggleMcpServer("sh", false);
  assert.equal(await status(), "disabled");
  await conversation.turn("Second");
  assert.ok(run.sent(1).includes("pong from sh") && !run.tools(2).includes("mcp__sh__ping"));
});

test("an abort ends the agent and its command, and the session can be resumed", async () => {
  const run = new Case(bash("echo $$ > pid.new; mv pid.new pid; exec sleep 600"), say("Resumed."));
  const abortController = new AbortController();
  const running = run.run({ ...unguarded, abortController }, "THE TASK");
  await until(() => run.has("pid"));
  abortController.abort();
  await assert.rejects(running);
  await until(() => spawnSync("sh", ["-c", "kill -0 $(cat pid)"], { cwd: run.project }).status !== 0);
  success(await run.run({ continue: true, forkSession: true }));
  assert.match(run.sent(1), /THE TASK/);
});

test("flag settings allow a call, and its file is rewound", async () => {
  const run = new Case(bash("echo x > made"), say("Done."));
  const [conversation, uuid] = [run.converse({ enableFileCheckpointing: true }), randomUUID()];
  await conversation.query.applyFlagSettings({ permissions: { allow: ["Bash", "Edit"] } });
  conversation.send("Go", { uuid });
  success(await conversation.readTo());
  const preview = await conversation.query.rewindFiles(uuid, { dryRun: true });
  assert.deepEqual([preview.canRewind, preview.deletions, run.has("made")], [true, 1, true]);
  await conversation.query.rewindFiles(uuid);
  await conversation.end();
  assert.ok(!run.has("made"));
});
