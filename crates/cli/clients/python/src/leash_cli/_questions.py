"""The owner's questions, on their way to a callback and back."""

import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Literal

from ._connection import Connection, Json
from ._decode import decode
from .results import Question

Answer = bool | Literal["keep"] | None
"""`True` is a yes, `"keep"` a yes that is kept for the repository, and `False` a no. Anything else is neither."""

Ask = Callable[[Question], Future[Answer]]


def in_thread(callback: Callable[[Question], Answer]) -> Ask:
    """Gives each question a thread, so that an open one holds up nothing else."""

    def run(question: Question, answer: Future[Answer]) -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(callback(question))
            except BaseException as error:
                answer.set_exception(error)

    def ask(question: Question) -> Future[Answer]:
        answer: Future[Answer] = Future()
        threading.Thread(target=run, args=(question, answer), name="leash-question", daemon=True).start()
        return answer

    return ask


class Questions:
    def __init__(self, ask: Ask | None) -> None:
        self._ask = ask
        self._open: dict[object, Future[Answer]] = {}

    def receive(self, connection: Connection, message: Json) -> None:
        params = message.get("params", {})
        if message["method"] == "notifications/cancelled":
            if answer := self._open.pop(params.get("requestId"), None):
                answer.cancel()
        elif message["method"] == "elicitation/create" and self._ask:
            answer = self._open[message["id"]] = self._ask(decode(Question, params["_meta"]["leash/question"]))
            answer.add_done_callback(lambda _: self._reply(connection, message["id"]))

    def withdraw_all(self) -> None:
        with contextlib.suppress(KeyError):
            while True:
                self._open.popitem()[1].cancel()

    def _reply(self, connection: Connection, id: object) -> None:
        done = self._open.pop(id, None)
        if done is None:
            return
        answer = None
        try:
            answer = done.result()
        except BaseException:
            logging.getLogger("leash_cli").exception("on_question failed, so nothing was allowed")
        keeps = isinstance(answer, str) and answer == "keep"
        result: Json = {"action": "decline" if answer is False else "cancel"}
        if answer is True or keeps:
            result = {"action": "accept", "content": {"allow": True, "keep": keeps}}
        # This may be the thread that reads, which must never wait for the pipe.
        threading.Thread(target=connection.send, args=({"id": id, "result": result},), daemon=True).start()
