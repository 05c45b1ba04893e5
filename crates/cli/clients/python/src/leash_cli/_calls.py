"""What `Leash` and `AsyncLeash` share: all but the waiting."""

import contextlib
import json
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ._connection import Connection, Json, Request
from ._decode import decode
from ._options import Options, StrPath, command_line, keepalive
from ._output import Feed
from ._questions import Ask, Questions
from .errors import InvalidInputError, LeashError, _from_json

T = TypeVar("T")

ToolFormat = Literal["anthropic", "openai", "openai-responses", "mcp"]
"""Anthropic's Messages, OpenAI's Chat Completions, OpenAI's Responses, or MCP's own."""

# Leash shortens a wait to the longest that it can keep.
_FOR_EVER = 1e18


@dataclass(frozen=True)
class Reply:
    """What came of a model's call."""

    text: str
    """The whole result, to send back to the model."""
    is_error: bool
    """The call could not be made, and `text` says how to make it."""
    data: dict[str, Any]
    """The result as JSON."""


class Conversation:
    """The process behind one `Leash`. It ends when this is collected, or the program exits."""

    def __init__(self, workspace: StrPath | None, options: Options, ask: Ask | None) -> None:
        self.questions = Questions(ask)
        self.connection = Connection(command_line(workspace, options), self.questions.receive)
        weakref.finalize(self, self.connection.hang_up)
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": {"elicitation": {"form": {}}} if ask else {},
            "clientInfo": {"name": "leash-cli for Python", "version": "1"},
        }
        self.hello = self.connection.request("initialize", hello)
        self.connection.send({"method": "notifications/initialized"})
        if seconds := keepalive(options):
            self.connection.keep_alive(seconds)

    def instructions(self) -> str:
        """Waits for the handshake, and raises whatever keeps every command from running."""
        hello = self.hello.result()
        if error := hello.get("_meta", {}).get("leash/error"):
            raise _from_json(error)
        return str(hello["instructions"])

    def begin(self, tool: str, arguments: Json, feed: Feed | None = None, has_input: bool = False) -> Request:
        """Sends a call that never turns into a job."""
        meta: Json = {"leash/wait": True, "leash/harness": True}
        if feed:
            meta |= {"leash/output": feed.name, **({"leash/input": feed.name} if has_input else {})}
        given = {name: value for name, value in arguments.items() if value is not None}
        return self.connection.request("tools/call", {"name": tool, "arguments": given, "_meta": meta})

    def begin_for_model(self, tool: str, arguments: object) -> Request:
        try:
            given = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(f"the arguments are not JSON: {error}", "invalid_input") from error
        if not isinstance(given, Mapping | None):
            raise InvalidInputError("the arguments must be a JSON object", "invalid_input")
        return self.connection.request("tools/call", {"name": tool, "arguments": dict(given or {})})

    def kill_when_started(self, start: Request) -> None:
        """For a `start` that was given up. Cancelling it could come too late, and leave a job that nobody knows of."""

        def kill() -> None:
            with contextlib.suppress(LeashError):
                self.begin("job", {"id": data_of(start)["job_id"], "action": "kill"})

        start.when_done(threading.Thread(target=kill, daemon=True).start)


def data_of(call: Request) -> Json:
    result = call.result()
    data: Json = result.get("structuredContent", {})
    if result.get("isError"):
        error = data.get("error") or {"code": "failed", "message": result["content"][0]["text"]}
        raise _from_json(error, data.get("denials", ()))
    return data


def result_of(kind: type[T], call: Request) -> T:
    return decode(kind, data_of(call))


def reply_of(call: Request) -> Reply:
    result = call.result()
    return Reply(result["content"][0]["text"], result.get("isError", False), result.get("structuredContent", {}))


def reply_for(error: InvalidInputError) -> Reply:
    return Reply(error.message, True, {"error": {"code": error.code, "message": error.message}})


def bash_arguments(
    command: str,
    cwd: StrPath | None,
    timeout: float | None,
    stdin: str | None,
    env: Mapping[str, str] | None,
    tty: bool,
    description: str | None,
) -> Json:
    return {
        "command": command,
        "cwd": cwd,
        "timeout_secs": timeout and min(timeout, _FOR_EVER),
        "stdin": stdin,
        "env": dict(env) if env else None,
        "tty": tty or None,
        "description": description,
    }


def wait_arguments(job: str, until: str | None, timeout: float | None) -> Json:
    return {"id": job, "until": until, "wait_secs": _FOR_EVER if timeout is None else min(timeout, _FOR_EVER)}


def send_arguments(job: str, input: str, eof: bool, until: str | None, timeout: float | None) -> Json:
    # With neither, leash waits for a pause in the reply.
    wait = {"id": job} if until is None and timeout is None else wait_arguments(job, until, timeout)
    return {**wait, "action": "send", "input": input, "eof": eof}


def definitions(listing: Request, format: ToolFormat) -> list[Any]:
    tools: list[Json] = listing.result()["tools"]
    named = [({"name": tool["name"], "description": tool["description"]}, tool["inputSchema"]) for tool in tools]
    if format == "anthropic":
        return [{**name, "input_schema": schema} for name, schema in named]
    if format == "openai":
        return [{"type": "function", "function": {**name, "parameters": schema}} for name, schema in named]
    if format == "openai-responses":
        return [{"type": "function", **name, "parameters": schema, "strict": False} for name, schema in named]
    if format == "mcp":
        return tools
    advice = "use anthropic, openai, openai-responses or mcp"
    raise InvalidInputError(f"there is no tool format {format!r}; {advice}", "invalid_input")
