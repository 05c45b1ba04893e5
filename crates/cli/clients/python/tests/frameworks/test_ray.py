import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from ray.cluster_utils import Cluster


@pytest.mark.parametrize("site", ["auto"], indirect=True)
def test_the_example_spreads_over_two_nodes_and_outlives_a_worker(site, monkeypatch):
    def waiting():
        return list((site.root / "tmp").glob("leash-*/*/work/waits"))

    def until(count, but=()):
        while len(found := [it for it in waiting() if it not in but]) < count:
            assert example.poll() is None
            time.sleep(0.05)
        return found

    # Even with no dashboard and no statistics, that process would ask the clouds' metadata addresses where it runs.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    # Its sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as state:
        monkeypatch.setenv("RAY_TMPDIR", state)
        node = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
        # So would a node that found such an accelerator.
        node["resources"] = {"TPU": 0}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            monkeypatch.setenv("RAY_ADDRESS", cluster.address)
            solution = "echo x >>answer; touch waits; until [ -e go ]; do sleep .05; done"
            tasks = [{"solution": solution, "check": f"test $(cat answer) = {answer}"} for answer in "xy"]
            (site.ws / "tasks").write_text("".join(json.dumps(task) + "\n" for task in tasks))
            with (site.ws / "tasks").open() as lines:
                command = [sys.executable, site.example("ray_eval.py")]
                example = subprocess.Popen(command, stdin=lines, stdout=subprocess.PIPE, text=True)

            # Each node has one processor, so two attempts at once are on both.
            first = until(2)
            raylet = next(iter(cluster.worker_nodes)).all_processes["raylet"][0].process.pid
            (worker,) = [pid for pid in children(raylet) if any(name(it) == "leash-cli" for it in children(pid))]
            os.kill(worker, signal.SIGKILL)
            until(1, but=first)
            for marker in waiting():
                marker.with_name("go").touch()
            assert example.communicate()[0].splitlines()[-1] == "1 of 2 passed"
        finally:
            cluster.shutdown()
    assert waiting() == []


def children(pid):
    return [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]


def name(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()
