import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import pytest_asyncio
import tomllib
from inspect_ai import eval
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor
from inspect_ai.util import SandboxEnvironmentSpec
from inspect_ai.util._sandbox._cli import SANDBOX_TOOLS_DIR
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from leash_cli.inspect import LeashConfig, LeashSandboxEnvironment


@pytest_asyncio.fixture
async def sandbox_env(site):
    made = await LeashSandboxEnvironment.sample_init("task", LeashConfig(backend=site.backend), {})
    yield made["default"]
    await LeashSandboxEnvironment.sample_cleanup("task", None, made, False)


def test_inspects_own_tools_work_in_the_example_and_denials_reach_the_model(site):
    # The editor wants root to own `/`, and a plain user's namespace has no name for root.
    can_edit = os.geteuid() == 0 or site.backend == "landlock"
    created, edited, shown = ("created", "edited", "two") if can_edit else ("cannot be trusted", "not exist", "No such")
    calls = [
        ("bash", {"command": "wc -l <notes.txt"}, "2"),
        ("python", {"code": "print(6 * 7)"}, "42"),
        ("text_editor", {"command": "create", "path": "a.txt", "file_text": "one"}, created),
        ("text_editor", {"command": "str_replace", "path": "a.txt", "old_str": "one", "new_str": "two"}, edited),
        ("bash_session", {"action": "type_submit", "input": "cat a.txt"}, shown),
        ("bash", {"command": f"cat {site.decoy} 2>/dev/null"}, f"denied: read {site.decoy}"),
        ("text_editor", {"command": "view", "path": str(site.decoy)}, f"denied: read {site.decoy}"),
    ]
    outputs = [ModelOutput.for_tool_call("mockllm/model", name, arguments) for name, arguments, _ in calls]
    outputs.append(ModelOutput.from_content("mockllm/model", "2"))
    for output in outputs:
        # Without this, the mock would download a tokenizer.
        output.usage = ModelUsage()
    was_on_host = Path(SANDBOX_TOOLS_DIR).exists()
    (log,) = eval(
        runpy.run_path(site.example("inspect_task.py"))["count"](),
        model=get_model("mockllm/model", custom_outputs=outputs),
        solver=[use_tools(bash(), python(), text_editor(), bash_session()), generate()],
        sandbox=SandboxEnvironmentSpec("leash", LeashConfig(backend=site.backend)),
        log_dir=str(site.root / "logs"),
    )
    assert log.status == "success", log.error
    answers = [it.error.message if it.error else it.text for it in log.samples[0].messages if it.role == "tool"]
    for (_, _, part), answer in zip(calls, answers, strict=True):
        assert part in answer
    assert log.samples[0].scores["includes"].value == "C"
    assert Path(SANDBOX_TOOLS_DIR).exists() == was_on_host and not list((site.root / "tmp").glob("leash-*"))


@pytest.mark.parametrize("site", ["auto"], indirect=True)
def test_inspect_finds_the_sandbox_by_the_wheels_entry_point(site):
    project = tomllib.loads((Path(__file__).parents[4] / "pyproject.toml").read_text())["project"]
    lines = (f"{name} = {module}\n" for name, module in project["entry-points"]["inspect_ai"].items())
    (installed := site.root / "packages/leash_cli-1.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("".join(["[inspect_ai]\n", *lines]))
    command = [sys.executable, Path(__file__).with_name("scripted_eval.py"), site.example("inspect_task.py")]
    env = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{installed.parent}"}
    assert subprocess.check_output(command, env=env, text=True) == "2 notes.txt\n"
