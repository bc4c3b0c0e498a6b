// The SDK's own functions list, read, change and copy our sessions.

import assert from "node:assert/strict";
import * as sdk from "@anthropic-ai/claude-agent-sdk";
import { bash, Case, call, ofType, say, success, system, test } from "./harness.js";

const thoughtful = { think: "SIGNED THOUGHT", say: "One." };

test("a session is listed, read, renamed and resumed", async () => {
  const run = new Case({ ...thoughtful, ...bash("echo hi") }, say("One."), say("Two."));
  run.write("CLAUDE.md", "Rules that are no prompt.");
  const streamed = await run.run({ title: "The title" }, "The first prompt");
  const [session, where] = [success(streamed).session_id, { dir: run.project }];

  const [info, ...others] = await sdk.listSessions(where);
  assert.deepEqual(
    [info.sessionId, info.customTitle, info.firstPrompt, info.cwd, others],
    [session, "The title", "The first prompt", run.project, []],
  );
  const stored = await sdk.getSessionMessages(session, where);
  const shown = streamed.filter(({ type }) => type === "assistant" || type === "user");
  assert.equal(
    stored
      .slice(1)
      .map(({ uuid }) => uuid)
      .join(),
    shown.map(({ uuid }) => uuid).join(),
  );

  await sdk.renameSession(session, "Renamed", where);
  await sdk.tagSession(session, "mine", where);
  assert.equal(success(await run.run({ resume: session })).session_id, session);
  const renamed = await sdk.getSessionInfo(session, where);
  assert.deepEqual([renamed?.customTitle, renamed?.tag], ["Renamed", "mine"]);
  assert.equal((await sdk.getSessionMessages(session, where)).length, stored.length + 2);
});

test("a fork by the SDK, and a resume at a message, keep history and thinking", async () => {
  const run = new Case(thoughtful, say("Two."), say("Three."), say("Four."));
  const first = await run.run({}, "FIRST");
  const session = success(first).session_id;
  await run.run({ resume: session }, "SECOND");

  const fork = (await sdk.forkSession(session, { dir: run.project })).sessionId;
  assert.equal(success(await run.run({ resume: fork })).session_id, fork);
  assert.match(run.sent(2), /FIRST.*SIGNED THOUGHT.*SECOND/);
  success(await run.run({ resume: session, resumeSessionAt: ofType("assistant", first).at(-1)?.uuid }));
  assert.ok(run.sent(3).includes("SIGNED THOUGHT") && !run.sent(3).includes("SECOND"));
});

test("a compacted session is read from its summary on, and its fork goes on from there", async () => {
  const long = say("A long answer. ".repeat(2000));
  const run = new Case(long, say("Short."), say("<summary>THE SUMMARY</summary>"), say("After."), say("Forked."));
  const conversation = run.converse();
  const session = success(await conversation.turn("First")).session_id;
  for (const prompt of ["Second", "/compact", "Third"]) success(await conversation.turn(prompt));
  await conversation.end();
  const stored = await sdk.getSessionMessages(session, { dir: run.project });
  assert.match(JSON.stringify(stored[0]), /THE SUMMARY/);
  assert.match(JSON.stringify(stored.slice(1)), /Short\..*Third.*After\./);
  success(await run.run({ resume: (await sdk.forkSession(session, { dir: run.project })).sessionId }));
  assert.match(run.sent(4), /THE SUMMARY.*After\./);
});

test("a subagent's messages are read", async () => {
  const run = new Case(call("Agent", { description: "A job", prompt: "THE JOB" }), say("Its report."), say("Done."));
  const messages = await run.run();
  const [session, [task]] = [success(messages).session_id, system("task_started", messages)];
  assert.deepEqual(await sdk.listSubagents(session, { dir: run.project }), [task.task_id]);
  const stored = await sdk.getSubagentMessages(session, task.task_id, { dir: run.project });
  assert.match(JSON.stringify(stored), /THE JOB.*Its report\./);
});

test("a session goes on from a store alone", async () => {
  const [run, sessionStore] = [new Case(thoughtful, say("Two.")), new sdk.InMemorySessionStore()];
  const session = success(await run.run({ sessionStore }, "FIRST")).session_id;
  await sdk.deleteSession(session, { dir: run.project });
  assert.equal(success(await run.run({ sessionStore, resume: session })).session_id, session);
  assert.match(run.sent(1), /FIRST.*SIGNED THOUGHT/);
  const stored = await sdk.getSessionMessages(session, { dir: run.project, sessionStore });
  assert.match(JSON.stringify(stored.at(-1)), /Two\./);
});
