import errno
import hashlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from leash_cli import DeniedError, InvalidInputError, LeashError

EVERY_BYTE = bytes(range(256)) + b"\x1b[31m\r\n"


def test_arguments_and_bytes_arrive_as_they_are(leash):
    done = leash.exec(["sh", "-c", 'cat; printf "%s|" "$@" >&2; exit 3', "sh", "a b", "$(x)", ""], input=EVERY_BYTE)
    assert (done.stdout, done.stderr, done.exit_code) == (EVERY_BYTE, b"a b|$(x)||", 3)
    merged = leash.exec("for n in {1..200}; do echo $n >&$((n % 2 + 1)); done", merge_stderr=True)
    assert (merged.stdout.split(), merged.stderr) == ([b"%d" % n for n in range(1, 201)], b"")
    assert leash.exec(["true"], input=bytes(3 << 20)).exit_code == 0
    assert leash.exec(["absent"]).exit_code == 127
    with pytest.raises(InvalidInputError):
        leash.exec([])


def test_output_past_the_limit_is_counted_and_the_command_goes_on(site, leash):
    done = leash.exec("seq 100000; touch end", limit=4)
    assert (done.stdout, done.stdout_truncated, done.stdout_bytes) == (b"1\n2\n", True, 588895)
    assert [it.path for it in done.changes] == ["end"] and not leash.exec(["echo", "abc"], limit=4).stdout_truncated


def test_a_denial_is_explained_outside_the_bytes(site, leash):
    done = leash.exec(f"cat {site.decoy} 2>/dev/null")
    assert (done.stdout, done.stderr, done.denials[0].target) == (b"", b"", str(site.decoy))
    assert done.explanation.startswith(f"leash: denied: read {site.decoy}")


@pytest.mark.parametrize("site", ["auto"], indirect=True)
def test_a_hundred_mebibytes_pass_in_bounded_memory(site, leash):
    content, digest = os.urandom(100 << 20), hashlib.sha1()
    assert leash.write_bytes("big", content).bytes == len(content)
    assert leash.read_bytes("big") == content
    with (site.ws / "big").open("rb") as file:
        leash.exec(["cat"], input=file, on_output=lambda piece: digest.update(piece.data))
    assert digest.digest() == hashlib.sha1(content).digest()
    assert int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{leash.pid}/status").read_text())[1]) < 80 << 10


def test_errors_carry_their_errno(site, leash):
    leash.write_bytes("file", EVERY_BYTE)
    (site.ws / ".env").write_text("KEY=decoy\n")
    for number, call in [
        (errno.ENOENT, lambda: leash.read_bytes("absent")),
        (errno.ENOENT, lambda: leash.read_file("absent")),
        (errno.ENOENT, lambda: leash.exec(["true"], cwd="absent")),
        (errno.ENOENT, lambda: leash.copy_out("absent", site.root / "out")),
        (errno.EISDIR, lambda: leash.write_bytes(".", b"")),
        (errno.ENOTDIR, lambda: leash.read_bytes("file/below")),
        (errno.EFBIG, lambda: leash.read_bytes("file", limit=10)),
        (errno.EACCES, lambda: leash.read_bytes(".env")),
        (errno.EACCES, lambda: leash.write_bytes(site.decoy, b"changed")),
    ]:
        with pytest.raises(LeashError) as raised:
            call()
        assert raised.value.errno == number, raised.value
    assert site.decoy.read_text() == "decoy\n"


def test_input_that_breaks_off_leaves_the_file_alone(site, leash):
    pieces = [b"start"]

    class Broken:
        def read(self, _):
            return pieces.pop()

    leash.write_bytes("file", b"old")
    with pytest.raises(IndexError):
        leash.write_bytes("file", Broken())
    assert leash.read_bytes("file") == b"old"


def test_a_repository_is_copied_in_and_out(site, leash):
    source, out = site.root / "source", site.root / "out"
    (source / "empty").mkdir(parents=True)
    (source / "a \n b").write_bytes(EVERY_BYTE)
    (source / "a \n b").chmod(0o755)
    (source / "link").symlink_to("../decoy")
    commit = "git init -q && git add . && git -c user.name=A -c user.email=a@example.com commit -qm first"
    subprocess.run(commit, shell=True, cwd=source, check=True)
    leash.copy_in(source)
    assert leash.exec("git status --short; git log --format=%s").stdout == b"first\n"
    leash.exec(["chmod", "u+s", "a \n b"])
    leash.copy_out(".", out)
    subprocess.run(["diff", "-r", "--no-dereference", "-x", ".git", source, out], check=True)
    assert (out / "a \n b").stat().st_mode & 0o4100 == 0o100
    with pytest.raises(LeashError) as raised:
        leash.copy_out(".", out)
    assert raised.value.errno == errno.ENOTEMPTY
    with pytest.raises(DeniedError):
        leash.copy_in(source, site.home)
    assert not (site.home / "link").is_symlink()


def test_what_is_left_running_lasts_until_the_sandbox_closes(site):
    with site.open() as leash:
        done = leash.exec(site.HOLD_LOCK.removesuffix("wait") + "exit 3", keep_running=True)
        assert (done.stdout, done.exit_code, done.job_id) == (b"held\n", 3, "job-1") and not site.is_released(within=0)
        pid = leash.exec("sleep 60 & echo $!", keep_running=True)
        assert leash.exec(["kill", pid.stdout.decode().strip()], keep_running=True).exit_code == 0
        assert leash.job(pid.job_id).wait().exit_code == 0
    assert site.is_released(within=0)


def test_the_owners_timeout_bounds_what_is_left_running_and_the_calls_does_not(site):
    with site.open(timeout=4) as leash:
        done = leash.exec("(sleep 2.2; touch later; sleep 60) &", timeout=2, keep_running=True)
        assert leash.job(done.job_id).wait().timed_out and (site.ws / "later").exists()


def test_a_model_cannot_call_a_harnesss_tools(site, leash):
    assert "no tool `exec`" in leash.call("exec", {"argv": ["touch", "made"]}) and not (site.ws / "made").exists()
