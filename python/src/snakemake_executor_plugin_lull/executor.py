"""Submits jobs, and follows them to their end."""

import json
import os
import shlex
import subprocess
import time
import uuid
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor
from snakemake_interface_executor_plugins.jobs import JobExecutorInterface

from .flags import name_of, reach_flags, resource_flags, split

LOGS = Path(".snakemake/log/lull")
LINES_SHOWN = 30
# The node is on this machine, so it can be asked far more often than a cluster's scheduler.
LEAST_PAUSE = 0.25

Listed = dict[str, Any]  # an element of `lull jobs --json`


def lull(*args: str, **options: Any) -> "subprocess.CompletedProcess[str]":
    """Runs a command in a session of its own, as Ctrl-C must not stop one that is tidying up."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    try:
        return subprocess.run(["lull", *args], encoding="utf-8", errors="replace", start_new_session=True, check=False, **options)
    except FileNotFoundError:
        raise WorkflowError("--executor lull needs the program lull; install it on PATH") from None


class Executor(RemoteExecutor):
    def __post_init__(self) -> None:
        if self.workflow.remote_execution_settings.immediate_submit:
            raise WorkflowError("--executor lull submits each job when its inputs are there; leave out --immediate-submit")
        self.flags = split(self.executor_settings.flags, "--lull-flags")
        # A fact marks this run's jobs, so that Ctrl-C also finds one whose ID had yet to be printed.
        self.mark = "run-" + uuid.uuid4().hex
        self.said: dict[str, str] = {}

    def get_job_exec_prefix(self, job: JobExecutorInterface) -> str:
        # The job's Snakemake reads the workflow again, from where this one started.
        return f"exec 2>&1 && cd {shlex.quote(str(self.workflow.workdir_init))}"

    def additional_general_args(self) -> str:
        # This Snakemake submits a failed job again, so the job's own must not obey a rule's retries: too. Only these flags override that.
        return "--preemptible-rules --preemptible-retries 0"

    def run_job(self, job: JobExecutorInterface) -> None:
        variables = self.envvars()
        submitted = lull(
            "submit",
            "--live",
            f"--name={name_of(job)}",
            f"--fact=snakemake={self.mark}",
            # Or else jobs that run at once would each bring the same compiled files home.
            "--env=PYTHONDONTWRITEBYTECODE=1",
            # Snakemake 8 leaves those of the workflow's envvars: out of variables.
            *(f"--env={name}" for name in sorted({*variables, *getattr(self.workflow, "envvars", ())})),
            *reach_flags(job, [os.path.dirname(self.snakefile)]),
            *self.flags,
            *resource_flags(job),
            "-c",
            self.format_job_exec(job),
            env={**os.environ, **variables},
        )
        if submitted.returncode:
            self.report_job_error(SubmittedJobInfo(job), msg=submitted.stderr)
            return
        for line in submitted.stderr.splitlines():
            self.logger.info(line)
        job_id = submitted.stdout.strip()
        self.logger.info(f"Submitted job {job.jobid} to Lull as {job_id}.")
        self.report_job_submission(SubmittedJobInfo(job, external_jobid=job_id))

    def listed(self) -> "dict[str, Listed] | None":
        """Returns this run's jobs by ID, or None if the node doesn't answer, as while it restarts."""
        answer = lull("jobs", "--json")
        if answer.returncode:
            self.say_once("", answer.stderr.strip())
            return None
        return {job["id"]: job for job in json.loads(answer.stdout) if job.get("facts", {}).get("snakemake") == self.mark}

    def say_once(self, topic: str, text: str) -> None:
        if self.said.get(topic) != text:
            self.said[topic] = text
            self.logger.info(text)

    # The base class is annotated as a coroutine, but is used as this.
    async def check_active_jobs(self, active_jobs: list[SubmittedJobInfo]) -> AsyncGenerator[SubmittedJobInfo, None]:  # type: ignore[override]
        began = time.monotonic()
        listed = self.listed() if active_jobs else None
        self.next_seconds_between_status_checks = max(LEAST_PAUSE, 10 * (time.monotonic() - began))
        for info in active_jobs:
            if listed is None:
                yield info
            elif (job := listed.get(str(info.external_jobid))) is None:
                self.report_job_error(info, msg=f"Its job {info.external_jobid} was removed from Lull. ")
            elif "ended" in job and job["delivered"]:
                self.finish(info, job)
            else:
                if "trouble" in job:
                    self.say_once(job["id"], f"lull: {job['name']} ({job['id']}) is held up: {job['trouble']}")
                yield info

    def finish(self, info: SubmittedJobInfo, job: Listed) -> None:
        """Reports a job whose files are back. Only its log is kept, unless Lull holds some of its writes."""
        for note in job["notes"]:
            self.logger.info(f"lull: {job['name']}, {note}")
        LOGS.mkdir(parents=True, exist_ok=True)
        log = LOGS / f"{job['name'].replace('/', '_')}-{job['id']}.log"
        with log.open("wb") as file:
            lull("logs", job["id"], stdout=file)
        failure = "" if job["state"] == "succeeded" else self.failure(job, log)
        if job.get("held_writes"):
            failure += f"It wrote files that its host may not send back; see `lull status {job['id']}`. "
        else:
            lull("rm", job["id"])
        if failure:
            self.report_job_error(info, msg=failure, aux_logs=[str(log)])
        else:
            self.report_job_success(info)

    def failure(self, job: Listed, log: Path) -> str:
        task: Listed = next(iter(json.loads(lull("tasks", "--json", job["id"]).stdout or "[]")), {})
        how = job.get("reason") or task.get("reason") or f"exit code {task.get('exit_code')}"
        ending = "".join(f"    {line}\n" for line in log.read_text(errors="replace").splitlines()[-LINES_SHOWN:])
        return f"{job['name']} {job['state']} on {task.get('node') or 'no host'}: {how}. Its output is in {log}, and ends:\n{ending}"

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        with self.lock:
            self.wait = False  # or the jobs would be reported as failures when they are gone
        if jobs := self.listed():
            lull("rm", "--force", *jobs)
