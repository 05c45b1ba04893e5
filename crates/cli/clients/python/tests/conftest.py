"""Each test gets a throw-away workspace and home folder, on each backend. `LEASH_CLI` names the binary."""

import faulthandler
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from leash_cli import AsyncLeash, Leash


class Site:
    # Starts a process that leaves its session and holds the file `lock` for 60 s at most, and says so.
    HOLD_LOCK = (
        "setsid flock lock -c 'touch ready; exec sleep 60' & until [ -e ready ]; do sleep .02; done; echo held; wait"
    )

    def __init__(self, root, backend):
        self.root, self.backend = root, backend
        self.ws, self.home, self.decoy = root / "ws", root / "home", root / "decoy"
        for folder in (self.ws, self.home, root / "tmp"):
            folder.mkdir()
        self.decoy.write_text("decoy\n")

    def config(self, text):
        (self.root / "config.toml").write_text(text)
        return self.root / "config.toml"

    def open(self, **options):
        return Leash(self.ws, backend=self.backend, **options)

    def open_async(self, **options):
        return AsyncLeash(self.ws, backend=self.backend, **options)

    def python(self, script):
        """A program of its own, with `leash` open."""
        start = f"from leash_cli import *; leash = Leash('.', backend={self.backend!r}); HOLD_LOCK = {self.HOLD_LOCK!r}"
        command = [sys.executable, "-c", f"{start}\n{script}"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def example(self, name):
        """The path of an example, which the docs must show as it is."""
        path = Path(__file__).resolve().parents[1] / "examples" / name
        assert any(path.read_text() in page.read_text() for page in path.parents[5].glob("docs/*.md"))
        return str(path)

    def until(self, name):
        while not (self.ws / name).exists():
            time.sleep(0.01)

    def is_released(self, within=20):
        assert (self.ws / "ready").exists()
        return subprocess.run(["flock", "-w", str(within), self.ws / "lock", "true"]).returncode == 0


@pytest.fixture(params=["landlock", "namespaces"])
def site(request, monkeypatch):
    # Not /tmp, which is private inside the sandbox.
    with tempfile.TemporaryDirectory(prefix="leash", dir="/var/tmp") as folder:
        site = Site(Path(folder).resolve(), request.param)
        for name in set(os.environ) - {"PATH", "LEASH_CLI", "PYTHONPATH", "PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(site.home))
        monkeypatch.setenv("TMPDIR", str(site.root / "tmp"))
        monkeypatch.chdir(site.ws)
        # This only keeps a failing test from hanging.
        faulthandler.dump_traceback_later(180, exit=True, file=sys.__stderr__)
        yield site
        faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def leash(site):
    with site.open() as leash:
        yield leash
