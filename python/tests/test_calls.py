"""What a call can be, and how its outcome comes back."""

import asyncio
import concurrent.futures
import itertools
import linecache
import os
import pickle
import signal
import sys
import threading
import traceback

import calls
import pytest
from conftest import PATIENCE

import lull


@pytest.fixture(scope="module")
def pool(project):
    with lull.Executor(2, on="bob") as pool:
        yield pool


def test_map_keeps_the_order(pool):
    offset = 7
    assert list(pool.map(lambda a, b: a * b + offset, range(3000), itertools.count())) == [n * n + 7 for n in range(3000)]
    assert list(pool.map(abs, [])) == []


def test_workers_stay_warm(pool):
    places = {pool.submit(calls.place).result() for _ in range(30)}
    assert {host for host, _ in places} == {"bob"}
    assert len(places) < 10


def test_it_works_with_the_standard_library(pool):
    futures = [pool.submit(int, "11", base=base) for base in range(2, 12)]
    assert sorted(f.result() for f in concurrent.futures.as_completed(futures, PATIENCE)) == list(range(3, 13))

    async def main():
        return await asyncio.get_running_loop().run_in_executor(pool, pow, 2, 10)

    assert asyncio.run(main()) == 1024


def test_arguments_are_taken_as_they_are_at_submission(pool):
    numbers = [1]
    future = pool.submit(sum, numbers)
    numbers.append(2)
    assert future.result() == 1


def test_large_values_go_both_ways(pool):
    data = os.urandom(3 << 20)
    assert list(pool.map(lambda d: d[::-1], [data, data])) == [data[::-1]] * 2


def test_buffersize_bounds_an_endless_map(pool):
    numbers = itertools.count()
    assert list(itertools.islice(pool.map(abs, numbers, buffersize=4), 10)) == list(range(10))
    assert next(numbers) == 14


def test_an_exception_has_its_remote_traceback(pool):
    error = pool.submit(calls.throw, KeyError("k")).exception()
    assert type(error) is KeyError and error.args == ("k",)
    text = "".join(traceback.format_exception(type(error), error, None))
    assert "on bob" in text and "in throw\n    raise error" in text
    assert pool.submit(sys.exit, 3).exception().code == 3


def test_a_traceback_has_the_lines_of_a_notebooks_cell(pool, monkeypatch):
    source, cell = "def ratio(a):\n    return a / 0\n", {}
    monkeypatch.setitem(linecache.cache, "/tmp/kernel/1.py", (len(source), None, source.splitlines(keepends=True), "/tmp/kernel/1.py"))
    exec(compile(source, "/tmp/kernel/1.py", "exec"), cell)
    assert '"/tmp/kernel/1.py", line 2, in ratio\n    return a / 0\n' in str(pool.submit(cell["ratio"], 1).exception().__cause__)


def test_exceptions_that_pickle_badly(pool):
    error = pool.submit(lambda: calls.throw(calls.Awkward("a.csv", 3))).exception()
    assert (type(error), str(error), error.line) == (calls.Awkward, "a.csv:3 is wrong", 3)
    error = pool.submit(lambda: calls.throw(ValueError("locked", threading.Lock()))).exception()
    assert type(error) is lull.RemoteError and "ValueError: ('locked'" in str(error)


def test_what_cannot_travel_fails_only_its_call(pool):
    class Unloadable:
        def __reduce__(self):
            return int, ("nonsense",)

    with pytest.raises(pickle.PicklingError, match="arguments can't be pickled.*lock"):
        pool.submit(id, threading.Lock()).result()
    with pytest.raises(pickle.PicklingError, match="result can't be pickled.*lock"):
        pool.submit(lambda: threading.Lock()).result()
    with pytest.raises(pickle.UnpicklingError, match="worker can't load.*nonsense"):
        pool.submit(id, Unloadable()).result()
    with pytest.raises(pickle.UnpicklingError, match="can't be loaded here.*nonsense"):
        pool.submit(Unloadable).result()
    assert pool.submit(abs, -1).result() == 1


def test_prints_are_shown_before_the_result_and_harm_nothing(pool, capsys):
    def noisy():
        print("é" * 100_000, end="")
        os.write(2, bytes(range(256)))
        return sys.stdin.read()

    assert pool.submit(noisy).result() == ""
    out, err = capsys.readouterr()
    assert out == "é" * 100_000 and "ABC" in err


@pytest.mark.parametrize("has_tqdm", [True, False])
def test_progress(pool, capsys, monkeypatch, has_tqdm):
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    assert sum(pool.map(abs, (n for n in range(50)), progress="adding")) == 1225
    out, err = capsys.readouterr()
    assert out == "" and "adding" in err and "50/50" in err


def test_a_call_that_keeps_killing_its_worker_fails_alone(pool, capsys):
    def fragile(n):
        if n == 150:
            print("fatal try")
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    futures = [pool.submit(fragile, n) for n in range(300)]
    with pytest.raises(lull.WorkerCrashed, match="3 times.*on bob.*SIGKILL"):
        futures.pop(150).result()
    assert [f.result() for f in futures] == [n for n in range(300) if n != 150]
    assert capsys.readouterr().out.count("fatal try") == 3


def test_a_call_gets_the_directory_path_and_variables_of_its_submission(pool, monkeypatch, tmp_path):
    assert pool.submit(os.getenv, "COLOUR").result() is None
    monkeypatch.setenv("COLOUR", "red")
    monkeypatch.setenv("API_KEY", "k8Zq2mXw91LpTr4v")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    seen = pool.submit(lambda: (os.environ["COLOUR"], os.getcwd(), sys.path[0], sys.executable)).result()
    assert seen == ("red", str(tmp_path), str(tmp_path), sys.executable)
    assert "env=['API_KEY']" in str(pool.submit(lambda: os.environ["API_KEY"]).exception().__cause__)
