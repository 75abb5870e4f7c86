"""How a model is opened or compiled: the arguments, and who hears of the progress."""

import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from . import _native
from ._dtypes import as_array, tensor_type, type_number
from ._errors import ArgumentError, CancelledError, CompileWarning, Error, FileError, warn
from ._options import CompileOptions, Flags, Path, as_flags
from ._program import Program
from ._samples import Sample, read_samples

# Whole numbers leave the caller's floating-point flags alone.
_PATIENCE_NS = 3 * 10**9


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = Path | bytes | bytearray | memoryview | _Message


def name_of(source: str | bytes) -> str:
    return repr(source) if isinstance(source, str) else f"{len(source)} bytes"


class Listener:
    """Hears of one call's compilation. One that takes long says so on a terminal, once."""

    def __init__(self, source: str | bytes, run_options: object = None) -> None:
        self._source, self._run_options = source, run_options
        self._speak_at: int | None = time.monotonic_ns() + _PATIENCE_NS

    def warning(self, message: str) -> None:
        warn(message, CompileWarning)

    def report(self, text: str) -> None:
        print("ingot:", text.replace("\n", "\n  "), file=sys.stderr, flush=True)

    def progress(self, activity: str) -> None:
        if getattr(self._run_options, "terminate", False):
            raise CancelledError("the run was cancelled while it waited for a compilation")
        if self._speak_at is None or time.monotonic_ns() < self._speak_at:
            return
        self._speak_at = None
        if os.isatty(2):
            notice = f"ingot: compiling the model ({name_of(self._source)}), which takes a while"
            print(notice, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Recipe:
    source: str | bytes
    flags: Flags
    values: dict[str, NDArray[Any]]
    samples: list[Sample]
    threads: int
    compiled: bool = False
    refuse_code: bool = False
    check_weights: bool = True
    # See LenientOptions in src/session/session.h.
    lenient_flags: str = ""
    lenient_sizes: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return name_of(self.source)

    def _typed_values(self) -> list[tuple[str, tuple[int, NDArray[Any]]]]:
        return [(name, (type_number(name, v.dtype), v)) for name, v in self.values.items()]

    def open(self, fingerprint: bytes = b"") -> _native.Session:
        return _native.open_session(
            self.source,
            self.flags,
            self._typed_values(),
            [sample.typed() for sample in self.samples],
            os.fsencode(self.lenient_flags),
            list(self.lenient_sizes.items()),
            self.threads,
            self.compiled,
            self.refuse_code,
            not self.check_weights,
            fingerprint,
            Listener(self.source),
            Program,
        )

    def reopen(
        self, fingerprint: bytes, compiled: bool, spare: bytes | None
    ) -> tuple["Recipe", _native.Session]:
        """Opens the model of a session with this origin. The file comes first, as it is shared."""
        try:
            return self, self.open(fingerprint)
        except Error:
            if spare is None:
                raise
        recipe = replace(self, source=spare, compiled=compiled)
        return recipe, recipe.open(fingerprint)

    def compile(self, output: Path | None = None) -> bytes:
        """Writes the model file to `output`, or without one returns it."""
        path = None if output is None else os.fsencode(output)
        samples = [sample.typed() for sample in self.samples]
        return _native.compile_model(
            self.source, self.flags, self._typed_values(), samples, path, Listener(self.source)
        )


def source_of(model: Source) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        # A pickled session may be opened from another working folder.
        path = os.fsdecode(model)
        try:
            return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        except FileNotFoundError:
            raise FileError(
                f"cannot open {path!r}: the working folder has been deleted; give an absolute path"
            ) from None
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def make_recipe(model: Source, options: CompileOptions, threads: int = 0) -> Recipe:
    if threads < 0:
        raise ArgumentError(f"threads is {threads}; give a count, or 0 for the default")
    source, const, given = source_of(model), options.get("const"), options.get("samples")
    arrays = const if isinstance(const, Mapping) else None
    signature = _native.read_signature(source) if arrays or given is not None else None
    types = {name: tensor_type(kind) for name, kind, *_ in (signature[0] if signature else [])}
    values = {name: as_array(name, x, types.get(name)).copy() for name, x in (arrays or {}).items()}
    samples = [] if given is None else read_samples(given, types)
    flags = as_flags({**options, "const": const if arrays is None else None, "samples": None})
    return Recipe(source, flags, values, samples, threads)
