import contextlib
import getpass
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from leash_cli import ClosedError, InvalidInputError

AWKWARD = "a b 'c' \"d\" $(touch made) `touch made` ; * ~ %41 \\ é\n!"


@pytest.fixture
def ssh(site):
    """Options for a real sshd, which gets each connection to a port on loopback as inetd would give it."""
    key, servers = site.root / "key", []
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (site.root / "sshd_config").write_text(
        f"HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPasswordAuthentication no\nPermitUserRC no\n"
        f"LogLevel ERROR\nSetEnv HOME={site.home} TMPDIR={site.root}/tmp\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)

    def serve(listener):
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as peer:
                    command = ["/usr/sbin/sshd", "-i", "-e", "-f", site.root / "sshd_config"]
                    servers.append(subprocess.Popen(command, stdin=peer, stdout=peer))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        port = listener.getsockname()[1]
        (site.root / "known").write_text(f"[127.0.0.1]:{port} {key.with_suffix('.pub').read_text()}")
        launcher = ["ssh", "-F", "none", "-i", key, "-p", str(port), "-o", f"UserKnownHostsFile={site.root}/known"]
        launcher += ["-o", "BatchMode=yes", f"{getpass.getuser()}@127.0.0.1"]
        yield {"launcher": launcher, "binary": os.environ["LEASH_CLI"]}
        listener.shutdown(socket.SHUT_RDWR)
    for server in servers:
        server.wait(20)


def test_files_and_questions_work_over_ssh(site, ssh):
    asked, content = [], os.urandom(3 << 20)
    config = site.config("exec.ask = 'touch'")
    with site.open(**ssh, fresh=True, config=config, on_question=lambda it: asked.append(it) or True) as leash:
        leash.write_bytes("a/in", content)
        leash.copy_out("a", site.root / "out")
        leash.copy_in(site.root / "out", "b")
        assert leash.read_bytes("b/in") == leash.exec(["cat"], input=content).stdout == content
        assert leash.exec(["touch", "yes"]).changes[0].path == "yes" and len(asked) == 1
        assert leash.exec(["cat", site.decoy]).denials[0].target == str(site.decoy)
    assert list((site.root / "tmp").iterdir()) == []


def test_arguments_stay_text_with_a_shell_and_without(site, ssh):
    site.ws = site.ws / AWKWARD
    site.ws.mkdir()
    for options in (ssh, ssh | {"launcher": ["env"]}):
        with site.open(**options, env={"A": AWKWARD}) as leash:
            assert leash.exec('printf %s "$A$PWD"').stdout.decode() == f"{AWKWARD}{site.ws}"
    with pytest.raises(InvalidInputError, match="misread"):
        site.open(**ssh | {"binary": "leash-cli; true"})


@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_connection_ends_the_commands(site, ssh, loss):
    with site.open(**ssh, keepalive=3) as leash, ThreadPoolExecutor() as pool:
        call = pool.submit(leash.exec, site.HOLD_LOCK)
        site.until("ready")
        os.kill(leash.pid, loss)
        assert isinstance(call.exception(), ClosedError) and site.is_released()


def test_pings_keep_an_idle_connection_and_the_server_ends_without_them(site, ssh):
    with site.open(**ssh, keepalive=2) as leash:
        assert leash.exec(["sleep", "3"]).exit_code == 0
    with subprocess.Popen([ssh["binary"], "mcp", "--keepalive=0.2"], stdin=subprocess.PIPE) as server:
        assert server.wait(20) == 0
