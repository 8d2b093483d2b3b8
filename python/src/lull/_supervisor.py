"""The main process of a worker, which stands between the executor and the process that runs the calls.

It runs none of the user's code. So it can send heartbeats while a call holds the GIL, keep what calls
print apart from the frames, hand back the calls that wait behind a slow one, and report a crash.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import sys
import time
from collections import deque

from . import _protocol as protocol
from ._runner import Runner

HEARTBEAT = 1.0
_HAND_BACK_AFTER = 0.1
_FLUSH_AFTER = 0.01  # answers wait this long for others, while there are more calls to run


def main() -> None:
    hello = {"job": os.environ["LULL_JOB"], "host": os.environ["LULL_NODE"], "python": sys.version_info[:2], "variables": list(os.environ)}
    protocol.write_all(1, protocol.GREETING + protocol.frame(protocol.HELLO, json.dumps(hello).encode()))
    orders, answers, stdout, stderr = os.pipe(), os.pipe(), os.pipe(), os.pipe()
    child = os.fork()
    if child == 0:
        null = os.open(os.devnull, os.O_RDONLY)
        for fd, source in enumerate((null, stdout[1], stderr[1])):
            os.dup2(source, fd)
        for fd in null, orders[1], answers[0], *stdout, *stderr:
            os.close(fd)
        Runner(orders[0], answers[1]).serve()
        return  # through Python's own exit, which flushes the files that calls left open
    for fd in orders[0], answers[1], stdout[1], stderr[1]:
        os.close(fd)
    with contextlib.suppress(BrokenPipeError):
        Supervisor(child, orders[1], answers[0], {stdout[0]: 1, stderr[0]: 2}).serve()
    os._exit(0)


class Supervisor:
    def __init__(self, child: int, orders: int, answers: int, prints: dict[int, int]) -> None:
        self._child, self._orders, self._answers, self._prints = child, orders, answers, prints
        self._from_executor, self._from_child = protocol.Decoder(), protocol.Decoder()
        self._queue: deque[tuple[int, bytes]] = deque()
        self._busy_since: float | None = None
        self._output = bytearray()
        self._flushed = time.monotonic()
        self._all, self._printing = select.poll(), select.poll()
        for fd in 0, answers, *prints:
            self._all.register(fd, select.POLLIN)
        for fd in prints:
            self._printing.register(fd, select.POLLIN)

    def serve(self) -> None:
        """Return when the child has ended, or the executor has gone."""
        checked, child_is_leaving = 0.0, False
        while True:
            hurried = self._output or self._queue or child_is_leaving
            for fd, _ in self._all.poll(1000 * (_FLUSH_AFTER if hurried else HEARTBEAT)):
                if fd == 0:
                    if not self._take_orders():
                        return
                elif fd == self._answers:
                    child_is_leaving = not self._take_answers()
                else:
                    self._take_prints()
            now = time.monotonic()
            if child_is_leaving or now - checked >= HEARTBEAT:  # a process that it forked may keep the pipe open
                checked = now
                if self._child_has_ended():
                    return
            self._advance(now)
            if now - self._flushed >= HEARTBEAT:
                self._output += protocol.frame(protocol.BEAT)
            if self._output and (self._busy_since is None or now - self._flushed >= _FLUSH_AFTER):
                self._flush()

    def _take_orders(self) -> bool:
        data = os.read(0, protocol.CHUNK)
        self._queue.extend((kind, payload) for kind, _, payload in self._from_executor.feed(data))
        return bool(data)

    def _take_answers(self) -> bool:
        data = os.read(self._answers, protocol.CHUNK)
        if not data:
            self._all.unregister(self._answers)
        for kind, number, payload in self._from_child.feed(data):
            if kind in (protocol.READY, protocol.VALUE, protocol.RAISED, protocol.SKIPPED):
                self._take_prints()  # so that they are shown before the result is
                self._busy_since = None
            self._output += protocol.header(kind, number, len(payload))
            self._output += payload
        return bool(data)

    def _take_prints(self) -> None:
        for fd, _ in self._printing.poll(0):
            if data := os.read(fd, 16 * protocol.CHUNK):
                self._output += protocol.frame(protocol.PRINTED, data, self._prints[fd])
            else:
                self._all.unregister(fd)
                self._printing.unregister(fd)

    def _advance(self, now: float) -> None:
        while self._queue and self._busy_since is None:
            kind, payload = self._queue.popleft()
            if kind == protocol.RENEW:  # it does for all the calls that are here by now
                self._queue = deque(order for order in self._queue if order[0] != protocol.RENEW)
            elif kind != protocol.FUNCTION:
                self._busy_since = now
            with contextlib.suppress(BrokenPipeError):  # its end is about to be noticed
                protocol.write_all(self._orders, protocol.frame(kind, payload))
        if self._queue and self._busy_since is not None and now - self._busy_since >= _HAND_BACK_AFTER:
            others = [order for order in self._queue if order[0] not in (protocol.CALL, protocol.MAPPED)]
            if count := len(self._queue) - len(others):
                self._output += protocol.frame(protocol.RETURNED, number=count)
                self._queue = deque(others)

    def _child_has_ended(self) -> bool:
        pid, status = os.waitpid(self._child, os.WNOHANG)
        if pid == 0:
            return False
        while any(fd == self._answers for fd, _ in self._all.poll(0)):
            self._take_answers()
        self._take_prints()
        self._output += protocol.frame(protocol.ENDED, number=os.waitstatus_to_exitcode(status))
        self._flush()
        return True

    def _flush(self) -> None:
        protocol.write_all(1, self._output)
        self._output = bytearray()
        self._flushed = time.monotonic()
