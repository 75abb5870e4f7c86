"""The choices of a compilation, in Ingot's terms and in ONNX Runtime's."""

import enum
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict

from . import _native
from ._errors import ArgumentError

Path: TypeAlias = str | os.PathLike[str]
Flags: TypeAlias = list[tuple[str, str | None]]


class CompileOptions(TypedDict, total=False):
    """The flags of `ingot compile`. Each also takes the text that the flag does."""

    shape: Mapping[str, Sequence[int | None]] | str | None
    dim: Mapping[str, int | Sequence[int]] | str | None
    separate_dims: bool
    const: Mapping[str, Any] | str | None
    input_layout: Mapping[str, str] | str | None
    image_input: Mapping[str, Mapping[str, Any] | str] | str | None
    outputs: Sequence[str] | str | None
    state: Mapping[str, str] | Sequence[str] | str | None
    state_capacity: int | None
    target: Sequence[str] | str | None
    weights: str | None
    skip_padding: str | None
    precision: str | None
    max_error: float | str | None
    samples: Sequence[Mapping[str, Any]] | Path | None
    keep_float32: Sequence[str] | str | None
    ops: Sequence[Path] | Path | None
    data_root: Sequence[Path] | Path | None
    compile_loops: str | None
    no_codegen: bool
    require_codegen: bool
    emit_c: Path | None
    disable_pass: Sequence[str] | str | None
    dump_ir: Path | None


def _sizes_text(sizes: Any) -> str:
    if isinstance(sizes, str) or not hasattr(sizes, "__len__"):
        return str(sizes)
    return "[" + ",".join("?" if size is None else str(size) for size in sizes) + "]"


def _list_item(item: Any) -> str:
    if isinstance(item, os.PathLike):
        return os.fsdecode(item)
    return str(item).replace("\\", "\\\\").replace(",", "\\,")


def _settings_text(settings: Any) -> str:
    if not isinstance(settings, Mapping):
        return str(settings)
    return ";".join(f"{key}={_sizes_text(v)}" for key, v in settings.items() if v is not None)


def as_flags(options: Mapping[str, Any]) -> Flags:
    """Spells options as the C library takes them, which is where they are checked."""
    flags: Flags = []
    for keyword, value in options.items():
        name = keyword.replace("_", "-")
        if value is None or value is False:
            continue
        if value is True:
            flags.append((name, None))
        elif isinstance(value, str | os.PathLike):
            flags.append((name, os.fsdecode(value)))
        elif isinstance(value, numbers.Real):
            flags.append((name, str(value)))
        elif isinstance(value, Mapping) and keyword == "image_input":
            flags += [(name, f"{key}:{_settings_text(each)}") for key, each in value.items()]
        elif isinstance(value, Mapping):
            flags += [(name, f"{key}={_sizes_text(sizes)}") for key, sizes in value.items()]
        elif isinstance(value, Sequence):
            flags += [(name, _list_item(item)) for item in value]
        else:
            raise ArgumentError(f"option {keyword!r} cannot be {value!r}")
    return flags


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """ONNX Runtime's session options, and `compile_options` for Ingot's own.

    Those that have an effect come first. Of the rest, those that promise a file give a warning, and
    the others tune machinery that Ingot does not have.
    """

    intra_op_num_threads: int = 0
    compile_options: CompileOptions = field(default_factory=CompileOptions)
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    # The methods that only ONNX Runtime can honour, with their arguments.
    _calls: list[tuple[str, tuple[Any, ...]]] = field(default_factory=list, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fixes the size of this name, in a model that has one."""
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Has no effect: the model takes this size, as it does any other."""

    def register_custom_ops_library(self, path: Path) -> None:
        """Ingot does not load it, so a model that needs it is refused."""
        self._calls.append(("register_custom_ops_library", (os.fsdecode(path),)))

    def add_initializer(self, name: str, value: Any) -> None:
        """Ingot refuses a session with these options."""
        self._calls.append(("add_initializer", (name, value)))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        """Ingot refuses a session with these options."""
        self._calls.append(("add_external_initializers", (names, values)))

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise ArgumentError(f"the session options have no entry {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions(_native.StopFlag):
    """ONNX Runtime's run options. Only `terminate` has an effect, and any thread may set it."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise ArgumentError(f"the run options have no entry {key!r}")
        return self._entries[key]


def stop_flag(run_options: object) -> tuple[_native.StopFlag, ...]:
    """The last argument of a bound run, if it is to have one."""
    return (run_options,) if isinstance(run_options, _native.StopFlag) else ()
