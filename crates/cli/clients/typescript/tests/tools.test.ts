import assert from "node:assert/strict";

import { DeniedError, Leash, type Options, type Question } from "leash-cli";

import { onBothBackends } from "./site.js";

onBothBackends("a denial and a failure are a result whose change can be undone", async (site) => {
  const leash = await site.open();
  const result = await leash.bash("echo hi | tee note; cat ../decoy");
  assert.deepEqual([result.exit_code, result.stdout, result.denied], [1, "hi\n", true]);
  assert.deepEqual(
    result.denials.map((it) => [it.remedy, it.count]),
    [[`--read ${site.decoy}`, 1]],
  );
  assert.deepEqual(result.changes, [{ path: "note", kind: "added" }]);
  assert.deepEqual([(await leash.undo()).undone, site.has("note")], [[result.change_id], false]);
  const quiet = await leash.bash("true");
  assert.deepEqual([quiet.denials, quiet.changes, quiet.disclosure.unbridled, quiet.running], [[], [], false, false]);
});

onBothBackends("each argument and option arrives", async (site) => {
  const leash = await site.open({ read: [site.decoy], env: { A: "a b" }, maxOutput: 1024, noRecord: false });
  await leash.bash("mkdir sub");
  const options = { cwd: "sub", stdin: "é😀\\ud800\n", env: { B: "c" } };
  const result = await leash.bash("cat - ../../decoy; echo $A $B ${PWD##*/}", options);
  assert.equal(result.stdout, "é😀\\ud800\ndecoy\na b c sub\n");
  assert.equal((await leash.bash("test -t 1", { tty: true, timeout: Infinity })).exit_code, 0);
  const { output_id = "" } = await leash.bash("seq 1000");
  assert.equal((await leash.readOutput(output_id, { line: 500, lines: 1 })).text, "500\n");
});

onBothBackends("files", async (site) => {
  const leash = await site.open();
  assert.equal((await leash.writeFile("a/b", "one\ntwo\n")).changes[0]?.path, "a/b");
  assert.equal((await leash.editFile("a/b", "o", "0", { all: true })).replacements, 2);
  assert.equal((await leash.readFile("a/b", { line: 2 })).text, "tw0\n");
  const isRefusal = (error: unknown) => error instanceof DeniedError && error.denials[0]?.target === site.decoy;
  await assert.rejects(leash.writeFile(site.decoy, "changed"), isRefusal);
  assert.equal(site.read("../decoy"), "decoy\n");
});

onBothBackends("a job takes input", async (site) => {
  const leash = await site.open();
  await using job = await leash.start("echo ready; while read -r line; do echo got $line; done; exit 3");
  assert((await job.wait({ until: /^READY$/i })).matched);
  assert((await job.send("one\n", { until: "got one" })).running);
  assert.deepEqual(
    (await leash.jobs()).map((it) => it.job_id),
    [job.id],
  );
  assert((await leash.job(job.id).wait({ timeout: 0 })).running);
  assert.equal((await job.send("", { eof: true, timeout: 60 })).exit_code, 3);
});

onBothBackends("a long call waits instead of becoming a job", async (site) => {
  const config = site.config("mcp.job_after = '1ms'\nverify.commands = ['sleep .2; echo a', 'exit 4']");
  const leash = await site.open({ config });
  assert.equal((await leash.bash("sleep .2")).exit_code, 0);
  assert.equal((await (await leash.start("sleep .2")).wait()).exit_code, 0);
  let shown = "";
  const { passed, exit_code } = await leash.verify({ onOutput: (piece) => (shown += piece.text) });
  assert.deepEqual([passed, exit_code, shown], [false, 4, "a\n"]);
});

onBothBackends("history and policies", async (site) => {
  const leash = await site.open();
  await leash.bash("true");
  assert.equal((await leash.recall("bash")).turns[0]?.events[0]?.tool, "bash");
  assert((await leash.describePolicies()).node_types.some((it) => it.type === "mocking"));
  const nodes = [{ type: "set-vars", config: { vars: { a: "b" } } }];
  assert.equal((await leash.runSandbox({ nodes, context: { path: "/x" } })).trace.path, "/x");
});

onBothBackends("a call that cannot be made rejects, and the next one works", async (site) => {
  const [leash, onOutput] = [await site.open(), () => undefined];
  for (const [name, message, call] of [
    ["NotFoundError", /no such file/, () => leash.readFile("absent")],
    ["NotFoundError", /no job/, () => leash.job("job-9").wait()],
    ["InvalidInputError", /absent/, () => leash.bash("true", { cwd: "absent", onOutput })],
    ["InvalidInputError", /16 MiB/, () => leash.bash("cat", { stdin: "x".repeat(17 << 20), onOutput })],
    ["InvalidInputError", /hex escape/, () => leash.bash("echo \ud800")],
    ["InvalidInputError", /not a number/, () => leash.bash("true", { timeout: NaN })],
    ["InvalidInputError", /unknown argument `cdw`/, () => leash.bash("true", { cdw: "a" } as object)],
    ["InvalidInputError", /openai/, () => leash.tools("other" as "mcp")],
    ["NoChangeError", /no change/, () => leash.undo()],
  ] as const) {
    await assert.rejects(call(), { name, message });
  }
  assert.equal((await leash.bash("true")).exit_code, 0);
});

onBothBackends("a fault in the set-up rejects at once", async (site) => {
  for (const [name, message, options] of [
    ["InvalidInputError", /--hdie/, { hdie: ["a"] }],
    ["InvalidInputError", /--hide takes/, { hide: [new URL("file:///a")] }],
    ["ConfigError", /config.toml:2/, { config: site.config("[fs]\nhdie = []") }],
    ["NotFoundError", /cannot start/, { binary: "./absent" }],
    ["ClosedError", /status 1/, { binary: "false" }],
    ["ClosedError", /could not be read/, { binary: "echo" }],
  ] as const) {
    await assert.rejects(Leash.open({ workspace: site.ws, ...(options as Options) }), { name, message });
  }
});

onBothBackends("only a plain yes lets a program run", async (site) => {
  const answers = [() => false, () => "no", () => Promise.reject(new Error("expected")), () => Promise.resolve(true)];
  const asked: Question[] = [];
  const onQuestion = (question: Question) => answers[asked.push(question) - 1]?.() as boolean;
  const leash = await site.open({ config: site.config("exec.ask = 'touch'"), onQuestion });
  const result = await leash.bash("touch a; touch b; touch c; touch d", { description: "to try" });
  assert.deepEqual(result.changes, [{ path: "d", kind: "added" }]);
  assert.deepEqual([asked.length, asked[0]?.kind, asked[0]?.reason], [4, "exec", "to try"]);
});

onBothBackends("a remedy is granted and kept", async (site) => {
  const leash = await site.open({ onQuestion: () => "keep" });
  const remedy = (await leash.bash("cat ../decoy")).denials[0]?.remedy ?? "";
  assert((await leash.requestAccess(remedy, "to compare")).kept);
  assert.equal((await (await site.open()).readFile(site.decoy)).text, "decoy\n");
});
