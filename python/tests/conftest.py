"""These tests need a pool, which test/python_test.go gives them: `go test ./test -run TestPython`.

This machine lends nothing. Its user trusts bob and not cy, and each lends two CPUs. LULL_TEST_BOB and
LULL_TEST_CY are their state directories, and LULL_TEST_BOB_PID is the daemon that the last test kills.
"""

import json
import os
import subprocess
import sys
import textwrap
import time

import pytest

import lull

PATIENCE = 80


def eventually(holds):
    deadline = time.monotonic() + PATIENCE
    while not (value := holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def at(host, *args):
    """Run a lull command as a host's owner."""
    env = {**os.environ, "LULL_DIR": os.environ[f"LULL_TEST_{host.upper()}"]}
    subprocess.run(["lull", *args], env=env, check=True, capture_output=True)


def runs():
    """Return the states of the runs that have not ended."""
    jobs = json.loads(subprocess.check_output(["lull", "jobs", "--json"]))
    return sorted(job["state"] for job in jobs if job.get("run") and job["state"] in ("queued", "running"))


def python(source, *flags, **keywords):
    """Start a script in the working directory."""
    with open("script.py", "w") as script:
        script.write(textwrap.dedent(source))
    return subprocess.Popen([sys.executable, *flags, "script.py"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **keywords)


def output_of(process):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, stderr
    return stdout


@pytest.fixture(scope="module", autouse=True)
def project(tmp_path_factory):
    """A working directory for each module, so that its tests can share warm workers."""
    if "LULL_TEST_BOB" not in os.environ:
        pytest.exit("these tests need a pool; run them with `go test ./test -run TestPython`", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("project"))
        yield


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_pyfunc_call():
    del os.environ["PYTEST_CURRENT_TEST"]  # a change to the variables would replace those workers
    try:
        return (yield)
    finally:
        os.environ["PYTEST_CURRENT_TEST"] = ""


@pytest.fixture
def executor():
    """Makes executors that don't outlast the test."""
    made = []

    def make(*args, **keywords):
        made.append(lull.Executor(*args, **keywords))
        return made[-1]

    yield make
    for each in made:
        each.terminate_workers()


@pytest.fixture
def printed(capsys):
    """Waits until calls have printed some text."""
    seen = []

    def wait(text, count=1):
        eventually(lambda: seen.extend(capsys.readouterr()) or "".join(seen).count(text) >= count)
        return "".join(seen)

    return wait
