"""Prints the seconds that HyperQueue takes over the tasks on stdin, on two slots.

They come as a JSON list of {"argv": [...], "after": [indexes of earlier tasks]}. The time runs from handing the finished
description of the job to a running server until its last task has ended. Nothing that Python does before that is counted.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

hyperqueue: Any = importlib.import_module("hyperqueue")  # it doesn't declare its types

# Each has a worker of its own. The server sends a worker only 40 tasks ahead, and one with both slots is less than half as fast.
SLOTS = 2


class Unfinished(Exception):
    """Ends a wait after one look."""


def await_line(worker: subprocess.Popen[bytes], line: bytes) -> None:
    if line not in (worker.stdout or ()):  # the library prints there too
        sys.exit("a worker failed")


@contextlib.contextmanager
def connected() -> Iterator[Any]:
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("hq_worker.py")), str(Path(hyperqueue.__file__).parent)]
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        workers = []
        for _ in range(SLOTS):
            worker = stack.enter_context(subprocess.Popen([*command, directory], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
            await_line(worker, b"started\n")
            workers.append(worker)
        with importlib.import_module("hyperqueue.cluster").LocalCluster(directory) as server:
            for worker in workers:
                assert worker.stdin
                worker.stdin.write(b"\n")
                await_line(worker, b"joined\n")
            yield server.client()


def leave_if_unfinished(jobs: dict[int, dict[str, int]]) -> None:
    if not all(job["completed"] for job in jobs.values()):
        raise Unfinished


def wait(client: Any, job: int) -> None:
    """HyperQueue's own wait looks only once a second."""
    while True:
        try:
            if client.connection.wait_for_jobs([job], leave_if_unfinished):
                sys.exit(f"tasks failed: {client.connection.get_failed_tasks([job])}")
            return
        except Unfinished:
            time.sleep(0.02)


def seconds(client: Any, tasks: list[dict[str, Any]]) -> float:
    job = hyperqueue.Job()
    for task in tasks:
        # Its manual advises against the two files that each task gets by default.
        job.program(task["argv"], deps=[job.tasks[i] for i in task.get("after", [])], stdout=None, stderr=None)
    description = job._build(client)
    began = time.perf_counter()
    wait(client, client.connection.submit_job(description))
    return time.perf_counter() - began


def main() -> None:
    tasks = json.load(sys.stdin)
    with connected() as client:
        seconds(client, [{"argv": ["/bin/true"]}])  # to warm it up
        print(seconds(client, tasks))


if __name__ == "__main__":
    main()
