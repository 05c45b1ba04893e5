import assert from "node:assert/strict";

import type { Output } from "leash-cli";

import { onBothBackends } from "./site.js";

onBothBackends("all output arrives in order, beyond the cap", async (site) => {
  const pieces = { stdout: [] as Output[], stderr: [] as Output[] };
  const script = String.raw`yes é€ | head -n 900000; printf '\377\e[1m\303' >&2`;
  const result = await (await site.open()).bash(script, { onOutput: (it) => pieces[it.stream].push(it) });
  assert(result.stdout_truncated && pieces.stdout.map((it) => it.text).join("") === "é€\n".repeat(900_000));
  assert.equal(Buffer.concat(pieces.stderr.map((it) => it.data)).toString("latin1"), "\xff\x1b[1m\xc3");
  assert.equal(pieces.stderr.map((it) => it.text).join(""), "\ufffd\x1b[1m\ufffd");
});

onBothBackends("output arrives while the command runs, and the callback may call", async (site) => {
  const leash = await site.open();
  const script = "printf 'name? '; until [ -s name ]; do sleep .02; done; cat name";
  const result = await leash.bash(script, { onOutput: (it) => it.text === "name? " && leash.writeFile("name", "me") });
  assert.equal(result.stdout, "name? me");
});

onBothBackends("a job waits for its reader, and a read that is aborted loses nothing", async (site) => {
  const job = await (await site.open()).start("read -r; yes | head -c 9000000; touch done", { stream: true });
  await assert.rejects(job.output({ signal: AbortSignal.timeout(50) }).next(), { name: "TimeoutError" });
  assert((await job.send("\n", { timeout: 0.5 })).running && !site.has("done"));
  let bytes = 0;
  for await (const piece of job.output()) bytes += piece.data.length;
  assert.deepEqual([bytes, (await job.wait()).exit_code], [9_000_000, 0]);
});
