"""Casts and layout conversions of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._dtypes import numpy_type, type_number
from ._errors import ArgumentError, InputError, UnsupportedError


def _type_name(dtype: DTypeLike | int | None) -> str | None:
    if dtype is None or isinstance(dtype, str | int):
        return None if dtype is None else str(dtype)
    return np.dtype(dtype).name


def convert(
    array: ArrayLike,
    from_format: str | int | None = None,
    to_format: str | int | None = None,
    *,
    dtype: DTypeLike | int | None = None,
    from_dtype: DTypeLike | int | None = None,
    shape: Sequence[int] | None = None,
    c0: int | None = None,
    unpack: bool = False,
    pack: bool = False,
) -> NDArray[Any]:
    """Return a copy of `array` in another format, of another `dtype`, or both.

    Formats and types are given by name or id, and a format that is left out is ND. Coming from a
    blocked format needs `shape`, the tensor's shape in `to_format`. A type that NumPy and ml_dtypes
    lack comes back as unsigned integer codes, and `from_dtype` names the type of such codes.
    `unpack` reads, and `pack` gives, densely packed bytes.
    """
    given = np.asarray(array)
    given = given.astype(given.dtype.newbyteorder("="), order="C", copy=False)
    try:
        given_type = type_number("array", given.dtype)
    except InputError:
        raise ArgumentError(f"an array of {given.dtype} does not convert") from None
    number, raw = _native.convert_array(
        given,
        given_type,
        None if from_format is None else str(from_format),
        None if to_format is None else str(to_format),
        _type_name(from_dtype),
        _type_name(dtype),
        None if shape is None else tuple(shape),
        c0 or 0,
        unpack,
        pack,
    )
    try:
        return raw.view(numpy_type(number))
    except UnsupportedError:
        return raw.view(f"u{raw.itemsize}")
