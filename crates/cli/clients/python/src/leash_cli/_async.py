"""The API for asyncio. `_sync.py` has the same methods, and a test holds the two together."""

from __future__ import annotations

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _calls, _transfer
from ._calls import Conversation, Reply, ToolFormat
from ._connection import Json, Request
from ._options import Options, StrPath
from ._output import Feed, Output
from ._questions import Answer
from ._transfer import LIMIT, Data, ExecResult, Transfer
from .errors import ClosedError, InvalidInputError, NotFoundError
from .results import (
    AccessResult,
    Checkpoint,
    CommandResult,
    DiffReport,
    EditResult,
    JobList,
    JobSummary,
    OutputPage,
    PolicyCatalog,
    Question,
    ReadResult,
    RecallResult,
    Trial,
    UndoReport,
    VerifyResult,
    WriteResult,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")
OnOutput = Callable[[Output], object]


class _Owner:
    """Puts questions to a callback, on the loop that made the latest call."""

    def __init__(self, callback: Callable[[Question], Awaitable[Answer] | Answer] | None) -> None:
        self.callback = callback
        self.loop: asyncio.AbstractEventLoop | None = None

    def ask(self, question: Question) -> Future[Answer]:
        if self.loop and not self.loop.is_closed():
            return asyncio.run_coroutine_threadsafe(self._answer(question), self.loop)
        unanswered: Future[Answer] = Future()
        unanswered.set_result(None)
        return unanswered

    async def _answer(self, question: Question) -> Answer:
        answer = self.callback(question) if self.callback else None
        return await answer if isinstance(answer, Awaitable) else answer


class AsyncLeash:
    """A sandbox for one workspace, and one conversation in it. Tasks may share it, and their calls run side by side.

    Cancelling a call, as `asyncio.timeout` does, ends its processes.
    """

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        on_question: Callable[[Question], Awaitable[Answer] | Answer] | None = None,
        **options: Unpack[Options],
    ) -> None:
        """Starts `leash-cli`. `on_question` answers for the owner, as a task of its own."""
        self._owner = _Owner(on_question)
        self._conversation = Conversation(workspace, options, self._owner.ask if on_question else None)

    async def __aenter__(self) -> Self:
        try:
            await self.instructions()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends every call and job, and waits until their processes are gone."""
        self._conversation.connection.hang_up()
        self._conversation.questions.withdraw_all()
        await asyncio.to_thread(self._conversation.connection.close)

    @property
    def pid(self) -> int:
        """The id of the `leash-cli` process."""
        return self._conversation.connection.pid

    async def bash(
        self,
        command: str,
        *,
        cwd: StrPath | None = None,
        timeout: float | None = None,
        stdin: str | None = None,
        env: Mapping[str, str] | None = None,
        tty: bool = False,
        description: str | None = None,
        on_output: OnOutput | None = None,
    ) -> CommandResult:
        """Runs a script for at most `timeout` seconds: 120 by default. `on_output` gets all output as it comes."""
        arguments = _calls.bash_arguments(command, cwd, timeout, stdin, env, tty, description)
        return await self._run(CommandResult, "bash", arguments, on_output)

    async def exec(
        self,
        command: Sequence[StrPath] | str,
        *,
        input: Data | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        limit: int | None = LIMIT,
        merge_stderr: bool = False,
        keep_running: bool = False,
        on_output: OnOutput | None = None,
    ) -> ExecResult:
        """Runs an argument list, or a string under bash, and gives the first `limit` bytes of each stream exactly.

        `on_output` gets them in the result's place. With `keep_running`, what it leaves behind goes on as a job.
        """
        arguments = _transfer.exec_arguments(command, cwd, env, timeout, limit, merge_stderr, keep_running)
        return (await self._transfer("exec", arguments, input, on_output)).executed()

    async def read_bytes(self, path: StrPath, *, limit: int | None = LIMIT) -> bytes:
        """Reads a whole file. One of more than `limit` bytes is an error."""
        return (await self._transfer("read_bytes", {"path": path, "limit": limit})).content()

    async def write_bytes(self, path: StrPath, data: Data) -> WriteResult:
        """Creates or replaces a file, with any missing folders. Nothing is changed until all of it has arrived."""
        return _calls.result_of(WriteResult, (await self._transfer("write_bytes", {"path": path}, data)).call)

    async def copy_in(self, source: StrPath, target: StrPath = ".") -> WriteResult:
        """Copies what a folder of this machine holds into one in the sandbox, with modes and links."""
        with await asyncio.to_thread(_transfer.pack, source) as archive:
            return _calls.result_of(WriteResult, (await self._transfer("unpack", {"path": target}, archive)).call)

    async def copy_out(self, source: StrPath, target: StrPath) -> None:
        """Copies what a folder in the sandbox holds into a new or empty one of this machine. Links stay links."""
        with tempfile.TemporaryFile() as archive:
            done = await self._transfer("pack", {"path": source}, None, lambda piece: archive.write(piece.data))
            _calls.data_of(done.call)
            await asyncio.to_thread(_transfer.unpack, archive, target)

    async def start(
        self,
        command: str,
        *,
        cwd: StrPath | None = None,
        timeout: float | None = None,
        stdin: str | None = None,
        env: Mapping[str, str] | None = None,
        tty: bool = False,
        description: str | None = None,
        stream: bool = False,
    ) -> AsyncJob:
        """Starts a script in the background. With `stream`, read its `output()`: it waits once 1 MiB is unread."""
        arguments = _calls.bash_arguments(command, cwd, timeout, stdin, env, tty, description)
        feed = Feed(self._conversation.connection) if stream else None
        call = self._conversation.begin("bash", {**arguments, "background": True}, feed)
        try:
            return AsyncJob(self, _calls.data_of(await self._wait(call))["job_id"], feed)
        except BaseException:
            self._conversation.kill_when_started(call)
            raise

    def job(self, id: str) -> AsyncJob:
        """The job with this id, such as one that a model started."""
        return AsyncJob(self, id)

    async def jobs(self) -> list[JobSummary]:
        """This conversation's jobs, oldest first."""
        return (await self._run(JobList, "job", {"action": "list"})).jobs

    async def read_file(
        self, path: StrPath, *, line: int | None = None, lines: int | None = None, offset: int | None = None
    ) -> ReadResult:
        """Reads one page of a text file. If there is more, `next_line` and `next_offset` say where to read on."""
        return await self._run(ReadResult, "read_file", {"path": path, "line": line, "lines": lines, "offset": offset})

    async def write_file(self, path: StrPath, content: str) -> WriteResult:
        """Creates or replaces a file, with any missing folders."""
        return await self._run(WriteResult, "write_file", {"path": path, "content": content})

    async def edit_file(self, path: StrPath, old: str, new: str, *, all: bool = False) -> EditResult:
        """Replaces `old`, which must match once unless `all` is set."""
        return await self._run(EditResult, "edit_file", {"path": path, "old": old, "new": new, "all": all})

    async def read_output(
        self,
        id: str,
        *,
        stream: Literal["stdout", "stderr"] | None = None,
        line: int | None = None,
        lines: int | None = None,
        grep: str | None = None,
        offset: int | None = None,
    ) -> OutputPage:
        """Pages or searches output that was cut, by its result's `output_id`."""
        arguments = {"id": id, "stream": stream, "line": line, "lines": lines, "grep": grep, "offset": offset}
        return await self._run(OutputPage, "read_output", arguments)

    async def undo(
        self, id: str | None = None, *, since: str | None = None, paths: Sequence[StrPath] | None = None
    ) -> UndoReport:
        """Takes back this conversation's latest change that stands, the one with this `change_id`, or all `since` one.

        With `paths`, only those files and folders.
        """
        return await self._run(UndoReport, "undo", {"id": id, "since": since, "paths": paths})

    async def diff(
        self, id: str | None = None, *, since: str | None = None, paths: Sequence[StrPath] | None = None
    ) -> DiffReport:
        """The whole patch of what `undo` would take back. `since` may also be a checkpoint."""
        return await self._run(DiffReport, "diff", {"id": id, "since": since, "paths": paths})

    async def checkpoint(self) -> str:
        """Names the present state for `diff` and `reset`, once the calls under way have ended. It copies nothing."""
        return (await self._run(Checkpoint, "checkpoint", {})).id

    async def reset(self, checkpoint: str, *, force: bool = False) -> UndoReport:
        """Ends the jobs that began after a checkpoint, and takes back all that this conversation has changed since.

        If not all can come back, it raises and changes no file. `force` goes on, and replaces others' later edits.
        """
        return await self._run(UndoReport, "reset", {"checkpoint": checkpoint, "force": force})

    async def verify(self, *, on_output: OnOutput | None = None) -> VerifyResult:
        """Runs the owner's checks to their verdict."""
        return await self._run(VerifyResult, "verify", {}, on_output)

    async def recall(self, query: str, *, limit: int | None = None) -> RecallResult:
        """Searches this workspace's history."""
        return await self._run(RecallResult, "recall", {"query": query, "limit": limit})

    async def request_access(self, remedy: str, reason: str) -> AccessResult:
        """Asks `on_question` for the remedy of a denial in this conversation."""
        return await self._run(AccessResult, "request_access", {"remedy": remedy, "reason": reason})

    async def run_sandbox(
        self,
        *,
        nodes: Sequence[Mapping[str, Any]] | None = None,
        policy: str | None = None,
        on_error: Literal["stop", "client"] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Trial:
        """Tries some nodes, or a stored HTTP policy, on a synthetic request."""
        arguments = {"nodes": nodes, "policy": policy, "on_error": on_error, "context": context}
        return await self._run(Trial, "run_sandbox", arguments)

    async def describe_policies(self) -> PolicyCatalog:
        """Lists the node types and the stored policies."""
        return await self._run(PolicyCatalog, "describe_policies", {})

    async def instructions(self) -> str:
        """How to work in the sandbox and what it grants, for a model's system prompt."""
        await self._wait(self._conversation.hello)
        return self._conversation.instructions()

    async def tools(self, format: ToolFormat = "anthropic") -> list[Any]:
        """Every tool's definition, as that API's `tools` takes it."""
        return _calls.definitions(await self._wait(self._conversation.connection.request("tools/list", {})), format)

    async def call(self, name: str, arguments: object = None) -> str:
        """Makes a model's call, from an object or JSON text. Gives the text to send back, also for a wrong call."""
        return (await self.dispatch(name, arguments)).text

    async def dispatch(self, name: str, arguments: object = None) -> Reply:
        """As `call`, with the data and `is_error` beside the text."""
        try:
            call = self._conversation.begin_for_model(name, arguments)
            try:
                return _calls.reply_of(await self._wait(call))
            finally:
                self._conversation.connection.cancel(call)
        except InvalidInputError as error:
            return _calls.reply_for(error)

    async def _run(self, kind: type[T], tool: str, arguments: Json, on_output: OnOutput | None = None) -> T:
        feed = Feed(self._conversation.connection) if on_output else None
        call = self._conversation.begin(tool, arguments, feed)
        try:
            if feed and on_output:
                async for piece in self._read(feed, call):
                    if isawaitable(handled := on_output(piece)):
                        await handled
            return _calls.result_of(kind, await self._wait(call))
        finally:
            self._conversation.connection.cancel(call)

    async def _transfer(
        self, tool: str, arguments: Json, data: Data | None = None, on_output: OnOutput | None = None
    ) -> Transfer:
        transfer = Transfer(self._conversation, tool, arguments, data)
        try:
            for step in transfer.steps():
                if isinstance(step, Request):
                    await self._wait(step)
                elif isawaitable(handled := (on_output or transfer.keep)(step)):
                    await handled
            return transfer
        finally:
            self._conversation.connection.cancel(transfer.call)

    async def _read(self, feed: Feed, call: Request | None = None) -> AsyncIterator[Output]:
        while feed.unread or not feed.has_ended:
            if feed.unread:
                yield feed.unread.popleft()
                continue
            await self._wait(feed.ask())
            try:
                feed.take()
            except InvalidInputError:
                # A call that was refused has no output, and its own error says why.
                if call:
                    _calls.data_of(await self._wait(call))
                raise

    async def _wait(self, request: Request) -> Request:
        loop = self._owner.loop = asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()

        def wake() -> None:
            # The loop may have been closed since.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(None))

        request.when_done(wake)
        await done
        return request


class AsyncJob:
    """A command in the background. Leaving its `async with` block kills it; so does closing its `AsyncLeash`."""

    def __init__(self, leash: AsyncLeash, id: str, feed: Feed | None = None) -> None:
        self.id = id
        self._leash = leash
        self._feed = feed

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with contextlib.suppress(ClosedError, NotFoundError):
            await self.kill()

    async def wait(self, *, until: str | None = None, timeout: float | None = None) -> CommandResult:
        """Waits for the end, for new output that matches the regular expression `until`, or for `timeout` seconds.

        The result has the output since the last one. A job outlives a wait that is interrupted.
        """
        return await self._leash._run(CommandResult, "job", _calls.wait_arguments(self.id, until, timeout))

    async def send(
        self, input: str = "", *, eof: bool = False, until: str | None = None, timeout: float | None = None
    ) -> CommandResult:
        """Sends input, and with `eof` ends it. With `until` or `timeout` it waits as `wait` does, else briefly."""
        return await self._leash._run(CommandResult, "job", _calls.send_arguments(self.id, input, eof, until, timeout))

    async def kill(self) -> CommandResult:
        """Ends the job's whole process tree."""
        return await self._leash._run(CommandResult, "job", {"id": self.id, "action": "kill"})

    def output(self) -> AsyncIterator[Output]:
        """All output as it comes, for one reader. It ends with the job. A later loop goes on where one stopped."""
        if not self._feed:
            raise InvalidInputError("start the job with stream=True to read its output as it comes", "invalid_input")
        return self._leash._read(self._feed)
