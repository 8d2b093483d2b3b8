"""Run Python functions and commands on a Lull pool.

with lull.Executor() as pool:
    results = list(pool.map(fit, seeds))
"""

from . import _registration
from ._errors import JobFailed, LullError, RemoteError, WorkerCrashed
from ._executor import Executor
from ._jobs import Job, Status, run, submit

__all__ = ["Executor", "Job", "JobFailed", "LullError", "RemoteError", "Status", "WorkerCrashed", "run", "submit"]

_registration.offer_to_joblib()
