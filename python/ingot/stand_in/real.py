"""The real ONNX Runtime, where it is installed. It is loaded only when something needs it.

The stand-in has taken its name, so it is loaded under another. Its modules import one another by
the usual name, so each gets an `__import__` that translates.
"""

import builtins
import functools
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any

from . import IMPORT_PATH

_ALIAS = "ingot_real_onnxruntime"


@functools.cache
def folder() -> str | None:
    others = [
        entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(IMPORT_PATH)
    ]
    spec = PathFinder.find_spec("onnxruntime", others)
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def _import(name: str, *arguments: Any, **keywords: Any) -> ModuleType:
    top, dot, rest = name.partition(".")
    name = _ALIAS + dot + rest if top == "onnxruntime" else name
    return builtins.__import__(name, *arguments, **keywords)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == _ALIAS:
            spec = spec_from_file_location(name, f"{folder()}/__init__.py")
        else:
            spec = PathFinder.find_spec(name, path) if name.startswith(f"{_ALIAS}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def module(name: str = "") -> ModuleType:
    """The package, or a module of it such as ".capi". It must be installed."""
    # Ingot loads it unasked, so it must not report that to anybody.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    return importlib.import_module(_ALIAS + name)


def attribute(module_name: str, name: str) -> Any:
    """The `__getattr__` of the stand-in's modules: what Ingot lacks is the real package's."""
    if name.startswith("__") or not folder():
        raise AttributeError(f"Ingot's stand-in for {module_name} has no attribute {name!r}")
    return getattr(module(module_name.removeprefix("onnxruntime")), name)


def subfolders(package: str) -> list[str]:
    """Where the rest of one of the stand-in's packages is, such as the tool `quantization`."""
    return [os.path.join(top, *package.split(".")[1:]) for top in [folder()] if top]
