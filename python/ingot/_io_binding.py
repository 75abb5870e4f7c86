"""ONNX Runtime's way of binding buffers beforehand, over `InferenceSession.bind`."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from ._session import InferenceSession


def _check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(f"Ingot runs on 'cpu' alone, not on {device_type!r}")


def _array_at(address: int, dtype: DTypeLike, shape: Sequence[int]) -> NDArray[Any]:
    memory = (ctypes.c_char * (math.prod(shape) * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class OrtValue:
    """A tensor. It shares the memory of its array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, element_type), device_type)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def numpy(self) -> NDArray[Any]:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def update_inplace(self, array: NDArray[Any]) -> None:
        np.copyto(self._array, array, casting="no")


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`. Memory bound by address must outlive it."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, NDArray[Any]] = {}
        self._outputs: dict[str, NDArray[Any] | None] = {}
        self._results: list[NDArray[Any]] | None = None
        self._call: Callable[[], list[NDArray[Any]]] | None = None

    def _prepare(self) -> Callable[[], list[NDArray[Any]]]:
        given = {name: array for name, array in self._outputs.items() if array is not None}
        self._call = self._session.bind(self._inputs, given)
        return self._call

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = np.asarray(arr_on_cpu, order="C")
        self._call = None

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ArgumentError(f"output {name!r} has an address, so it needs a type and a shape")
        else:
            self._outputs[name] = _array_at(buffer_ptr, element_type, shape)
        self._call = None

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.numpy())

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue.numpy()
        self._call = None

    def get_outputs(self) -> list[OrtValue]:
        if self._results is None:
            raise ArgumentError("there are no outputs before run_with_iobinding")
        names = [output.name for output in self._session.get_outputs()]
        by_name = dict(zip(names, self._results, strict=True))
        return [OrtValue(by_name[name]) for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()
        self._call = None

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._call = None

    def synchronize_inputs(self) -> None:
        """Has no effect: nothing is asynchronous."""

    synchronize_outputs = synchronize_inputs
