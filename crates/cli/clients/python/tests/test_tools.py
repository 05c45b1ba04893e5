import dataclasses
import pickle

import pytest

import leash_cli
from leash_cli import CommandResult, Leash
from leash_cli._decode import decode


def test_a_denial_and_a_failure_are_a_result_whose_change_can_be_undone(site, leash):
    result = leash.bash("echo hi | tee note; cat ../decoy")
    assert (result.exit_code, result.stdout, result.denied) == (1, "hi\n", True)
    assert [(it.access, it.remedy, it.count) for it in result.denials] == [("read", f"--read {site.decoy}", 1)]
    assert [(it.path, it.kind) for it in result.changes] == [("note", "added")]
    assert result.enforcement.fs_write == "kernel"
    assert leash.undo().undone == [result.change_id] and not (site.ws / "note").exists()
    assert (leash.bash("true").denials, leash.bash("true").changes) == ([], [])


def test_each_argument_and_option_arrives(site):
    (site.ws / "sub").mkdir()
    (site.ws / "private").write_text("decoy")
    with site.open(
        read=[site.decoy], env={"A": "a b"}, hide="private", max_output=1024, require={"net": "advisory"}
    ) as leash:
        result = leash.bash(
            "cat - ../../decoy; echo $A $B ${PWD##*/}", cwd=site.ws / "sub", stdin="é\n", env={"B": "c"}
        )
        assert result.stdout == "é\ndecoy\na b c sub\n"
        assert leash.bash("cat private").denials[0].target == str(site.ws / "private")
        assert leash.bash("test -t 1", tty=True, timeout=float("inf")).exit_code == 0
        assert leash.read_output(leash.bash("seq 1000").output_id, line=500, lines=1).text == "500\n"


def test_files(site, leash):
    assert leash.write_file("a/b", "one\ntwo\n").changes[0].path == "a/b"
    assert leash.edit_file(site.ws / "a/b", "o", "0", all=True).replacements == 2
    assert leash.read_file("a/b", line=2).text == "tw0\n"
    with pytest.raises(leash_cli.DeniedError, match="cannot write") as refused:
        leash.write_file(site.decoy, "changed")
    assert site.decoy.read_text() == "decoy\n"
    assert pickle.loads(pickle.dumps(refused.value)).denials[0].target == str(site.decoy)


def test_a_job_takes_input(leash):
    with leash.start("echo ready; while read -r line; do echo got $line; done; exit 3") as job:
        assert job.wait(until="ready").matched
        assert job.send("one\n", until="got one").running
        assert [(it.job_id, it.exit_code) for it in leash.jobs()] == [(job.id, None)]
        assert leash.job(job.id).wait(timeout=0).running
        assert job.send(eof=True, timeout=60).exit_code == 3


def test_a_long_call_waits_instead_of_becoming_a_job(site):
    with site.open(config=site.config("mcp.job_after = '1ms'\nverify.commands = ['sleep .2', 'exit 4']")) as leash:
        assert leash.bash("sleep .2").exit_code == 0
        assert leash.start("sleep .2").wait().exit_code == 0
        verdict = leash.verify()
        assert (verdict.passed, verdict.exit_code, verdict.command) == (False, 4, "exit 4")


def test_history_and_policies(leash):
    leash.bash("true")
    assert leash.recall("bash").turns[0].events[0].tool == "bash"
    assert "mocking" in [it["type"] for it in leash.describe_policies().node_types]
    assert (
        leash.run_sandbox(nodes=[{"type": "set-vars", "config": {"vars": {"a": "b"}}}], context={"path": "/x"}).trace[
            "path"
        ]
        == "/x"
    )


def test_a_call_that_cannot_be_made_raises_and_the_next_one_works(leash):
    for kind, part, call in [
        (leash_cli.NotFoundError, "no such file", lambda: leash.read_file("absent")),
        (leash_cli.NotFoundError, "no job", lambda: leash.job("job-9").wait()),
        (leash_cli.InvalidInputError, "absent", lambda: leash.bash("true", cwd="absent", on_output=print)),
        (leash_cli.InvalidInputError, "16 MiB", lambda: leash.bash("cat", stdin="x" * (17 << 20), on_output=print)),
        (leash_cli.InvalidInputError, "not JSON", lambda: leash.bash("echo \ud800")),
        (leash_cli.InvalidInputError, "not JSON", lambda: leash.bash("true", timeout=float("nan"))),
        (leash_cli.InvalidInputError, "not JSON", lambda: leash.write_file("a", b"bytes")),
        (leash_cli.InvalidInputError, "stream=True", lambda: leash.start("true").output()),
        (leash_cli.InvalidInputError, "openai", lambda: leash.tools("other")),
        (leash_cli.LeashError, "no change", leash.undo),
    ]:
        with pytest.raises(kind, match=part):
            call()
    assert leash.bash("true").exit_code == 0


def test_a_fault_in_the_set_up_is_raised_at_once(site):
    for kind, part, options in [
        (leash_cli.InvalidInputError, "--hdie", {"hdie": ["a"]}),
        (leash_cli.InvalidInputError, "--hide takes", {"hide": [object()]}),
        (leash_cli.InvalidInputError, "not a size", {"memory": "much"}),
        (leash_cli.ConfigError, "config.toml:2", {"config": site.config("[fs]\nhdie = []")}),
        (leash_cli.ConfigError, "absent", {"workspace": "absent"}),
        (leash_cli.NotFoundError, "cannot start", {"binary": "./absent"}),
        (leash_cli.ClosedError, "status 1", {"binary": "false"}),
        (leash_cli.ClosedError, "could not be read", {"binary": "echo"}),
    ]:
        with pytest.raises(kind, match=part):
            Leash(**options)


def test_a_newer_leashs_fields_and_values_are_read():
    result = decode(CommandResult, {"new": 1, "denials": [{"kind": "device", "new": 2}]})
    assert (result.denials[0].kind, result.disclosure.notes) == ("device", [])


def test_each_type_has_every_field_that_its_tool_declares(leash):
    kinds = {
        "bash": "CommandResult", "job": "CommandResult", "read_file": "ReadResult", "write_file": "WriteResult",
        "edit_file": "EditResult", "read_output": "OutputPage", "undo": "UndoReport", "verify": "VerifyResult",
        "recall": "RecallResult", "request_access": "AccessResult", "run_sandbox": "Trial",
        "describe_policies": "PolicyCatalog", "diff": "DiffReport",
    }  # fmt: skip
    for tool in leash.tools("mcp"):
        fields = {field.name for field in dataclasses.fields(getattr(leash_cli, kinds[tool["name"]]))}
        assert fields == set(tool["outputSchema"]["properties"]) - {"jobs"}
        assert hasattr(leash, tool["name"])
