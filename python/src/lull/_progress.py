"""The progress bar of a map: tqdm's if that is installed, and else a line of text."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import Future
from typing import Any, TypeVar

F = TypeVar("F", bound="Future[Any]")


class Progress:
    """Counts calls as they end, in any order, and whether or not their results are taken."""

    def __init__(self, label: str, iterables: tuple[Iterable[object], ...]) -> None:
        lengths = [len(each) for each in iterables if isinstance(each, Sized)]
        total = min(lengths) if lengths and len(lengths) == len(iterables) else None
        try:
            from tqdm.auto import tqdm
        except ImportError:
            tqdm = _Line
        self._bar = tqdm(total=total, desc=label or None, unit="call")
        self._lock = threading.Lock()
        self._closed = False
        self._scheduled = self._done = 0

    def follow(self, futures: Iterable[F]) -> Iterator[F]:
        for future in futures:
            self._scheduled += 1
            future.add_done_callback(self._count)
            yield future
        self._bar.total = self._scheduled
        if self._done == self._scheduled:
            self.close()

    def _count(self, _: object) -> None:
        with self._lock:
            if not self._closed:
                self._done += 1
                self._bar.update(1)
        if self._done == self._bar.total:
            self.close()

    def close(self, finished: bool = False) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                if finished:  # a result can be taken just before its callback runs
                    self._bar.update(self._scheduled - self._done)
                self._bar.close()


class _Line:
    """The little of tqdm that Progress needs."""

    def __init__(self, total: int | None, desc: str | None, unit: str) -> None:
        self.total = total
        self._label = f"{desc}: " if desc else ""
        self._unit = unit
        self._done = 0
        self._began = self._drawn = time.monotonic()
        self._draw()

    def update(self, count: int) -> None:
        self._done += count
        if time.monotonic() - self._drawn >= (0.1 if sys.stderr.isatty() else 2):
            self._draw()

    def close(self) -> None:
        self._draw(end="\n")

    def _draw(self, end: str = "") -> None:
        self._drawn = time.monotonic()
        count = f"[{'#' * (20 * self._done // self.total):<20}] {self._done}/{self.total}" if self.total else str(self._done)
        print(f"\r{self._label}{count} {self._unit}s in {self._drawn - self._began:.0f} s", end=end, file=sys.stderr, flush=True)
