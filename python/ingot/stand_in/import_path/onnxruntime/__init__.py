"""Ingot, under the name of ONNX Runtime. See ingot.stand_in."""

import functools
import importlib
import importlib.util
import os
import sys
import warnings

if importlib.util.find_spec("ingot"):
    from ingot.stand_in import real as _real

    from .capi import _pybind_state
    from .capi.onnxruntime_pybind11_state import *

    # With these, `from onnxruntime import *` would hide Python's own.
    del globals()["NotImplemented"], globals()["compile"]
    __version__ = _pybind_state.get_version_string()
    __path__ += _real.subfolders(__name__)
    __getattr__ = functools.partial(_real.attribute, __name__)
else:
    # A program may start another Python, which inherits PYTHONPATH but not the packages.
    warnings.warn(f"{sys.executable} has no Ingot, so it uses ONNX Runtime itself", stacklevel=2)
    _here = os.path.dirname(__path__[0])
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
    del sys.modules[__name__]
    importlib.import_module(__name__)
