import os
import signal
import uuid
from pathlib import Path

import pytest

from leash_cli import Leash

PLACES = '"$HOME" "$TMPDIR" "$XDG_CACHE_HOME" /tmp /dev/shm'


def traces(site):
    return sorted(str(path) for folder in (site.home, site.root / "tmp") for path in folder.rglob("*"))


def test_nothing_reaches_the_next_attempt_or_stays_behind(site):
    name = uuid.uuid4().hex
    litter = f"""set -e; git config --global user.name Ada; seq 100000; echo kept >note
        for place in {PLACES}; do mkdir -p $place/{name}/closed; chmod 0 $place/{name}/closed; done"""
    with site.open(fresh=True) as leash:
        result = leash.bash(litter)
        assert (result.exit_code, result.denials) == (0, []) and b"Ada" in leash.read_bytes("~/.gitconfig")
        assert leash.recall("bash").turns and leash.read_output(result.output_id, lines=1).text == "1\n"
    assert traces(site) == [] and not any(Path(place, name).exists() for place in ("/tmp", "/dev/shm"))
    with site.open(fresh=True) as leash:
        look = f"git config --global user.name; for place in {PLACES}; do ls -d $place/{name}; done; cat note"
        assert leash.bash(look).stdout == "kept\n"


def test_other_tasks_folders_cannot_be_listed(site):
    (site.root / "other").mkdir()
    (site.root / "other/answer").touch()
    with site.open(fresh=True) as leash, Leash(empty_workspace=True, backend=site.backend) as neighbour:
        folder = neighbour.exec("touch answer; pwd").stdout.decode().strip()
        for path in (site.root / "other", site.root, folder):
            done = leash.exec(["ls", path])
            assert (done.stdout, [it.target for it in done.denials]) == (b"", [str(path)])
        assert leash.exec("ls / /usr . ~").exit_code == 0


def test_the_owners_settings_and_toolchains_still_apply(site):
    (site.home / ".config/leash").mkdir(parents=True)
    (site.home / ".config/leash/config.toml").write_text("fs.hide = 'private'")
    (site.home / ".rustup").mkdir()
    (site.ws / "private").write_text("decoy")
    with site.open(fresh=True) as leash:
        done = leash.exec("echo $RUSTUP_HOME; cat private")
        assert done.stdout.decode() == f"{site.home}/.rustup\n" and done.denied


def test_attempts_in_one_workspace_share_its_lock_until_the_last_has_gone(site):
    with site.open(fresh=True) as first:
        with site.open(fresh=True) as second:
            second.bash("touch a")
        (lock,) = site.home.rglob("lock")
        with site.open() as plain:
            plain.bash("touch b")
        first.bash("touch c")
    assert list((site.home / ".cache").rglob("lock")) == [lock]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_attempt_that_is_killed_is_removed(site, number):
    with Leash(empty_workspace=True, backend=site.backend) as leash:
        leash.exec("touch a ~/b")
        os.kill(leash.pid, number)
    if number == signal.SIGKILL:
        assert traces(site) != []
        Leash(empty_workspace=True).close()
    assert traces(site) == []
