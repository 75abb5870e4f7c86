"""ONNX Runtime's way of binding buffers beforehand, over `InferenceSession.bind`."""

import copy
import ctypes
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _dtypes
from ._errors import ArgumentError, InputError, UnsupportedError, unknown_name
from ._options import stop_flag
from ._ort_value import OrtValue, check_device, unwrapped

if TYPE_CHECKING:
    from ._session import InferenceSession


def _array_at(address: int, kind: DTypeLike | int, shape: Sequence[int]) -> NDArray[Any]:
    dtype = _dtypes.element_type(kind)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`. Memory bound by address must outlive it."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._output_names = [output.name for output in session._outputs]
        self._inputs: dict[str, NDArray[Any]] = {}
        self._outputs: dict[str, NDArray[Any] | None] = {}
        self._results: list[Any] | None = None
        self._call: Callable[..., list[Any]] | None = None

    def _run(self, run_options: object) -> None:
        try:
            self._call = self._call or self._session.bind(self._inputs, self._given_outputs())
            self._results = self._call(*stop_flag(run_options))
            return
        except (InputError, UnsupportedError):
            self._call = None  # `run` takes more models and inputs, or says what is wrong
        self._results = self._session.run(
            None, self._inputs, run_options, out=self._given_outputs()
        )

    def _given_outputs(self) -> dict[str, NDArray[Any]]:
        return {name: array for name, array in self._outputs.items() if array is not None}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = np.asarray(arr_on_cpu, order="C")
        self._call = None

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise ArgumentError(f"output {name!r} has an address, so it needs a type and a shape")
        else:
            self._bind_output(name, _array_at(buffer_ptr, element_type, shape))

    def _bind_output(self, name: str, array: NDArray[Any] | None) -> None:
        if name not in self._output_names:
            raise unknown_name("output", name, self._output_names)
        self._outputs[name] = array
        self._call = None

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue.numpy())

    def get_outputs(self) -> list[OrtValue]:
        if self._results is None:
            raise ArgumentError("there are no outputs before run_with_iobinding")
        by_name = dict(zip(self._output_names, self._results, strict=True))
        return [OrtValue(by_name[name]) for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [copy.deepcopy(unwrapped(value)) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()
        self._call = None

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._call = None

    def synchronize_inputs(self) -> None:
        """Has no effect: nothing is asynchronous."""

    synchronize_outputs = synchronize_inputs
