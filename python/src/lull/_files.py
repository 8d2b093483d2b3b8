"""Keeping a worker that lives long in step with the caller's files.

A run sees each file as it was when it first looked, and its writes come back only when it ends.
So a worker has its host renew that view before calls that are newer. It also says what its calls
read, for hosts that have only a copy, and whether they have written. The executor starts a call
again if it read an old version, and holds a result back until the files have arrived.
"""

from __future__ import annotations

import functools
import os
import stat
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable
from typing import Any, Literal

# A file's times come from a clock that is up to one tick behind.
_TICK = 0.011

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# The audit events that change files, and which of their arguments are the paths.
_CHANGES = {
    **dict.fromkeys(("os.mkdir", "os.rmdir", "os.remove", "os.truncate", "os.chmod", "os.utime", "sqlite3.connect"), (0,)),
    **dict.fromkeys(("os.link", "os.symlink"), (1,)),
    "os.rename": (0, 1),
}
_LOOKS = ("open", "os.listdir", "os.scandir", "lull.stat")
_WATCHED = frozenset((*_CHANGES, *_LOOKS, "subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"))

# Any other program may change files. Libraries call these to learn about the machine.
_HARMLESS = frozenset(("uname", "lscpu", "ldconfig", "nproc", "nvidia-smi"))

_OF_THE_HOST = ("/dev/", "/proc/", "/sys/", "/run/")


# How a call looks at a path. Only "read" sees what a directory holds.
Look = Literal["read", "stat", "lstat"]


def version_of(path: str, look: Look) -> str:
    """Return a text that is the same on two machines if they see the same at path."""
    try:
        status = os.stat(path, follow_symlinks=look != "lstat")
        if stat.S_ISDIR(status.st_mode):
            return str(zlib.crc32(b"/".join(sorted(os.listdir(os.fsencode(path)))))) if look == "read" else "directory"
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def is_outdated(path: str, look: Look, version: str, since: float) -> bool:
    """Report whether a worker that was started at since has missed a change to path."""
    if version_of(path, look) == version:
        return False
    # Some paths always differ, such as a secret or a file of the host's system.
    while not os.path.lexists(path) and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return last_change((path,)) >= since


def last_change(values: Iterable[object]) -> float:
    """Return a time after the last change to any file that one of the values names, or else 0."""
    latest = 0.0
    for value in values:
        if (isinstance(value, str) and len(value) < 4096) or hasattr(type(value), "__fspath__"):
            try:
                path = os.fspath(value)  # type: ignore[call-overload]
                latest = max(latest, os.stat(path).st_ctime + _TICK, os.lstat(path).st_ctime + _TICK)
            except Exception:  # most strings are no paths
                continue
    return latest


class View:
    """The files that a worker's host shows it. ServeRenewals in internal/sandbox is the other end."""

    def __init__(self) -> None:
        self.is_stale = False  # for good: only a new worker can see them as they are
        self.sent = 0  # bytes
        self._fifos: tuple[int, int] | None
        try:
            self._fifos = os.open("/dev/lull-renew", os.O_WRONLY | os.O_NONBLOCK), os.open("/dev/lull-renewed", os.O_RDONLY)
        except OSError:  # the host has a copy of the files
            self._fifos = None

    def renew(self) -> None:
        if self._fifos is None or self.is_stale:
            return
        asks, answers = self._fifos
        self.sent += os.write(asks, b"?")
        self.is_stale = os.read(answers, 1) != b"y"


