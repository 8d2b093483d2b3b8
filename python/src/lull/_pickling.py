"""Carrying functions, values and exceptions between processes."""

from __future__ import annotations

import io
import linecache
import marshal
import pickle
import re
import sys
import traceback
import types
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any

import cloudpickle

from . import _reducers as reducers
from ._errors import RemoteError, RemoteTraceback

_PLAIN = frozenset((int, float, bool, str, bytes, type(None)))


def _reduce_code(code: types.CodeType) -> tuple[Any, ...]:
    return marshal.loads, (marshal.dumps(code),)


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """Keeps the name of a function's file, which cloudpickle drops and a traceback needs."""

    dispatch_table = ChainMap({types.CodeType: _reduce_code}, cloudpickle.CloudPickler.dispatch_table)

    def reducer_override(self, value: object) -> Any:
        return reducers.reduce(value) or super().reducer_override(value)


def is_plain(value: object) -> bool:
    return type(value) in _PLAIN or type(value) is tuple and _PLAIN.issuperset(map(type, value))


def dumps(value: object) -> bytes:
    if is_plain(value):
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)  # several times as quick
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def explain(failure: str, cause: BaseException, kind: type[pickle.PickleError] = pickle.PicklingError) -> Exception:
    error = kind(f"{failure}: {summary(cause)}")
    error.__cause__ = cause
    return error


def summary(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()


def loads_with_globals(data: bytes, module: str, variables: Mapping[str, object]) -> Any:
    """Unpickle, and set those variables for the functions of a module that came by value.

    Such functions bring their own copy of the globals, so they would not see what an initializer has set.
    """
    unpickler = pickle.Unpickler(io.BytesIO(data))
    value = unpickler.load()
    memo: Any = unpickler.memo
    for each in memo.copy().values():
        if isinstance(each, types.FunctionType) and each.__module__ == module and is_detached(each):
            each.__globals__.update(variables)
    return value


def is_detached(function: types.FunctionType) -> bool:
    """Report whether a function came by value, and so has no module's globals."""
    return function.__globals__ is not getattr(sys.modules.get(function.__module__), "__dict__", None)


class _ResultUnpickler(pickle.Unpickler):
    """Leaves the caller's classes as they are.

    A class of __main__ travels by value. When it comes back, cloudpickle would replace its
    methods with the worker's copies, which no longer see the caller's global variables.
    """

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_class_setstate" or not module.startswith("cloudpickle"):
            return found

        def set_state(cls: type, state: object) -> object:
            return cls if getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls else found(cls, state)

        return set_state


def load_result(data: bytes) -> Any:
    return _ResultUnpickler(io.BytesIO(data)).load() if b"_class_setstate" in data else pickle.loads(data)


class _WithoutInit:
    """Pickles an exception whose __init__ doesn't take its own args."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self.error), self.error.args, vars(self.error))


def _rebuild(cls: type[BaseException], args: tuple[object, ...], attributes: dict[str, object]) -> BaseException:
    error = cls.__new__(cls)
    error.args = args
    vars(error).update(attributes)
    return error


def dump_exception(error: BaseException) -> bytes:
    """Pickle an exception with its traceback, whatever it holds."""
    below_worker = error.__traceback__ and error.__traceback__.tb_next
    text = "".join(traceback.format_exception(type(error), error, below_worker))
    return pickle.dumps((_faithful_pickle(error), summary(error), text + reducers.advice_on(summary(error))))


def _faithful_pickle(error: BaseException) -> bytes | None:
    usable = None
    for form in error, _WithoutInit(error):
        try:
            data = dumps(form)
            if str(load_result(data)) == str(error):
                return data
            usable = usable or data  # its text may only differ by an address
        except Exception:
            continue
    return usable


def _with_source(frame: re.Match[str]) -> str:
    """Add a line of a notebook's cell, which only the caller has."""
    indent, file, number = frame.groups()
    source = linecache.getline(file, int(number)).strip() if file in linecache.cache else ""
    return f"{frame[0]}{indent}  {source}\n" if source else frame[0]


def load_exception(data: bytes, host: str, withheld: Iterable[str]) -> BaseException:
    """Unpickle an exception from a worker that lacks those of the caller's variables."""
    pickled, line, text = pickle.loads(data)
    text = re.sub(r'^( +)File "(.+)", line (\d+), in .*\n(?!\1  )', _with_source, text, flags=re.MULTILINE)
    for name in withheld:
        if re.search(rf"\b{re.escape(name)}\b", line):
            text += f"Lull withheld {name} from the worker; Executor(env=[{name!r}]) sends it.\n"
    try:
        error: BaseException = load_result(pickled)
    except Exception:
        error = RemoteError(line)
    # A frozen dataclass refuses plain assignment.
    BaseException.__setattr__(error, "__cause__", RemoteTraceback(f"on {host}:\n{text.rstrip()}"))
    return error
