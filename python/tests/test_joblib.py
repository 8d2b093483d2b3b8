import calls
import pytest
from conftest import eventually, runs

import lull
from lull import _joblib

joblib = pytest.importorskip("joblib")


@pytest.fixture(autouse=True)
def no_workers_left():
    yield
    while _joblib._executors:
        _joblib._executors.popitem()[1].terminate_workers()


def test_parallel_uses_the_pool():
    with joblib.parallel_config(backend="lull"):
        assert joblib.effective_n_jobs(-1) == 4
    with joblib.parallel_config(backend="lull", on="cy", max_workers=1):
        places = joblib.Parallel()(joblib.delayed(calls.place)(n) for n in range(200))
        assert len(places) == 200 and {host for host, _ in places} == {"cy"}
        assert list(joblib.Parallel(return_as="generator")(joblib.delayed(abs)(-n) for n in range(9))) == list(range(9))


def test_counting_workers_needs_no_running_node(monkeypatch, tmp_path):
    monkeypatch.setenv("LULL_DIR", str(tmp_path))
    with joblib.parallel_config(backend="lull"):
        assert joblib.effective_n_jobs(-1) >= 2


def test_a_failure_stops_the_other_calls():
    with joblib.parallel_config(backend="lull", on="bob", idle_timeout=0), pytest.raises(KeyError):
        joblib.Parallel(2)([joblib.delayed(calls.hang_on)("bob"), joblib.delayed(calls.throw)(KeyError())])
    eventually(lambda: not runs())
    with joblib.parallel_config(backend="lull", cpus=999), pytest.raises(lull.LullError, match="no host can run this"):
        joblib.Parallel()([joblib.delayed(abs)(1)])


def test_a_write_to_a_memmap_is_not_lost_in_silence():
    import numpy as np

    def put(array):
        array[0] = 1
        return array[0]

    mapped = np.lib.format.open_memmap("out.npy", "w+", float, (4,))
    mapped[:] = 2
    with lull.Executor(1, on="bob") as pool:
        assert (pool.submit(sum, mapped).result(), pool.submit(put, mapped.copy()).result()) == (8, 1)
        for array in mapped, np.asarray(mapped)[1:]:
            error = pool.submit(put, array).exception()
            assert type(error) is ValueError and "return the values" in str(error.__cause__)


def test_scikit_learn():
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import cross_validate

    place = calls.place

    def score(model, x, y):
        return {"fit": model.score(x, y), "on_bob": place()[0] == "bob"}

    with joblib.parallel_config(backend="lull", on="bob", max_workers=1):
        scores = cross_validate(LinearRegression(), [[n] for n in range(30)], range(30), scoring=score, n_jobs=-1)
    assert list(scores["test_fit"]) == pytest.approx([1] * 5) and all(scores["test_on_bob"])
