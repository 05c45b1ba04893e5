"""A command's whole output, as it comes."""

import base64
import codecs
from collections import deque
from dataclasses import dataclass
from typing import Literal

from ._connection import Connection, Request


@dataclass(frozen=True)
class Output:
    """A piece of one stream, as the command wrote it: neither cleaned nor capped. It need not be a whole line."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    """The exact bytes."""
    text: str
    """The same as UTF-8. A character that two pieces share is in the later one."""


class Feed:
    """Asks for one batch at a time, so a command cannot run far ahead. An interrupted wait loses nothing."""

    def __init__(self, connection: Connection) -> None:
        self.name = connection.new_id()
        self.unread: deque[Output] = deque()
        self.has_ended = False
        self._connection = connection
        self._asked: Request | None = None
        self._decoders: dict[Literal["stdout", "stderr"], codecs.IncrementalDecoder] = {
            "stdout": codecs.getincrementaldecoder("utf-8")("replace"),
            "stderr": codecs.getincrementaldecoder("utf-8")("replace"),
        }

    def ask(self) -> Request:
        self._asked = self._asked or self._connection.request("leash/output", {"name": self.name})
        return self._asked

    def take(self) -> None:
        """Waits for the next batch, and adds it to `unread`."""
        pieces = self.ask().result()["pieces"]
        self._asked, self.has_ended = None, not pieces
        for piece in pieces:
            data = base64.b64decode(piece["base64"])
            self.unread.append(Output(piece["stream"], data, self._decoders[piece["stream"]].decode(data)))
        if self.has_ended:
            rests = (Output(stream, b"", decoder.decode(b"", True)) for stream, decoder in self._decoders.items())
            self.unread.extend(rest for rest in rests if rest.text)
