"""The engines behind one interface. Each is imported only by the process that runs it."""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

Feeds = dict[str, np.ndarray]
Outputs = list[np.ndarray]
Call = Callable[[], object]


class Engine(Protocol):
    def ordinary(self, feeds: Feeds) -> Call:
        """The call that the engine's documentation starts with."""

    def run(self, feeds: Feeds) -> Outputs:
        """Makes the ordinary call once."""

    def bound(self, feeds: Feeds, outputs: Outputs) -> Call:
        """A call that reads `feeds` and writes `outputs`, both bound beforehand."""


class Session:
    """ONNX Runtime's interface, which Ingot shares. Both optimise fully by default."""

    settings: ClassVar[dict[str, str]] = {}

    def __init__(self, library: Any, model: Path, threads: int) -> None:
        options = library.SessionOptions()
        for key, value in self.settings.items():
            options.add_session_config_entry(key, value)
        options.intra_op_num_threads = threads
        self.session = library.InferenceSession(
            str(model), options, providers=["CPUExecutionProvider"]
        )

    def ordinary(self, feeds: Feeds) -> Call:
        return partial(self.session.run, None, feeds)

    def run(self, feeds: Feeds) -> Outputs:
        return list(self.session.run(None, feeds))

    def bound(self, feeds: Feeds, outputs: Outputs) -> Call:
        binding = self.session.io_binding()
        for name, x in feeds.items():
            binding.bind_cpu_input(name, x)
        for port, y in zip(self.session.get_outputs(), outputs, strict=True):
            binding.bind_output(port.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        return partial(self.session.run_with_iobinding, binding)


class ExactSession(Session):
    settings: ClassVar = {"session.x64quantprecision": "1"}


class IngotSession(Session):
    def bound(self, feeds: Feeds, outputs: Outputs) -> Call:
        names = [port.name for port in self.session.get_outputs()]
        call: Call = self.session.bind(feeds, dict(zip(names, outputs, strict=True)))
        return call


class OpenVino:
    settings: ClassVar[dict[str, str]] = {}

    def __init__(self, library: Any, model: Path, threads: int) -> None:
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "PERFORMANCE_HINT": "LATENCY",
            **self.settings,
        }
        self.library = library
        self.compiled = library.Core().compile_model(str(model), "CPU", settings)

    def ordinary(self, feeds: Feeds) -> Call:
        return partial(self.compiled, feeds)

    def run(self, feeds: Feeds) -> Outputs:
        return list(self.compiled(feeds).values())

    def bound(self, feeds: Feeds, outputs: Outputs) -> Call:
        request = self.compiled.create_infer_request()
        for name, x in feeds.items():
            request.set_tensor(name, self.library.Tensor(x, shared_memory=True))
        for index, y in enumerate(outputs):
            request.set_output_tensor(index, self.library.Tensor(y, shared_memory=True))
        return partial(request.infer, share_outputs=True)


class Float32OpenVino(OpenVino):
    settings: ClassVar = {"INFERENCE_PRECISION_HINT": "f32"}


KINDS: dict[str, Callable[[Any, Path, int], Engine]] = {
    "ingot": IngotSession,
    "onnxruntime": Session,
    "onnxruntime:exact": ExactSession,
    "openvino": OpenVino,
    "openvino:float32": Float32OpenVino,
}


def engine_loader(module: str) -> tuple[Callable[[Path, int], Engine], str]:
    """Imports an engine. Returns what loads a model on a number of threads, and the version."""
    library = importlib.import_module(module.partition(":")[0])
    kind = KINDS[module]
    return partial(kind, library), library.__version__.split("-")[0]
