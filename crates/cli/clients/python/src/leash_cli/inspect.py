"""Inspect AI's `sandbox="leash"`: each sample gets a fresh sandbox with an empty workspace."""

from __future__ import annotations

import contextlib
import errno
import json
import os
from collections.abc import Iterator
from typing import Any, Literal, cast, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from inspect_ai.util._sandbox._cli import SANDBOX_CLI, SANDBOX_TOOLS_DIR
from pydantic import BaseModel, ConfigDict

from . import AsyncLeash, ClosedError, LeashError, Options

_TOOLS_PARENT, _, _TOOLS_NAME = SANDBOX_TOOLS_DIR.rpartition("/")
# More calls than leash runs at once wait here. The rest of its 64 are for what is left running.
_AT_ONCE = 32


class LeashConfig(BaseModel):
    """The library's options, as in `SandboxEnvironmentSpec("leash", LeashConfig(allow_host=["example.com"]))`."""

    model_config = ConfigDict(extra="allow", frozen=True)

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


@sandboxenv(name="leash")
class LeashSandboxEnvironment(SandboxEnvironment):
    """Its config is a `LeashConfig`, or the path of a config file."""

    def __init__(self, leash: AsyncLeash, scratch: str, users: list[str]) -> None:
        super().__init__()
        self.leash = leash
        """The sample's sandbox."""
        self._scratch, self._users = scratch, users
        self._room = anyio.Semaphore(_AT_ONCE)

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return LeashConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        given = config.model_dump() if isinstance(config, BaseModel) else {"config": config}
        leash = AsyncLeash(**cast(Options, given | {"fresh": True, "empty_workspace": "workspace" not in given}))
        async with contextlib.AsyncExitStack() as on_failure:
            await on_failure.enter_async_context(leash)
            facts = await leash.exec('echo "$TMPDIR"; echo $UID; id -un')
            on_failure.pop_all()
        scratch, *users = facts.stdout.decode().splitlines()
        return {"default": cls(leash, scratch, users)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await environment.as_type(cls).leash.close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,  # noqa: ASYNC109
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        is_tools, limit = cmd[:1] == [SANDBOX_CLI], SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        if is_tools:
            env = {**(env or {}), "INSPECT_SANDBOX_TOOLS_DIR": f"{self._scratch}/{_TOOLS_NAME}.run"}
        async with self._room:
            with self._as(user, cwd):
                done = await self.leash.exec(
                    self._relocate(cmd), input=input, cwd=cwd, env=env, timeout=timeout, limit=limit, keep_running=True
                )
        stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        said = done.explanation + stderr + stdout
        if done.timed_out:
            raise SandboxTimeoutError(f"Command timed out after {timeout} seconds", said, reason="command")
        if done.stdout_truncated or done.stderr_truncated:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, said)
        if done.exit_code == 126 and stderr == f"leash: {cmd[0]}: Permission denied\n":
            raise PermissionError(errno.EACCES, said.strip(), cmd[0])
        if is_tools and done.explanation:
            stdout = _explained(stdout, done.explanation)
        if done.explanation and stderr and not stderr.endswith("\n"):
            stderr += "\n"
        return ExecResult(done.exit_code == 0, done.exit_code or 0, stdout, stderr + done.explanation)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        async with self._room:
            with self._as(user, file):
                await self.leash.write_bytes(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        async with self._room:
            with self._as(user, file):
                content = await self.leash.read_bytes(file, limit=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        return content.decode() if text else content

    def default_polling_interval(self) -> float:
        return 0.2

    def _relocate(self, cmd: list[str]) -> list[str]:
        """Moves Inspect's own tools from the host's `/var/tmp` into scratch. It names their folder whole or in two."""

        def moved(word: str, following: str) -> str:
            is_tools = f"{word}/".startswith(f"{SANDBOX_TOOLS_DIR}/") or f"{word}/{following}" == SANDBOX_TOOLS_DIR
            return self._scratch + word.removeprefix(_TOOLS_PARENT) if is_tools else word

        return list(map(moved, cmd, [*cmd[1:], ""]))

    @contextlib.contextmanager
    def _as(self, user: str | None, path: str | None) -> Iterator[None]:
        """Refuses another user, and raises the errors that Inspect shows to the model."""
        if user is not None and user not in self._users:
            raise SandboxUserUnsupportedError(f"Leash runs nothing as another user, such as {user!r}.")
        try:
            yield
        except ClosedError as error:
            raise SandboxUnavailableError(error.message) from error
        except LeashError as error:
            if error.code == "too_large":
                raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from error
            if error.code == "busy":
                raise SandboxUnavailableError(error.message) from error
            if error.errno is None:
                raise
            raise OSError(error.errno, f"{os.strerror(error.errno)}: {error.explain()}", path) from error


def _explained(answer: str, explanation: str) -> str:
    """Inspect's tools answer in JSON-RPC, and nobody reads their standard error."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        message = json.loads(answer)
        holder, key = (message["error"], "message") if "error" in message else (message, "result")
        holder[key] = holder[key] + "\n" + explanation
        return json.dumps(message)
    return answer
