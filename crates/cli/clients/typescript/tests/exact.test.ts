import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { createReadStream, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { constants } from "node:os";

import { DeniedError } from "leash-cli";

import { HOLD_LOCK, onBothBackends } from "./site.js";

const EVERY_BYTE = Buffer.from([...Array(256).keys()]);

onBothBackends("arguments and bytes arrive as they are", async (site) => {
  const leash = await site.open();
  const script = 'cat; printf "%s|" "$@" >&2; exit 3';
  const done = await leash.exec(["sh", "-c", script, "sh", "a b", "$(x)", ""], { input: EVERY_BYTE });
  assert.deepEqual([done.stdout, String(done.stderr), done.exit_code], [EVERY_BYTE, "a b|$(x)||", 3]);
  const merged = await leash.exec("echo 1; echo 2 >&2; echo 3; echo 4", { mergeStderr: true, limit: 6 });
  assert.deepEqual([String(merged.stdout), merged.stdout_truncated, merged.stdout_bytes], ["1\n2\n3\n", true, 8]);
  assert.equal((await leash.exec(["true"], { input: Buffer.alloc(3 << 20) })).exit_code, 0);
  assert.match((await leash.exec(["cat", site.decoy])).explanation, /^leash: denied: read/);
});

onBothBackends("files go past the limit on one message", async (site) => {
  const [leash, content, hash] = [await site.open(), randomBytes(17 << 20), createHash("sha1")];
  assert.equal((await leash.writeBytes("big", content)).bytes, content.length);
  assert((await leash.readBytes("big")).equals(content));
  const input = createReadStream(`${site.ws}/big`, { end: (3 << 20) - 1 });
  await leash.exec(["cat"], { input, onOutput: ({ data }) => hash.update(data) });
  assert.equal(
    hash.digest("hex"),
    createHash("sha1")
      .update(content.subarray(0, 3 << 20))
      .digest("hex"),
  );
});

onBothBackends("errors carry their errno, and input that breaks off changes nothing", async (site) => {
  const [leash, { ENOENT, EFBIG, EACCES }] = [await site.open(), constants.errno];
  await leash.writeBytes("file", "old");
  await assert.rejects(leash.readBytes("absent"), { errno: ENOENT });
  await assert.rejects(leash.readBytes("file", { limit: 2 }), { errno: EFBIG });
  await assert.rejects(leash.writeBytes(site.decoy, "changed"), { name: "DeniedError", errno: EACCES });
  async function* broken() {
    yield "start";
    await Promise.reject(new RangeError());
  }
  await assert.rejects(leash.writeBytes("file", broken()), RangeError);
  assert.deepEqual([site.read("file"), site.read("../decoy")], ["old", "decoy\n"]);
});

onBothBackends("a folder is copied in and out", async (site) => {
  const [leash, source, out] = [await site.open(), `${site.root}/source`, `${site.root}/out`];
  mkdirSync(`${source}/empty`, { recursive: true });
  writeFileSync(`${source}/a \n b`, EVERY_BYTE);
  symlinkSync("../decoy", `${source}/link`);
  await leash.copyIn(source, "in");
  await leash.copyOut("in", out);
  execFileSync("diff", ["-r", "--no-dereference", source, out]);
  assert.deepEqual(readFileSync(`${out}/a \n b`), EVERY_BYTE);
  await assert.rejects(leash.copyOut("in", out), { errno: constants.errno.ENOTEMPTY });
  await assert.rejects(leash.copyIn(source, `${site.root}/home`), DeniedError);
  assert(!site.has("../home/empty"));
});

onBothBackends("what is left running lasts until the sandbox closes", async (site) => {
  const leash = await site.open();
  const done = await leash.exec(HOLD_LOCK.replace(/wait$/, "exit 3"), { keepRunning: true });
  assert.deepEqual([done.exit_code, done.job_id, site.isReleased(0)], [3, "job-1", false]);
  await leash.close();
  assert(site.isReleased(0));
});
