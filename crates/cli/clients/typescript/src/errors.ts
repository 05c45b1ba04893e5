/** Why a call could not be made. A command that fails, or is refused something, gives a result instead. */

import type { Denial } from "./results.js";

/** A call that could not be made. The message says what failed and what to do, in leash's words. */
export class LeashError extends Error {
  constructor(
    message: string,
    /** A short name for the kind of failure. */
    readonly code = "failed",
    /** What the sandbox refused on the way. */
    readonly denials: Denial[] = [],
    /** Linux's number for the system's error, if one is the cause. */
    readonly errno?: number,
  ) {
    super(message);
    this.name = new.target.name;
  }
}

/** An option or an argument is wrong. */
export class InvalidInputError extends LeashError {}
/** There is no such file, job, saved output or tool, or no binary. */
export class NotFoundError extends LeashError {}
/** There is nothing to undo or to show. */
export class NoChangeError extends LeashError {}
/** The sandbox refused a file tool its file. */
export class DeniedError extends LeashError {}
/** The configuration is broken, so nothing runs. */
export class ConfigError extends LeashError {}
/** This machine cannot give the sandbox that was asked for. */
export class SandboxError extends LeashError {}
/** Too many commands are running. */
export class BusyError extends LeashError {}
/** The `leash-cli` process was closed, or has ended. */
export class ClosedError extends LeashError {}

const KINDS: Record<string, typeof LeashError> = {
  invalid_input: InvalidInputError,
  invalid_path: InvalidInputError,
  not_found: NotFoundError,
  unknown_tool: NotFoundError,
  no_change: NoChangeError,
  denied: DeniedError,
  invalid_config: ConfigError,
  no_landlock: SandboxError,
  no_listener: SandboxError,
  no_namespaces: SandboxError,
  too_weak: SandboxError,
  system: SandboxError,
  busy: BusyError,
  closed: ClosedError,
};

export function errorFor(code: string, message: string, denials?: Denial[], errno?: number): LeashError {
  return new (KINDS[code] ?? LeashError)(message, code, denials, errno);
}
