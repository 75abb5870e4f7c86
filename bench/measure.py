"""Checks and times the engines on one case.

Idle workers of some engines spin, so each engine has a process that is stopped except while it
answers a request. Rounds take the engines in turn, so that they share the machine's noise.
"""

import math
import os
import pickle
import signal
import statistics
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from bench.engines import Outputs
from bench.results import (
    BUDGET,
    FAST,
    ONNX_RUNTIME,
    ONNX_RUNTIME_EXACT,
    OPENVINO,
    OPENVINO_FLOAT32,
    PEERS,
    Measurement,
)

ROOT = Path(__file__).parent.parent
PEER_MODULES = {
    ONNX_RUNTIME: "onnxruntime",
    ONNX_RUNTIME_EXACT: "onnxruntime:exact",
    OPENVINO: "openvino",
    OPENVINO_FLOAT32: "openvino:float32",
}
TELEMETRY_OFF = {"CI": "true", "ORT_DISABLE_TELEMETRY": "1"}  # the peers'
WORKER_ENVIRONMENT = {
    "PATH": "/nonexistent",  # running needs no compiler
    "CC": "/nonexistent",
    "PYTHONPATH": str(ROOT / "python"),
    **TELEMETRY_OFF,
}
SMALL_CASE_SECONDS = 1e-3
NARROW_ENGINES = (FAST, BUDGET, OPENVINO)
MAX_NARROW_ERROR = 0.1  # beyond this, an answer of theirs is not rounded but wrong


@dataclass(frozen=True)
class Effort:
    starts: int
    rounds: int
    round_seconds: float


class EngineError(Exception):
    pass


class Worker:
    def __init__(self, engine: str, model: Path, inputs: Path, threads: int) -> None:
        module = PEER_MODULES.get(engine, "ingot")
        command = [sys.executable, "-m", "bench.worker", module, model, inputs, threads]
        start = perf_counter()
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=ROOT,
            env=os.environ | WORKER_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.version, self.load_seconds = self._reply()
        self.first_result_seconds = perf_counter() - start

    def ask(self, *request: object) -> Any:
        assert self.process.stdin
        os.write(self.process.stdin.fileno(), pickle.dumps(request))
        self.process.send_signal(signal.SIGCONT)
        return self._reply()

    def _reply(self) -> Any:
        assert self.process.stdout
        try:
            reply = pickle.load(self.process.stdout)
        except EOFError:
            raise EngineError(f"its process ended with status {self.process.wait()}") from None
        self.process.send_signal(signal.SIGSTOP)
        return reply

    def close(self) -> None:
        with self.process:
            self.process.kill()


def disagreement(outputs: Outputs, reference: Outputs) -> str | None:
    """Floats must be within 1e-3 of each value plus 1e-4 of the output's largest; others equal."""
    if len(outputs) != len(reference):
        return f"{len(outputs)} outputs instead of {len(reference)}"
    for index, (got, expected) in enumerate(zip(outputs, reference, strict=True)):
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            return (
                f"output {index} is {got.dtype}{list(got.shape)}, "
                f"not {expected.dtype}{list(expected.shape)}"
            )
        if expected.dtype.kind == "f":
            largest = np.abs(expected).max(initial=0, where=np.isfinite(expected))
            right = np.isclose(got, expected, rtol=1e-3, atol=1e-4 * largest, equal_nan=True)
        else:
            right = got == expected
        if not right.all():
            first = right.argmin()
            return (
                f"{(~right).sum()} of {right.size} values of output {index} are wrong, "
                f"such as {got.flat[first]} for {expected.flat[first]}"
            )
    return None


