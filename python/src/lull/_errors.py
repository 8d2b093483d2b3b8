"""The package's exceptions."""


class LullError(RuntimeError):
    """Lull could not do what was asked. The message is its reason."""


class JobFailed(LullError):
    """A job failed or was cancelled, or its outputs could not be delivered."""


class WorkerCrashed(LullError):
    """A call ended its worker's process each time that it was tried."""


class RemoteError(Exception):
    """Stands for an exception that could not be brought back from a worker."""


class RemoteTraceback(Exception):
    """The __cause__ of an exception from a worker, so that Python prints both tracebacks."""


for _public in LullError, JobFailed, WorkerCrashed, RemoteError:
    _public.__module__ = "lull"
