"""What the end of a worker's run means for its calls and its files."""

from __future__ import annotations

import signal
from dataclasses import dataclass

from ._command import LULL_FAILED
from ._errors import LullError, WorkerCrashed
from ._jobs import Job
from ._worker import Worker

MAX_CRASHES = 3
MAX_LOSSES = 5  # of hosts, as for a batch's task; evictions are not counted


@dataclass(frozen=True)
class _Ending:
    reason: str
    delivered: bool = False  # the files that it wrote are here
    evicted: bool = False
    lost: bool = False


def why_it_did_not_start(worker: Worker, code: int) -> LullError | None:
    """Return None if that is no fault of the worker's or the pool's."""
    ending = _ending_of(worker, code)
    return None if ending.evicted else LullError(ending.reason)


def settle(worker: Worker, code: int) -> str:
    """Finish those of an ended worker's calls that must not start again. Return what its user has yet to be told."""
    ending = _ending_of(worker, code)
    if ending.evicted or ending.lost:
        for call in worker.unfinished():
            call.losses += ending.lost
            if call.losses >= MAX_LOSSES:
                call.future.set_exception(LullError(f"the call lost {MAX_LOSSES} hosts; the last: {ending.reason}"))
        return f"the files that calls wrote on {worker.host} are lost: {ending.reason}" if worker.owes_files else ""
    was_stopped = worker.exit_code is None  # as a whole, by Lull
    missing = _conflicts(worker) if ending.delivered else ending.reason
    for call, kind, payload in worker.held:
        if not missing:
            call.answer(kind, payload, worker.host, worker.withheld)
        elif ending.delivered or not was_stopped:
            call.future.set_exception(LullError(f"the call ended on {worker.host}, but its files are not all here: {missing}"))
    if worker.calls:
        _blame(worker, ending, was_stopped)
    explains_a_call = code != 0 and (worker.calls if was_stopped or ending.delivered else worker.held)
    return "" if explains_a_call else worker.notices()


def _conflicts(worker: Worker) -> str:
    """Say which of its writes met another version here. `lull run` tells of those, but succeeds."""
    lines = [line for line in worker.notices().splitlines() if "not as the task saw" in line and "/__pycache__/" not in line]
    remedy = "workers don't see each other's writes, so give each call a file of its own, return the data, or use max_workers=1"
    return "; ".join([*lines, remedy]) if lines else ""


def _blame(worker: Worker, ending: _Ending, was_stopped: bool) -> None:
    suspect = worker.calls[0]
    if was_stopped and len(worker.calls) > 1:  # its last answers may have died with it, so any of these may be the cause
        for call in worker.calls:
            call.alone = True
        return
    suspect.alone = True
    suspect.crashes += 1
    if was_stopped and not ending.delivered:
        suspect.future.set_exception(LullError(ending.reason))
    elif suspect.crashes >= MAX_CRASHES:
        error = WorkerCrashed(f"the call killed its worker {MAX_CRASHES} times; the last, on {worker.host}: {ending.reason}")
        suspect.future.set_exception(error)


def _ending_of(worker: Worker, code: int) -> _Ending:
    notices = worker.notices()
    if code < 0:
        return _Ending(f"its `lull run` {_describe(code)}", lost=True)
    if code != LULL_FAILED:
        if code == 0 and worker.exit_code is not None:
            return _Ending(f"Python {_describe(worker.exit_code)}", delivered=True)
        return _Ending(notices or f"Python {_describe(128 - code if code > 128 else code)}", delivered=True)
    reason = notices or "`lull run` failed"
    if "outcome unknown" in notices:
        return _Ending(reason, lost=True)
    if "was evicted" in notices:
        return _Ending(reason, evicted=True)
    # What is left is mostly final, as when a task needs a file beyond its reach, or its writes are held.
    try:
        ending = Job(worker.job).tasks()[0].get("ending") if worker.job else None
    except (LullError, OSError, ValueError, IndexError):
        ending = None
    return _Ending(reason, evicted=ending == "evicted", lost=ending in (None, "lost"))


def _describe(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
