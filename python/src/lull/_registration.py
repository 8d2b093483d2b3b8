"""Giving joblib the backend "lull", without making every program that imports lull wait for joblib and NumPy."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def offer_to_joblib() -> None:
    if "joblib" in sys.modules:
        _register(sys.modules["joblib"])
    else:
        sys.meta_path.insert(0, _AfterImport())


def _register(joblib: ModuleType) -> None:
    def make_backend(*args: Any, **kwargs: Any) -> object:
        from ._joblib import Backend

        return Backend(*args, **kwargs)

    joblib.register_parallel_backend("lull", make_backend)


class _AfterImport:
    """A finder that leaves the finding to the others, and registers the backend when joblib has been loaded."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "joblib" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Registering(spec.loader)  # type: ignore[assignment]
        return spec


class _Registering:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _register(module)
