import gc
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from leash_cli import ClosedError


def test_a_timeout_ends_the_tree(site, leash):
    results = (leash.bash(site.HOLD_LOCK, timeout=seconds) for seconds in (0.5, 2, 8, 32))
    result = next(it for it in results if it.stdout == "held\n")
    assert (result.timed_out, result.exit_code) == (True, 124) and site.is_released(within=0)


def test_an_exception_in_the_callback_ends_the_tree(site, leash):
    with pytest.raises(ZeroDivisionError):
        leash.bash(site.HOLD_LOCK, on_output=lambda _: 1 / 0)
    assert site.is_released() and leash.bash("true").exit_code == 0


def test_leaving_the_block_by_an_exception_ends_every_job(site):
    with pytest.raises(ZeroDivisionError), site.open() as leash:
        leash.start(site.HOLD_LOCK).wait(until="held")
        raise ZeroDivisionError
    assert site.is_released(within=0) and not os.path.exists(f"/proc/{leash.pid}")
    with pytest.raises(ClosedError):
        leash.bash("true")
    leash.close()


@pytest.mark.parametrize("end", [lambda leash: leash.close(), lambda leash: os.kill(leash.pid, signal.SIGKILL)])
def test_the_end_of_the_process_fails_a_call_in_flight(site, leash, end):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(leash.bash, site.HOLD_LOCK)
        site.until("ready")
        end(leash)
        assert isinstance(call.exception(), ClosedError) and site.is_released()


def test_a_leash_that_is_forgotten_ends(site):
    site.open().start(site.HOLD_LOCK).wait(until="held")
    gc.collect()
    assert site.is_released()


def test_the_programs_death_ends_every_job_though_its_forked_child_lives(site):
    script = """
import os, sys
leash.start(HOLD_LOCK).wait(until="held")
if os.fork() == 0:
    try:
        leash.bash("true")
    except ClosedError:
        leash.close()
        print("refused", flush=True)
sys.stdin.read()"""
    with site.python(script) as program:
        assert program.stdout.readline() == b"refused\n" and not site.is_released(within=0)
        program.kill()
        assert site.is_released()


def test_control_c_ends_the_call_and_not_the_leash(site):
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    leash.bash(HOLD_LOCK)
except KeyboardInterrupt:
    print(leash.bash("flock -w 20 lock echo released").stdout, end="")"""
    with site.python(script) as program:
        site.until("ready")
        os.killpg(program.pid, signal.SIGINT)
        assert program.stdout.read() == b"released\n"


def test_threads_run_side_by_side_and_each_gets_its_own_result(leash):
    def meet(number):
        pieces = []
        script = f"touch {number}; until [ $(ls | wc -l) = 12 ]; do sleep .05; done; echo {number}"
        return leash.bash(script, on_output=pieces.append).stdout + pieces[0].text

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(meet, range(12))) == [f"{number}\n" * 2 for number in range(12)]
