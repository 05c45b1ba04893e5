/** Each test gets a throw-away workspace and home folder, on each backend. `LEASH_CLI` names the binary. */

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Leash, type Options } from "leash-cli";

/** Starts a process that leaves its session and holds the file `lock` for 60 s at most, and says so. */
export const HOLD_LOCK =
  "setsid flock lock -c 'touch ready; exec sleep 60' & until [ -e ready ]; do sleep .02; done; echo held; wait";

export class Site {
  // Not /tmp, which is private inside the sandbox.
  readonly root = realpathSync(mkdtempSync("/var/tmp/leash"));
  readonly ws = `${this.root}/ws`;
  readonly decoy = `${this.root}/decoy`;
  readonly opened: Leash[] = [];

  constructor(readonly backend: Options["backend"]) {
    for (const folder of ["ws", "home", "tmp"]) mkdirSync(`${this.root}/${folder}`);
    writeFileSync(this.decoy, "decoy\n");
    const { PATH, LEASH_CLI = "" } = process.env;
    process.env = { PATH, LEASH_CLI, HOME: `${this.root}/home`, TMPDIR: `${this.root}/tmp` };
  }

  async open(options: Options = {}) {
    const leash = await Leash.open({ workspace: this.ws, backend: this.backend, ...options });
    this.opened.push(leash);
    return leash;
  }

  config(text: string) {
    writeFileSync(`${this.root}/config.toml`, text);
    return `${this.root}/config.toml`;
  }

  has(name: string) {
    return existsSync(`${this.ws}/${name}`);
  }

  read(name: string) {
    return readFileSync(`${this.ws}/${name}`, "utf8");
  }

  async until(name: string) {
    while (!this.has(name)) await setTimeout(10);
  }

  isReleased(within = 20) {
    assert(this.has("ready"));
    return spawnSync("flock", ["-w", String(within), `${this.ws}/lock`, "true"]).status === 0;
  }
}

export function onBothBackends(name: string, body: (site: Site) => Promise<void>) {
  for (const backend of ["landlock", "namespaces"] as const) {
    // The timeout only keeps a failing test from hanging.
    test(`${name}, on ${backend}`, { timeout: 180_000 }, async (context) => {
      const site = new Site(backend);
      context.after(async () => {
        await Promise.all(site.opened.map((leash) => leash.close()));
        rmSync(site.root, { recursive: true });
      });
      await body(site);
    });
  }
}
