"""Why a call could not be made. A command that fails, or is refused something, gives a result instead."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._decode import decode
from .results import Denial


class LeashError(Exception):
    """A call that could not be made."""

    def __init__(
        self, message: str, code: str = "failed", denials: Sequence[Denial] = (), errno: int | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        """What failed and what to do, in leash's words."""
        self.code = code
        """A short name for the kind of failure."""
        self.denials = list(denials)
        """What the sandbox refused on the way."""
        self.errno = errno
        """Linux's number for the system's error, if one is the cause."""

    def explain(self) -> str:
        """The message, and the reason for each denial, for a model."""
        return "\n".join([self.message, *(f"leash: denied: {it.target}. {it.reason}" for it in self.denials)])


class InvalidInputError(LeashError):
    """An option or an argument is wrong."""


class NotFoundError(LeashError):
    """There is no such file, job, saved output or tool, or no binary."""


class NoChangeError(LeashError):
    """There is nothing to undo or to show."""


class DeniedError(LeashError):
    """The sandbox refused a file tool its file."""


class ConfigError(LeashError):
    """The configuration is broken, so nothing runs."""


class SandboxError(LeashError):
    """This machine cannot give the sandbox that was asked for."""


class BusyError(LeashError):
    """Too many commands are running."""


class ClosedError(LeashError):
    """The `leash-cli` process was closed, or has ended."""


_KINDS: dict[str, type[LeashError]] = {
    "invalid_input": InvalidInputError,
    "invalid_path": InvalidInputError,
    "not_found": NotFoundError,
    "unknown_tool": NotFoundError,
    "no_change": NoChangeError,
    "denied": DeniedError,
    "invalid_config": ConfigError,
    "no_landlock": SandboxError,
    "no_listener": SandboxError,
    "no_namespaces": SandboxError,
    "too_weak": SandboxError,
    "system": SandboxError,
    "busy": BusyError,
}


def _from_json(error: Mapping[str, Any], denials: Sequence[Mapping[str, Any]] = ()) -> LeashError:
    kind = _KINDS.get(error["code"], LeashError)
    return kind(error["message"], error["code"], [decode(Denial, denial) for denial in denials], error.get("errno"))
