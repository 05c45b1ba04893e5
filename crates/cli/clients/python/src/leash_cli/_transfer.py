"""Exact bytes, in and out of a call. `Leash` and `AsyncLeash` only do the waiting."""

import base64
import errno
import io
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from ._calls import _FOR_EVER, Conversation, data_of, result_of
from ._connection import Json, Request
from ._options import StrPath
from ._output import Feed, Output
from .errors import InvalidInputError, LeashError
from .results import ExecReport

Data = bytes | bytearray | memoryview | str | IO[bytes]
"""Bytes, text to encode as UTF-8, or a binary file to read piece by piece."""

LIMIT = 128 << 20
_PIECE = 1 << 20


@dataclass(frozen=True, kw_only=True)
class ExecResult(ExecReport):
    """How a program ended, and what it wrote."""

    stdout: bytes
    """The exact bytes, up to the limit."""
    stderr: bytes
    """The same. Empty with `merge_stderr`."""


def _pieces(data: Data) -> Iterator[bytes | memoryview]:
    if isinstance(data, bytes | bytearray | memoryview | str):
        view = memoryview(data.encode() if isinstance(data, str) else data).cast("B")
        return (view[at : at + _PIECE] for at in range(0, len(view), _PIECE))
    if not hasattr(data, "read") or isinstance(data, io.TextIOBase):
        raise InvalidInputError(f"expected bytes or a binary file, not {type(data).__name__}", "invalid_input")
    return iter(lambda: data.read(_PIECE), b"")


class Transfer:
    """One call, with one piece in flight in each direction."""

    def __init__(self, conversation: Conversation, tool: str, arguments: Json, data: Data | None = None) -> None:
        self._connection = conversation.connection
        self._input = None if data is None else _pieces(data)
        self._feed = Feed(self._connection)
        self.call = conversation.begin(tool, arguments, self._feed, has_input=data is not None)
        self._streams = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}

    def steps(self) -> Iterator[Request | Output]:
        """Gives each request to wait for, and each piece of output."""
        sent = self._send()
        while not self._feed.has_ended:
            asked = self._feed.ask()
            yield Request.either(asked, sent) if sent else asked
            if sent and sent.outcome is not None:
                sent = self._send() if sent.result()["open"] else None
            if isinstance(asked.outcome, InvalidInputError):
                # A call that was refused has no output, and its own error says why.
                yield self.call
                data_of(self.call)
            if asked.outcome is not None:
                self._feed.take()
                while self._feed.unread:
                    yield self._feed.unread.popleft()
        yield self.call

    def _send(self) -> Request | None:
        if self._input is None:
            return None
        piece = base64.b64encode(next(self._input, b"")).decode()
        return self._connection.request("leash/input", {"name": self._feed.name, "base64": piece})

    def keep(self, piece: Output) -> None:
        self._streams[piece.stream].write(piece.data)

    def content(self, stream: str = "stdout") -> bytes:
        data_of(self.call)
        return self._streams[stream].getvalue()

    def executed(self) -> ExecResult:
        report = vars(result_of(ExecReport, self.call))
        return ExecResult(**report, stdout=self.content(), stderr=self.content("stderr"))


def exec_arguments(
    command: Sequence[StrPath] | str,
    cwd: StrPath | None,
    env: Mapping[str, str] | None,
    timeout: float | None,
    limit: int | None,
    merge_stderr: bool,
    keep_running: bool,
) -> Json:
    return {
        **({"command": command} if isinstance(command, str) else {"argv": list(command)}),
        "cwd": cwd,
        "env": dict(env) if env else None,
        "timeout_secs": timeout and min(timeout, _FOR_EVER),
        "limit": limit,
        "merge_stderr": merge_stderr,
        "keep_running": keep_running,
    }


def pack(folder: StrPath) -> IO[bytes]:
    """A folder of this machine's, as an archive in a file with no name."""
    archive = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        os.scandir(folder).close()
        _tar(folder, ["-cf", "-", "."], None, archive)
    except OSError as error:
        archive.close()
        raise _failure(f"cannot read {os.fspath(folder)}", error) from error
    archive.seek(0)
    return archive


def unpack(archive: IO[bytes], folder: StrPath) -> None:
    """Commands chose the content, so it goes only where no earlier link could lead it astray, and gets no owner or
    set-id bit."""
    archive.seek(0)
    try:
        os.makedirs(folder, exist_ok=True)
        if os.listdir(folder):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY))
        _tar(folder, ["--no-same-owner", "--no-same-permissions", "-xf", "-"], archive, None)
    except OSError as error:
        raise _failure(f"cannot write {os.fspath(folder)}", error) from error


def _tar(folder: StrPath, words: list[str], stdin: IO[bytes] | None, stdout: IO[bytes] | None) -> None:
    command, env = ["tar", "-C", os.path.abspath(folder), *words], os.environ | {"TAR_OPTIONS": ""}
    done = subprocess.run(command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, env=env)
    if done.returncode:
        raise OSError(None, done.stderr.decode(errors="replace").strip())


def _failure(what: str, error: OSError) -> LeashError:
    return LeashError(f"{what}: {error.strerror}", errno=error.errno)
