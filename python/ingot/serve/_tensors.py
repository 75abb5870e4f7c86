"""Tensors as the protocol carries them: as JSON arrays, or as bytes after the JSON."""

import math
import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Tensor: TypeAlias = NDArray[Any]

# The protocol's name for each ONNX type that it can carry.
DATATYPES = {
    "tensor(bool)": "BOOL",
    **{f"tensor({u}int{n})": f"{u.upper()}INT{n}" for u in ("", "u") for n in (8, 16, 32, 64)},
    "tensor(float16)": "FP16",
    "tensor(bfloat16)": "BF16",
    "tensor(float)": "FP32",
    "tensor(double)": "FP64",
    "tensor(string)": "BYTES",
}

# By NumPy's kind of type: what JSON may hold, and what that is called.
_NUMBERS = {int, float}, "numbers"
_INTEGERS = {int}, "whole numbers"
_ELEMENTS: dict[str, tuple[set[Any], str]] = {
    "b": ({bool}, "true or false"),
    "i": _INTEGERS,
    "u": _INTEGERS,
    "O": ({str}, "strings"),
}

_LENGTH = struct.Struct("<I")


def _flatten(data: list[Any], shape: Sequence[int]) -> list[Any]:
    if data and isinstance(data[0], list):
        data = [data]
        for size in shape:
            if any(not isinstance(line, list) or len(line) != size for line in data):
                raise ValueError(f"its data is not nested as its shape {list(shape)} says")
            data = [item for line in data for item in line]
    if len(data) != math.prod(shape):
        raise ValueError(f"its shape {list(shape)} does not hold {len(data)} elements")
    return data


def _whole(item: Any) -> Any:
    """Some writers spell 7 as 7.0. From 2**53 on, reading that may have changed it."""
    return int(item) if type(item) is float and item.is_integer() and abs(item) < 2**53 else item


def from_json(data: list[Any], dtype: np.dtype[Any], shape: Sequence[int]) -> Tensor:
    """Raises a ValueError for data that the type would not hold as it is meant."""
    items = _flatten(data, shape)
    types, wanted = _ELEMENTS.get(dtype.kind, _NUMBERS)
    if dtype.kind in "iu" and float in map(type, items):
        items = [_whole(item) for item in items]
    if not set(map(type, items)) <= types:
        stray = next(item for item in items if type(item) not in types)
        raise ValueError(f"its data must be {wanted}, but holds {stray!r:.40}")
    try:
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            if items and not limits.min <= min(items) <= max(items) <= limits.max:
                raise OverflowError
        if dtype.kind in _ELEMENTS:
            return np.array(items, dtype).reshape(shape)
        exact = np.array(items, np.float64)
        with np.errstate(over="ignore"):
            rounded = exact.astype(dtype)
        if not np.array_equal(np.isinf(rounded), np.isinf(exact)):
            raise OverflowError
    except OverflowError:
        raise ValueError(f"its data holds a number out of the range of {dtype}") from None
    return rounded.reshape(shape)


def _split_strings(data: memoryview, count: int) -> list[bytes]:
    strings: list[bytes] = []
    end = 0
    while len(strings) < count and end + _LENGTH.size <= len(data):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        strings.append(bytes(data[start:end]))
    if len(strings) != count or end != len(data):
        raise ValueError(f"its {len(data)} bytes are not {count} strings, each after its length")
    return strings


def from_binary(data: memoryview, dtype: np.dtype[Any], shape: Sequence[int]) -> Tensor:
    count = math.prod(shape)
    if dtype.hasobject:
        return np.array(_split_strings(data, count), object).reshape(shape)
    if len(data) != count * dtype.itemsize:
        raise ValueError(
            f"its shape {list(shape)} takes {count * dtype.itemsize} bytes, "
            f"but its binary_data_size is {len(data)}"
        )
    if dtype.kind == "b" and np.frombuffer(data, np.uint8).max(initial=0) > 1:
        raise ValueError("its bytes must be 0 or 1")
    return np.frombuffer(data, dtype).reshape(shape).copy()  # which aligns it


def to_json(tensor: Tensor) -> list[Any]:
    """Raises a UnicodeError for strings that are not text."""
    items: list[Any] = tensor.ravel().tolist()
    if tensor.dtype.hasobject:
        "".join(items).encode()
    return items


def to_binary(tensor: Tensor) -> bytes:
    if not tensor.dtype.hasobject:
        return tensor.tobytes()
    strings = (text.encode(errors="surrogateescape") for text in tensor.flat)
    return b"".join(_LENGTH.pack(len(string)) + string for string in strings)
