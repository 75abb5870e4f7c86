"""A client of ONNX Runtime's C interface, which works on the real library and on the stand-in."""

import ctypes
import importlib.util
import re
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from . import BUILD, ROOT

STAND_IN = BUILD / "stand-in/libonnxruntime.so.1"
REAL = next(Path(importlib.util.find_spec("onnxruntime").origin).parent.glob("capi/*runtime.so.*"))
# The kind of each slot, by its name and in the table's order.
SLOTS = {
    name: kind
    for kind, name in re.findall(
        r"^(\w+)\((\w+)\)$", (ROOT / "src/stand_in/slots.h").read_text(), re.M
    )
}
POSITIONS = {name: position for position, name in enumerate(SLOTS)}
TENSOR, SEQUENCE, MAP, OPTIONAL = 1, 2, 3, 6
FAIL, INVALID_ARGUMENT, NO_SUCH_FILE, INVALID_PROTOBUF, NOT_IMPLEMENTED = 1, 2, 3, 7, 9


class Failure(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def array_of(kind, items):
    return (kind * len(items))(*items)


def texts(names):
    return array_of(c_char_p, [name.encode() for name in names])


class Api:
    """`api.Name(...)` calls a function that returns a status, and raises a Failure."""

    def __init__(self, path):
        library = ctypes.CDLL(str(path))
        library.OrtGetApiBase.restype = POINTER(c_void_p)
        base = library.OrtGetApiBase()
        self.get_table = ctypes.CFUNCTYPE(POINTER(c_void_p), ctypes.c_uint32)(base[0])
        self.release = ctypes.CFUNCTYPE(c_char_p)(base[1])().decode()
        self.table = self.get_table(24)
        self.environment = self.get("CreateEnv", 4, b"test")
        self.allocator = self.get("GetAllocatorWithDefaultOptions")

    def call(self, name, *arguments, result=c_void_p):
        words = [c_int64(a) if isinstance(a, int) else a for a in arguments]
        return ctypes.CFUNCTYPE(result)(self.table[POSITIONS[name]])(*words)

    def check(self, status):
        if status:
            code = self.call("GetErrorCode", status, result=c_int)
            message = self.call("GetErrorMessage", status, result=c_char_p).decode()
            self.call("ReleaseStatus", status)
            raise Failure(code, message)

    def __getattr__(self, name):
        return lambda *arguments: self.check(self.call(name, *arguments))

    def get(self, name, *arguments, kind=c_void_p):
        """The result that a function gives through its last argument."""
        out = kind()
        getattr(self, name)(*arguments, byref(out))
        return out.value

    def open(self, model, options=None):
        if isinstance(model, Path):
            return self.get("CreateSession", self.environment, bytes(model), options)
        data = model if isinstance(model, bytes) else model.SerializeToString()
        return self.get("CreateSessionFromArray", self.environment, data, len(data), options)

    def value(self, given):
        """An array is a tensor, a list a sequence, and a dictionary a map."""
        if isinstance(given, dict):
            items, kind = [np.array(list(part)) for part in (given, given.values())], MAP
        elif isinstance(given, list):
            items, kind = given, SEQUENCE
        else:
            return self._tensor(np.asarray(given))
        return self.get(
            "CreateValue", array_of(c_void_p, [*map(self.value, items)]), len(items), kind
        )

    def _tensor(self, array):
        is_text = array.dtype.kind in "OU"
        number = TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(array.dtype)
        shape = array_of(c_int64, array.shape)
        value = self.get("CreateTensorAsOrtValue", self.allocator, shape, array.ndim, number)
        if is_text:
            self.FillStringTensor(value, texts(array.ravel()), array.size)
        elif array.size:
            ctypes.memmove(self.get("GetTensorMutableData", value), array.tobytes(), array.nbytes)
        return value

    def tensor_type(self, info):
        rank = self.get("GetDimensionsCount", info, kind=c_size_t)
        sizes, names = (c_int64 * rank)(), (c_char_p * rank)()
        self.GetDimensions(info, sizes, rank)
        self.GetSymbolicDimensions(info, names, rank)
        return self.get("GetTensorElementType", info, kind=c_int), list(sizes), list(names)

    def read(self, value):
        """The inverse of `value`. An absent optional is None."""
        if not self.get("HasValue", value, kind=c_int):
            return None
        kind = self.get("GetValueType", value, kind=c_int)
        if kind != TENSOR:
            count = self.get("GetValueCount", value, kind=c_size_t)
            items = [
                self.read(self.get("GetValue", value, i, self.allocator)) for i in range(count)
            ]
            return (
                items if kind == SEQUENCE else dict(zip(*(x.tolist() for x in items), strict=True))
            )
        number, shape, _ = self.tensor_type(self.get("GetTensorTypeAndShape", value))
        array = np.empty(shape, helper.tensor_dtype_to_np_dtype(number))
        if number == TensorProto.STRING:
            size = self.get("GetStringTensorDataLength", value, kind=c_size_t)
            content, starts = ctypes.create_string_buffer(size), (c_size_t * array.size)()
            self.GetStringTensorContent(value, content, size, starts, array.size)
            ends = [*starts[1:], size][: array.size]
            array.flat = [content.raw[a:b].decode() for a, b in zip(starts, ends, strict=True)]
        elif array.size:
            ctypes.memmove(array.ctypes.data, self.get("GetTensorMutableData", value), array.nbytes)
        return array

    def run(self, session, feeds, names, options=None, given=None):
        inputs = array_of(c_void_p, [*map(self.value, feeds.values())])
        outputs = array_of(c_void_p, given or [None] * len(names))
        self.Run(
            session, options, texts(feeds), inputs, len(feeds), texts(names), len(names), outputs
        )
        return [*map(self.read, outputs)]
