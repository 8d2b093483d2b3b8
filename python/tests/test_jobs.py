"""lull.run and lull.submit."""

import concurrent.futures
import os
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import lull


def test_run():
    done = lull.run(["sh", "-c", 'cat; echo "$1" $LULL_NODE', "sh", "a  $b;"], input="in ", on=["cy"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "in a  $b; cy\n")
    lull.run("echo $COLOUR >made", shell=True, env={"COLOUR": "red"}, time=600, on=["bob", "cy"], check=True)
    assert Path("made").read_text() == "red\n"
    with pytest.raises(subprocess.CalledProcessError) as failure:
        lull.run("false", check=True)
    assert failure.value.returncode == 1
    with pytest.raises(subprocess.TimeoutExpired):
        lull.run(["sleep", 3600], timeout=0.2)


def test_secrets_go_only_when_they_are_named(monkeypatch):
    monkeypatch.setenv("API_KEY", "k8Zq2mXw91LpTr4v")
    assert lull.run(["printenv", "API_KEY"], env={**os.environ, "A": "1"}, capture_output=True).stdout == b""
    assert lull.run(["printenv", "API_KEY"], env=["API_KEY"], capture_output=True).stdout == b"k8Zq2mXw91LpTr4v\n"


def test_submit_and_wait():
    first = lull.submit("echo {} >part{}", shell=True, array=range(1, 6, 2), time=timedelta(days=30))
    second = lull.submit(["cat", "{}"], items=[Path("part5"), "part1"], after=[first], begin=datetime.now())
    status = second.wait()
    assert (status.state, status.succeeded, status.ended) == ("succeeded", 2, True)
    assert (second.logs(), second.logs(0), [task["exit_code"] for task in second.tasks()]) == ("5\n1\n", "5\n", [0, 0])
    assert first.wait().succeeded == 3 and Path("part3").read_text() == "3\n"


def test_a_job_that_fails_or_is_cancelled():
    job = lull.submit("echo oops >&2; exit 3", shell=True)
    with pytest.raises(lull.JobFailed, match="1 failed"):
        job.wait()
    assert job.logs(stderr=True) == "oops\n"

    job = lull.submit("true", begin=timedelta(hours=1), name="later")
    with pytest.raises(concurrent.futures.TimeoutError):
        job.wait(0.1)
    assert lull.Job("later").status().queued == 1 and "begin" in job.why()
    job.cancel()
    assert job.wait(check=False).state == "cancelled"


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(lull.LullError, match="--colour"):
        lull.submit("true", colour="red")
    with pytest.raises(lull.LullError, match="--memroy"):
        lull.run("true", memroy="1G")
    with pytest.raises(ValueError, match="shell=True"):
        lull.run("echo hi")
    with pytest.raises(ValueError, match="items is empty"):
        lull.submit("echo", items=iter([]))
    with pytest.raises(TypeError, match="give a list"):
        lull.submit("echo", items="abc")
    with pytest.raises(TypeError, match="max_tasks_per_child can't be used"):
        lull.Executor(max_tasks_per_child=1)
    with pytest.raises(lull.LullError, match="nosuchjob"):
        lull.Job("nosuchjob").wait()
    with pytest.raises(ValueError, match="line break"):
        lull.submit("echo", items=["a\nb"])
    with pytest.raises(ValueError, match="array is empty"):
        lull.submit("echo", array=range(0))
    with pytest.raises(TypeError, match="would end workers"):
        lull.Executor(time="1h")
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(lull.LullError, match="LULL_BINARY"):
        lull.Executor()
