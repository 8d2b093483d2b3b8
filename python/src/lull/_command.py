"""Calling the lull binary, which alone knows what a job may ask for."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from ._errors import LullError

# The exit code of `lull run` for a failure of Lull's own.
LULL_FAILED = 125

_DURATIONS = ("time", "checkpoint_every")


def binary() -> str:
    name = os.environ.get("LULL_BINARY") or "lull"
    found = shutil.which(name)
    if found is None:
        raise LullError(f"the program {name} was not found; install Lull, and put it on PATH or its path in LULL_BINARY")
    return os.path.abspath(found)


@dataclass(frozen=True)
class Options:
    """A job's flags, and the variables that they refer to."""

    flags: tuple[str, ...]
    variables: Mapping[str, str]

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Options:
        flags: list[str] = []
        variables: dict[str, str] = {}
        for keyword, value in keywords.items():
            name = keyword.rstrip("_")  # for in_ and class_
            if name == "env" and isinstance(value, Mapping):
                # Values stay off the command line, which other users can read. Those that aren't
                # changed get no flag, or else {**os.environ, ...} would send every secret.
                variables = {key: _word(each) for key, each in value.items()}
                value = [key for key, each in variables.items() if os.environ.get(key) != each]
            flag = "--" + name.replace("_", "-")
            if value is True:
                flags.append(flag)
            elif value is not None and value is not False:
                flags += [f"{flag}={word}" for word in _words(name, value)]
        return cls(tuple(flags), variables)

    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}


def _words(name: str, value: object) -> list[str]:
    if name == "array" and not isinstance(value, str):
        return [_array(value)]
    if isinstance(value, timedelta):
        return [f"{'+' if name == 'begin' else ''}{round(value.total_seconds())}s"]
    if isinstance(value, datetime):
        return [value.astimezone().isoformat(timespec="seconds")]
    if name in _DURATIONS and isinstance(value, (int, float)):
        return [f"{value:.3f}s"]
    if isinstance(value, Mapping):
        return [f"{key}={_word(each)}" for key, each in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        return [_word(each) for each in value]
    return [_word(value)]


def _array(value: object) -> str:
    if not isinstance(value, Iterable):
        raise TypeError(f"array is {value!r}; give a range, a list of numbers or a string such as '1-100'")
    numbers = value if isinstance(value, range) else list(value)
    if not numbers:
        raise ValueError("array is empty, so the job would have no task")
    if isinstance(numbers, range):
        low, high = sorted((numbers[0], numbers[-1]))
        return f"{low}-{high}:{abs(numbers.step)}"
    return ",".join(map(str, numbers))


def _word(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)


def command_words(args: object, shell: bool) -> list[str]:
    """Return the end of a command line, for what subprocess.run would take."""
    words = _words("args", args)
    if not words:
        raise ValueError("the command is empty; name a program to run")
    if not shell and isinstance(args, str) and len(args.split()) > 1 and not shutil.which(args):
        raise ValueError(f"{args!r} is not the name of a program; give a list of words, or add shell=True")
    if shell and len(words) > 1:
        raise ValueError("with shell=True, give the whole line as one string")
    return ["-c" if shell else "--", *words]


def refuse(keywords: Mapping[str, Any], reasons: Mapping[str, str]) -> None:
    for name, reason in reasons.items():
        if keywords.get(name):
            raise TypeError(f"{name} can't be used here, as {reason}")


def reason_in(stderr: bytes) -> str:
    """Return what lull said, as the message of an exception."""
    lines = stderr.decode(errors="replace").splitlines()
    return "\n".join(line.removeprefix("lull: ") for line in lines).strip()


def ask(*args: str, input: bytes = b"", **keywords: Any) -> subprocess.CompletedProcess[bytes]:
    """Run a lull command, and raise its reason if it fails."""
    done = subprocess.run([binary(), *args], input=input, capture_output=True, **keywords)
    if done.returncode != 0:
        raise LullError(reason_in(done.stderr) or f"lull {args[0]} ended with code {done.returncode}")
    return done
