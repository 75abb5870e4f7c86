"""Sequences, optionals and maps: between ONNX Runtime's Python values and a model's plain ports.

An optional starts with the part "present". A sequence is "values", every element flattened, and
"shapes", a row for each element that is padded with -1. A map is "keys" and "values", and in a
sequence of maps "values" has a row for each map.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._dtypes import as_array
from ._errors import InputError

if TYPE_CHECKING:
    from ._program import Port


def _placeholder(port: "Port") -> NDArray[Any]:
    shape = [size if isinstance(size, int) else 0 for size in port.shape]
    return np.full(shape, "", object) if port.dtype.hasobject else np.zeros(shape, port.dtype)


def _pack_sequence(name: str, values: "Port", shapes: "Port", given: object) -> list[NDArray[Any]]:
    if not isinstance(given, list | tuple):
        raise InputError(f"input {name!r} is a sequence; give a list of arrays")
    elements = [as_array(name, element, values.dtype) for element in given]
    width = _placeholder(shapes).shape[1]
    table = np.full((len(elements), width), -1, np.int64)
    for row, element in zip(table, elements, strict=True):
        if element.ndim > width:
            raise InputError(f"input {name!r} holds a tensor of more than {width} axes")
        row[: element.ndim] = element.shape
    return [np.concatenate([_placeholder(values), *(e.ravel() for e in elements)]), table]


def _pack_map(name: str, keys: "Port", values: "Port", given: object) -> list[NDArray[Any]]:
    if isinstance(given, list) and len(given) == 1:
        given = given[0]
    if not isinstance(given, Mapping):
        raise InputError(f"input {name!r} is a map; give a dictionary")
    return [
        as_array(name, list(given.keys()), keys.dtype),
        as_array(name, list(given.values()), values.dtype),
    ]


def to_parts(name: str, ports: Sequence["Port"], value: object) -> list[NDArray[Any]]:
    """An array for each of the input's ports. An absent optional is None."""
    first, *rest = ports
    if first.part == "present":
        if value is None:
            return [np.array(False), *map(_placeholder, rest)]
        return [np.array(True), *to_parts(name, rest, value)]
    if first.part == "keys":
        return _pack_map(name, first, rest[0], value)
    if first.part == "values":
        return _pack_sequence(name, first, rest[0], value)
    return [as_array(name, value, first.dtype)]


def _unpack_sequence(values: NDArray[Any], shapes: NDArray[Any]) -> list[NDArray[Any]]:
    elements, start = [], 0
    for row in shapes.tolist():
        shape = [size for size in row if size >= 0]
        end = start + math.prod(shape)
        elements.append(values[start:end].reshape(shape))
        start = end
    return elements


def _unpack_maps(keys: NDArray[Any], values: NDArray[Any]) -> object:
    names = keys.tolist()
    if values.ndim == 1:
        return dict(zip(names, values.tolist(), strict=True))
    return _native.maps_of_rows(names, values)


def from_parts(ports: Sequence["Port"], arrays: Sequence[NDArray[Any]]) -> object:
    """The output that these ports make up."""
    part = ports[0].part
    if part == "present":
        return from_parts(ports[1:], arrays[1:]) if arrays[0] else None
    if part == "keys":
        return _unpack_maps(*arrays)
    if part == "values":
        return _unpack_sequence(*arrays)
    return arrays[0]
