"""The blocking API. `_async.py` has the same methods, and a test holds the two together."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _calls, _transfer
from ._calls import Conversation, Reply, ToolFormat
from ._connection import Json, Request
from ._options import Options, StrPath
from ._output import Feed, Output
from ._questions import Answer, in_thread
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


class Leash:
    """A sandbox for one workspace, and one conversation in it. Threads may share it, and their calls run side by side.

    Any exception that interrupts a call, such as `KeyboardInterrupt`, ends that call's processes.
    """

    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        on_question: Callable[[Question], Answer] | None = None,
        **options: Unpack[Options],
    ) -> None:
        """Starts `leash-cli`. `on_question` answers for the owner, on a thread of its own."""
        self._conversation = Conversation(workspace, options, in_thread(on_question) if on_question else None)
        try:
            self._conversation.instructions()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every call and job, and waits until their processes are gone."""
        self._conversation.connection.close()

    @property
    def pid(self) -> int:
        """The id of the `leash-cli` process."""
        return self._conversation.connection.pid

    def bash(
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
        return self._run(CommandResult, "bash", arguments, on_output)

    def exec(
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
        return self._transfer("exec", arguments, input, on_output).executed()

    def read_bytes(self, path: StrPath, *, limit: int | None = LIMIT) -> bytes:
        """Reads a whole file. One of more than `limit` bytes is an error."""
        return self._transfer("read_bytes", {"path": path, "limit": limit}).content()

    def write_bytes(self, path: StrPath, data: Data) -> WriteResult:
        """Creates or replaces a file, with any missing folders. Nothing is changed until all of it has arrived."""
        return _calls.result_of(WriteResult, self._transfer("write_bytes", {"path": path}, data).call)

    def copy_in(self, source: StrPath, target: StrPath = ".") -> WriteResult:
        """Copies what a folder of this machine holds into one in the sandbox, with modes and links."""
        with _transfer.pack(source) as archive:
            return _calls.result_of(WriteResult, self._transfer("unpack", {"path": target}, archive).call)

    def copy_out(self, source: StrPath, target: StrPath) -> None:
        """Copies what a folder in the sandbox holds into a new or empty one of this machine. Links stay links."""
        with tempfile.TemporaryFile() as archive:
            done = self._transfer("pack", {"path": source}, None, lambda piece: archive.write(piece.data))
            _calls.data_of(done.call)
            _transfer.unpack(archive, target)

    def start(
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
    ) -> Job:
        """Starts a script in the background. With `stream`, read its `output()`: it waits once 1 MiB is unread."""
        arguments = _calls.bash_arguments(command, cwd, timeout, stdin, env, tty, description)
        feed = Feed(self._conversation.connection) if stream else None
        call = self._conversation.begin("bash", {**arguments, "background": True}, feed)
        try:
            return Job(self, _calls.data_of(call)["job_id"], feed)
        except BaseException:
            self._conversation.kill_when_started(call)
            raise

    def job(self, id: str) -> Job:
        """The job with this id, such as one that a model started."""
        return Job(self, id)

    def jobs(self) -> list[JobSummary]:
        """This conversation's jobs, oldest first."""
        return self._run(JobList, "job", {"action": "list"}).jobs

    def read_file(
        self, path: StrPath, *, line: int | None = None, lines: int | None = None, offset: int | None = None
    ) -> ReadResult:
        """Reads one page of a text file. If there is more, `next_line` and `next_offset` say where to read on."""
        return self._run(ReadResult, "read_file", {"path": path, "line": line, "lines": lines, "offset": offset})

    def write_file(self, path: StrPath, content: str) -> WriteResult:
        """Creates or replaces a file, with any missing folders."""
        return self._run(WriteResult, "write_file", {"path": path, "content": content})

    def edit_file(self, path: StrPath, old: str, new: str, *, all: bool = False) -> EditResult:
        """Replaces `old`, which must match once unless `all` is set."""
        return self._run(EditResult, "edit_file", {"path": path, "old": old, "new": new, "all": all})

    def read_output(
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
        return self._run(OutputPage, "read_output", arguments)

    def undo(
        self, id: str | None = None, *, since: str | None = None, paths: Sequence[StrPath] | None = None
    ) -> UndoReport:
        """Takes back this conversation's latest change that stands, the one with this `change_id`, or all `since` one.

        With `paths`, only those files and folders.
        """
        return self._run(UndoReport, "undo", {"id": id, "since": since, "paths": paths})

    def diff(
        self, id: str | None = None, *, since: str | None = None, paths: Sequence[StrPath] | None = None
    ) -> DiffReport:
        """The whole patch of what `undo` would take back. `since` may also be a checkpoint."""
        return self._run(DiffReport, "diff", {"id": id, "since": since, "paths": paths})

    def checkpoint(self) -> str:
        """Names the present state for `diff` and `reset`, once the calls under way have ended. It copies nothing."""
        return self._run(Checkpoint, "checkpoint", {}).id

    def reset(self, checkpoint: str, *, force: bool = False) -> UndoReport:
        """Ends the jobs that began after a checkpoint, and takes back all that this conversation has changed since.

        If not all can come back, it raises and changes no file. `force` goes on, and replaces others' later edits.
        """
        return self._run(UndoReport, "reset", {"checkpoint": checkpoint, "force": force})

    def verify(self, *, on_output: OnOutput | None = None) -> VerifyResult:
        """Runs the owner's checks to their verdict."""
        return self._run(VerifyResult, "verify", {}, on_output)

    def recall(self, query: str, *, limit: int | None = None) -> RecallResult:
        """Searches this workspace's history."""
        return self._run(RecallResult, "recall", {"query": query, "limit": limit})

    def request_access(self, remedy: str, reason: str) -> AccessResult:
        """Asks `on_question` for the remedy of a denial in this conversation."""
        return self._run(AccessResult, "request_access", {"remedy": remedy, "reason": reason})

    def run_sandbox(
        self,
        *,
        nodes: Sequence[Mapping[str, Any]] | None = None,
        policy: str | None = None,
        on_error: Literal["stop", "client"] | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Trial:
        """Tries some nodes, or a stored HTTP policy, on a synthetic request."""
        arguments = {"nodes": nodes, "policy": policy, "on_error": on_error, "context": context}
        return self._run(Trial, "run_sandbox", arguments)

    def describe_policies(self) -> PolicyCatalog:
        """Lists the node types and the stored policies."""
        return self._run(PolicyCatalog, "describe_policies", {})

    def instructions(self) -> str:
        """How to work in the sandbox and what it grants, for a model's system prompt."""
        self._wait(self._conversation.hello)
        return self._conversation.instructions()

    def tools(self, format: ToolFormat = "anthropic") -> list[Any]:
        """Every tool's definition, as that API's `tools` takes it."""
        return _calls.definitions(self._wait(self._conversation.connection.request("tools/list", {})), format)

    def call(self, name: str, arguments: object = None) -> str:
        """Makes a model's call, from an object or JSON text. Gives the text to send back, also for a wrong call."""
        return self.dispatch(name, arguments).text

    def dispatch(self, name: str, arguments: object = None) -> Reply:
        """As `call`, with the data and `is_error` beside the text."""
        try:
            call = self._conversation.begin_for_model(name, arguments)
            try:
                return _calls.reply_of(self._wait(call))
            finally:
                self._conversation.connection.cancel(call)
        except InvalidInputError as error:
            return _calls.reply_for(error)

    def _run(self, kind: type[T], tool: str, arguments: Json, on_output: OnOutput | None = None) -> T:
        feed = Feed(self._conversation.connection) if on_output else None
        call = self._conversation.begin(tool, arguments, feed)
        try:
            if feed and on_output:
                for piece in self._read(feed, call):
                    on_output(piece)
            return _calls.result_of(kind, self._wait(call))
        finally:
            self._conversation.connection.cancel(call)

    def _transfer(
        self, tool: str, arguments: Json, data: Data | None = None, on_output: OnOutput | None = None
    ) -> Transfer:
        transfer = Transfer(self._conversation, tool, arguments, data)
        try:
            for step in transfer.steps():
                if isinstance(step, Request):
                    self._wait(step)
                else:
                    (on_output or transfer.keep)(step)
            return transfer
        finally:
            self._conversation.connection.cancel(transfer.call)

    def _read(self, feed: Feed, call: Request | None = None) -> Iterator[Output]:
        while feed.unread or not feed.has_ended:
            if feed.unread:
                yield feed.unread.popleft()
                continue
            self._wait(feed.ask())
            try:
                feed.take()
            except InvalidInputError:
                # A call that was refused has no output, and its own error says why.
                if call:
                    _calls.data_of(self._wait(call))
                raise

    def _wait(self, request: Request) -> Request:
        request.wait()
        return request


class Job:
    """A command in the background. Leaving its `with` block kills it; so does closing its `Leash`."""

    def __init__(self, leash: Leash, id: str, feed: Feed | None = None) -> None:
        self.id = id
        self._leash = leash
        self._feed = feed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ClosedError, NotFoundError):
            self.kill()

    def wait(self, *, until: str | None = None, timeout: float | None = None) -> CommandResult:
        """Waits for the end, for new output that matches the regular expression `until`, or for `timeout` seconds.

        The result has the output since the last one. A job outlives a wait that is interrupted.
        """
        return self._leash._run(CommandResult, "job", _calls.wait_arguments(self.id, until, timeout))

    def send(
        self, input: str = "", *, eof: bool = False, until: str | None = None, timeout: float | None = None
    ) -> CommandResult:
        """Sends input, and with `eof` ends it. With `until` or `timeout` it waits as `wait` does, else briefly."""
        return self._leash._run(CommandResult, "job", _calls.send_arguments(self.id, input, eof, until, timeout))

    def kill(self) -> CommandResult:
        """Ends the job's whole process tree."""
        return self._leash._run(CommandResult, "job", {"id": self.id, "action": "kill"})

    def output(self) -> Iterator[Output]:
        """All output as it comes, for one reader. It ends with the job. A later loop goes on where one stopped."""
        if not self._feed:
            raise InvalidInputError("start the job with stream=True to read its output as it comes", "invalid_input")
        return self._leash._read(self._feed)
