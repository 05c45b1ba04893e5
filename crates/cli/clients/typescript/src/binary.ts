/** Where `leash-cli` is. */

import { createRequire } from "node:module";

/** The binary that `$LEASH_CLI` names, else the one in this platform's package, else the name to look for on `PATH`. */
export function findBinary(): string {
  if (process.env.LEASH_CLI) return process.env.LEASH_CLI;
  try {
    return createRequire(import.meta.url).resolve(`leash-cli-${process.platform}-${process.arch}/bin/leash-cli`);
  } catch {
    return "leash-cli";
  }
}
