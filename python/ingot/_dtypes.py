"""Element types, and the arrays that models take."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import ArgumentError, InputError, UnsupportedError

# The C library's number, ONNX's number and name, and the name in NumPy or ml_dtypes.
_TYPES = [
    (0, 1, "float", "float32"),
    (1, 10, "float16", "float16"),
    (2, 3, "int8", "int8"),
    (3, 6, "int32", "int32"),
    (4, 2, "uint8", "uint8"),
    (6, 5, "int16", "int16"),
    (7, 4, "uint16", "uint16"),
    (8, 12, "uint32", "uint32"),
    (9, 7, "int64", "int64"),
    (10, 13, "uint64", "uint64"),
    (11, 11, "double", "float64"),
    (12, 9, "bool", "bool"),
    (13, 8, "string", "object"),
    (16, 14, "complex64", "complex64"),
    (17, 15, "complex128", "complex128"),
    (27, 16, "bfloat16", "bfloat16"),
    (29, 22, "int4", "int4"),
    (31, 26, "int2", "int2"),
    (32, 25, "uint2", "uint2"),
    (35, 19, "float8e5m2", "float8_e5m2"),
    (36, 17, "float8e4m3fn", "float8_e4m3fn"),
    (37, 24, "float8e8m0", "float8_e8m0fnu"),
    (38, 28, "float6e3m2", "float6_e3m2fn"),
    (39, 27, "float6e2m3", "float6_e2m3fn"),
    (40, 23, "float4e2m1", "float4_e2m1fn"),
    (64, 21, "uint4", "uint4"),
    (65, 18, "float8e4m3fnuz", "float8_e4m3fnuz"),
    (66, 20, "float8e5m2fnuz", "float8_e5m2fnuz"),
]
_NAMES = {number: name for number, _, _, name in _TYPES}
_NUMBERS = {name: number for number, _, _, name in _TYPES}
_TENSOR_TYPES = {f"tensor({onnx})": number for number, _, onnx, _ in _TYPES}
_BY_ONNX_NUMBER = {onnx: number for number, onnx, _, _ in _TYPES}
_IN_ONNX = {name: (number, f"tensor({onnx})") for _, number, onnx, name in _TYPES}


def numpy_type(number: int) -> np.dtype[Any]:
    if number not in _NAMES:
        raise UnsupportedError(f"NumPy has no type for the model's element type {number}")
    try:
        return np.dtype(_NAMES[number])
    except TypeError:
        import ml_dtypes  # slow to load, and seldom needed

        scalar: type[np.generic] = getattr(ml_dtypes, _NAMES[number])
        return np.dtype(scalar)


def tensor_type(onnx_type: str) -> np.dtype[Any] | None:
    """The element type of such as "tensor(float)"; None for anything but a tensor."""
    number = _TENSOR_TYPES.get(onnx_type)
    return None if number is None else numpy_type(number)


def element_type(kind: DTypeLike | int) -> np.dtype[Any]:
    """A type as NumPy names it, or by ONNX's number."""
    if not isinstance(kind, int):
        return np.dtype(kind)
    if kind not in _BY_ONNX_NUMBER:
        raise ArgumentError(f"ONNX has no element type {kind}")
    return numpy_type(_BY_ONNX_NUMBER[kind])


def in_onnx(dtype: np.dtype[Any]) -> tuple[int, str]:
    """ONNX's number for an element type, and its name for a tensor of it."""
    return _IN_ONNX["object" if dtype.kind in "SUT" else dtype.name]


class _Exported:
    """Hands NumPy a DLPack capsule that has been made already."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **ignored: object) -> Any:
        return self._capsule


def from_dlpack(value: Any) -> NDArray[Any]:
    """Shares the memory of a DLPack tensor or capsule."""
    if hasattr(value, "__dlpack__"):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError):
            value = value.__dlpack__()
    is_bfloat16 = _native.relabel_bfloat16(value)
    array = np.from_dlpack(_Exported(value))
    return array.view(numpy_type(_NUMBERS["bfloat16"])) if is_bfloat16 else array


def type_number(name: str, dtype: np.dtype[Any]) -> int:
    if dtype.name not in _NUMBERS:
        raise InputError(f"input {name!r} is {dtype}, which no model takes")
    return _NUMBERS[dtype.name]


def _from_python(value: object, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """Lists and numbers have no element type of their own, so they take the model's."""
    if dtype is not None and dtype.hasobject:
        return np.array(value, dtype=object)
    natural = np.array(value)
    if dtype is None:
        return natural
    if natural.dtype.kind not in "biufc":
        raise ValueError("it holds something other than numbers")
    with np.errstate(invalid="ignore"):
        array = np.array(value, dtype=dtype)
    if dtype.kind in "biu" and not np.array_equal(array, natural):
        raise ValueError(f"{dtype} cannot hold its values")
    return array


def as_array(name: str, value: Any, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    """An array that a model can read in place. It is a copy only if it has to be."""
    try:
        if isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
        elif isinstance(value, list | tuple | range | int | float | complex | str | bytes):
            array = _from_python(value, dtype)
        else:
            array = from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(value)
    except (ValueError, TypeError, OverflowError, BufferError, RuntimeError) as error:
        raise InputError(f"input {name!r} is not a usable tensor: {error}") from error

    if array.dtype.kind in "OSUT" and (dtype is None or dtype.hasobject):
        # A private copy keeps the strings alive, whatever other threads do during the run.
        return array.astype(object, order="C")
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype is not None and native != dtype:
        if dtype.hasobject:
            raise InputError(f"input {name!r} is {native}, but the model takes text")
        if native.hasobject and not isinstance(value, np.ndarray):
            raise InputError(f"input {name!r} is a {type(value).__name__}; give a {dtype} array")
        raise InputError(
            f"input {name!r} is {native}, but the model takes {dtype}; convert it with astype"
        )
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, dtype=native, order="C")
