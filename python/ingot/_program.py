"""One compilation of a model, and the passage of Python values through its ports."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native, _values
from ._dtypes import as_array
from ._errors import InputError, unknown_name
from ._options import stop_flag

Arrays: TypeAlias = tuple[NDArray[Any] | None, ...]


class Port(NamedTuple):
    name: str
    onnx_type: str
    part: str
    dtype: np.dtype[Any]
    shape: list[int | str | None]
    fixed: bool


def _by_name(ports: Sequence[Port]) -> dict[str, list[int]]:
    """The numbers of the ports that make up each value. A tensor may be an output twice."""
    groups: dict[str, list[int]] = {}
    for number, port in enumerate(ports):
        group = groups.setdefault(port.name, [])
        if all(ports[other].part != port.part for other in group):
            group.append(number)
    return groups


class Program:
    def __init__(self, engine: _native.Engine) -> None:
        self.engine = engine
        inputs, outputs = engine.describe()
        self.inputs = [Port(*port) for port in inputs]
        self.outputs = [Port(*port) for port in outputs]
        self.input_groups = _by_name(self.inputs)
        self.output_groups = _by_name(self.outputs)
        self.output_names = [
            port.name
            for port in self.outputs
            if port.part == self.outputs[self.output_groups[port.name][0]].part
        ]

    def pack_inputs(self, feeds: Mapping[str, Any]) -> Arrays:
        for name in feeds:
            if name not in self.input_groups:
                raise unknown_name("input", name, self.input_groups)
        arrays: list[NDArray[Any] | None] = []
        missing = []
        for name, numbers in self.input_groups.items():
            first, value = self.inputs[numbers[0]], feeds.get(name)
            if value is None and first.fixed:
                arrays += [None] * len(numbers)
            elif value is None and not first.onnx_type.startswith("optional"):
                missing.append(name)
            elif first.part:
                ports = [self.inputs[number] for number in numbers]
                parts = _values.to_parts(name, ports, value)
                arrays += [as_array(name, a, p.dtype) for a, p in zip(parts, ports, strict=True)]
            else:
                array = as_array(name, value, first.dtype)
                # As in ONNX Runtime, a scalar may come in a list of one.
                arrays.append(array.reshape(()) if array.size == 1 and not first.shape else array)
        if missing:
            raise InputError(f"the model needs inputs that were not given: {missing}")
        return tuple(arrays)

    def pack_outputs(self, out: Mapping[str, NDArray[Any]]) -> Arrays:
        arrays: list[NDArray[Any] | None] = [None] * len(self.outputs)
        for name, array in out.items():
            number = self._output_group(name)[0]
            if self.outputs[number].part:
                raise InputError(f"output {name!r} is no tensor, so it cannot go into an array")
            arrays[number] = array
        return tuple(arrays)

    def _output_group(self, name: str) -> list[int]:
        if name not in self.output_groups:
            raise unknown_name("output", name, self.output_groups)
        return self.output_groups[name]

    def run(
        self,
        names: Sequence[str],
        feeds: Mapping[str, Any],
        out: Mapping[str, NDArray[Any]],
        run_options: object = None,
    ) -> list[Any]:
        groups = [self._output_group(name) for name in names or self.output_names]
        arrays = self.engine.run(
            self.pack_inputs(feeds), self.pack_outputs(out), *stop_flag(run_options)
        )
        return [
            _values.from_parts([self.outputs[i] for i in group], [arrays[i] for i in group])
            if self.outputs[group[0]].part
            else arrays[group[0]]
            for group in groups
        ]
