"""For OpenAI's Agents SDK: `ShellTool(executor=LeashShell(leash))` and `ApplyPatchTool(editor=LeashEditor(leash))`."""

import asyncio
from collections.abc import Awaitable, Callable

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    apply_diff,
)

from . import AsyncLeash, ClosedError, LeashError

_TIMEOUT = 120
_LIMIT = 1 << 20


class LeashShell:
    """Runs a shell call's commands in turn, until one times out. What they leave running goes on."""

    def __init__(self, leash: AsyncLeash) -> None:
        self._leash = leash

    async def __call__(self, request: ShellCommandRequest) -> ShellResult:
        action, outputs = request.data.action, []
        timeout = action.timeout_ms / 1000 if action.timeout_ms else _TIMEOUT
        explanations = ""
        for command in action.commands:
            done = await self._leash.exec(command, timeout=timeout, limit=_LIMIT, keep_running=True)
            stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
            if done.stdout_truncated or done.stderr_truncated:
                stderr += f"\nleash: each stream was cut after {_LIMIT} bytes.\n"
            outcome = ShellCallOutcome("timeout") if done.timed_out else ShellCallOutcome("exit", done.exit_code)
            outputs.append(ShellCommandOutput(stdout, stderr, outcome, command))
            explanations += done.explanation
            if done.timed_out:
                break
        if outputs:
            # The SDK keeps only the start of a call's output.
            outputs[0].stdout = explanations + outputs[0].stdout
        return ShellResult(outputs, action.max_output_length)


class LeashEditor:
    """Applies patches inside the sandbox, so the grant and undo hold for them as for commands."""

    def __init__(self, leash: AsyncLeash) -> None:
        self._leash = leash
        self._one_at_a_time = asyncio.Lock()

    async def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        async def create() -> str:
            await self._leash.write_bytes(operation.path, apply_diff("", operation.diff or "", mode="create"))
            return f"Created {operation.path}"

        return await self._apply(create)

    async def update_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        async def update() -> str:
            text = apply_diff((await self._leash.read_bytes(operation.path)).decode(), operation.diff or "")
            if operation.move_to:
                await self._run(
                    '[[ $1 -ef $2 ]] || { mkdir -p -- "$(dirname -- "$2")" && mv -T -- "$1" "$2"; }', operation
                )
            await self._leash.write_bytes(operation.move_to or operation.path, text)
            return f"Updated {operation.move_to or operation.path}"

        return await self._apply(update)

    async def delete_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        async def delete() -> str:
            await self._run('rm -- "$1"', operation)
            return f"Deleted {operation.path}"

        return await self._apply(delete)

    async def _run(self, script: str, operation: ApplyPatchOperation) -> None:
        done = await self._leash.exec(["bash", "-c", script, "bash", operation.path, operation.move_to or ""])
        if done.exit_code != 0 or done.denied:
            raise LeashError(done.stderr.decode(errors="replace") + done.explanation)

    async def _apply(self, change: Callable[[], Awaitable[str]]) -> ApplyPatchResult:
        try:
            async with self._one_at_a_time:
                return ApplyPatchResult("completed", await change())
        except ClosedError:
            raise
        except LeashError as error:
            return ApplyPatchResult("failed", error.explain())
