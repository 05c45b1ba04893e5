import asyncio
import inspect

import pytest

from leash_cli import AsyncJob, AsyncLeash, ConfigError, Job, Leash


def run(site, test, **options):
    async def main():
        async with site.open_async(**options) as leash:
            await test(leash)

    asyncio.run(main())


@pytest.mark.parametrize("pair", [(Leash, AsyncLeash), (Job, AsyncJob)])
def test_both_classes_have_the_same_methods(pair):
    def methods(kind):
        public = [it for it in inspect.getmembers(kind, inspect.isfunction) if not it[0].startswith("_")]
        return {name: (inspect.signature(method).parameters, method.__doc__) for name, method in public}

    assert methods(pair[0]) == methods(pair[1]) != {}


def test_every_tool(site):
    async def test(leash):
        assert (await leash.write_file("a", "one")).bytes == 3
        assert (await leash.edit_file("a", "one", "two")).replacements == 1
        assert (await leash.undo()).whole and (await leash.read_file("a")).text == "one"
        result = await leash.bash("seq 9000; cat ../decoy")
        assert (await leash.read_output(result.output_id, grep="^5000$")).text == "5000:5000\n"
        assert (await leash.request_access(result.denials[0].remedy, "to compare")).granted
        assert (await leash.verify()).passed and (await leash.recall("bash")).turns
        assert (await leash.describe_policies()).node_types
        assert (await leash.run_sandbox(nodes=[{"type": "set-vars", "config": {"vars": {"a": "b"}}}])).mode == "nodes"
        assert (await leash.tools())[0]["name"] == "bash" and str(site.ws) in await leash.instructions()
        assert (await leash.call("bash", '{"command": "echo hi"}')).endswith("hi\n")
        await leash.write_bytes("d/b", b"\xff")
        await leash.copy_out("d", site.root / "out")
        await leash.copy_in(site.root / "out", "e")
        assert (await leash.exec(["cat"], input=await leash.read_bytes("e/b"))).stdout == b"\xff"
        async with await leash.start("cat") as job:
            assert (await job.send("hi\n", until="hi")).matched
        assert (await leash.jobs())[0].exit_code == 143

    run(site, test, config=site.config("verify.commands = 'true'"), on_question=lambda _: True)


def test_tasks_run_side_by_side_and_stream_to_coroutines(site):
    async def meet(leash, number):
        pieces = asyncio.Queue()
        script = f"touch {number}; until [ $(ls | wc -l) = 12 ]; do sleep .05; done; echo {number}"
        return (await leash.bash(script, on_output=pieces.put)).stdout + pieces.get_nowait().text

    async def test(leash):
        assert await asyncio.gather(*(meet(leash, n) for n in range(12))) == [f"{n}\n" * 2 for n in range(12)]

    run(site, test)


@pytest.mark.parametrize("method", ["bash", "call"])
def test_cancelling_ends_the_tree(site, method):
    async def test(leash):
        call = leash.bash(site.HOLD_LOCK) if method == "bash" else leash.call("bash", {"command": site.HOLD_LOCK})
        task = asyncio.create_task(call)
        await asyncio.to_thread(site.until, "ready")
        task.cancel()
        assert (await leash.bash("flock -w 20 lock true")).exit_code == 0 and task.cancelled()

    run(site, test)


def test_a_start_that_is_cancelled_leaves_no_job_running(site):
    async def test(leash):
        task = asyncio.create_task(leash.start("sleep 60"))
        await asyncio.sleep(0)
        task.cancel()
        while not await leash.jobs():
            pass
        assert (await leash.job("job-1").wait()).exit_code == 143

    run(site, test)


def test_a_read_that_times_out_loses_nothing(site):
    async def test(leash):
        job = await leash.start("cat", stream=True)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(job.output()), 0.05)
        await job.send("late", eof=True)
        assert [it.text async for it in job.output()] == ["late"]

    run(site, test)


def test_a_question_is_withdrawn_when_its_command_ends(site):
    asked, withdrawn = asyncio.Event(), asyncio.Event()

    async def on_question(_):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            withdrawn.set()

    async def test(leash):
        job = await leash.start("touch a")
        await asked.wait()
        await job.kill()
        await withdrawn.wait()
        assert not (site.ws / "a").exists()

    run(site, test, config=site.config("exec.ask = 'touch'"), on_question=on_question)


def test_a_fault_in_the_set_up_is_raised_on_entry(site):
    with pytest.raises(ConfigError):
        run(site, None, config=site.config("[fs]\nhdie = []"))
