"""What a Snakemake job asks for, as flags of `lull submit`."""

import math
import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.jobs import GroupJobExecutorInterface, JobExecutorInterface


def members(job: JobExecutorInterface) -> list[JobExecutorInterface]:
    return cast(list[JobExecutorInterface], list(job.jobs)) if isinstance(job, GroupJobExecutorInterface) else [job]


def name_of(job: JobExecutorInterface) -> str:
    return str(job.groupid if isinstance(job, GroupJobExecutorInterface) else job.name)


def split(flags: object, source: str) -> list[str]:
    try:
        return shlex.split(str(flags or ""))
    except ValueError as error:
        raise WorkflowError(f"{source}: {error}; quote it as you would for a shell") from None


def amount(job: JobExecutorInterface, resource: str) -> int:
    value = job.resources.get(resource) or 0
    if not isinstance(value, (int, float)):
        raise WorkflowError(f"{name_of(job)}: the resource {resource} is {value!r}; give a number")
    return math.ceil(value)


def names_memory(job: JobExecutorInterface) -> bool:
    """Reports whether a job's mem_mb is other than the guess that Snakemake makes for a rule that has none.

    --memory is a hard limit, so that guess would kill jobs that work locally.
    """
    megabytes = sum(os.path.getsize(path) for path in job.input if os.path.exists(path)) / 2**20
    guess = min(max(2 * megabytes, 1000), 8000)
    return not math.isclose(amount(job, "mem_mb"), guess, abs_tol=1)


def resource_flags(job: JobExecutorInterface) -> list[str]:
    flags = [f"--cpus={max(job.threads, 1)}"]
    if (memory := amount(job, "mem_mb")) and any(map(names_memory, members(job))):
        flags.append(f"--memory={memory}M")
    if minutes := amount(job, "runtime"):
        flags.append(f"--time={minutes}m")
    if gpus := amount(job, "gpu") or amount(job, "gpus"):
        flags.append(f"--gpus={gpus}")
    return flags + split(job.resources.get("lull"), f"{name_of(job)}: the resource lull")


def outside(paths: Iterable[object]) -> list[str]:
    """Returns those that are not in the working directory, which every host may have."""
    here = Path.cwd()
    return sorted({str(path) for path in paths if path and not Path(os.path.abspath(str(path))).is_relative_to(here)})


def reach_flags(job: JobExecutorInterface, sources: Iterable[object]) -> list[str]:
    """Lets hosts that the user has not trusted have the job's files, wherever those are."""
    # An input in remote storage has no file here, and is fetched on the host.
    read = filter(os.path.exists, outside([*sources, *job.input]))
    # A group's own lists leave out the files that only pass between its members.
    written = outside(path for member in members(job) for path in [*member.output, *member.log, getattr(member, "benchmark", None)])
    return [f"--in={path}" for path in read] + [f"--out={path}" for path in written]
