"""The options of `leash-cli mcp`, as keywords. Leash judges their values."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypedDict

from ._binary import find_binary
from .errors import InvalidInputError

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Each but `binary` and `launcher` is the flag of that name. `None` leaves one out."""

    binary: StrPath | None
    """The `leash-cli` to start, in place of `find_binary()`."""
    launcher: Sequence[StrPath] | None
    """A command to start it behind, such as `["ssh", "build.example.com"]`. Paths are then the other machine's."""
    keepalive: float | None
    """Seconds of silence after which both ends give the connection up: 60 with a launcher. 0 is never."""
    fresh: bool | None
    """A home, scratch folder, cache and history of its own, which are removed when it closes."""
    empty_workspace: bool | None
    """The same, and a new folder to work in."""
    config: StrPath | None
    """One more config file, which is trusted because you name it."""
    read: Sequence[StrPath] | None
    """Files and folders that commands may read."""
    write: Sequence[StrPath] | None
    """Files and folders that commands may read and change."""
    allow_host: Sequence[str] | None
    """Hosts that commands may reach."""
    ask_host: Sequence[str] | None
    """Hosts that `on_question` decides about. `*` is every public host."""
    publish: Sequence[int] | None
    """Ports on which the host reaches a server inside."""
    env: Sequence[str] | Mapping[str, str] | None
    """The names of variables to pass on, or variables to set. A value that is set shows in the list of processes."""
    hide: Sequence[StrPath] | None
    """Paths and globs that are closed to reading and writing."""
    protect: Sequence[StrPath] | None
    """Paths and globs that are read-only."""
    timeout: float | str | None
    """The longest that any command may run: seconds, or such as `5m`."""
    memory: int | str | None
    """The most that a command may use: bytes, or such as `2GiB`."""
    processes: int | None
    """The most that a command may have at once."""
    max_output: int | str | None
    """How much of each stream a result keeps."""
    backend: Literal["auto", "namespaces", "landlock"] | None
    """The mechanisms that confine."""
    report: Literal["all", "writes", "off"] | None
    """Which refusals are recorded."""
    require: Mapping[str, str] | None
    """The least strength of each axis, such as `{"net": "kernel"}`."""
    no_record: bool | None
    """Keep no history, and nothing for undo."""
    best_effort: bool | None
    """Run even with no seccomp listener, where secrets and hooks are unguarded and nothing can be undone."""
    unbridled: bool | None
    """Run with no sandbox at all."""


def keepalive(options: Options) -> float | None:
    seconds = options.get("keepalive")
    return (60 if options.get("launcher") else None) if seconds is None else seconds or None


def command_line(workspace: StrPath | None, options: Options) -> list[str]:
    flags: dict[str, object] = {"workspace": workspace, **options, "keepalive": keepalive(options)}
    flags = {name: value for name, value in flags.items() if name not in ("binary", "launcher")}
    words = (word for name, value in flags.items() for word in _words("--" + name.replace("_", "-"), value))
    if (launcher := options.get("launcher")) is None:
        return [os.fspath(options.get("binary") or find_binary()), "mcp", *words]
    binary = os.fspath(options.get("binary") or "leash-cli")
    if isinstance(launcher, str) or not launcher:
        raise InvalidInputError("launcher takes a program and its arguments, as a list", "invalid_input")
    if not re.fullmatch(r"[\w/.~][\w/.+@:,-]*", binary, re.ASCII):
        raise InvalidInputError(f"a remote shell could misread the path {binary!r}; use a plainer one", "invalid_input")
    # Some launchers pass their arguments through a shell and some do not. These mean the same either way.
    encoded = (re.sub(rb"[^\w/.=:,-]", lambda it: b"%%%02X" % ord(it[0]), os.fsencode(word)) for word in words)
    return [*map(os.fsdecode, launcher), binary, "mcp", "--percent-encoded", *map(bytes.decode, encoded)]


def _words(flag: str, value: object) -> Iterator[str]:
    if value is True:
        yield flag
    elif isinstance(value, str | bytes | os.PathLike):
        yield f"{flag}={os.fsdecode(value)}"
    elif isinstance(value, Mapping):
        yield from (f"{flag}={name}={item}" for name, item in value.items() if item is not None)
    elif isinstance(value, Iterable):
        yield from (word for item in value for word in _words(flag, item))
    elif isinstance(value, int | float) and value is not False:
        yield f"{flag}={value}"
    elif value is not None and value is not False:
        # A restriction that was garbled in silence would leave the sandbox wider than it was meant to be.
        raise InvalidInputError(f"{flag} takes no {type(value).__name__}", "invalid_input")
