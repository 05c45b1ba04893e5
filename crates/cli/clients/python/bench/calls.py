"""For `cargo xtask bench`: makes one call for each line of input, and prints the nanoseconds that it took."""

import asyncio
import sys
from time import perf_counter_ns
from typing import Any

from leash_cli import AsyncLeash, CommandResult, Leash


def report(start: int, result: CommandResult) -> None:
    time = perf_counter_ns() - start
    assert result.exit_code == 0, result
    print(time, flush=True)


async def with_asyncio(options: dict[str, Any]) -> None:
    async with AsyncLeash(**options) as leash:
        for _ in sys.stdin:
            report(perf_counter_ns(), await leash.bash("true"))


options: dict[str, Any] = {"backend": sys.argv[1]}
if sys.argv[2] == "async":
    asyncio.run(with_asyncio(options))
else:
    with Leash(**options) as leash:
        for _ in sys.stdin:
            report(perf_counter_ns(), leash.bash("true"))