def relative_error(outputs: Outputs, reference: Outputs) -> float:
    """The root mean square of the error over that of the reference, for the worst output."""
    if [y.shape for y in outputs] != [y.shape for y in reference]:
        return math.inf
    errors = [0.0]
    for got, expected in zip(outputs, reference, strict=True):
        floats = expected.dtype.kind == "f"
        if np.array_equal(got, expected, equal_nan=floats):
            continue
        if expected.dtype.kind not in "fiu":
            return math.inf
        finite = np.isfinite(expected)
        x, y = got[finite].astype(np.float64), expected[finite].astype(np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            error = float(np.linalg.norm(x - y) / np.linalg.norm(y))
        errors.append(math.inf if math.isnan(error) else error)
    return max(errors)


def fault_of(engine: str, outputs: Outputs, reference: Outputs) -> str | None:
    if engine not in NARROW_ENGINES:
        return disagreement(outputs, reference)
    error = relative_error(outputs, reference)
    return None if error <= MAX_NARROW_ERROR else f"its relative error is {error:.2g}"


def float_answer(model: Path, inputs: Path) -> Outputs:
    with closing(Worker(ONNX_RUNTIME, model, inputs, 1)) as worker:
        outputs: Outputs = worker.ask("run")
        return outputs


class Contest:
    """The engines still in the running, and what has been measured of them."""

    def __init__(self, effort: Effort, cleanups: ExitStack, unquantised: Outputs | None) -> None:
        self.unquantised = unquantised
        self.effort = effort
        self.cleanups = cleanups
        self.workers: dict[str, Worker] = {}
        self.results: dict[str, Measurement] = {}

    def enter(self, engine: str, model: Path, inputs: Path, threads: int) -> None:
        started: list[Worker] = []
        try:
            for _ in range(self.effort.starts):
                if started:
                    started[-1].close()
                started.append(Worker(engine, model, inputs, threads))
        except EngineError as error:
            self.disqualify(engine, str(error))
            return
        self.workers[engine] = self.cleanups.enter_context(closing(started[-1]))
        self.results[engine] = Measurement(
            version=started[-1].version,
            load=statistics.median(w.load_seconds for w in started),
            first_result=statistics.median(w.first_result_seconds for w in started),
        )

    def disqualify(self, engine: str, problem: str) -> None:
        self.workers.pop(engine, None)
        self.results[engine] = Measurement(problem)

    def ask_all(self, *request: object) -> dict[str, Any]:
        replies = {}
        for engine, worker in list(self.workers.items()):
            try:
                replies[engine] = worker.ask(*request)
            except EngineError as error:
                self.disqualify(engine, str(error))
        return replies

    def check(self, request: str) -> dict[str, Outputs]:
        answers = self.ask_all(request)
        reference = self.unquantised or answers.get(ONNX_RUNTIME)
        for engine, outputs in answers.items():
            if reference is None:
                self.disqualify(engine, f"{ONNX_RUNTIME} gave no answer to check against")
                continue
            self.results[engine].error = relative_error(outputs, reference)
            # No two engines round a quantised model alike.
            problem = None if self.unquantised else fault_of(engine, outputs, reference)
            if problem and engine in PEERS:  # a peer's wrong answer does not lower the bar
                self.results[engine].problem = f"{problem}; timed all the same"
            elif problem:
                self.disqualify(engine, problem)
        return answers

    def time(self, kind: str) -> None:
        effort = self.effort
        rounds = [self.ask_all("time", kind, effort.round_seconds) for _ in range(effort.rounds)]
        for engine in self.workers:
            setattr(self.results[engine], kind, statistics.median(r[engine] for r in rounds))


def measure(
    models: dict[str, Path],
    inputs: Path,
    threads: int,
    effort: Effort,
    unquantised: Outputs | None = None,
) -> tuple[dict[str, Measurement], dict[str, Outputs]]:
    """Runs each engine on its file. Returns the measurements and the answers.

    For a quantised case, `unquantised` is the float model's answer.
    """
    with ExitStack() as cleanups:
        contest = Contest(effort, cleanups, unquantised)
        for engine, model in models.items():
            contest.enter(engine, model, inputs, threads)
        answers = contest.check("run")
        contest.time("ordinary")
        for engine, peak in contest.ask_all("memory").items():
            contest.results[engine].peak_bytes = peak
        if any(m.ordinary and m.ordinary < SMALL_CASE_SECONDS for m in contest.results.values()):
            contest.check("bind")
            contest.time("bound")
        return contest.results, answers
