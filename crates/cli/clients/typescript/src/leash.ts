/** The library's one entry. */

import { unlessAborted } from "./connection.js";
import { type CallOptions, Conversation, resultOf, type ToolResult, withTimeout } from "./conversation.js";
import type { Json } from "./decode.js";
import { inFormat, type ToolDefinitions, type ToolFormat } from "./definitions.js";
import { errorFor, InvalidInputError } from "./errors.js";
import { Job } from "./job.js";
import { commandLine, type Options } from "./options.js";
import { Feed, type Output } from "./output.js";
import type * as results from "./results.js";
import { byteLimit, type Data, type ExecResult, pack, Streams, unpack, withArchive } from "./transfer.js";

export interface CommandOptions extends CallOptions {
  /** Absolute, or relative to the workspace. */
  cwd?: string;
  /** In seconds: 120 by default, and none for a job. */
  timeout?: number;
  /** All of its input. */
  stdin?: string;
  /** More variables. */
  env?: Record<string, string>;
  /** Run on a terminal of its own. */
  tty?: boolean;
  /** What it is for. A question about it has this as its `reason`. */
  description?: string;
}

export interface OutputOptions extends CallOptions {
  /** Gets all output as it comes. A promise that it returns is awaited, and an exception ends the command. */
  onOutput?: (piece: Output) => unknown;
}

export interface ExecOptions extends OutputOptions, Pick<CommandOptions, "cwd" | "env"> {
  /** All of its input. */
  input?: Data;
  /** In seconds. By default there is none but the owner's. */
  timeout?: number;
  /** The most bytes of each stream: 128 MiB by default. */
  limit?: number;
  /** Send standard error to standard output, which keeps the two in order. */
  mergeStderr?: boolean;
  /** What it leaves behind goes on, as a job. */
  keepRunning?: boolean;
}

export interface ChangeOptions extends CallOptions {
  /** In place of an id: this change and all later ones. For `diff` it may be a checkpoint. */
  since?: string;
  /** Only these files and folders. */
  paths?: readonly string[];
}

interface PageOptions extends CallOptions {
  /** The first line, from 1. */
  line?: number;
  /** The most lines to give. */
  lines?: number;
  /** Bytes to skip in the first line. */
  offset?: number;
}

/** What came of a model's call. */
export interface Reply {
  /** The whole result, to send back to the model. */
  text: string;
  /** The call could not be made, and `text` says how to make it. */
  isError: boolean;
  /** The result as JSON. */
  data: Record<string, unknown>;
}

/** A sandbox for one workspace, and one conversation in it. Its calls run side by side. */
export class Leash implements AsyncDisposable {
  readonly #conversation: Conversation;
  readonly #instructions: string;

  private constructor(conversation: Conversation, instructions: string) {
    this.#conversation = conversation;
    this.#instructions = instructions;
  }

  /** Starts `leash-cli`. */
  static async open({ onQuestion, ...options }: Options = {}): Promise<Leash> {
    const keepalive = (options.keepalive ?? (options.launcher && 60)) || undefined;
    const conversation = new Conversation(commandLine({ ...options, keepalive }), onQuestion);
    if (keepalive) conversation.connection.keepAlive(keepalive);
    try {
      return new Leash(conversation, await conversation.shakeHands());
    } catch (error) {
      await conversation.connection.close();
      throw error;
    }
  }

