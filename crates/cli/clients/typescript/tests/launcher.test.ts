import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { userInfo } from "node:os";

import { ClosedError, InvalidInputError } from "leash-cli";

import { HOLD_LOCK, onBothBackends, type Site } from "./site.js";

const AWKWARD = "a b 'c' \"d\" $(touch made) `touch made` ; * ~ %41 \\ é\n!";

/** Options for a real sshd, which gets one connection to a port on loopback as inetd would give it. */
async function ssh(site: Site) {
  const { root } = site;
  const [key, config] = [`${root}/key`, `${root}/sshd_config`];
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  const keys = `HostKey ${key}\nAuthorizedKeysFile ${key}.pub\nStrictModes no\nPasswordAuthentication no\n`;
  writeFileSync(config, `${keys}PermitUserRC no\nLogLevel ERROR\nSetEnv HOME=${root}/home TMPDIR=${root}/tmp\n`);
  if (userInfo().uid === 0) mkdirSync("/run/sshd", { recursive: true });
  const server = createServer({ pauseOnConnect: true }, (peer) => {
    spawn("/usr/sbin/sshd", ["-i", "-e", "-f", config], { stdio: [peer, peer, "inherit"] });
    peer.destroy();
    server.close();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = server.address() as AddressInfo;
  writeFileSync(`${root}/known`, `[127.0.0.1]:${port} ${site.read("../key.pub")}`);
  const launcher = ["ssh", "-F", "none", "-i", key, "-p", String(port), "-o", `UserKnownHostsFile=${root}/known`];
  launcher.push("-o", "BatchMode=yes", `${userInfo().username}@127.0.0.1`);
  return { launcher, binary: process.env.LEASH_CLI };
}

onBothBackends("arguments, files and questions pass through ssh", async (site) => {
  const [options, content, asked] = [await ssh(site), randomBytes(3 << 20), [] as string[]];
  await assert.rejects(site.open({ ...options, binary: "leash-cli; true" }), InvalidInputError);
  const leash = await site.open({
    ...options,
    env: { A: AWKWARD },
    config: site.config("exec.ask = 'touch'"),
    onQuestion: ({ kind }) => asked.push(kind) > 0,
  });
  assert.equal(String((await leash.exec('printf %s "$A"')).stdout), AWKWARD);
  await leash.writeBytes("in", content);
  assert((await leash.readBytes("in")).equals(content));
  assert.deepEqual([(await leash.exec(["touch", "yes"])).changes[0]?.path, asked], ["yes", ["exec"]]);
});

for (const loss of ["SIGKILL", "SIGSTOP"] as const) {
  onBothBackends(`a connection that is lost by ${loss} ends the commands`, async (site) => {
    const leash = await site.open({ ...(await ssh(site)), keepalive: 4 });
    const failed = assert.rejects(leash.exec(HOLD_LOCK), ClosedError);
    await site.until("ready");
    process.kill(leash.pid, loss);
    await failed;
    assert(site.isReleased());
  });
}
