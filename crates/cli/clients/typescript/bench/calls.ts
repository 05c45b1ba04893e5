/** For `cargo xtask bench`: makes one call for each line of input, and prints the nanoseconds that it took. */

import assert from "node:assert/strict";
import { createInterface } from "node:readline";

import { Leash, type Options } from "leash-cli";

await using leash = await Leash.open({ backend: process.argv[2] as Options["backend"] });
for await (const line of createInterface(process.stdin)) {
  const start = process.hrtime.bigint();
  const result = await leash.bash("true");
  const time = process.hrtime.bigint() - start;
  assert.deepEqual([line, result.exit_code], ["", 0]);
  console.log(String(time));
}
