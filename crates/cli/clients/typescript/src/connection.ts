/** One `leash-cli mcp` process, and JSON-RPC with it. */

import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { basename } from "node:path";
import type { Readable, Writable } from "node:stream";

import type { Json } from "./decode.js";
import { errorFor, type LeashError } from "./errors.js";

/** How long the process has to end its jobs. After that it is killed, and its commands end with it. */
const EXIT_WAIT_MS = 15_000;

export interface Message {
  id?: number;
  method?: string;
  params?: Json;
  result?: Json;
  error?: { message: string };
}

export interface Request {
  result: Promise<Json>;
  /** Ends the request's processes and rejects `result`, unless it is over. */
  cancel: (reason: unknown) => void;
}

export class Connection {
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #pending = new Map<number, { resolve: (result: Json) => void; reject: (reason: unknown) => void }>();
  readonly #onMessage: (message: Message) => void;
  /** Settles when the process is gone. */
  readonly ended: Promise<void>;
  #closed: LeashError | undefined;
  #lastId = 0;
  #partial = "";
  #silentTurns = 0;

  /** `onMessage` gets the server's own requests and notifications. */
  constructor(binary: string, args: string[], onMessage: (message: Message) => void) {
    this.#onMessage = onMessage;
    try {
      // In a session of its own, Ctrl-C reaches only this program. The process ends when its input does.
      this.#child = spawn(binary, args, { stdio: ["pipe", "pipe", "inherit"], detached: true });
    } catch (error) {
      throw errorFor("invalid_input", `cannot start ${binary}: ${String(error)}`);
    }
    this.ended = new Promise((resolve) => {
      this.#child.on("error", (error) => {
        const advice = "install this platform's package, or name the binary in LEASH_CLI";
        this.#closed ??= errorFor("not_found", `cannot start ${binary} (${error.message}); ${advice}`);
      });
      this.#child.on("close", (code, signal) => {
        this.#closed ??= errorFor("closed", `${basename(binary)} has ended, with status ${String(signal ?? code)}`);
        for (const { reject } of this.#pending.values()) reject(this.#closed);
        this.#pending.clear();
        resolve();
      });
    });
    // If the process is gone, `close` says so.
    this.#child.stdin.on("error", () => undefined);
    this.#child.stdout.setEncoding("utf8").on("data", (text: string) => this.#read(text));
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  newId(): number {
    return ++this.#lastId;
  }

  request(method: string, params: Json): Request {
    if (this.#closed) throw this.#closed;
    const id = this.newId();
    this.send({ id, method, params });
    const result = new Promise<Json>((resolve, reject) => this.#pending.set(id, { resolve, reject }));
    this.#holdProgram();
    return { result, cancel: (reason) => this.#cancel(id, reason) };
  }

  send(message: Message): void {
    let line;
    try {
      line = JSON.stringify({ jsonrpc: "2.0", ...message });
    } catch (error) {
      throw errorFor("invalid_input", `the arguments are not JSON: ${String(error)}`);
    }
    if (this.#child.stdin.writable) this.#child.stdin.write(line + "\n");
  }

  /** Has the process end, and waits until nothing is left running. */
  async close(): Promise<void> {
    this.#closed ??= errorFor("closed", "this Leash is closed");
    for (const id of this.#pending.keys()) this.#cancel(id, this.#closed);
    this.#holdProgram();
    this.#child.stdin.end();
    const overdue = setTimeout(() => this.#child.kill("SIGKILL"), EXIT_WAIT_MS);
    await this.ended;
    clearTimeout(overdue);
  }

  /** Pings, and gives the connection up if nothing comes for this long. A network can be lost without a word. */
  keepAlive(seconds: number): void {
    const turn = () => {
      if (++this.#silentTurns <= 4) {
        this.send({ id: this.newId(), method: "ping" });
        return;
      }
      this.#closed ??= errorFor("closed", `the connection is lost: leash-cli has not answered for ${seconds} s`);
      this.#child.kill("SIGKILL");
      this.#child.stdout.destroy();
    };
    const timer = setInterval(turn, Math.min(seconds * 250, 2 ** 31 - 1)).unref();
    void this.ended.then(() => clearInterval(timer));
  }

  #cancel(id: number, reason: unknown): void {
    const pending = this.#pending.get(id);
    if (!pending) return;
    this.#pending.delete(id);
    this.send({ method: "notifications/cancelled", params: { requestId: id } });
    this.#holdProgram();
    pending.reject(reason);
  }

  /** Only a call in flight keeps the program from exiting, so one that forgets to close still ends. */
  #holdProgram(): void {
    const action = this.#pending.size > 0 || this.#closed ? "ref" : "unref";
    this.#child[action]();
    (this.#child.stdout as Socket)[action]();
  }

  #read(text: string): void {
    this.#silentTurns = 0;
    const lines = text.split("\n");
    lines[0] = this.#partial + (lines[0] ?? "");
    this.#partial = lines.pop() ?? "";
    try {
      for (const line of lines) this.#receive(JSON.parse(line) as Message);
    } catch (error) {
      this.#closed ??= errorFor("closed", `leash-cli was ended, since its answer could not be read: ${String(error)}`);
      this.#child.kill("SIGKILL");
    }
    this.#holdProgram();
  }

  #receive(message: Message): void {
    if (message.method !== undefined) {
      this.#onMessage(message);
    } else if (message.id !== undefined) {
      const pending = this.#pending.get(message.id);
      this.#pending.delete(message.id);
      if (message.error) pending?.reject(errorFor("invalid_input", message.error.message));
      else pending?.resolve(message.result ?? {});
    }
  }
}

/** Waits for `work`, or throws the signal's reason once it is aborted. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason as Error);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
