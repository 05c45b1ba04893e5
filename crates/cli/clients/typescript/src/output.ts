/** A command's whole output, as it comes. */

import { StringDecoder } from "node:string_decoder";

import { type Connection, unlessAborted } from "./connection.js";
import type { Json } from "./decode.js";

/** A piece of one stream, as the command wrote it: neither cleaned nor capped. It need not be a whole line. */
export interface Output {
  stream: "stdout" | "stderr";
  /** The exact bytes. */
  data: Uint8Array;
  /** The same as UTF-8. A character that two pieces share is in the later one. */
  text: string;
}

/** Asks for one batch at a time, so a command gets only so far ahead of its reader. An aborted wait loses nothing. */
export class Feed {
  readonly name: number;
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  readonly #unread: Output[] = [];
  #asked: Promise<void> | undefined;
  #hasEnded = false;

  constructor(private readonly connection: Connection) {
    this.name = connection.newId();
  }

  async *read(signal: AbortSignal | undefined): AsyncGenerator<Output, void> {
    for (;;) {
      signal?.throwIfAborted();
      const piece = this.#unread.shift();
      if (piece) {
        yield piece;
      } else if (this.#hasEnded) {
        return;
      } else {
        this.#asked ??= this.connection
          .request("leash/output", { name: this.name })
          .result.then((it) => this.#take(it));
        await unlessAborted(this.#asked, signal);
      }
    }
  }

  #take(batch: Json): void {
    const pieces = batch.pieces as { stream: Output["stream"]; base64: string }[];
    this.#asked = undefined;
    for (const { stream, base64 } of pieces) {
      const data = Buffer.from(base64, "base64");
      this.#unread.push({ stream, data, text: this.#decoders[stream].write(data) });
    }
    if (pieces.length > 0) return;
    this.#hasEnded = true;
    for (const stream of ["stdout", "stderr"] as const) {
      const text = this.#decoders[stream].end();
      if (text) this.#unread.push({ stream, data: Buffer.alloc(0), text });
    }
  }
}
