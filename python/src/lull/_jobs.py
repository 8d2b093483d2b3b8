"""`lull run` and `lull submit`, for commands."""

from __future__ import annotations

import concurrent.futures
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Union

from ._command import Options, ask, binary, command_words, reason_in, refuse
from ._errors import JobFailed, LullError

Path = Union[str, "os.PathLike[str]"]
Command = Union[Path, Sequence[Union[Path, int, float]]]

_FOR_SUBPROCESS = ("stdin", "stdout", "stderr", "input", "capture_output", "text", "encoding", "errors", "universal_newlines", "cwd")


def run(
    args: Command, *, shell: bool = False, check: bool = False, timeout: float | None = None, **options: Any
) -> subprocess.CompletedProcess[Any]:
    """Run a command on the best host and wait for it, as subprocess.run does here.

    Its keywords for streams and cwd are those of subprocess.run. Any other is a flag of `lull run`.
    """
    local = {name: options.pop(name) for name in _FOR_SUBPROCESS if name in options}
    job = Options.of(options)
    if job.flags:  # from the run itself, a mistake in them would be only an exit code
        ask("run", *job.flags, "--help", cwd=local.get("cwd"), env=job.environment())
    done = subprocess.run([binary(), "run", *job.flags, *command_words(args, shell)], env=job.environment(), timeout=timeout, **local)
    done.args = args
    if check:
        done.check_returncode()
    return done


def submit(args: Command, *, shell: bool = False, items: Iterable[object] | None = None, cwd: Path | None = None, **options: Any) -> Job:
    """Queue a job, which goes on after this program has ended.

    It has a task for each of items, or of array, with {} in the command as the item. Any other keyword is a flag of `lull submit`.
    """
    refuse(
        options,
        {
            "wait": "the Job that is returned has wait()",
            "dry_run": "it makes no job",
            "file": "a file may hold many jobs; submit it with `lull submit -f`, and give lull.Job an ID",
        },
    )
    lines = b""
    if items is not None:
        if isinstance(items, (str, bytes)) or not isinstance(items, Iterable):
            raise TypeError(f"items is {items!r}; give a list, with an item for each task")
        lines, options["each_line"] = b"".join(map(_line, items)), "-"
        if not lines:
            raise ValueError("items is empty, so the job would have no task")
    job = Options.of(options)
    done = ask("submit", *job.flags, *command_words(args, shell), input=lines, cwd=cwd, env=job.environment())
    _pass_on(done.stderr)
    return Job(done.stdout.decode().strip())


def _line(item: object) -> bytes:
    line = os.fsencode(item if isinstance(item, (bytes, os.PathLike)) else str(item))
    if not line.strip() or b"\n" in line or b"\r" in line:
        raise ValueError(f"the item {item!r} is blank or has a line break; each must be one line of text")
    return line + b"\n"


def _pass_on(notices: bytes) -> None:
    print(notices.decode(errors="replace"), end="", file=sys.stderr)


@dataclass(frozen=True)
class Status:
    """How far a job has come. The numbers count tasks, and details is all of `lull status --json`."""

    state: str
    queued: int
    running: int
    succeeded: int
    failed: int
    cancelled: int
    details: dict[str, Any] = field(repr=False, compare=False)

    @property
    def ended(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled")


@dataclass(frozen=True)
class Job:
    """A job, by its ID or name."""

    id: str

    def __str__(self) -> str:
        return self.id

    def status(self) -> Status:
        details = json.loads(ask("status", "--json", "--", self.id).stdout)
        counts = (details["counts"][state] for state in ("queued", "running", "succeeded", "failed", "cancelled"))
        queued, running, succeeded, failed, cancelled = counts
        return Status(details["state"], queued, running, succeeded, failed, cancelled, details)

    def wait(self, timeout: float | None = None, *, check: bool = True) -> Status:
        """Return when the job has ended and its outputs are here. Unless check is false, raise JobFailed if all is not well."""
        try:
            done = subprocess.run([binary(), "wait", "--", self.id], stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise concurrent.futures.TimeoutError(f"job {self.id} has not ended after {timeout} s, and goes on") from None
        status = self.status()
        if done.returncode != 0 and not status.ended:
            raise LullError(reason_in(done.stderr))
        if done.returncode != 0 and check:
            raise JobFailed(reason_in(done.stderr))
        _pass_on(done.stderr)
        return status

    def logs(self, task: int | None = None, *, stderr: bool = False) -> str:
        """Return what the tasks have written so far, in index order."""
        flags = Options.of({"task": task, "stderr": stderr}).flags
        return ask("logs", *flags, "--", self.id).stdout.decode(errors="replace")

    def tasks(self) -> list[dict[str, Any]]:
        """Return each task's state, host and exit code, as `lull tasks --json` does."""
        return list(json.loads(ask("tasks", "--json", "--", self.id).stdout))

    def why(self) -> str:
        """Say what the job waits for."""
        return ask("why", "--", self.id).stdout.decode(errors="replace").rstrip()

    def cancel(self) -> None:
        """Kill the running tasks, and start no more."""
        ask("cancel", "--", self.id)
