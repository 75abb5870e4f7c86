"""Every name of the stand-in. The other modules take them from here, as ONNX Runtime's do."""

import functools as _functools

from ingot import *
from ingot.stand_in import exceptions as _exceptions
from ingot.stand_in import real as _real
from ingot.stand_in.session import InferenceSession as InferenceSession

globals().update(_exceptions.BY_NAME)
__getattr__ = _functools.partial(_real.attribute, __name__)


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface this is."""
    return "1.32.0"


def _without_effect(*arguments: object, **keywords: object) -> None:
    """Ingot has no log, no telemetry and no libraries for other devices."""


enable_telemetry_events = preload_dlls = set_default_logger_verbosity = _without_effect
