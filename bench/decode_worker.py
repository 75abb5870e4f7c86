"""One engine generating text in a process of its own: MODULE MODEL THREADS. See bench/worker.py."""

import importlib
import os
import pickle
import sys
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from bench.decode_models import cache_shape

CAPACITY = 1024


class Decoder(Protocol):
    def step(self, ids: np.ndarray, before: int) -> np.ndarray:
        """The logits after these tokens, which follow `before` others."""


def feeds_for(ids: np.ndarray, before: int) -> dict[str, np.ndarray]:
    return {"input_ids": ids, "attention_mask": np.ones((1, before + ids.size), np.int64)}


class Ingot:
    def __init__(self, library: Any, model: Path, threads: int) -> None:
        self.session = library.load(model, threads=threads)

    def step(self, ids: np.ndarray, before: int) -> np.ndarray:
        if not before:
            self.session.reset_state()
        return np.asarray(self.session.run(None, feeds_for(ids, before))[0])


class OnnxRuntime:
    """Past and present are bound to one buffer, as ONNX Runtime GenAI binds them."""

    def __init__(self, library: Any, model: Path, threads: int) -> None:
        options = library.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = library.InferenceSession(str(model), options, ["CPUExecutionProvider"])
        self.binding = self.session.io_binding()
        heads, depth = cache_shape(model)
        self.arrays = {}
        for port in self.session.get_outputs():
            is_cache = port.name.startswith("present")
            shape = (1, heads, CAPACITY, depth) if is_cache else (1, 1, port.shape[-1])
            self.arrays[port.name] = np.zeros(shape, np.float32)
            value = library.OrtValue.ortvalue_from_numpy(self.arrays[port.name])
            self.binding.bind_ortvalue_output(port.name, value)
            if is_cache:
                name = port.name.replace("present", "past_key_values")
                self.binding.bind_ortvalue_input(name, value)

    def step(self, ids: np.ndarray, before: int) -> np.ndarray:
        feeds = feeds_for(ids, before)
        for name, x in feeds.items():
            self.binding.bind_cpu_input(name, x)
        self.session.run_with_iobinding(self.binding)
        return self.arrays["logits"]


class OpenVino:
    """It keeps its default of an 8-bit cache."""

    def __init__(self, library: Any, model: Path, threads: int) -> None:
        from bench.decode_openvino import stateful_model

        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
        }
        compiled = library.Core().compile_model(stateful_model(model), "CPU", settings)
        steps = compiled.get_runtime_model().get_ops()
        kinds = [step.rt_info["layerType"].astype(str) for step in steps]
        if kinds.count("Concatenation") >= kinds.count("MemoryInput"):
            sys.exit("this OpenVINO copies its cache, so the comparison would be unfair")
        self.request = compiled.create_infer_request()

    def step(self, ids: np.ndarray, before: int) -> np.ndarray:
        if not before:
            self.request.reset_state()
        positions = np.arange(before, before + ids.size)[None]
        feeds = {"input_ids": ids, "position_ids": positions, "beam_idx": np.zeros(1, np.int32)}
        return np.asarray(self.request.infer(feeds, share_inputs=True, share_outputs=True)[0])


def generate(decoder: Decoder, tokens: np.ndarray, prompt: int) -> tuple[list[float], np.ndarray]:
    """The time and logits of each step: the prompt, and then each later token."""
    seconds, logits, before = [], [], 0
    for ids in np.split(tokens[None], range(prompt, len(tokens)), axis=1):
        start = perf_counter()
        result = decoder.step(ids, before)
        seconds.append(perf_counter() - start)
        logits.append(result.flatten())
        before += ids.size
    return seconds, np.array(logits)


def serve(module: str, model: str, threads: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    library = importlib.import_module(module)
    kinds: dict[str, Any] = {"ingot": Ingot, "onnxruntime": OnnxRuntime, "openvino": OpenVino}
    decoder = kinds[module](library, Path(model), int(threads))
    message: object = library.__version__.split("-")[0]
    while True:
        pickle.dump(message, replies)
        replies.flush()
        message = generate(decoder, *pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    serve(*sys.argv[1:])