class Watch:
    """Follows what this process does to files. When in doubt, it has written."""

    def __init__(self, tell_read: Callable[[str, Look, str], None]) -> None:
        self._tell_read = tell_read
        self._wrote = False
        self._own: set[str] = set()  # the paths that it changed
        self._told: set[tuple[str, Look]] = set()
        self._temporary: dict[str, bool] = {}  # by name in /tmp: whether it was made here
        self._inside = threading.local()
        self._installed = (*_OF_THE_HOST, *(prefix + "/lib/" for prefix in (sys.prefix, sys.base_prefix)))
        self._counter = _WriteCounter()
        sys.addaudithook(self._audit)
        _audit_stat()

    def begin_call(self) -> None:
        self._told.clear()

    def has_written(self, sent: int) -> bool:
        """Report whether it may have changed a file. sent is the bytes that it has written to its own pipe."""
        self._wrote = self._wrote or self._counter.has_grown(sent)
        return self._wrote

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED or getattr(self._inside, "hook", False):
            return
        self._inside.hook = True
        try:
            self._note(event, args)
        except Exception:  # which would otherwise fail the call's own operation
            self._wrote = True
        finally:
            self._inside.hook = False

    def _note(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            if not isinstance(args[0], int):
                if args[2] & os.O_ACCMODE != os.O_WRONLY and not args[2] & os.O_TRUNC:
                    self._read(args[0])
                if args[2] & _WRITING:
                    self._change(args[0])
        elif event in ("os.listdir", "os.scandir"):
            if not isinstance(args[0], int):
                self._read(args[0] or ".")
        elif event == "lull.stat":
            self._read(*args)
        elif event in _CHANGES:
            if event == "sqlite3.connect":
                self._read(args[0])
            if not (event == "os.mkdir" and os.path.isdir(args[0])) and not self._is_in_scratch_dir(event, args):
                for index in _CHANGES[event]:
                    self._change(args[index])
        elif event in ("os.system", "os.fork") or os.path.basename(os.fsdecode(args[0])) not in _HARMLESS:
            self._wrote = True

    def _is_in_scratch_dir(self, event: str, args: tuple[Any, ...]) -> bool:
        """Recognise shutil.rmtree at work on a temporary directory: it names files by their directory's descriptor."""
        return event in ("os.remove", "os.rmdir") and args[1] >= 0 and self._is_scratch(os.readlink(f"/proc/self/fd/{args[1]}"))

    def _read(self, name: Any, look: Look = "read") -> None:
        path = os.path.abspath(os.fsdecode(name))
        if (path, look) in self._told or (path + "/").startswith(self._installed):
            return
        self._told.add((path, look))
        above = path
        while above not in self._own and above != os.path.dirname(above):
            above = os.path.dirname(above)
        if above not in self._own:
            self._tell_read(path, look, version_of(path, look))

    def _change(self, name: Any) -> None:
        if isinstance(name, int) or name == ":memory:":  # a descriptor was noted when it was opened
            return
        path = os.path.abspath(os.fsdecode(name))
        if path in ("/tmp", "/var/tmp"):  # for a file with no name
            return
        self._own.add(path)
        self._wrote = not self._is_scratch(path) or self._wrote

    def _is_scratch(self, path: str) -> bool:
        for directory in "/tmp/", "/var/tmp/":
            if path.startswith(directory):
                top = directory + path[len(directory) :].partition("/")[0]
                return self._temporary.setdefault(top, not os.path.lexists(top))
        return path.startswith(_OF_THE_HOST)


class _Audited:
    """Stands for os.stat or its like, which raise no audit event. As they do, it stays unbound in a class."""

    def __init__(self, function: Callable[..., Any], look: Look) -> None:
        functools.update_wrapper(self, function)
        self._function, self._look = function, look

    def __call__(self, path: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(path, int) and kwargs.get("dir_fd") is None:
            sys.audit("lull.stat", path, self._look if kwargs.get("follow_symlinks", True) else "lstat")
        return self._function(path, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (os, self._function.__name__)


def _audit_stat() -> None:
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)  # before Python 3.11 it keeps its own references
    for function in os.stat, os.lstat, os.access:
        name = function.__name__
        audited = _Audited(function, "lstat" if name == "lstat" else "stat")
        for holder in os, accessor:
            if getattr(holder, name, None) is function:
                setattr(holder, name, audited)
        for functions in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids:
            if function in functions:
                functions.add(audited)


class _WriteCounter:
    """Asks the kernel whether the process has written to a file, which also catches compiled libraries."""

    def __init__(self) -> None:
        try:
            self._fd: int | None = os.open("/proc/self/io", os.O_RDONLY)
            _, before = self._read()
            with tempfile.NamedTemporaryFile(buffering=0) as probe:
                probe.write(b"x" * 65536)
                self._on_disk = self._read()[1] - before >= 65536  # a tmpfs isn't counted there
            self._anywhere, self._kept = self._read()
        except (OSError, ValueError):
            self._fd = None

    def _read(self) -> tuple[int, int]:
        """Return the bytes written to anything, and those written to a disk and not deleted again."""
        assert self._fd is not None
        _, wchar, _, _, _, write_bytes, cancelled_write_bytes = os.pread(self._fd, 512, 0).split()[1:14:2]
        return int(wchar), int(write_bytes) - int(cancelled_write_bytes)

    def has_grown(self, sent: int) -> bool:
        if self._fd is None:
            return True
        anywhere, kept = self._read()
        return kept > self._kept if self._on_disk else anywhere - sent > self._anywhere
