import pytest
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

from leash_cli.deepagents import LeashSandbox


@pytest.fixture
def sandbox(site):
    with LeashSandbox(backend=site.backend) as sandbox:
        yield sandbox


class TestLeash(SandboxIntegrationTests):
    @pytest.fixture
    def sandbox(self, sandbox):
        return sandbox

    @pytest.fixture
    def sandbox_backend(self, sandbox):
        return sandbox


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


@pytest.mark.parametrize("run", ["invoke", "ainvoke"])
async def test_denials_reach_the_model(site, sandbox, run):
    calls = [
        ("execute", {"command": f"cat {site.decoy} 2>/dev/null"}),
        ("read_file", {"file_path": str(site.decoy)}),
        ("write_file", {"file_path": str(site.decoy), "content": "changed"}),
        ("edit_file", {"file_path": str(site.decoy), "old_string": "decoy", "new_string": "changed"}),
        ("ls", {"path": str(site.root)}),
        ("glob", {"pattern": "*", "path": str(site.root)}),
        ("grep", {"pattern": "decoy", "path": str(site.decoy)}),
    ]
    turns = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}]) for name, args in calls]
    agent = create_deep_agent(Scripted(messages=iter([*turns, AIMessage("Done.")])), backend=sandbox)
    state = getattr(agent, run)({"messages": "Go."})
    answers = [it.text for it in (await state if run == "ainvoke" else state)["messages"] if it.type == "tool"]
    assert ["leash: denied:" in it and "outside" in it for it in answers] == [True] * len(calls), answers
    assert site.decoy.read_text() == "decoy\n"


def test_a_large_edit(sandbox):
    path = sandbox.execute("pwd").output.strip() + "/large"
    sandbox.write(path, "a" * 200_000)
    assert sandbox.edit(path, "a" * 200_000, "b" * 200_000).error is None
    assert sandbox.download_files([path])[0].content == b"b" * 200_000


def test_patterns_find_files_by_their_absolute_paths(sandbox):
    top = sandbox.execute("mkdir d.txt; touch a1.txt a10.txt d.txt/b1.txt .hidden; pwd").output.strip()
    for pattern, names in [
        ("*.txt", ["a1.txt", "a10.txt", "d.txt/b1.txt"]),
        ("a?.txt", ["a1.txt"]),
        ("[b-c]1.txt", ["d.txt/b1.txt"]),
        (".*", [".hidden"]),
    ]:
        assert sorted(it["path"] for it in sandbox.glob(pattern, top).matches) == [f"{top}/{name}" for name in names]
