"""ONNX Runtime's wrappers of a value and a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _dtypes
from ._errors import ArgumentError, UnsupportedError


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(f"Ingot runs on 'cpu' alone, not on {device_type!r}")


@dataclass(frozen=True)
class OrtDevice:
    """The CPU."""

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        check_device(ort_device_name)
        return cls()

    def device_id(self) -> int:
        return 0

    device_type = device_id


class OrtValue:
    """A tensor, which shares the memory of its array, or any other value that a model gives."""

    def __init__(self, array: Any) -> None:
        self._content = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Takes the array's bits as elements of that type."""
        dtype = _dtypes.element_type(onnx_element_type)
        if dtype.itemsize != data.itemsize or dtype.hasobject:
            raise ArgumentError(f"an array of {data.dtype} does not hold the bits of {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        zeros = np.zeros(shape, _dtypes.element_type(element_type))
        return cls.ortvalue_from_numpy(zeros, device_type)

    @classmethod
    def from_dlpack(cls, data: object, /) -> "OrtValue":
        return cls.ortvalue_from_numpy(_dtypes.from_dlpack(data))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._content, np.ndarray):
            raise ArgumentError("this OrtValue is no tensor")
        return self._content

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        return _dtypes.in_onnx(self.numpy().dtype)[0]

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._content:
            return f"seq({OrtValue(self._content[0]).data_type()})"
        return _dtypes.in_onnx(self.numpy().dtype)[1]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        content = self._content
        return isinstance(content, list) and all(isinstance(x, np.ndarray) for x in content)

    def is_sparse_tensor(self) -> bool:
        return False

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def update_inplace(self, array: NDArray[Any]) -> None:
        np.copyto(self.numpy(), array, casting="no")


def unwrapped(value: Any) -> Any:
    return value._content if isinstance(value, OrtValue) else value
