"""Runs a script in the sandbox and reports what was refused: python3 run.py SCRIPT"""

import json
import subprocess
import sys
from typing import TypedDict


class Denial(TypedDict, total=False):
    kind: str
    target: str
    reason: str
    remedy: str


class Envelope(TypedDict, total=False):
    exit_code: int
    stdout: str
    stderr: str
    denials: list[Denial]


def run(script: str) -> Envelope:
    """A failing script is a result. Only a command that could not be run is an error."""
    done = subprocess.run(["leash-cli", "run", "--json", "-c", script], stdout=subprocess.PIPE, check=False)
    answer = json.loads(done.stdout)
    if "error" in answer:
        raise RuntimeError(answer["error"]["message"])
    envelope: Envelope = answer
    return envelope


if __name__ == "__main__":
    result = run(sys.argv[1])
    print(result.get("stdout", ""), end="")
    for denial in result.get("denials", []):
        print(f"denied: {denial['target']}")
    sys.exit(result["exit_code"])
