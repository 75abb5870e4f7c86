from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Shape: TypeAlias = list[int | str | None]
_Metadata: TypeAlias = list[tuple[str, str]]
_Arrays: TypeAlias = tuple[NDArray[Any] | None, ...]
# name, ONNX type, part, dtype, shape, whether its value is compiled in
_Port: TypeAlias = tuple[str, str, str, np.dtype[Any], _Shape, bool]
# name, ONNX type, shape, whether it has a default
_Declared: TypeAlias = tuple[str, str, _Shape, bool]

version: str

@final
class Engine:
    def run(self, inputs: _Arrays, outputs: _Arrays, /) -> list[NDArray[Any]]: ...
    # The inputs, the outputs, the metadata, and whether it has state.
    def describe(self) -> tuple[list[_Port], list[_Port], _Metadata, bool]: ...
    def reset_state(self) -> None: ...

class Session:
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        out: Mapping[str, NDArray[Any]] | None = None,
    ) -> list[Any]: ...
    def _use_engine(self, engine: Engine, /) -> None: ...

# Writes `output`, or without one returns an engine. It adds to `warnings`, and on failure adds to
# `needs` each input that would have to be fixed, with "rank", "shape" or "value".
def compile_model(
    source: str | bytes,
    output: bytes | None,
    options: list[tuple[str, str | None]],
    values: list[tuple[str, int, NDArray[Any]]],
    threads: int,
    refuse_code: bool,
    warnings: list[str],
    needs: list[tuple[str, str]],
    /,
) -> Engine | None: ...

# None for a model that is compiled already.
def maps_of_rows(keys: list[Any], rows: NDArray[np.float32], /) -> list[dict[Any, float]]: ...
def offer_zig(path: str, /) -> None: ...
def read_signature(
    source: str | bytes, /
) -> tuple[list[_Declared], list[_Declared], _Metadata] | None: ...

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
