/** A command in the background. */

import { type CallOptions, type Conversation, seconds } from "./conversation.js";
import { ClosedError, errorFor, NotFoundError } from "./errors.js";
import type { Feed, Output } from "./output.js";
import type { CommandResult } from "./results.js";

export interface WaitOptions {
  /** A regular expression, in Rust's syntax. The wait ends once new output matches it. */
  until?: string | RegExp;
  /** The longest wait, in seconds. */
  timeout?: number;
  /** Aborting it ends the wait, and leaves the job running. */
  signal?: AbortSignal;
}

export interface SendOptions extends WaitOptions {
  /** End the input after this. */
  eof?: boolean;
}

/** A command in the background. Disposing of it kills it; so does closing its `Leash`. */
export class Job implements AsyncDisposable {
  readonly #conversation: Conversation;
  readonly #feed: Feed | undefined;

  constructor(
    conversation: Conversation,
    readonly id: string,
    feed?: Feed,
  ) {
    this.#conversation = conversation;
    this.#feed = feed;
  }

  /** Waits for the end, `until` or `timeout`. The result has the output since the last one, and says if it is `running`. */
  wait({ timeout = Infinity, ...options }: WaitOptions = {}): Promise<CommandResult> {
    return this.#act({ ...options, action: "wait", timeout });
  }

  /** Sends input. Then it waits as `wait` does or, with neither `until` nor `timeout`, briefly for a reply. */
  send(input: string, options: SendOptions = {}): Promise<CommandResult> {
    const timeout = options.timeout ?? (options.until === undefined ? undefined : Infinity);
    return this.#act({ ...options, action: "send", input, timeout });
  }

  /** Ends the job's whole process tree. */
  kill(): Promise<CommandResult> {
    return this.#act({ action: "kill" });
  }

  /** All output as it comes, for one reader. It ends when the job does, and a later loop goes on where one stopped. */
  output({ signal }: CallOptions = {}): AsyncGenerator<Output, void> {
    if (!this.#feed)
      throw errorFor("invalid_input", "start the job with `stream: true` to read its output as it comes");
    return this.#feed.read(signal);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill().catch((error: unknown) => {
      if (!(error instanceof ClosedError || error instanceof NotFoundError)) throw error;
    });
  }

  async #act({ until, timeout, signal, ...rest }: SendOptions & { action: string; input?: string }) {
    const wait = { until: pattern(until), wait_secs: timeout === undefined ? undefined : seconds(timeout) };
    return this.#conversation.run("CommandResult", "job", { ...rest, ...wait, id: this.id }, signal);
  }
}

function pattern(until: string | RegExp | undefined): string | undefined {
  if (!(until instanceof RegExp)) return until;
  return `(?m${until.flags.replace(/[^is]/g, "")})${until.source}`;
}
