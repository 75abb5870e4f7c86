"""Times a language model's prefill and decoding beside ONNX Runtime and OpenVINO, and its drafts.

Prints Markdown tables. The status is 1 if an engine fails, Ingot's logits are wrong, or drafting
changes a token.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from bench.decode_drafts import report_drafts
from bench.decode_models import bytes_per_token, exported, with_float_activations
from bench.measure import ROOT, WORKER_ENVIRONMENT, EngineError, Worker
from bench.results import INGOT, ONNX_RUNTIME, OPENVINO

PROMPT, STEPS = 512, 16
PRECISIONS = ["fp32", "int4"]
FLOAT_ACTIVATIONS = f"{ONNX_RUNTIME}, accuracy_level 1"


class DecodeWorker(Worker):
    def __init__(self, module: str, model: Path, threads: int) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-m", "bench.decode_worker", module, model, str(threads)],
            cwd=ROOT,
            env=os.environ | WORKER_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.version = self._reply()


@dataclass
class Figures:
    version: str
    prefill: float  # tokens per second, as is the next
    decode: float
    logits: np.ndarray


def read_bandwidth(threads: int) -> float:
    """Bytes per second, by the faster of one stream of reads for each thread and several."""
    parts = np.ones((threads, (1 << 27) // 4096 // threads, 4096), np.float32)
    reads: list[Callable[[np.ndarray], object]] = [np.max, lambda part: part @ parts[0, 0]]
    best = 0.0
    with ThreadPoolExecutor(threads) as pool:
        for read in reads * 5:
            start = perf_counter()
            list(pool.map(read, parts))
            best = max(best, parts.nbytes / (perf_counter() - start))
    return best


def compete(engines: dict[str, tuple[str, Path]], threads: int, rounds: int) -> dict[str, Figures]:
    """Rounds take the engines in turn, after one that warms them up."""
    tokens = np.random.default_rng(0).integers(100, 20_000, PROMPT + STEPS)
    with ExitStack() as cleanups:
        workers = {
            name: cleanups.enter_context(closing(DecodeWorker(*engine, threads)))
            for name, engine in engines.items()
        }
        logits = {name: worker.ask(tokens, PROMPT)[1] for name, worker in workers.items()}
        times = [
            {name: worker.ask(tokens, PROMPT)[0] for name, worker in workers.items()}
            for _ in range(rounds)
        ]
        return {
            name: Figures(
                worker.version,
                PROMPT / statistics.median(each[name][0] for each in times),
                1 / statistics.median(step for each in times for step in each[name][1:]),
                logits[name],
            )
            for name, worker in workers.items()
        }


def report(precision: str, model: Path, threads: int, figures: dict[str, Figures]) -> bool:
    """Prints the rows of one case, and says whether Ingot's logits are right."""
    exact = figures.get(FLOAT_ACTIVATIONS, figures[ONNX_RUNTIME]).logits
    errors = {
        name: float(np.linalg.norm(each.logits - exact) / np.linalg.norm(exact))
        for name, each in figures.items()
    }
    peers = [each for name, each in figures.items() if name != INGOT]
    bandwidth = read_bandwidth(threads)
    for name, each in figures.items():
        prefill, decode = f"{each.prefill:.0f}", f"{each.decode:.1f}"
        if name == INGOT:
            prefill += f" (**{each.prefill / max(peer.prefill for peer in peers):.2f}x**)"
            decode += f" (**{each.decode / max(peer.decode for peer in peers):.2f}x**)"
        share = each.decode * bytes_per_token(model, PROMPT) / bandwidth
        print(
            f"| {precision} | {threads} | {name} ({each.version}) | {prefill} | {decode} "
            f"| {share:.0%} of {bandwidth / 1e9:.1f} GB/s | {errors[name]:.0e} |",
            flush=True,
        )
    return errors[INGOT] <= max(1e-4, 1.5 * errors[ONNX_RUNTIME])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.decode", description=__doc__)
    add = parser.add_argument
    add("--precision", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    add("--threads", type=int, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=int, choices=range(1, 100), default=3, metavar="N", help="default: 3")
    add("--only", choices=["engines", "drafts"], help="print one of the two tables")
    add("--no-openvino", action="store_true", help="compare with ONNX Runtime only")
    add("--ingot", type=Path, default=ROOT / "build" / "ingot", help="the command to compile with")
    add("--zoo", type=Path, default=ROOT / ".work" / "zoo", help="where the models are kept")
    return parser.parse_args()


def report_engines(options: argparse.Namespace) -> bool:
    print(f"SmolLM2-135M: a prompt of {PROMPT} tokens, then {STEPS} single tokens.\n")
    print(
        "| Weights | Threads | Engine | Prefill, tokens/s | Decode, tokens/s | Decode's share of "
        "memory bandwidth | Error of logits |\n|--|--:|--|--:|--:|--:|--:|"
    )
    right = True
    for precision in options.precision:
        model = exported(options.zoo.resolve(), precision)
        with tempfile.TemporaryDirectory() as folder:
            compiled = Path(folder, "model.ingot")
            flags = ["--require-codegen", "--state", "past_key_values.*=present.*"]
            subprocess.run([options.ingot, "compile", model, "-o", compiled, *flags], check=True)
            engines = {INGOT: ("ingot", compiled), ONNX_RUNTIME: ("onnxruntime", model)}
            if precision == "int4":
                engines[FLOAT_ACTIVATIONS] = ("onnxruntime", with_float_activations(model))
            if not options.no_openvino:
                engines[OPENVINO] = ("openvino", model)
            for threads in options.threads:
                figures = compete(engines, threads, options.rounds)
                right &= report(precision, model, threads, figures)
    print()
    return right


def main() -> int:
    options, faults = parse_options(), []
    if options.only != "drafts" and not report_engines(options):
        faults.append("Ingot's logits are wrong")
    if options.only != "engines" and not report_drafts(
        options.zoo.resolve(), options.precision, options.threads, options.rounds
    ):
        faults.append("drafting changed a token")
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (EngineError, subprocess.CalledProcessError) as error:
        sys.exit(f"an engine failed: {error}")
