import json
import sys

import ray

from leash_cli import Leash


@ray.remote(max_retries=3)
def attempt(solution: str, check: str) -> bool:
    with Leash(empty_workspace=True, timeout=600) as leash:
        leash.exec(solution, keep_running=True)
        return leash.exec(check).exit_code == 0


ray.init()
tasks = [json.loads(line) for line in sys.stdin]
passed = ray.get([attempt.remote(task["solution"], task["check"]) for task in tasks])
print(f"{sum(passed)} of {len(passed)} passed")
