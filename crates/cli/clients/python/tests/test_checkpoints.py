import random
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from leash_cli import InvalidInputError, LeashError, NoChangeError, NotFoundError, find_binary

NAME = uuid.uuid4().hex
PLACES = f'. "$HOME" "$TMPDIR"/own "$XDG_CACHE_HOME"/own /tmp/{NAME}'


@pytest.fixture
def leash(site):
    with site.open(fresh=True) as leash:
        yield leash


def run(leash, script):
    done = leash.exec(script)
    assert (done.exit_code, done.denials) == (0, []), done
    return done


def state(leash, places=PLACES):
    files = f"find {places} -printf '%p %y %m %l\\n' -type f -exec cksum {{}} +"
    return sorted(run(leash, files).stdout.decode().splitlines())


def test_a_reset_covers_scratch_home_and_cache_each_time(leash):
    each = f"set -e; for place in {PLACES}; do (%s); done"
    run(leash, each % "mkdir -p $place/d; cd $place; echo old | tee edited gone d/moved")
    places = f"{PLACES} /tmp/{NAME}.file"
    run(leash, f"echo old >/tmp/{NAME}.file")
    before, mark = state(leash, places), leash.checkpoint()
    assert leash.diff(since=mark).changes == [] and leash.reset(mark).changes == []
    for _ in range(3):
        run(leash, each % "cd $place; echo new | tee -a edited added; rm gone; mv d e; chmod 700 e")
        run(leash, f"rm -r /tmp/{NAME}; echo new | tee /tmp/{NAME}.file /tmp/{NAME}.new; git init -q; touch .env")
        shown = leash.diff(since=mark)
        assert {it.path: it.kind for it in shown.changes}.items() >= {("edited", "modified"), ("gone", "removed")}
        assert {Path(it.path).name: it.kind for it in shown.changes_outside}[f"{NAME}.new"] == "added"
        assert leash.reset(mark).whole and state(leash, places) == before
        assert leash.diff(since=mark).changes == [] and leash.exec(["ls", f"/tmp/{NAME}.new"]).exit_code != 0


def test_scratch_is_covered_without_fresh_and_for_undo_too(site):
    with site.open() as leash:
        mark, path = leash.checkpoint(), f"/tmp/{uuid.uuid4().hex}"
        run(leash, f'echo old | tee {path} "$TMPDIR/note"')
        run(leash, f'rm {path} "$TMPDIR/note"')
        assert leash.undo().whole and run(leash, f'cat {path} "$TMPDIR/note"').stdout == b"old\nold\n"
        leash.reset(mark)
        assert leash.exec(f'ls {path} "$TMPDIR/note"').stdout == b""


@pytest.mark.parametrize("seed", range(2))
def test_any_checkpoint_comes_back_after_commands_undos_and_resets(leash, seed):
    chance, names = random.Random(seed), ["a", "b", "d/a", "d/b", "e/a", "d", "e"]
    marks = {leash.checkpoint(): state(leash, ".")}
    for step in range(60):
        one, other = chance.sample(names, 2)
        match chance.randrange(10):
            case 0:
                marks[leash.checkpoint()] = state(leash, ".")
            case 1 | 2:
                leash.reset(mark := chance.choice(list(marks)))
                assert state(leash, ".") == marks[mark]
            case 3:
                leash.dispatch("undo", {"paths": chance.choice([[], [one]])})
            case _:
                write = f"mkdir -p $(dirname {one}); echo {step} >>{one}"
                leash.exec(chance.choice([write, write, write, f"rm -r {one}", f"mv -T {one} {other}"]))


def test_the_patch_is_whole_and_applies(site, leash):
    mark = leash.checkpoint()
    run(leash, "seq 50000 >long; printf '\\0\\1' >binary")
    patch, before = "".join(it.patch for it in leash.diff(since=mark).changes), state(leash, ".")
    leash.reset(mark)
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=site.ws, check=True)
    assert state(leash, ".") == before


def test_a_reset_ends_later_jobs_and_takes_back_what_earlier_ones_wrote(site, leash):
    script = 'echo early >early; (until [ -e ../go ]; do sleep .02; done; touch "$TMPDIR/late" late; sleep 60) &'
    server = leash.exec(script, keep_running=True)
    mark = leash.checkpoint()
    (site.root / "go").touch()
    site.until("late")
    leash.exec(site.HOLD_LOCK.removesuffix("wait"), keep_running=True)
    leash.reset(mark)
    assert [it.job_id for it in leash.jobs() if it.exit_code is None] == [server.job_id]
    assert run(leash, 'ls . "$TMPDIR"/lat[e] 2>/dev/null; true').stdout.split() == [b".:", b"early"]


def test_a_checkpoint_waits_for_a_call_under_way(site, leash):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(leash.exec, "touch first; sleep .5; touch last")
        site.until("first")
        leash.reset(leash.checkpoint())
    assert [it.path for it in call.result().changes] == sorted(it.name for it in site.ws.iterdir()) == ["first", "last"]


def test_someone_elses_work_stops_a_reset_unless_it_is_forced(site, leash):
    mark = leash.checkpoint()
    run(leash, "echo command >shared")
    for name in ("shared", "other"):
        (site.ws / name).write_text("owner\n")
    with pytest.raises(LeashError, match="shared") as raised:
        leash.reset(mark)
    assert (raised.value.code, (site.ws / "shared").read_text()) == ("conflict", "owner\n")
    leash.reset(mark, force=True)
    assert [it.name for it in site.ws.iterdir()] == ["other"]


@pytest.mark.parametrize("site", ["landlock"], indirect=True)
def test_a_name_in_tmp_that_the_host_has_taken_since_is_never_replaced(leash):
    path = Path("/tmp", uuid.uuid4().hex)
    run(leash, f"echo command >{path}")
    mark = leash.checkpoint()
    run(leash, f"rm {path}")
    path.write_text("decoy\n")
    try:
        with pytest.raises(LeashError) as raised:
            leash.reset(mark, force=True)
        assert (raised.value.code, path.read_text(), leash.exec(["cat", path]).stdout) == ("refused", "decoy\n", b"")
    finally:
        path.unlink()


def test_what_cannot_be_taken_back_is_an_error(site):
    with site.open(no_record=True) as leash, pytest.raises(InvalidInputError):
        leash.checkpoint()
    with site.open() as leash:
        with pytest.raises(NotFoundError):
            leash.reset("checkpoint-9")
        mark = leash.checkpoint()
        leash.exec("touch a")
        subprocess.run([find_binary(), "prune", "--older-than=0"], check=True, stdout=subprocess.DEVNULL)
        with pytest.raises(LeashError, match="pruned"):
            leash.reset(mark)


def test_undo_and_diff_take_ids_and_paths(site, leash):
    for call in (leash.undo, leash.diff):
        with pytest.raises(NoChangeError) as raised:
            call()
        assert raised.value.code == "no_change"
    first = leash.exec("echo 1 | tee a b; sleep 60 &", keep_running=True).change_id
    leash.exec("echo 2 >c")
    assert [[it.path for it in leash.diff(**how).changes] for how in ({}, {"id": first})] == [["c"], ["a", "b"]]
    leash.undo(since=first, paths=[Path("a"), "c"])
    assert [it.name for it in site.ws.iterdir()] == ["b"]
