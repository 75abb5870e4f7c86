from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from ._program import Program
from ._recipe import Listener

_Shape: TypeAlias = list[int | str | None]
_Metadata: TypeAlias = list[tuple[str, str]]
_Arrays: TypeAlias = tuple[NDArray[Any] | None, ...]
# name, ONNX type, part, dtype, shape, whether its value is compiled in
_Port: TypeAlias = tuple[str, str, str, np.dtype[Any], _Shape, bool]
# name, ONNX type, shape, whether it has a default
_Declared: TypeAlias = tuple[str, str, _Shape, bool]
# inputs, outputs, the fields of the ONNX message, the author's entries
_Signature: TypeAlias = tuple[list[_Declared], list[_Declared], _Metadata, _Metadata]
# a contiguous array, after the number of its type
_Typed: TypeAlias = tuple[int, NDArray[Any]]
_Flags: TypeAlias = list[tuple[str, str | None]]
# each one's label, and its arrays by name
_Samples: TypeAlias = list[tuple[str, list[tuple[str | None, _Typed]]]]

version: str
stand_in_variable: str

class StopFlag:
    terminate: bool

@final
class Engine:
    def run(
        self, inputs: _Arrays, outputs: _Arrays, stop: StopFlag = ..., /
    ) -> list[NDArray[Any]]: ...
    # The inputs and the outputs.
    def describe(self) -> tuple[list[_Port], list[_Port]]: ...
    # None if it is proven that no row of a batch can affect another.
    def batching_obstacle(self) -> str | None: ...
    def has_state(self) -> bool: ...
    # The model file that it runs.
    def file(self) -> bytes: ...
    def reset_state(self) -> None: ...
    def state_length(self) -> int: ...
    def truncate_state(self, length: int, /) -> None: ...
    def save_state(self) -> bytes: ...
    def restore_state(self, saved: bytes | bytearray | memoryview, /) -> None: ...
    def copy_state(self, source: Engine, /) -> None: ...

# See src/session/session.h.
@final
class Session:
    def copy(self) -> Session: ...
    # The fingerprint, whether the model was compiled already, and the spare copy.
    def origin(self) -> tuple[bytes, bool, bytes | None]: ...
    def select(
        self, feeds: tuple[_Typed | None, ...], listener: Listener, again: bool, /
    ) -> Program: ...
    def signature(self) -> _Signature: ...
    def usual(self) -> Program | None: ...

class Runner:
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        out: Mapping[str, NDArray[Any]] | None = None,
    ) -> list[Any]: ...
    def _use_engine(self, engine: Engine, /) -> None: ...

# An empty fingerprint allows any model.
def open_session(
    source: str | bytes,
    flags: _Flags,
    values: list[tuple[str, _Typed]],
    samples: _Samples,
    lenient_flags: bytes,
    lenient_sizes: list[tuple[str, int]],
    threads: int,
    compiled: bool,
    refuse_code: bool,
    skip_weight_check: bool,
    fingerprint: bytes,
    listener: Listener,
    wrap: Callable[[Engine], Program],
    /,
) -> Session: ...

# Writes the model file to `output`, or without one returns it.
def compile_model(
    source: str | bytes,
    flags: _Flags,
    values: list[tuple[str, _Typed]],
    samples: _Samples,
    output: bytes | None,
    listener: Listener,
    /,
) -> bytes: ...
def maps_of_rows(keys: list[Any], rows: NDArray[np.float32], /) -> list[dict[Any, float]]: ...

# None for a model that is compiled already.
def read_signature(source: str | bytes, /) -> _Signature | None: ...
def offer_zig(path: str, /) -> None: ...
def set_seed(seed: int, /) -> None: ...

# If a DLPack capsule holds bfloat16, makes it say uint16 and returns True.
def relabel_bfloat16(capsule: object, /) -> bool: ...

# Returns the result's type number and its raw elements.
def convert_array(
    array: NDArray[Any],
    type_number: int,
    from_format: str | None,
    to_format: str | None,
    from_dtype: str | None,
    to_dtype: str | None,
    shape: tuple[int, ...] | None,
    c0: int,
    unpack: bool,
    pack: bool,
    /,
) -> tuple[int, NDArray[Any]]: ...
