"""The stand-in's InferenceSession, which passes to ONNX Runtime the models that Ingot refuses."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from numpy.typing import NDArray

from .. import _session
from .._errors import Error, InternalError, InvalidModelError, UnsupportedError, warn
from .._options import SessionOptions
from .._recipe import Source, name_of, source_of
from .._session import ModelMetadata, NodeArg
from . import OPTIONS_VARIABLE, real
from .delegate import Delegate

# ONNX Runtime has more operators, and lets some invalid models pass.
_REFUSALS = UnsupportedError, InvalidModelError, InternalError


def _ports(real_ports: Sequence[Any]) -> list[NodeArg]:
    return [NodeArg(port.name, port.type, port.shape) for port in real_ports]


class InferenceSession(_session.InferenceSession):
    _delegate: Delegate | None = None

    def _open(self, model: Source, options: SessionOptions) -> None:
        source = source_of(model)
        self._note_source(source)
        self._options = options
        # ONNX Runtime's own tools optimise a model by opening it with this option.
        writes_file = bool(options.optimized_model_filepath and real.folder())
        if writes_file:
            Delegate(source, options)
        _session.warn_of_options(
            replace(options, optimized_model_filepath="") if writes_file else options
        )
        try:
            flags = os.environ.get(OPTIONS_VARIABLE, "")
            recipe = replace(_session.recipe_for(source, options), lenient_flags=flags)
            self._start(recipe, recipe.open(), options)
        except _REFUSALS as refusal:
            self._hand_over(source, refusal)

    def _source_as_opened(self) -> str | bytes:
        fingerprint, _, spare = self._session.origin()
        if spare is None and self._model_path:
            self._recipe.open(fingerprint)  # raises if the files have changed
        return spare or self._recipe.source

    def _hand_over(self, source: str | bytes, refusal: Error) -> None:
        """Raises the refusal, unless ONNX Runtime takes the model."""
        if not real.folder():
            raise refusal
        try:
            delegate = Delegate(source, self._options)
        except Error as second:
            raise refusal from second
        name = name_of(self._model_path or source)
        warn(f"ONNX Runtime runs the model ({name}), since Ingot cannot: {refusal}")
        session = delegate.session
        presets = _ports(session.get_overridable_initializers())
        self._inputs = {port.name: port for port in _ports(session.get_inputs()) + presets}
        self._outputs, self._preset = _ports(session.get_outputs()), {port.name for port in presets}
        about = session.get_modelmeta()
        self._metadata = ModelMetadata(*(getattr(about, f.name) for f in fields(ModelMetadata)))
        self._delegate, self._usual = delegate, None

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        out: Mapping[str, NDArray[Any]] | None = None,
    ) -> list[Any]:
        if not self._delegate:
            try:
                return super()._run(output_names, input_feed, run_options, out=out)
            except _REFUSALS as refusal:
                # Some models are compiled only once their inputs are known.
                self._hand_over(self._source_as_opened(), refusal)
        assert self._delegate
        return self._delegate.run(output_names, input_feed, run_options, out or {})

    def bind(
        self, inputs: Mapping[str, NDArray[Any]], out: Mapping[str, NDArray[Any]] | None = None
    ) -> Callable[[], list[NDArray[Any]]]:
        if self._delegate:
            return functools.partial(self.run, None, inputs, out=out)
        return super().bind(inputs, out)

    def __copy__(self) -> _session.InferenceSession:
        if not self._delegate:
            return super().__copy__()
        made = type(self).__new__(type(self))
        vars(made).update(vars(self))
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._delegate or hasattr(self, "__setstate__"):
            return super().__reduce__()
        return InferenceSession, (self._model_path or self._model_bytes, self._options)

    def __repr__(self) -> str:
        return (
            "<ingot.InferenceSession that ONNX Runtime runs>"
            if self._delegate
            else super().__repr__()
        )
