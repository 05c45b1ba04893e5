/** Exact bytes, in and out of a call. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { type FileHandle, mkdir, mkdtemp, open, opendir, readdir, rm } from "node:fs/promises";
import { constants, tmpdir } from "node:os";
import { resolve } from "node:path";

import type { Connection } from "./connection.js";
import { errorFor, LeashError } from "./errors.js";
import type { Output } from "./output.js";
import type { ExecReport } from "./results.js";

/** Bytes, text to encode as UTF-8, or a stream to read piece by piece. */
export type Data = Uint8Array | string | AsyncIterable<Uint8Array | string>;

/** How a program ended, and what it wrote. */
export interface ExecResult extends ExecReport {
  /** The exact bytes, up to the limit. */
  stdout: Buffer;
  /** The same. Empty with `mergeStderr`. */
  stderr: Buffer;
}

const PIECE = 1 << 20;

/** JSON has no `Infinity`. */
export function byteLimit(limit = 128 << 20): number | undefined {
  if (Number.isNaN(limit)) throw errorFor("invalid_input", "`limit` is not a number");
  return limit === Infinity ? undefined : limit;
}

/** Sends one piece at a time, for as long as the call takes them. */
export async function sendInput(connection: Connection, name: number, data: Data): Promise<void> {
  const send = async (base64: string) => (await connection.request("leash/input", { name, base64 }).result).open;
  for await (const part of typeof data === "string" || data instanceof Uint8Array ? [data] : data) {
    const bytes = typeof part === "string" ? Buffer.from(part) : Buffer.from(part.buffer, part.byteOffset, part.length);
    for (let at = 0; at < bytes.length; at += PIECE)
      if (!(await send(bytes.toString("base64", at, at + PIECE)))) return;
  }
  await send("");
}

/** Keeps a call's output. */
export class Streams {
  readonly #pieces = { stdout: [] as Uint8Array[], stderr: [] as Uint8Array[] };
  readonly keep = ({ stream, data }: Output) => this.#pieces[stream].push(data);

  content(stream: Output["stream"]): Buffer {
    return Buffer.concat(this.#pieces[stream]);
  }
}

/** Lends `work` a file with no name. */
export async function withArchive<T>(work: (archive: FileHandle) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(`${tmpdir()}/leash`);
  let archive;
  try {
    archive = await open(`${folder}/archive`, "w+");
  } finally {
    await rm(folder, { recursive: true });
  }
  try {
    return await work(archive);
  } finally {
    await archive.close();
  }
}

/** Fills the archive with a folder of this machine's, and gives its content. */
export async function pack(folder: string, archive: FileHandle): Promise<Data> {
  await explained(`cannot read ${folder}`, async () => {
    await (await opendir(folder)).close();
    await tar(folder, ["-cf", "-", "."], "ignore", archive.fd);
  });
  return archive.createReadStream({ start: 0, highWaterMark: PIECE });
}

/**
 * Reads the archive from its current offset. Commands chose the content, so it goes only where no earlier link could
 * lead it astray, and gets no owner or set-id bit.
 */
export function unpack(archive: FileHandle, folder: string): Promise<void> {
  return explained(`cannot write ${folder}`, async () => {
    await mkdir(folder, { recursive: true });
    if ((await readdir(folder)).length > 0)
      throw Object.assign(new Error("it is not empty"), { errno: -constants.errno.ENOTEMPTY });
    await tar(folder, ["--no-same-owner", "--no-same-permissions", "-xf", "-"], archive.fd, "ignore");
  });
}

async function tar(folder: string, words: string[], stdin: number | "ignore", stdout: number | "ignore") {
  const env = { ...process.env, TAR_OPTIONS: "" };
  const child = spawn("tar", ["-C", resolve(folder), ...words], { stdio: [stdin, stdout, "pipe"], env });
  let said = "";
  child.stderr?.setEncoding("utf8").on("data", (text: string) => (said += text));
  if ((await once(child, "close"))[0] !== 0) throw new Error(said.trim());
}

async function explained(what: string, work: () => Promise<void>): Promise<void> {
  await work().catch((error: unknown) => {
    const { message, errno } = error as NodeJS.ErrnoException;
    throw new LeashError(`${what}: ${message}`, "failed", [], errno && -errno);
  });
}
