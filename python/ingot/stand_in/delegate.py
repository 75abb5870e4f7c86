"""A model that the real ONNX Runtime runs, behind Ingot's types."""

import contextlib
import dataclasses
import enum
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._errors import CancelledError
from .._options import RunOptions, SessionOptions
from .._ort_value import OrtValue, unwrapped
from .._session import PROVIDER
from . import exceptions, real

_POLL_SECONDS = 0.01


@contextlib.contextmanager
def _translating_errors() -> Iterator[None]:
    """The program catches the stand-in's classes, and not the real ones."""
    try:
        yield
    except Exception as error:
        if kind := exceptions.BY_NAME.get(type(error).__name__):
            raise kind(str(error)) from error
        raise


def _real_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_real_value(item) for item in value]
    if isinstance(value, OrtValue):
        return real.module().OrtValue.ortvalue_from_numpy(value.numpy())
    return value


def _real_options(options: SessionOptions, keep: list[Any]) -> Any:
    made = real.module().SessionOptions()
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if value != field.default and hasattr(made, field.name):
            is_choice = isinstance(field.default, enum.Enum)
            kind = type(getattr(made, field.name))
            setattr(made, field.name, kind(int(value)) if is_choice else value)
    for entry in options._entries.items():
        made.add_session_config_entry(*entry)
    for size in options._sizes.items():
        made.add_free_dimension_override_by_name(*size)
    for method, arguments in options._calls:
        keep.append(_real_value(arguments))
        getattr(made, method)(*keep[-1])
    return made


@contextlib.contextmanager
def _following(run_options: object) -> Iterator[Any]:
    """Real run options, whose `terminate` follows that of Ingot's."""
    if not isinstance(run_options, RunOptions):
        yield None
        return
    made, finished = real.module().RunOptions(), threading.Event()
    made.terminate = run_options.terminate

    def follow() -> None:
        while not finished.wait(_POLL_SECONDS):
            made.terminate |= run_options.terminate

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield made
    except Exception as error:
        if made.terminate:
            raise CancelledError("the run was cancelled") from error
        raise
    finally:
        finished.set()


class Delegate:
    def __init__(self, source: str | bytes, options: SessionOptions) -> None:
        self._initializers: list[Any] = []  # ONNX Runtime only borrows them
        with _translating_errors():
            made = _real_options(options, self._initializers)
            self.session = real.module().InferenceSession(source, made, [PROVIDER])

    def run(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        run_options: object,
        out: Mapping[str, Any],
    ) -> list[Any]:
        feeds = {name: unwrapped(value) for name, value in feeds.items()}
        wanted = list(names or (port.name for port in self.session.get_outputs()))
        computed = list(dict.fromkeys([*wanted, *out]))
        with _following(run_options) as made, _translating_errors():
            results = dict(zip(computed, self.session.run(computed, feeds, made), strict=True))
        for name, array in out.items():
            np.copyto(array, results[name], casting="no")
        return [out.get(name, results[name]) for name in wanted]
