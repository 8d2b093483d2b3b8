"""How workers come and go, and how calls are stopped."""

import concurrent.futures
import signal
import time

import calls
import pytest
from conftest import PATIENCE, eventually, python, runs

import lull
from lull import _scaling


def test_calls_behind_a_slow_one_go_to_another_worker(executor):
    pool = executor(2, on="bob")
    futures = [pool.submit(lambda n: calls.hang_on("bob") if n == 100 else n, n) for n in range(400)]
    slow = futures.pop(100)
    assert not concurrent.futures.wait(futures, PATIENCE).not_done
    assert slow.running() and not slow.cancel()
    pool.terminate_workers()
    assert slow.cancelled()


def test_few_runs_wait_and_cancelled_calls_withdraw_them(executor, printed):
    pool = executor(on="bob")
    futures = [pool.submit(calls.hang_on, "bob") for _ in range(200)]
    printed("begun on bob", 2)
    eventually(lambda: runs() == ["queued", "queued", "running", "running"])
    with pytest.raises(concurrent.futures.TimeoutError):
        futures[0].result(timeout=0.01)
    assert [f.cancel() for f in futures] == [False] * 2 + [True] * 198
    assert not concurrent.futures.wait(futures[2:], PATIENCE).not_done
    eventually(lambda: runs() == ["running", "running"])


def test_shutdown_can_cancel_what_has_not_started(printed):
    pool = lull.Executor(1)
    futures = [pool.submit(lambda: print("begun") or time.sleep(0.3)) for _ in range(1000)]
    printed("begun")
    pool.shutdown(cancel_futures=True)
    assert futures[0].result() is None and futures[-1].cancelled() and all(f.done() for f in futures)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)


def test_a_map_that_times_out_cancels_its_rest(executor, printed):
    executor(on="bob", cpus=2).submit(calls.hang_on, "bob")
    printed("begun on bob")
    pool = executor(on="bob")
    with pytest.raises(concurrent.futures.TimeoutError):
        next(pool.map(abs, range(100), timeout=0.1))
    pool.shutdown()  # it would wait for ever for any that were left


def test_idle_workers_leave_and_come_back(executor):
    pool = executor(idle_timeout=0.1)
    first = pool.submit(calls.place).result()
    eventually(lambda: not runs())
    assert pool.submit(calls.place).result() != first


def test_a_busy_executor_lets_a_batch_have_a_turn(executor, monkeypatch):
    monkeypatch.setattr(_scaling, "TURN", 1)
    results = executor(on="bob", cpus=2).map(time.sleep, [0.1] * 10_000)
    next(results)
    assert lull.submit("true", on="bob").wait(PATIENCE).succeeded == 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"cpus": 999}, "no host can run this.*not 999"), ({"colour": "red"}, "unknown flag: --colour"), ({"memory": "lots"}, "lots")],
)
def test_what_can_never_run_fails_with_lulls_reason(executor, options, reason):
    with pytest.raises(lull.LullError, match=reason):
        list(executor(**options).map(abs, range(3), timeout=PATIENCE))


def test_a_failing_initializer_fails_the_calls(executor):
    error = executor(initializer=calls.throw, initargs=[OSError("no model")]).submit(abs, 1).exception(PATIENCE)
    assert isinstance(error, lull.LullError) and "no model" in str(error) and isinstance(error.__cause__, OSError)


def test_a_call_that_outgrows_its_memory_fails_with_the_cause(executor):
    with pytest.raises(lull.WorkerCrashed, match="ran out of memory"):
        executor(memory="60M").submit(lambda: len(b"x" * (1 << 30))).result()


HANGING = """
    import lull, time
    def hang(_):
        print("begun")
        time.sleep(3600)
"""


@pytest.mark.parametrize(
    ("source", "sent"),
    [
        ("with lull.Executor(on='bob') as pool: list(pool.map(hang, range(9)))", signal.SIGINT),
        ("pool = lull.Executor(on='bob'); [f.result() for f in [pool.submit(hang, n) for n in range(9)]]", signal.SIGINT),
        ("list(lull.Executor(on='bob').map(hang, range(9)))", signal.SIGKILL),
    ],
)
def test_no_run_outlives_its_caller(source, sent):
    caller = python(f"{HANGING}    {source}")
    assert caller.stdout.readline().startswith("begun")
    eventually(lambda: "queued" in runs())
    caller.send_signal(sent)
    caller.communicate(timeout=PATIENCE)
    assert caller.returncode == -sent
    eventually(lambda: not runs())
