"""Prints the seconds that two workers take over trivial calls: by map with their start, by map again, and by submit."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import Any

Way = Callable[[int], Iterable[int]]


def increment(n: int) -> int:
    return n + 1


def ways_of(pool: Executor) -> tuple[Way, Way]:
    return (
        lambda calls: pool.map(increment, range(calls)),
        lambda calls: [future.result() for future in [pool.submit(increment, n) for n in range(calls)]],
    )


@contextlib.contextmanager
def started(name: str) -> Iterator[tuple[Way, Way]]:
    if name == "processes":
        with ProcessPoolExecutor(2) as pool:
            yield ways_of(pool)
    elif name == "lull":
        import lull

        with lull.Executor(2) as remote:
            yield ways_of(remote)
    else:
        distributed: Any = __import__("distributed")
        with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            # Its own map and gather, which are much quicker than its Executor.
            yield (
                lambda calls: client.gather(client.map(increment, range(calls), pure=False)),
                lambda calls: client.gather([client.submit(increment, n, pure=False) for n in range(calls)]),
            )


def seconds(way: Way, calls: int) -> float:
    began = time.perf_counter()
    if list(way(calls)) != list(range(1, calls + 1)):
        sys.exit("the results are wrong")
    return time.perf_counter() - began


def main(name: str, calls: int) -> None:
    began = time.perf_counter()
    with started(name) as (by_map, by_submit):
        seconds(by_map, calls)
        cold = time.perf_counter() - began
        print(cold, seconds(by_map, calls), seconds(by_submit, calls))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
