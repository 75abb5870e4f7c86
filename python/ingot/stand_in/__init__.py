"""Makes programs that were written for ONNX Runtime use Ingot.

The folder `import_path` holds a package named `onnxruntime`. Whoever has that folder ahead of the
real package on `sys.path` gets Ingot, and so do the processes that inherit the path.
"""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .. import _native
from .._errors import ArgumentError
from .._options import CompileOptions, as_flags

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FOLDER = os.path.dirname(os.path.abspath(__file__))
IMPORT_PATH = os.path.join(_FOLDER, "import_path")
LIBRARY = os.path.join(os.path.dirname(_FOLDER), "lib", "libonnxruntime.so.1")
OPTIONS_VARIABLE = _native.stand_in_variable


def with_first(entry: str, variable: str, environment: Mapping[str, str] = os.environ) -> str:
    """A list such as PYTHONPATH, with this entry in front."""
    others = environment[variable].split(os.pathsep) if environment.get(variable) else []
    return os.pathsep.join([entry, *(other for other in others if other != entry)])


def stand_in_for_onnxruntime(**options: "Unpack[CompileOptions]") -> None:
    """Make every later `import onnxruntime` give Ingot, here and in child processes.

    The options are those of `ingot.compile`, and apply to every ONNX model that is opened so.
    """
    imported = sys.modules.get("onnxruntime")
    if imported and not (imported.__file__ or "").startswith(IMPORT_PATH):
        raise ArgumentError("onnxruntime is imported already; call this before importing its users")
    if options:
        import shlex  # slow to load, and seldom needed

        flags = [f"--{name}={value}" if value else f"--{name}" for name, value in as_flags(options)]
        os.environ[OPTIONS_VARIABLE] = shlex.join(flags)
    os.environ["PYTHONPATH"] = with_first(IMPORT_PATH, "PYTHONPATH")
    sys.path[:] = [IMPORT_PATH, *(entry for entry in sys.path if entry != IMPORT_PATH)]
    __import__("onnxruntime")  # now, since the program may yet rearrange its path
