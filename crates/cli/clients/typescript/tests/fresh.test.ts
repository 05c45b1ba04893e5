import assert from "node:assert/strict";
import { readdirSync } from "node:fs";

import { NoChangeError } from "leash-cli";

import { onBothBackends } from "./site.js";

onBothBackends("nothing reaches the next attempt or stays behind", async (site) => {
  const first = await site.open({ fresh: true });
  const litter = 'git config --global user.name Ada && touch "$TMPDIR/litter" "$XDG_CACHE_HOME/litter"';
  assert.equal((await first.exec(litter)).exit_code, 0);
  assert.equal((await first.exec(["ls", site.root])).denials[0]?.target, site.root);
  await first.close();
  assert.deepEqual([readdirSync(`${site.root}/home`), readdirSync(`${site.root}/tmp`)], [[], []]);
  const look = 'git config --global user.name; ls "$TMPDIR/litter" "$XDG_CACHE_HOME/litter"';
  assert.equal(String((await (await site.open({ fresh: true })).exec(look)).stdout), "");
});

onBothBackends("checkpoints, diffs and undoing in part", async (site) => {
  const leash = await site.open({ fresh: true });
  await assert.rejects(leash.undo(), NoChangeError);
  await leash.writeBytes("kept", "old\n");
  const mark = await leash.checkpoint();
  const { change_id } = await leash.exec('echo new | tee kept added "$TMPDIR/note"');
  assert.equal((await leash.diff(change_id, { paths: ["added"] })).changes.length, 1);
  await leash.undo({ paths: ["added"] });
  const { changes, changes_outside } = await leash.diff({ since: mark });
  assert.match(changes.map((it) => it.patch).join(""), /^diff --git a\/kept [^]*\n-old\n\+new\n$/);
  assert.match(changes_outside.map((it) => it.path).join(), /\/note$/);
  await leash.reset(mark);
  assert.equal(String((await leash.exec('cat * "$TMPDIR/note"')).stdout), "old\n");
});
