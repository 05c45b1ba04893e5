/** Runs an AI agent's tool calls in a sandbox that reports every refusal and every change. */

export { findBinary } from "./binary.js";
export type { CallOptions } from "./conversation.js";
export type { ToolDefinitions, ToolFormat } from "./definitions.js";
export {
  BusyError,
  ClosedError,
  ConfigError,
  DeniedError,
  InvalidInputError,
  LeashError,
  NoChangeError,
  NotFoundError,
  SandboxError,
} from "./errors.js";
export type { Job, SendOptions, WaitOptions } from "./job.js";
export {
  type ChangeOptions,
  type CommandOptions,
  type ExecOptions,
  Leash,
  type OutputOptions,
  type Reply,
} from "./leash.js";
export type { Options } from "./options.js";
export type { Output } from "./output.js";
export type { Answer, OnQuestion } from "./questions.js";
export type { Data, ExecResult } from "./transfer.js";
export type * from "./results.js";
