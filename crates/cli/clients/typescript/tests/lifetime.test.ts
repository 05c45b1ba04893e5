import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";

import { ClosedError, type Leash } from "leash-cli";

import { HOLD_LOCK, onBothBackends } from "./site.js";

onBothBackends("a timeout ends the tree", async (site) => {
  const leash = await site.open();
  for (let timeout = 0.5; !site.has("ready"); timeout *= 4)
    assert((await leash.bash(HOLD_LOCK, { timeout })).timed_out);
  assert(site.isReleased(0));
});

for (const [method, call] of Object.entries({
  bash: (leash: Leash, signal: AbortSignal) => leash.bash(HOLD_LOCK, { signal }),
  stream: (leash: Leash, signal: AbortSignal) => leash.bash(HOLD_LOCK, { signal, onOutput: () => undefined }),
  call: (leash: Leash, signal: AbortSignal) => leash.call("bash", { command: HOLD_LOCK }, { signal }),
})) {
  onBothBackends(`aborting a ${method} ends the tree`, async (site) => {
    const [leash, controller] = [await site.open(), new AbortController()];
    const running = call(leash, controller.signal);
    await site.until("ready");
    controller.abort();
    await assert.rejects(running, { name: "AbortError" });
    assert.equal((await leash.bash("flock -w 20 lock true")).exit_code, 0);
  });
}

onBothBackends("an exception in the callback ends the tree", async (site) => {
  const leash = await site.open();
  await assert.rejects(leash.bash(HOLD_LOCK, { onOutput: () => Promise.reject(new RangeError()) }), RangeError);
  assert.equal((await leash.bash("flock -w 20 lock true")).exit_code, 0);
});

onBothBackends("a start that is aborted leaves no job running", async (site) => {
  const [leash, controller] = [await site.open(), new AbortController()];
  const starting = leash.start("sleep 60", { signal: controller.signal });
  controller.abort();
  await assert.rejects(starting, { name: "AbortError" });
  while ((await leash.jobs()).length === 0);
  assert.equal((await leash.job("job-1").wait()).exit_code, 143);
});

onBothBackends("closing ends every job and fails a call in flight", async (site) => {
  const leash = await site.open();
  const job = await leash.start(HOLD_LOCK);
  await job.wait({ until: "held" });
  await Promise.all([assert.rejects(job.wait(), ClosedError), leash.close()]);
  assert(site.isReleased(0) && !existsSync(`/proc/${leash.pid}`));
  await assert.rejects(leash.bash("true"), ClosedError);
});

onBothBackends("the death of the process fails a call in flight", async (site) => {
  const leash = await site.open();
  const failed = assert.rejects(leash.bash(HOLD_LOCK), { name: "ClosedError", message: /SIGKILL/ });
  await site.until("ready");
  process.kill(leash.pid, "SIGKILL");
  await failed;
  assert(site.isReleased());
});

for (const end of ["process.kill(process.pid, 'SIGKILL')", "/* it forgets to close */"]) {
  onBothBackends(`nothing outlives the program after ${end}`, async (site) => {
    const script = `const { Leash } = await import("leash-cli");
      const leash = await Leash.open(${JSON.stringify({ workspace: site.ws, backend: site.backend })});
      await (await leash.start(${JSON.stringify(HOLD_LOCK)})).wait({ until: "held" }); ${end}`;
    await once(spawn(process.execPath, ["--input-type=module", "--eval", script], { stdio: "inherit" }), "exit");
    assert(site.isReleased());
  });
}

onBothBackends("a question is withdrawn when its command ends", async (site) => {
  const questions = new EventTarget();
  const [asked, withdrawn] = [once(questions, "asked"), once(questions, "withdrawn")];
  const leash = await site.open({
    config: site.config("exec.ask = 'touch'"),
    onQuestion: async (_, { signal }) => {
      questions.dispatchEvent(new Event("asked"));
      await once(signal, "abort");
      return questions.dispatchEvent(new Event("withdrawn"));
    },
  });
  const [job, other] = [await leash.start("touch a"), await leash.start("sleep 60")];
  const waiting = other.wait();
  await asked;
  await job.kill();
  await withdrawn;
  await Promise.all([other.kill(), waiting]);
  assert(!site.has("a"));
});

onBothBackends("calls run side by side, and each gets its own result", async (site) => {
  const [leash, numbers] = [await site.open(), [...Array(12).keys()]];
  const meet = (n: number) => leash.bash(`touch ${n}; until [ $(ls | wc -l) = 12 ]; do sleep .05; done; echo ${n}`);
  assert.deepEqual(
    (await Promise.all(numbers.map(meet))).map((it) => Number(it.stdout)),
    numbers,
  );
});
