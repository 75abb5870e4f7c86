"""Compile ONNX models to fused native code, and run them.

`compile` and `load` are Ingot's own interface. The rest mirrors ONNX Runtime's, so that
`import ingot as ort` is the whole migration.
"""

import importlib.util
import os
import sys

from . import _native
from ._convert import convert
from ._errors import (
    ArgumentError,
    CompileWarning,
    Error,
    FileError,
    InputError,
    InternalError,
    InvalidModelError,
    RunError,
    UnsupportedError,
)
from ._io_binding import IOBinding, OrtValue
from ._options import (
    CompileOptions,
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._session import PROVIDER as _PROVIDER
from ._session import InferenceSession, ModelMetadata, NodeArg, compile, load

__version__: str = _native.version

# The C compiler of the `compiler` extra, for a machine that has no other.
if (_ziglang := importlib.util.find_spec("ziglang")) and _ziglang.origin:
    _native.offer_zig(os.path.join(os.path.dirname(_ziglang.origin), "zig"))


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """Has no effect: Ingot has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Ingot reports through exceptions and warnings."""


def stand_in_for_onnxruntime() -> None:
    """Make every later `import onnxruntime` in this process give Ingot."""
    this = sys.modules[__name__]
    if sys.modules.setdefault("onnxruntime", this) is not this:
        raise ArgumentError("onnxruntime is imported already; call this before importing its users")


__all__ = [
    "ArgumentError",
    "CompileOptions",
    "CompileWarning",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "FileError",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "InternalError",
    "InvalidModelError",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunError",
    "RunOptions",
    "SessionOptions",
    "UnsupportedError",
    "__version__",
    "compile",
    "convert",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "load",
    "set_default_logger_severity",
    "stand_in_for_onnxruntime",
]
