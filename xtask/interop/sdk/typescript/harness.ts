// One test's folder, its scripted replies, and the requests that the model was sent.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { PassThrough } from "node:stream";
import { test as nodeTest, type TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import { type Options, type Query, query, type SDKMessage, type SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";

type Step = Record<string, unknown>;
type Request = { model: string; messages: unknown[]; system?: { text: string }[]; tools?: { name: string }[] } & Step;
type Message<Type> = Extract<SDKMessage, { type: Type }>;

export const variable = (name: string): string => process.env[name] ?? assert.fail(`${name} is not set`);
export const say = (text: string): Step => ({ say: text });
export const call = (tool: string, input: Step = {}): Step => ({ call: tool, input });
export const bash = (command: string): Step => call("Bash", { command });
export const unguarded: Options = { permissionMode: "bypassPermissions", allowDangerouslySkipPermissions: true };

const open: Query[] = [];

/** A test that cannot hang, and whose agents end with it. */
export function test(name: string, body: () => Promise<void>): void {
  nodeTest(name, { timeout: 300_000 }, (context: TestContext) => {
    context.after(() => {
      for (const running of open.splice(0)) running.close();
    });
    return body();
  });
}

export function ofType<Type extends SDKMessage["type"]>(type: Type, messages: SDKMessage[]): Message<Type>[] {
  return messages.filter((message): message is Message<Type> => message.type === type);
}

export function system<Subtype extends Message<"system">["subtype"]>(
  subtype: Subtype,
  messages: SDKMessage[],
): Extract<Message<"system">, { subtype: Subtype }>[] {
  type Wanted = Extract<Message<"system">, { subtype: Subtype }>;
  return ofType("system", messages).filter((message): message is Wanted => message.subtype === subtype);
}

/** The one result, which must be a success. */
export function success(messages: SDKMessage[]): Extract<Message<"result">, { subtype: "success" }> {
  const [result, ...more] = ofType("result", messages);
  assert.ok(result.subtype === "success" && !result.is_error && more.length === 0, JSON.stringify(result));
  return result;
}

export async function until(condition: () => boolean): Promise<void> {
  const deadline = Date.now() + 120_000;
  while (!condition()) {
    assert.ok(Date.now() < deadline, "the condition never held");
    await setTimeout(10);
  }
}

/** A query whose input stays open. */
export class Conversation {
  private readonly input = new PassThrough({ objectMode: true });
  readonly query: Query;

  constructor(options: Options) {
    this.query = query({ prompt: this.input, options });
    open.push(this.query);
  }

  send(content: string, more: Partial<SDKUserMessage> = {}): void {
    this.input.write({ type: "user", message: { role: "user", content }, parent_tool_use_id: null, ...more });
  }

  /** The messages up to the first of this type or subtype. */
  async readTo(kind = "result"): Promise<SDKMessage[]> {
    const messages: SDKMessage[] = [];
    for (;;) {
      const { done, value } = await this.query.next();
      assert.ok(!done, `the output ended before a ${kind}`);
      messages.push(value);
      if (value.type === kind || ("subtype" in value && value.subtype === kind)) return messages;
    }
  }

  turn(content: string): Promise<SDKMessage[]> {
    this.send(content);
    return this.readTo();
  }

  /** Ends the input, and waits for the agent to end. */
  async end(): Promise<void> {
    this.input.end();
    while (!(await this.query.next()).done);
  }
}

export class Case {
  private readonly folder = mkdtempSync(join(variable("CASES"), "ts"));
  readonly project = join(this.folder, "project");
  readonly env = {
    ...process.env,
    ANTHROPIC_CUSTOM_HEADERS: `x-case: ${basename(this.folder)}`,
    MCP_TIMEOUT: "170000",
  };

  constructor(...steps: Step[]) {
    mkdirSync(this.project);
    writeFileSync(join(this.folder, "script.json"), JSON.stringify(steps));
  }

  options(chosen: Options): Options {
    return { pathToClaudeCodeExecutable: variable("AGENT"), cwd: this.project, env: this.env, ...chosen };
  }

  converse(chosen: Options = {}): Conversation {
    return new Conversation(this.options(chosen));
  }

  async run(chosen: Options = {}, prompt = "Go"): Promise<SDKMessage[]> {
    const [running, messages] = [query({ prompt, options: this.options(chosen) }), [] as SDKMessage[]];
    open.push(running);
    for await (const message of running) messages.push(message);
    return messages;
  }

  write(name: string, text: string): void {
    mkdirSync(dirname(join(this.project, name)), { recursive: true });
    writeFileSync(join(this.project, name), text);
  }

  read(name: string): string {
    return readFileSync(join(this.project, name), "utf8");
  }

  has(name: string): boolean {
    return existsSync(join(this.project, name));
  }

  request(index: number): Request {
    return JSON.parse(this.read("../requests.jsonl").split("\n")[index]);
  }

  /** The messages of a request, as text to search. */
  sent(index: number): string {
    return JSON.stringify(this.request(index).messages);
  }

  tools(index: number): string[] {
    return (this.request(index).tools ?? []).map((tool) => tool.name);
  }
}
