"""The exceptions, one for each kind of error of the C library."""

import sys
import warnings
from collections.abc import Iterable


class Error(Exception):
    """The base of all that Ingot raises."""


class Refusal(Error):
    """What ONNX Runtime calls an invalid argument."""


class ArgumentError(Refusal, ValueError):
    """A bad option or call."""


class FileError(Error, OSError):
    """A file cannot be read or written, or a required C compiler failed."""


class InvalidModelError(Error, ValueError):
    """A damaged or inconsistent model."""


class UnsupportedError(Error):
    """A valid model that this release or this CPU cannot run."""


class InputError(Refusal, ValueError):
    """An input or output of the wrong name, type or shape."""


class RunError(Refusal):
    """A step refused its data, such as an index out of range."""


class CancelledError(Error):
    """A run ended early, because `terminate` was set in its RunOptions."""


class InternalError(Error):
    """A bug in Ingot."""


class CompileWarning(UserWarning):
    """The compilation went on, but not as well as it could."""


_BY_KIND: dict[int, type[Exception]] = {
    1: ArgumentError,
    2: FileError,
    3: InvalidModelError,
    4: UnsupportedError,
    5: InputError,
    6: RunError,
    7: MemoryError,
    8: CancelledError,
    9: InternalError,
}


def exception_for(kind: int, message: bytes) -> Exception:
    return _BY_KIND.get(kind, Error)(message.decode(errors="backslashreplace"))


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Blames the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    import difflib  # slow to load, and seldom needed

    names = list(known)
    near = difflib.get_close_matches(str(name), names, n=1)
    advice = f"did you mean {near[0]!r}?" if near else f"it has {names}"
    return InputError(f"the model has no {what} {name!r}; {advice}")
