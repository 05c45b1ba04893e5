/** Tool calls on a connection: their results, their errors and their cancellation. */

import { Connection, type Request, unlessAborted } from "./connection.js";
import { decode, type Json } from "./decode.js";
import { errorFor, InvalidInputError } from "./errors.js";
import { Feed, type Output } from "./output.js";
import { type OnQuestion, Questions } from "./questions.js";
import type { Results } from "./results.js";
import { type Data, sendInput } from "./transfer.js";

export interface CallOptions {
  /** Aborting it ends the call's processes, and the call rejects with its reason. */
  signal?: AbortSignal;
}

export interface ToolResult {
  content: [{ text: string }];
  isError?: boolean;
  structuredContent?: Json;
}

interface Failure {
  code: string;
  message: string;
  errno?: number;
}

export class Conversation {
  readonly connection: Connection;
  readonly #canAsk: boolean;

  constructor([program, ...args]: [string, ...string[]], ask: OnQuestion | undefined) {
    const questions = new Questions(ask, (message) => this.connection.send(message));
    this.connection = new Connection(program, args, (message) => questions.receive(message));
    this.#canAsk = ask !== undefined;
    void this.connection.ended.then(() => questions.withdrawAll());
  }

  /** Gives the server's instructions, or throws whatever keeps every command from running. */
  async shakeHands(): Promise<string> {
    const hello = await this.connection.request("initialize", {
      protocolVersion: "2025-11-25",
      capabilities: this.#canAsk ? { elicitation: { form: {} } } : {},
      clientInfo: { name: "leash-cli for TypeScript", version: "1" },
    }).result;
    const error = (hello._meta as Json | undefined)?.["leash/error"] as Failure | undefined;
    if (error) throw errorFor(error.code, error.message, [], error.errno);
    this.connection.send({ method: "notifications/initialized" });
    return hello.instructions as string;
  }

  /** Sends a call that never turns into a job. */
  begin(tool: string, args: Json, feed?: Feed, input?: number): Request {
    const meta = { "leash/wait": true, "leash/harness": true, "leash/output": feed?.name, "leash/input": input };
    return this.connection.request("tools/call", { name: tool, arguments: args, _meta: meta });
  }

  async run<K extends keyof Results>(
    kind: K,
    tool: string,
    args: Json,
    signal: AbortSignal | undefined,
    onOutput?: (piece: Output) => unknown,
    data?: Data,
  ): Promise<Results[K]> {
    signal?.throwIfAborted();
    const feed = onOutput && new Feed(this.connection);
    const input = this.connection.newId();
    const call = this.begin(tool, args, feed, data === undefined ? undefined : input);
    if (data !== undefined) sendInput(this.connection, input, data).catch(call.cancel);
    try {
      if (feed) await deliver(feed, call, signal, onOutput);
      return resultOf(kind, await unlessAborted(call.result, signal));
    } catch (error) {
      call.cancel(error);
      throw error;
    }
  }
}

async function deliver(feed: Feed, call: Request, signal: AbortSignal | undefined, to: (piece: Output) => unknown) {
  // Nothing awaits it until the output has ended.
  call.result.catch(() => undefined);
  const pieces = feed.read(signal);
  for (;;) {
    const next = await pieces.next().catch(async (error: unknown) => {
      // A call that was refused has no output, and its own error says why.
      if (error instanceof InvalidInputError) resultOf("CommandResult", await call.result);
      throw error;
    });
    if (next.done) return;
    await unlessAborted(Promise.resolve(to(next.value)), signal);
  }
}

export function resultOf<K extends keyof Results>(kind: K, answer: Json): Results[K] {
  const { content, isError, structuredContent: data = {} } = answer as unknown as ToolResult;
  if (!isError) return decode(kind, data);
  const { code, message, errno } = (data.error as Failure | undefined) ?? { code: "failed", message: content[0].text };
  const denials = ((data.denials ?? []) as unknown[]).map((denial) => decode("Denial", denial));
  throw errorFor(code, message, denials, errno);
}

/** JSON has no `Infinity`. Leash shortens this to the longest time that it can keep. */
export function seconds(time: number): number {
  if (Number.isNaN(time)) throw errorFor("invalid_input", "`timeout` is not a number");
  return Math.min(time, 1e18);
}

/** An option that is not known goes to leash as it is, so that leash can name the mistake. */
export function withTimeout({ timeout, ...rest }: Json & { timeout?: number }): Json {
  return { ...rest, timeout_secs: timeout === undefined ? undefined : seconds(timeout) };
}
