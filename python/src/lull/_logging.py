"""Giving what calls log to the caller's handlers."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import sys
from collections.abc import Callable


def levels() -> dict[str, int]:
    """Return the levels that this program has set, by logger, or nothing if it has not set logging up."""
    if not logging.root.handlers:
        return {}
    loggers = [logging.root, *(each for each in list(logging.root.manager.loggerDict.values()) if isinstance(each, logging.Logger))]
    return {each.name: each.level for each in loggers if each.level or each is logging.root}


def forward(callers_levels: dict[str, int], send: Callable[[bytes], None]) -> None:
    """Send this process's records to the caller, if that has set logging up."""
    if callers_levels:
        for name, level in callers_levels.items():
            logging.getLogger(name).setLevel(level)
        logging.root.addHandler(_Forwarder(send))


class _Forwarder(logging.Handler):
    def __init__(self, send: Callable[[bytes], None]) -> None:
        super().__init__()
        self._send, self._pid = send, os.getpid()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)  # which also fills in message and exc_text
            if os.getpid() != self._pid:  # a call's child has no share in the channel
                print(text, file=sys.stderr)
            elif not _has_own_handler(logging.getLogger(record.name)):
                self._send(json.dumps({**vars(record), "msg": record.message, "args": None, "exc_info": None}, default=str).encode())
        except Exception:
            self.handleError(record)


def _has_own_handler(logger: logging.Logger) -> bool:
    """Report whether a library has shown the record already, as it would again at the caller."""
    if logger.parent is None:
        return False
    return any(type(handler) is logging.StreamHandler for handler in logger.handlers) or _has_own_handler(logger.parent)


def handle(payload: bytes) -> None:
    with contextlib.suppress(Exception):  # a filter's fault is no reason to fail the calls
        record = logging.makeLogRecord(json.loads(payload))
        logger = logging.getLogger(record.name)
        if logger.isEnabledFor(record.levelno):
            logger.handle(record)
