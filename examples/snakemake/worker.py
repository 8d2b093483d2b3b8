"""Runs Snakemake, with its own Python, for lull-submit.

    worker.py survey FILE ARG...   here: read the workflow, and save in FILE what its jobs need
    worker.py run FILE             on a host: run the job that FILE describes

Snakemake reads the whole Snakefile again for each job. So a host needs every file
that the Snakefile opens, and must get the same answers when it lists directories.
"""

import collections
import copy
import glob
import json
import os
import shlex
import sys
from pathlib import Path

del sys.path[0]  # the profile's files are no modules of the workflow

import snakemake
import snakemake.exceptions
import snakemake.executors
import snakemake.io
import snakemake.scheduler
import snakemake.workflow

# Snakemake's copies of sources, whose paths differ in each process.
SOURCE_CACHE = "/snakemake/source-cache/"


def intercept_listings(answer):
    """Has answer(key, ask) stand in when a Snakefile lists files while it is read."""

    def wrap(function):
        def listing(*args, **kwargs):
            workflow = sys._getframe(1).f_globals.get("workflow")
            if not getattr(workflow, "included_stack", None):
                return function(*args, **kwargs)
            return answer(repr((function.__name__, args, kwargs)), lambda: function(*args, **kwargs))

        return listing

    snakemake.workflow.glob_wildcards = snakemake.io.glob_wildcards = wrap(snakemake.io.glob_wildcards)
    glob.glob, os.listdir = wrap(glob.glob), wrap(os.listdir)


def patterns(files):
    return [snakemake.io.strip_wildcard_constraints(str(file)) for file in files]


def describe(rule):
    scripts = []
    if script := rule.script or rule.notebook:
        # Its neighbours in the same language are what it may import.
        script = Path(str(rule.basedir), str(script))
        scripts = [str(script), str(script.with_stem("{any}"))]
    return {"products": patterns([*rule.output, *rule.log, *filter(None, [rule.benchmark])]), "scripts": scripts}


def survey(destination, *args):
    opened, listings = set(), {}

    def note_open(event, details):
        if event == "open" and isinstance(details[0], (str, os.PathLike)):
            opened.add(os.path.abspath(details[0]))

    def record(key, ask):
        found = ask()
        listings[key] = copy.deepcopy(found._asdict() if isinstance(found, tuple) else found)  # the Snakefile may change it
        return found

    sys.addaudithook(note_open)
    intercept_listings(record)
    try:
        snakemake.main([*args, "--list"])
    except SystemExit as end:
        if end.code:
            raise
    workflow = snakemake.workflow.workflow
    # A module that has been compiled before is imported without opening its source.
    opened.update(filter(None, [getattr(module, "__file__", None) for module in list(sys.modules.values())]))
    hosts_own = tuple(f"{top}/" for top in (sys.prefix, sys.base_prefix, "/etc", "/proc", "/sys", "/dev"))
    sources = {
        path
        for path in opened
        if os.path.isfile(path)
        and not path.startswith(hosts_own)
        and not any(part in path for part in (SOURCE_CACHE, "/.snakemake/", "/__pycache__/"))
    }
    found = {
        "sources": sorted(sources.union(map(str, [*workflow.included, *workflow.configfiles]))),
        "listings": listings,
        "rules": {rule.name: describe(rule) for rule in workflow.rules},
        "checkpoints": patterns(file for rule in workflow.rules if rule.is_checkpoint for file in rule.output),
        "envvars": list(workflow.envvars),
        "package": os.path.dirname(snakemake.__file__),
    }
    Path(destination).write_text(json.dumps(found))


def insist_on_inputs(expected):
    """Stops a job whose inputs come out differently here, since its result would be wrong."""
    schedule = snakemake.scheduler.JobScheduler.schedule

    def checked(scheduler):
        jobs = list(scheduler.dag.needrun_jobs())
        here = {str(file) for job in jobs for file in job.input} - {str(file) for job in jobs for file in job.products()}
        if differing := sorted(path for path in here.symmetric_difference(expected) if SOURCE_CACHE not in path):
            raise snakemake.exceptions.WorkflowError(
                f"On the host, this job's inputs differ in {shlex.join(differing[:5])}. The workflow chooses them by files "
                "that weren't shipped; add those to the rule with `resources: lull=\"--in PATH\"`."
            )
        return schedule(scheduler)

    snakemake.scheduler.JobScheduler.schedule = checked


def run(order_file, *spawned):
    order = json.loads(Path(order_file).read_text())

    def replay(key, ask):
        found = copy.deepcopy(order["listings"][key]) if key in order["listings"] else ask()
        return collections.namedtuple("Wildcards", found)(**found) if isinstance(found, dict) else found

    intercept_listings(replay)
    # For a `run:` rule in a group, Snakemake starts itself once more, as `PYTHON -m snakemake ARG...`.
    snakemake.executors.CPUExecutor.get_python_executable = lambda _: shlex.join([sys.executable, __file__, "run", order_file])
    if spawned:
        snakemake.main(list(spawned[2:]))
    else:
        insist_on_inputs(order["input"])
        os.makedirs(order["dir"], exist_ok=True)
        os.chdir(order["dir"])
        snakemake.main(order["args"])


if __name__ == "__main__":
    {"survey": survey, "run": run}[sys.argv[1]](*sys.argv[2:])
