"""For `cargo xtask bench`: prints the memory of 200 sandboxes on each backend, once each has run a command."""

import contextlib
import json
import re
import sys
from pathlib import Path
from typing import Any

from leash_cli import Leash

COUNT = 200


def mebibytes(pid: int, kind: str) -> float:
    """Of a process and all below it."""
    own = re.findall(rf"^{kind}:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    children = (child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split())
    return sum(map(int, own)) / 1024 + sum(mebibytes(int(child), kind) for child in children)


figures = {}
for backend in sys.argv[1:]:
    options: dict[str, Any] = {"backend": backend, "empty_workspace": True}
    with contextlib.ExitStack() as stack:
        sandboxes = [stack.enter_context(Leash(**options)) for _ in range(COUNT)]
        assert all(leash.exec("echo hi >note").changes for leash in sandboxes)
        figures[backend] = {
            "proportional_mib": sum(mebibytes(leash.pid, "Pss") for leash in sandboxes),
            "resident_mib_each": sum(mebibytes(leash.pid, "Rss") for leash in sandboxes) / COUNT,
        }
print(json.dumps(figures))
