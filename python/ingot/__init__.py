"""Compile ONNX models to fused native code, and run them.

`compile` and `load` are Ingot's own interface. The rest mirrors ONNX Runtime's, so that
`import ingot as ort` is the whole migration.
"""

import importlib.util
import os

from . import _native
from ._convert import convert
from ._errors import (
    ArgumentError,
    CancelledError,
    CompileWarning,
    Error,
    FileError,
    InputError,
    InternalError,
    InvalidModelError,
    RunError,
    UnsupportedError,
)
from ._io_binding import IOBinding
from ._options import (
    CompileOptions,
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._ort_value import OrtDevice, OrtValue
from ._session import PROVIDER as _PROVIDER
from ._session import InferenceSession, ModelMetadata, NodeArg, compile, load
from .stand_in import stand_in_for_onnxruntime

__version__: str = _native.version

# The C compiler of the `compiler` extra, for a machine that has no other.
if (_ziglang := importlib.util.find_spec("ziglang")) and _ziglang.origin:
    _native.offer_zig(os.path.join(os.path.dirname(_ziglang.origin), "zig"))


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def get_include() -> str:
    """The folder that holds `ingot/plugin.h` and Ingot's other C headers."""
    return os.path.join(os.path.dirname(__file__), "include")


def get_build_info() -> str:
    return f"Ingot {__version__}"


def set_seed(seed: int) -> None:
    """Make random operators without a seed of their own repeatable, in sessions opened from now."""
    _native.set_seed(seed)


def disable_telemetry_events() -> None:
    """Has no effect: Ingot has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Ingot reports through exceptions and warnings."""


get_all_providers = get_available_providers
SessionIOBinding = IOBinding

__all__ = [
    "ArgumentError",
    "CancelledError",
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
    "OrtDevice",
    "OrtValue",
    "RunError",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "UnsupportedError",
    "__version__",
    "compile",
    "convert",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_include",
    "load",
    "set_default_logger_severity",
    "set_seed",
    "stand_in_for_onnxruntime",
]
