"""One version of the served model: opened, checked against the protocol, and warmed up."""

import logging
import threading
from collections.abc import Hashable, Iterator

import numpy as np

from .._dtypes import tensor_type
from .._errors import CancelledError, Refusal, UnsupportedError
from .._options import RunOptions
from .._session import InferenceSession, NodeArg
from ._protocol import Tensors
from ._tensors import DATATYPES, Tensor

log = logging.getLogger("ingot.serve")

# For the open sizes of made-up inputs, until the model takes one: windows need some room.
_TRIAL_SIZES = (1, 32, 256)


def _made_up(port: NodeArg, open_size: int) -> Tensor:
    """Ones, which as masks hide nothing and as divisors do no harm."""
    shape = [
        size if isinstance(size, int) else open_size if axis or len(port.shape) == 1 else 1
        for axis, size in enumerate(port.shape)
    ]
    dtype = tensor_type(port.type)
    return np.full(shape, "1" if DATATYPES[port.type] == "BYTES" else 1, dtype)


class Model:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self.required = {port.name: port for port in session.get_inputs()}
        presets = session.get_overridable_initializers()
        self.inputs = self.required | {p.name: p for p in presets if p.type in DATATYPES}
        self.outputs = {port.name: port for port in session.get_outputs()}
        for port in [*self.required.values(), *self.outputs.values()]:
            if port.type not in DATATYPES:
                remedy = "; choose others with `ingot compile --outputs`"
                raise UnsupportedError(
                    f"{port.name!r} is a {port.type}, which the protocol cannot carry"
                    + (remedy if port.name in self.outputs else "")
                )
        self._program = session._usual
        if self._program and self._program.engine.has_state():
            raise UnsupportedError(
                "the model has state, which would pass from one client to the next; compile it "
                "without --state, and let each client send its own"
            )
        self.batching_obstacle = (
            self._program.engine.batching_obstacle()
            if self._program
            else "its structure depends on its inputs"
        )

    def batch_key(self, feeds: Tensors) -> Hashable | None:
        """Requests with equal keys may be joined. None is for one that the proof does not cover."""
        if self.batching_obstacle or feeds.keys() != self.required.keys():
            return None
        shapes = [feeds[name].shape for name in self.required]
        if len({shape[:1] for shape in shapes}) > 1 or any(not s or 0 in s for s in shapes):
            return None
        return self, *(shape[1:] for shape in shapes)

    def run(self, feeds: Tensors, options: RunOptions) -> Tensors:
        results = self._session.run(list(self.outputs), feeds, options)
        return dict(zip(self.outputs, results, strict=True))

    def run_batch(self, feeds: Tensors, options: RunOptions) -> Tensors:
        """Keeps to the program that the proof is about, where `run` might compile another."""
        assert self._program
        results = self._program.run(list(self.outputs), feeds, {}, options)
        return dict(zip(self.outputs, results, strict=True))

    def _trials(self) -> Iterator[Tensors]:
        for size in _TRIAL_SIZES:
            yield {name: _made_up(port, size) for name, port in self.required.items()}

    def warm_up(self, sample: Tensors | None, seconds: float) -> None:
        """A sample must run. Inputs that are made up for want of one may be refused."""
        options = RunOptions()
        seconds = min(seconds, threading.TIMEOUT_MAX)
        timer = threading.Timer(seconds, setattr, (options, "terminate", True))
        timer.daemon = True
        timer.start()
        try:
            for feeds in self._trials() if sample is None else [sample]:
                try:
                    self.run(feeds, options)
                    return
                except (Refusal, CancelledError, UnsupportedError, MemoryError) as error:
                    if sample is not None:
                        raise type(error)(f"the warm-up failed: {error}") from None
                    cause = str(error)
            log.warning("the model refused made-up inputs (%s); give it --warm-up", cause)
        finally:
            timer.cancel()
