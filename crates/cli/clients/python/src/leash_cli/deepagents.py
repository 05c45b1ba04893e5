"""A backend for LangChain's deepagents: `create_deep_agent(model, backend=LeashSandbox())`."""

from __future__ import annotations

import contextlib
import errno
import functools
import inspect
import uuid
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar, cast

from deepagents.backends.protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    GlobResult,
    GrepResult,
)
from deepagents.backends.sandbox import BaseSandbox

from . import Answer, ClosedError, Leash, LeashError, Options, Question
from ._options import StrPath

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_TIMEOUT = 120
_LIMIT = 4 << 20
_ERRORS = {errno.ENOENT: "file_not_found", errno.EACCES: "permission_denied", errno.EISDIR: "is_directory"}

Method = TypeVar("Method", bound=Callable[..., Any])
_explanations: ContextVar[list[str] | None] = ContextVar("explanations", default=None)


@contextlib.contextmanager
def _set_aside() -> Iterator[list[str]]:
    token = _explanations.set(found := list[str]())
    try:
        yield found
    finally:
        _explanations.reset(token)


def _explained(method: Method) -> Method:
    """A file tool parses its script's output, so denials go into its result's error instead."""

    def add(result: Any, explanations: list[str]) -> object:  # noqa: ANN401
        # Searches pass over what they cannot read. Only grep's error is shown beside its matches.
        is_partial = isinstance(result, GrepResult) or (isinstance(result, GlobResult) and not result.matches)
        if any(explanations) and (result.error or is_partial):
            result.error = f"{result.error or 'Not all was searched.'}\n{''.join(explanations)}"
        return result

    def blocking(*arguments: object, **keywords: object) -> object:
        with _set_aside() as explanations:
            return add(method(*arguments, **keywords), explanations)

    async def awaited(*arguments: object, **keywords: object) -> object:
        with _set_aside() as explanations:
            return add(await method(*arguments, **keywords), explanations)

    return cast(Method, functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else blocking))


class LeashSandbox(BaseSandbox):
    """A sandbox for a workspace or, with none, a fresh one with an empty workspace. Options are those of `Leash`."""

    ls, als = _explained(BaseSandbox.ls), _explained(BaseSandbox.als)
    read, aread = _explained(BaseSandbox.read), _explained(BaseSandbox.aread)
    edit, aedit = _explained(BaseSandbox.edit), _explained(BaseSandbox.aedit)
    grep, agrep = _explained(BaseSandbox.grep), _explained(BaseSandbox.agrep)
    glob, aglob = _explained(BaseSandbox.glob), _explained(BaseSandbox.aglob)

    # A script may be as long as a message, and the other way takes hidden names in a `/tmp` that may be the host's.
    _edit_via_upload = BaseSandbox._edit_inline
    _aedit_via_upload = BaseSandbox._aedit_inline

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        on_question: Callable[[Question], Answer] | None = None,
        **options: Unpack[Options],
    ) -> None:
        options.setdefault("empty_workspace", workspace is None)
        self.leash = Leash(workspace, on_question=on_question, **options)
        """The sandbox itself."""
        self._id = f"leash-{uuid.uuid4().hex}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends all that runs, and removes a fresh sandbox's folders."""
        self.leash.close()

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        seconds = _TIMEOUT if timeout is None else timeout or None
        explanations = _explanations.get()
        # The file tools need only Python's own modules. A closed folder on its path would add a denial to each call.
        env = None if explanations is None else {"PYTHONPATH": ""}
        done = self.leash.exec(command, env=env, timeout=seconds, limit=_LIMIT, merge_stderr=True, keep_running=True)
        output = done.stdout.decode(errors="replace")
        remarks = done.explanation + ("leash: the command timed out.\n" if done.timed_out else "")
        if explanations is not None:
            explanations.append(remarks)
        elif remarks:
            output += "\n" * (output[-1:] not in "\n") + remarks
        return ExecuteResponse(output, done.exit_code, done.stdout_truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            self.leash.write_bytes(_absolute(path), content)
        except LeashError as error:
            return FileUploadResponse(path, _name(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path, self.leash.read_bytes(_absolute(path)))
        except LeashError as error:
            return FileDownloadResponse(path, error=_name(error))


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise LeashError("deepagents' paths are absolute", "invalid_input")
    return path


def _name(error: LeashError) -> str:
    """deepagents' name for an error. A denial keeps its own words, which the model needs."""
    if isinstance(error, ClosedError):
        raise error
    if error.code == "invalid_input":
        return "invalid_path"
    return error.explain() if error.denials else _ERRORS.get(error.errno or 0, error.message)
