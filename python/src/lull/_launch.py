"""Starting the runs that become workers, and making sure that none outlives the caller."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from ._command import Options

_BOOT = "import os, sys; sys.path[:] = os.environ.pop('LULL_PYTHON_PATH').splitlines(); from lull._supervisor import main; main()"


@dataclass(frozen=True, eq=False)
class Context:
    """Where a call was submitted. It runs only on a worker that was started in the same."""

    directory: str
    path: list[str]
    environment: dict[bytes, bytes]

    @staticmethod
    def current(last: Context | None) -> Context:
        """Return last if it still holds."""
        # Comparing the dict behind os.environ is a hundred times as quick as reading it.
        environment = getattr(os.environ, "_data", None) or dict(os.environb)
        directory = os.getcwd()
        if last is not None and (last.directory, last.path, last.environment) == (directory, sys.path, environment):
            return last
        return Context(directory, list(sys.path), dict(environment))


def launch(binary: str, options: Options, context: Context) -> subprocess.Popen[bytes]:
    path = [os.path.normpath(os.path.join(context.directory, entry)) for entry in context.path if isinstance(entry, str)]
    # Last, since this package may have been found by a path that has since been removed.
    path += {os.path.dirname(os.path.dirname(os.path.abspath(__file__)))}.difference(path)
    environment = {os.fsdecode(name): os.fsdecode(value) for name, value in context.environment.items()}
    environment.update(options.variables, LULL_PYTHON_PATH="\n".join(path))
    # A string that does nothing comes first, for `lull jobs` to show whose worker this is.
    script = os.path.basename(sys.argv[0]) if sys.argv else ""
    boot = f"{script!r}; {_BOOT}"
    # Without -B, workers would each write the same .pyc files.
    python = [sys.executable, "-B", *["-O"] * sys.flags.optimize, "-c", boot, *_code_outside_installation(path, context.directory)]
    return subprocess.Popen(
        [binary, "run", *options.flags, "--env=LULL_PYTHON_PATH", "--", *python],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        cwd=context.directory,
        env=environment,
        start_new_session=True,  # Ctrl-C is for the caller to act on
    )


def _code_outside_installation(path: list[str], directory: str) -> list[str]:
    """Return the places that the command line must name, for a host that isn't trusted to be given the caller's code.

    Those are its modules, wherever an editable install keeps them, and the directories that it imports from.
    """
    places = set(path)
    for name, module in list(sys.modules.items()):
        # This doesn't wake a module that loads lazily.
        with contextlib.suppress(AttributeError):
            file = object.__getattribute__(module, "__dict__").get("__file__") if "." not in name else None
            if isinstance(file, str) and os.path.isabs(file):
                places.add(os.path.dirname(file) if file.endswith("/__init__.py") else file)
    covered = (*(prefix + "/lib/" for prefix in (sys.prefix, sys.base_prefix)), directory + "/")
    return sorted(place for place in places if not (place + "/").startswith(covered) and os.path.exists(place))


class Guardian:
    """A process that kills the runs if the caller dies.

    A worker notices that by itself, but a run that still waits for a host would wait on.
    """

    def __init__(self) -> None:
        script = 'while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -9 $pids'
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )

    def guard(self, pids: Iterable[int]) -> None:
        """Replace the list of processes to kill."""
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(" ".join(map(str, pids)).encode() + b"\n")

    def dismiss(self) -> None:
        self._process.kill()
        self._process.communicate()
