"""One `leash-cli mcp` process, and JSON-RPC with it. Any thread may send. One reads, and never waits for a caller."""

import contextlib
import itertools
import json
import os
import subprocess
import threading
import time
import weakref
from collections.abc import Callable
from typing import IO, Any, cast

from .errors import ClosedError, InvalidInputError, LeashError, NotFoundError

Json = dict[str, Any]
Outcome = Json | LeashError

# How long the process has to end its jobs. After that it is killed, and its commands end with it.
_EXIT_WAIT = 15


def _path(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"there is a {type(value).__name__} where text belongs; exec and write_bytes take bytes")


_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_path).encode
_open: "weakref.WeakSet[Connection]" = weakref.WeakSet()


class Request:
    """A request that has been sent. It is lighter than a `Future`, which would be most of this library's cost."""

    __slots__ = ("_done", "_watchers", "id", "outcome")

    def __init__(self, id: int) -> None:
        self.id = id
        self.outcome: Outcome | None = None
        self._watchers: list[Callable[[], object]] = []
        self._done = threading.Lock()
        self._done.acquire()

    @staticmethod
    def either(first: "Request", second: "Request") -> "Request":
        """Done as soon as one of the two is."""
        either, once = Request(0), threading.Lock()
        for request in (first, second):
            request.when_done(lambda: either.settle({}) if once.acquire(blocking=False) else None)
        return either

    def settle(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self._done.release()
        self._tell()

    def when_done(self, watcher: Callable[[], object]) -> None:
        """Calls `watcher` once, on any thread. It must not block."""
        self._watchers.append(watcher)
        if self.outcome is not None:
            self._tell()

    def _tell(self) -> None:
        # Two threads may be here at once, and `pop` gives each watcher to one of them.
        while self._watchers:
            with contextlib.suppress(IndexError):
                self._watchers.pop()()

    def wait(self) -> Outcome:
        while self.outcome is None:
            with self._done:
                pass
        return self.outcome

    def result(self) -> Json:
        outcome = self.wait()
        if isinstance(outcome, LeashError):
            raise outcome
        return outcome


class Connection:
    def __init__(self, command: list[str], on_message: Callable[["Connection", Json], None]) -> None:
        """`on_message` gets the server's own requests and notifications, and must not block."""
        try:
            # In a session of its own, Ctrl-C reaches only this program, which then cancels the call that it was in.
            self._process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            raise NotFoundError(f"cannot start {command[0]}: {error.strerror}", "not_found") from error
        except ValueError as error:
            raise InvalidInputError(f"an option cannot be passed on: {error}", "invalid_input") from error
        self._input = cast(IO[bytes], self._process.stdin)
        self._writing = threading.RLock()
        self._ids = itertools.count(1)
        self._pending: dict[int, Request] = {}
        self._closed: str | None = None
        self._is_inherited = False
        self._name, self._heard = os.path.basename(command[0]), time.monotonic()
        self._reader = threading.Thread(target=self._read, args=(on_message,), name="leash", daemon=True)
        self._reader.start()
        _open.add(self)

    @property
    def pid(self) -> int:
        return self._process.pid

    def new_id(self) -> int:
        return next(self._ids)

    def request(self, method: str, params: Json) -> Request:
        request = Request(self.new_id())
        self._pending[request.id] = request
        try:
            if self._closed:
                raise ClosedError(self._closed, "closed")
            self.send({"id": request.id, "method": method, "params": params})
        except LeashError:
            self._pending.pop(request.id, None)
            raise
        except BaseException:
            self.cancel(request)
            raise
        return request

    def cancel(self, request: Request) -> None:
        """Ends the request's processes, unless it is over."""
        if self._pending.pop(request.id, None):
            self.send({"method": "notifications/cancelled", "params": {"requestId": request.id}})
            request.settle(ClosedError(self._closed or "the call was cancelled", "closed"))

    def send(self, message: Json) -> None:
        message["jsonrpc"] = "2.0"
        try:
            # The first line feed ends any message whose writing was interrupted.
            rest = memoryview(f"\n{_encode(message)}\n".encode())
        except (TypeError, ValueError) as error:
            raise InvalidInputError(f"the arguments are not JSON: {error}", "invalid_input") from error
        # If the process is gone, the reader finds that out and fails every request.
        with self._writing, contextlib.suppress(OSError, ValueError):
            while rest:
                rest = rest[self._input.write(rest) :]

    def hang_up(self) -> None:
        """Has the process end, with all that it runs."""
        self._closed = self._closed or "this Leash is closed"
        if not self._is_inherited:
            for request in self._pending.copy().values():
                self.cancel(request)
            with self._writing:
                self._input.close()

    def close(self) -> None:
        """Hangs up, and waits until nothing is left running."""
        self.hang_up()
        if not self._is_inherited and threading.current_thread() is not self._reader:
            self._reader.join(_EXIT_WAIT)
            self._process.kill()
            self._process.wait()

    def keep_alive(self, seconds: float) -> None:
        """Pings, and gives the connection up if nothing comes for this long. A network can be lost without a word."""

        def ping() -> None:
            with contextlib.suppress(LeashError):
                self.request("ping", {})

        def watch() -> None:
            while self._reader.is_alive() and time.monotonic() - self._heard < seconds:
                self._reader.join(seconds / 4)
                # Sending blocks while the pipe is full.
                threading.Thread(target=ping, daemon=True).start()
            self._fail(f"the connection is lost: leash-cli has not answered for {seconds} s")
            self._process.kill()

        threading.Thread(target=watch, name="leash-keepalive", daemon=True).start()

    def _read(self, on_message: Callable[["Connection", Json], None]) -> None:
        try:
            with cast(IO[bytes], self._process.stdout) as pipe, open(pipe.fileno(), "rb", closefd=False) as lines:
                for line in lines:
                    self._heard = time.monotonic()
                    self._receive(json.loads(line.decode()), on_message)
            why = f"{self._name} has ended, with status {self._process.wait()}"
        except Exception as error:
            self._process.kill()
            self._process.wait()
            why = f"leash-cli was ended, since its answer could not be read: {error!r}"
        self._fail(why)

    def _fail(self, why: str) -> None:
        self._closed = self._closed or why
        for id in self._pending.copy():
            if request := self._pending.pop(id, None):
                request.settle(ClosedError(self._closed, "closed"))

    def _receive(self, message: Json, on_message: Callable[["Connection", Json], None]) -> None:
        if "method" in message:
            on_message(self, message)
        elif request := self._pending.pop(message.get("id", 0), None):
            error = message.get("error")
            request.settle(InvalidInputError(error["message"], "invalid_input") if error else message["result"])

    def _disown(self) -> None:
        """A forked child that kept the pipe open would keep the process alive after its owner's death."""
        self._is_inherited, self._closed = True, "this Leash belongs to the process that opened it; open another"
        self._input.close()


def _after_fork() -> None:
    for connection in _open:
        connection._disown()


os.register_at_fork(after_in_child=_after_fork)