  /** Ends every call and job, and waits until their processes are gone. */
  close(): Promise<void> {
    return this.#conversation.connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** The id of the `leash-cli` process. */
  get pid(): number {
    return this.#conversation.connection.pid as number;
  }

  /** Runs a script to its end. */
  async bash(
    command: string,
    { signal, onOutput, ...options }: CommandOptions & OutputOptions = {},
  ): Promise<results.CommandResult> {
    return this.#conversation.run("CommandResult", "bash", withTimeout({ ...options, command }), signal, onOutput);
  }

  /** Runs an argument list, or a string under bash, and gives exact bytes. `onOutput` gets them in the result's place. */
  async exec(
    command: readonly string[] | string,
    { signal, onOutput, input, limit, mergeStderr, keepRunning, ...options }: ExecOptions = {},
  ): Promise<ExecResult> {
    const [streams, what] = [new Streams(), typeof command === "string" ? { command } : { argv: command }];
    const how = { limit: byteLimit(limit), merge_stderr: mergeStderr, keep_running: keepRunning };
    const args = withTimeout({ ...options, ...what, ...how });
    const report = await this.#conversation.run("ExecReport", "exec", args, signal, onOutput ?? streams.keep, input);
    return { ...report, stdout: streams.content("stdout"), stderr: streams.content("stderr") };
  }

  /** Reads a whole file. One of more than `limit` bytes, 128 MiB by default, is an error. */
  async readBytes(path: string, { signal, limit }: CallOptions & { limit?: number } = {}): Promise<Buffer> {
    const streams = new Streams();
    await this.#conversation.run("WriteResult", "read_bytes", { path, limit: byteLimit(limit) }, signal, streams.keep);
    return streams.content("stdout");
  }

  /** Creates or replaces a file, with any missing folders. Nothing is changed until all of it has arrived. */
  writeBytes(path: string, data: Data, { signal }: CallOptions = {}): Promise<results.WriteResult> {
    return this.#conversation.run("WriteResult", "write_bytes", { path }, signal, undefined, data);
  }

  /** Copies what a folder of this machine holds into one in the sandbox, with modes and links. */
  copyIn(source: string, path = ".", { signal }: CallOptions = {}): Promise<results.WriteResult> {
    return withArchive(async (archive) =>
      this.#conversation.run("WriteResult", "unpack", { path }, signal, undefined, await pack(source, archive)),
    );
  }

  /** Copies what a folder in the sandbox holds into a new or empty one of this machine. Links stay links. */
  copyOut(path: string, target: string, { signal }: CallOptions = {}): Promise<void> {
    return withArchive(async (archive) => {
      let end = 0;
      const append = async ({ data }: Output) => {
        for (let at = 0; at < data.length; ) at += (await archive.write(data, at, null, end + at)).bytesWritten;
        end += data.length;
      };
      await this.#conversation.run("WriteResult", "pack", { path }, signal, append);
      await unpack(archive, target);
    });
  }

  /** Starts a script in the background. With `stream`, read `job.output()`: the job waits once 1 MiB is unread. */
  async start(
    command: string,
    { signal, stream, ...options }: CommandOptions & { stream?: boolean } = {},
  ): Promise<Job> {
    signal?.throwIfAborted();
    const feed = stream ? new Feed(this.#conversation.connection) : undefined;
    const { result } = this.#conversation.begin("bash", withTimeout({ ...options, command, background: true }), feed);
    const started = result.then(
      (it) => new Job(this.#conversation, resultOf("CommandResult", it).job_id as string, feed),
    );
    try {
      return await unlessAborted(started, signal);
    } catch (error) {
      // Cancelling the call could come too late, and leave a job that nobody knows of.
      started.then((job) => job.kill()).catch(() => undefined);
      throw error;
    }
  }

  /** The job with this id, such as one that a model started. */
  job(id: string): Job {
    return new Job(this.#conversation, id);
  }

  /** This conversation's jobs, oldest first. */
  async jobs(): Promise<results.JobSummary[]> {
    return (await this.#run("JobList", "job", { action: "list" })).jobs;
  }

  /** Reads one page of a text file. If there is more, `next_line` and `next_offset` say where to read on. */
  readFile(path: string, options?: PageOptions): Promise<results.ReadResult> {
    return this.#run("ReadResult", "read_file", { path }, options);
  }

  /** Creates or replaces a file, with any missing folders. */
  writeFile(path: string, content: string, options?: CallOptions): Promise<results.WriteResult> {
    return this.#run("WriteResult", "write_file", { path, content }, options);
  }

  /** Replaces `old`, which must match once unless `all` is set. */
  editFile(
    path: string,
    old: string,
    replacement: string,
    options?: CallOptions & { all?: boolean },
  ): Promise<results.EditResult> {
    return this.#run("EditResult", "edit_file", { path, old, new: replacement }, options);
  }

  /** Pages or searches output that was cut, by its result's `output_id`. */
  readOutput(
    id: string,
    options?: PageOptions & { stream?: Output["stream"]; grep?: string },
  ): Promise<results.OutputPage> {
    return this.#run("OutputPage", "read_output", { id }, options);
  }

  /** Takes back this conversation's latest change that stands, or the one with this `change_id`. */
  undo(id?: string | ChangeOptions, options?: ChangeOptions): Promise<results.UndoReport> {
    return this.#run("UndoReport", "undo", {}, selection(id, options));
  }

  /** The whole patch of what `undo` would take back. */
  diff(id?: string | ChangeOptions, options?: ChangeOptions): Promise<results.DiffReport> {
    return this.#run("DiffReport", "diff", {}, selection(id, options));
  }

  /** Names the present state for `diff` and `reset`, once the calls under way have ended. It copies nothing. */
  async checkpoint(options?: CallOptions): Promise<string> {
    return (await this.#run("Checkpoint", "checkpoint", {}, options)).id;
  }

  /**
   * Ends the jobs that began after a checkpoint, and takes back all that this conversation has changed since. If not all
   * can come back, it throws and changes no file. `force` goes on, and replaces others' later edits.
   */
  reset(checkpoint: string, options?: CallOptions & { force?: boolean }): Promise<results.UndoReport> {
    return this.#run("UndoReport", "reset", { checkpoint }, options);
  }

  /** Runs the owner's checks to their verdict. */
  verify({ signal, onOutput, ...rest }: OutputOptions = {}): Promise<results.VerifyResult> {
    return this.#conversation.run("VerifyResult", "verify", rest, signal, onOutput);
  }

  /** Searches this workspace's history. */
  recall(query: string, options?: CallOptions & { limit?: number }): Promise<results.RecallResult> {
    return this.#run("RecallResult", "recall", { query }, options);
  }

  /** Asks `onQuestion` for the remedy of a denial in this conversation. */
  requestAccess(remedy: string, reason: string, options?: CallOptions): Promise<results.AccessResult> {
    return this.#run("AccessResult", "request_access", { remedy, reason }, options);
  }

  /** Tries some nodes, or a stored HTTP policy, on a synthetic request. */
  runSandbox(
    trial: { nodes?: Json[]; policy?: string; on_error?: "stop" | "client"; context?: Json },
    options?: CallOptions,
  ): Promise<results.Trial> {
    return this.#run("Trial", "run_sandbox", trial, options);
  }

  /** Lists the node types and the stored policies. */
  describePolicies(): Promise<results.PolicyCatalog> {
    return this.#run("PolicyCatalog", "describe_policies", {});
  }

  /** How to work in the sandbox and what it grants, for a model's system prompt. */
  instructions(): string {
    return this.#instructions;
  }

  /** Every tool's definition, as that API's `tools` takes it. The default is `anthropic`. */
  tools(): Promise<ToolDefinitions["anthropic"][]>;
  tools<F extends ToolFormat>(format: F): Promise<ToolDefinitions[F][]>;
  async tools(format: ToolFormat = "anthropic"): Promise<ToolDefinitions[ToolFormat][]> {
    const { tools } = await this.#conversation.connection.request("tools/list", {}).result;
    return inFormat(tools as ToolDefinitions["mcp"][], format);
  }

  /** Makes a model's call, from an object or JSON text, and gives the text to send back: also if the call was wrong. */
  async call(name: string, args?: unknown, options?: CallOptions): Promise<string> {
    return (await this.dispatch(name, args, options)).text;
  }

  /** As `call`, with the data and `isError` beside the text. */
  async dispatch(name: string, args?: unknown, { signal }: CallOptions = {}): Promise<Reply> {
    signal?.throwIfAborted();
    let call;
    try {
      call = this.#conversation.connection.request("tools/call", { name, arguments: asObject(args) });
      const result = (await unlessAborted(call.result, signal)) as unknown as ToolResult;
      return { text: result.content[0].text, isError: result.isError ?? false, data: result.structuredContent ?? {} };
    } catch (error) {
      call?.cancel(error);
      if (!(error instanceof InvalidInputError)) throw error;
      return { text: error.message, isError: true, data: { error: { code: error.code, message: error.message } } };
    }
  }

  #run<K extends keyof results.Results>(kind: K, tool: string, args: Json, { signal, ...rest }: CallOptions = {}) {
    return this.#conversation.run(kind, tool, { ...rest, ...args }, signal);
  }
}

function selection(id?: string | ChangeOptions, options?: ChangeOptions): ChangeOptions & { id?: string } {
  return typeof id === "object" ? { ...options, ...id } : { ...options, id };
}

function asObject(args: unknown): object {
  try {
    if (typeof args === "string") args = JSON.parse(args.trim() || "{}");
  } catch (error) {
    throw errorFor("invalid_input", `the arguments are not JSON: ${String(error)}`);
  }
  args ??= {};
  if (typeof args === "object" && !Array.isArray(args)) return args as object;
  throw errorFor("invalid_input", "the arguments must be a JSON object");
}
