import functools as _functools

from ingot.stand_in import real as _real

from .onnxruntime_pybind11_state import *

__getattr__ = _functools.partial(_real.attribute, __name__)
