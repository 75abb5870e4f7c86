"""Checks and times one model in both engines, on one thread of this process."""

import importlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import onnx

from bench.engines import Call, Engine, Feeds, Outputs, engine_loader
from bench.measure import TELEMETRY_OFF, disagreement, relative_error

ROUNDS, BATCH_SECONDS = 5, 2e-3
ERRORS_ONLY = 3


@dataclass(frozen=True)
class Timing:
    ours: float
    theirs: float

    @property
    def speedup(self) -> float:
        return self.theirs / self.ours


class WrongAnswerError(Exception):
    pass


def open_session(module: str, model: onnx.ModelProto, threads: int = 1) -> Engine:
    """By a path, since only then does Ingot keep the compiled model in its cache."""
    os.environ.update(TELEMETRY_OFF)
    importlib.import_module(module).set_default_logger_severity(ERRORS_ONLY)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "probe.onnx")
        onnx.save(model, path)
        return engine_loader(module)[0](path, threads)


def least_seconds(calls: list[Call], rounds: int = ROUNDS) -> list[float]:
    """Each call's CPU time, which other work on the machine disturbs least. They take turns."""

    def batch(call: Call, count: int) -> float:
        start = process_time()
        for _ in range(count):
            call()
        return (process_time() - start) / count

    counts = [1 + int(BATCH_SECONDS / max(batch(call, 1), 1e-6)) for call in calls]
    times = [list(map(batch, calls, counts)) for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def _tensors(value: Any) -> Outputs:
    """Opens sequences and maps."""
    if isinstance(value, dict):
        return [np.array([value[key] for key in sorted(value)])]
    if isinstance(value, list):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value]


def _check(outputs: Outputs, reference: Outputs, max_error: float | None) -> None:
    if max_error is None:
        if problem := disagreement(outputs, reference):
            raise WrongAnswerError(problem)
    elif not (error := relative_error(outputs, reference)) <= max_error:
        raise WrongAnswerError(f"the relative error is {error:.2g}")


def compare(
    model: onnx.ModelProto, feeds: Feeds, max_error: float | None = None, rounds: int = ROUNDS
) -> Timing:
    theirs = open_session("onnxruntime", model)
    reference = _tensors(theirs.run(feeds))
    ours = open_session("ingot", model)
    _check(_tensors(ours.run(feeds)), reference, max_error)
    del reference  # or ONNX Runtime would need fresh memory for its next result
    return Timing(*least_seconds([ours.ordinary(feeds), theirs.ordinary(feeds)], rounds))
