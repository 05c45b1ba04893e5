import pytest


def test_all_output_arrives_in_order_beyond_the_cap(leash):
    pieces = []
    result = leash.bash(r"yes é€ | head -n 900000; printf '\377\e[1m\303' >&2", on_output=pieces.append)
    assert result.stdout_truncated
    assert ("".join(it.text for it in pieces if it.stream == "stdout") == "é€\n" * 900_000) is True
    errors = [it for it in pieces if it.stream == "stderr"]
    assert b"".join(it.data for it in errors) == b"\xff\x1b[1m\xc3"
    assert "".join(it.text for it in errors) == "\ufffd\x1b[1m\ufffd"


def test_output_arrives_while_the_command_runs_and_the_callback_may_call(leash):
    script = "printf 'name? '; until [ -s name ]; do sleep .02; done; cat name"
    result = leash.bash(script, on_output=lambda it: it.text == "name? " and leash.write_file("name", "me"))
    assert result.stdout == "name? me"


def test_a_job_waits_for_its_reader_and_holds_up_nothing_else(site, leash):
    job = leash.start("seq 2000000; touch done", stream=True)
    first = next(job.output())
    assert job.wait(timeout=0.5).running and leash.bash("test -e done").exit_code == 1
    text = first.text + "".join(it.text for it in job.output())
    assert (text == "".join(f"{line}\n" for line in range(1, 2_000_001))) is True
    assert job.wait().exit_code == 0


def test_a_job_that_nobody_reads_can_be_killed(leash):
    job = leash.start("yes", stream=True)
    job.wait(until="y")
    assert job.kill().exit_code == 143
    assert {it.stream for it in job.output()} == {"stdout"}


@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_the_checks_are_streamed_without_credentials(site, monkeypatch, sandbox):
    monkeypatch.setenv("TOKEN", "decoy-4be1d07c93")
    config = f"""
        verify = {{ sandbox = {sandbox}, commands = ['printf decoy-4be; sleep .1; echo 1d07c93', 'printf decoy >&2'] }}
        credentials.token = {{ env = 'TOKEN', hosts = ['a.test'] }}"""
    pieces = []
    with site.open(config=site.config(config)) as leash:
        assert leash.verify(on_output=pieces.append).passed
    assert "".join(it.text for it in pieces) == "<redacted>\ndecoy"
