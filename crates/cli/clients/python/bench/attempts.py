"""For `cargo xtask bench`: does its work once for each line of input, and prints the nanoseconds that it took."""

import sys
from time import perf_counter_ns
from typing import Any

from leash_cli import Leash

options: dict[str, Any] = {"backend": sys.argv[1], "fresh": True}
work = sys.argv[2]
with Leash(**options) as leash:
    mark = leash.checkpoint() if work == "reset" else ""
    for _ in sys.stdin:
        if work == "reset":
            leash.exec("for n in {0..9}; do echo more >>d$n/f$((n * 50)); done")
        start = perf_counter_ns()
        if work == "reset":
            assert len(leash.reset(mark).changes) == 10
        elif work == "exec":
            assert leash.exec(["true"]).exit_code == 0
        else:
            with Leash(**options) as another:
                assert another.exec(["true"]).exit_code == 0
        print(perf_counter_ns() - start, flush=True)
