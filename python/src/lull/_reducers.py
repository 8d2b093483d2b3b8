"""Objects that would not travel rightly by their own way of pickling."""

from __future__ import annotations

import functools
import mmap
import os
import sys
import weakref
from typing import Any

CachedFunction: Any = type(functools.cache(abs))

_tokens: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
_caches: dict[bytes, Any] = {}  # by token, the cached functions that have come to this process
_has_mapped_copy = False


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Return None for any other object."""
    if type(value) is CachedFunction and not _is_importable(value):
        # The function is in the state, as it may refer to its own cache.
        state = {name: each for name, each in vars(value).items() if name != "cache_parameters"}
        return _cached_function, (_tokens.setdefault(value, os.urandom(16)), value.cache_parameters()), state
    if _is_mapped_array(value):
        return _read_only, (value.copy(order="K"),)
    return None


def _is_importable(function: Any) -> bool:
    module = getattr(function, "__module__", None) or "__main__"
    found = sys.modules.get(module)
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return module != "__main__" and getattr(found, "__func__", found) is function


def _cached_function(token: bytes, parameters: dict[str, Any]) -> Any:
    """Return the same cache for every call. Each brings the function anew, with the globals of its submission."""
    if token not in _caches:
        cached: Any = functools.lru_cache(**parameters)(lambda *args, **kwargs: cached.__wrapped__(*args, **kwargs))
        _caches[token], _tokens[cached] = cached, token
    return _caches[token]


def _is_mapped_array(value: Any) -> bool:
    """Report whether a write to value would be a write to a file."""
    array = getattr(sys.modules.get("numpy"), "ndarray", ())
    while isinstance(value, array):
        if isinstance(value.base, mmap.mmap):
            return getattr(value, "mode", None) != "c"
        value = value.base
    return False


def _read_only(array: Any) -> Any:
    global _has_mapped_copy
    _has_mapped_copy = True
    array.flags.writeable = False
    return array


def advice_on(error: str) -> str:
    """Return a line to add to a traceback, if the error may come from a write to such a copy."""
    if _has_mapped_copy and "read-only" in error:
        return "An np.memmap comes to a worker as a read-only copy, since hosts share no memory; return the values instead.\n"
    return ""
