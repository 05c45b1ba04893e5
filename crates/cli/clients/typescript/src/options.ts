/** The options of `leash-cli mcp`. Leash judges their values. */

import { findBinary } from "./binary.js";
import { errorFor } from "./errors.js";
import type { OnQuestion } from "./questions.js";

/** Each but `binary`, `launcher` and `onQuestion` is the flag of that name. */
export interface Options {
  /** The folder to work in. By default, the nearest one upward with `leash.toml` or `.git`, else the current one. */
  workspace?: string;
  /** Answers for the owner. Without it nobody is asked. */
  onQuestion?: OnQuestion;
  /** The `leash-cli` to start, in place of `findBinary()`. */
  binary?: string;
  /** A command to start it behind, such as `["ssh", "build.example.com"]`. Paths are then the other machine's. */
  launcher?: readonly string[];
  /** Seconds of silence after which both ends give the connection up: 60 with a launcher. 0 is never. */
  keepalive?: number;
  /** A home, scratch folder, cache and history of its own, which are removed when it closes. */
  fresh?: boolean;
  /** The same, and a new folder to work in. */
  emptyWorkspace?: boolean;
  /** One more config file, which is trusted because you name it. */
  config?: string;
  /** Files and folders that commands may read. */
  read?: readonly string[];
  /** Files and folders that commands may read and change. */
  write?: readonly string[];
  /** Hosts that commands may reach. */
  allowHost?: readonly string[];
  /** Hosts that `onQuestion` decides about. `*` is every public host. */
  askHost?: readonly string[];
  /** Ports on which the host reaches a server inside. */
  publish?: readonly number[];
  /** The names of variables to pass on, or variables to set. A value that is set shows in the list of processes. */
  env?: readonly string[] | Record<string, string>;
  /** Paths and globs that are closed to reading and writing. */
  hide?: readonly string[];
  /** Paths and globs that are read-only. */
  protect?: readonly string[];
  /** The longest that any command may run: seconds, or such as `5m`. */
  timeout?: number | string;
  /** The most that a command may use: bytes, or such as `2GiB`. */
  memory?: number | string;
  /** The most that a command may have at once. */
  processes?: number;
  /** How much of each stream a result keeps. */
  maxOutput?: number | string;
  /** The mechanisms that confine. */
  backend?: "auto" | "namespaces" | "landlock";
  /** Which refusals are recorded. */
  report?: "all" | "writes" | "off";
  /** The least strength of each axis, such as `{ net: "kernel" }`. */
  require?: Record<string, string>;
  /** Keep no history, and nothing for undo. */
  noRecord?: boolean;
  /** Run even with no seccomp listener, where secrets and hooks are unguarded and nothing can be undone. */
  bestEffort?: boolean;
  /** Run with no sandbox at all. */
  unbridled?: boolean;
}

export function commandLine({ binary, launcher, ...options }: Omit<Options, "onQuestion">): [string, ...string[]] {
  if (launcher === undefined) return [binary ?? findBinary(), "mcp", ...flags(options)];
  const [program, ...rest] = launcher;
  if (typeof launcher === "string" || program === undefined)
    throw errorFor("invalid_input", "launcher takes a program and its arguments, as a list");
  if (!/^[\w/.~][\w/.+@:,-]*$/.test((binary ??= "leash-cli")))
    throw errorFor("invalid_input", `a remote shell could misread the path ${binary}; use a plainer one`);
  // Some launchers pass their arguments through a shell and some do not. These mean the same either way.
  const encoded = (word: string) =>
    word.replace(/[^\w/.=:,-]+/g, (text) => Buffer.from(text).toString("hex").replace(/../g, "%$&"));
  return [program, ...rest, binary, "mcp", "--percent-encoded", ...flags(options).map(encoded)];
}

function flags(options: object): string[] {
  const flag = (name: string) => "--" + name.replace(/[A-Z]/g, "-$&").replaceAll("_", "-").toLowerCase();
  return Object.entries(options).flatMap(([name, value]) => words(flag(name), value));
}

function words(flag: string, value: unknown): string[] {
  if (value === undefined || value === null || value === false) return [];
  if (value === true) return [flag];
  if (typeof value === "string" || typeof value === "number") return [`${flag}=${value}`];
  if (Array.isArray(value) || value instanceof Set) return [...(value as unknown[])].flatMap((it) => words(flag, it));
  if (Object.prototype.toString.call(value) !== "[object Object]") {
    // A restriction that was dropped in silence would leave the sandbox wider than it was meant to be.
    throw errorFor("invalid_input", `${flag} takes a string, a number, or a list or plain object of those`);
  }
  const pairs = Object.entries(value).filter(([, item]) => item !== undefined);
  return pairs.map(([name, item]) => `${flag}=${name}=${String(item)}`);
}
