"""Runs Snakemake's jobs in a Lull pool: `snakemake --executor lull --jobs 100`.

Each job, or group of jobs, is a batch of one task. It is --live, so it sees the workflow as on a shared disk.
"""

from dataclasses import dataclass, field
from typing import Optional

from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

from .executor import Executor

__all__ = ["Executor", "ExecutorSettings", "common_settings"]


@dataclass
class ExecutorSettings(ExecutorSettingsBase):
    # Snakemake makes its command line of this annotation, and reads only this spelling of it.
    flags: Optional[str] = field(
        default=None,
        metadata={"help": "Flags of `lull submit` for every job, as in --lull-flags='--priority 1 --not-on bob'"},
    )


common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    # Values on a command line would show in `lull jobs`, and to a host's owner.
    pass_envvar_declarations_to_cmd=False,
    auto_deploy_default_storage_provider=False,
)
