"""Checks Ingot's answers, then times it beside ONNX Runtime and OpenVINO.

Prints Markdown tables. The status is 1 if Ingot fails on a case or gives a wrong answer.
"""

import argparse
import dataclasses
import json
import os
import platform
import re
import shlex
import sys
import tempfile
from pathlib import Path

from bench import report
from bench.measure import ROOT, Effort, EngineError, float_answer, measure
from bench.prepare import Build, compile_model, export_missing
from bench.results import (
    BUDGET,
    FAST,
    INGOT,
    INGOT_FLOAT,
    NO_CC,
    NO_CODEGEN,
    ONNX_RUNTIME,
    ONNX_RUNTIME_EXACT,
    OPENVINO,
    OPENVINO_FLOAT32,
    OTHER_BUILD,
    PEERS,
    Results,
    Row,
)
from bench.zoo import SUITES, float_original

THOROUGH = Effort(starts=3, rounds=9, round_seconds=0.2)
QUICK = Effort(starts=1, rounds=3, round_seconds=0.05)
MAX_ERROR_RATIO = 1.1  # of a quantised case, to the faster peer
MAX_OVERSPENDING = 1.2  # of an error budget, on a case that calibration has not seen


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        default=["main", "quantised", "trained"],
        metavar="NAME",
        help="a suite (main, general, quantised, trained), a model (minilm), its quantised form "
        "(minilm_dynamic, resnet50_qdq) or a case (minilm.s16); default: main quantised trained",
    )
    add("--threads", type=thread_counts, default=[1, 2], metavar="N,N", help="default: 1,2")
    add("--quick", action="store_true", help="a few short rounds")
    add(
        "--max-error",
        type=float,
        metavar="E",
        help="also time this error budget, on the models that have a folder NAME.samples",
    )
    add("--no-cc", action="store_true", help="also time what is compiled without a C compiler")
    add("--no-codegen", action="store_true", help="also time the built-in kernels alone")
    add("--no-openvino", action="store_true", help="compare with ONNX Runtime only")
    add("--json", type=Path, metavar="FILE", help="write every figure here")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups here")
    add("--ingot", type=Path, default=ROOT / "build" / "ingot", help="the command to compile with")
    add("--against", type=Path, metavar="INGOT", help="also time what this other command compiles")
    add(
        "--zoo",
        type=Path,
        default=ROOT / ".work" / "zoo",
        help="the folder of NAME.onnx and NAME.CASE.npz, which may hold models of your own",
    )
    options = parser.parse_args()
    options.zoo = options.zoo.resolve()
    options.names = [each for name in options.names for each in SUITES.get(name, [name])]
    options.models = list(dict.fromkeys(name.split(".")[0] for name in options.names))

    known = [model for suite in SUITES.values() for model in suite]
    for model in options.models:
        source = float_original(model) or model
        if source not in known and not (options.zoo / f"{source}.onnx").exists():
            parser.error(f"no model '{model}'; choose from {', '.join([*SUITES, *known])}")
    if not options.ingot.is_file():
        parser.error(f"{options.ingot} does not exist; run `make` or pass --ingot")
    if options.against and not options.against.is_file():
        parser.error(f"{options.against} does not exist; give --against a built `ingot` command")
    return options


def thread_counts(text: str) -> list[int]:
    counts = sorted({int(count) for count in text.split(",")})
    if counts[0] < 1:
        raise ValueError(text)
    return counts


def describe_machine() -> str:
    found = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return f"{found[1] if found else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def run_case(
    inputs: Path, label: str, files: dict[str, Path], options: argparse.Namespace, results: Results
) -> None:
    bits: dict[str, set[bytes]] = {engine: set() for engine in files if engine not in PEERS}
    original = float_original(inputs.name.split(".")[0])
    unquantised = float_answer(options.zoo / f"{original}.onnx", inputs) if original else None
    effort = QUICK if options.quick else THOROUGH
    for threads in options.threads:
        engines, answers = measure(files, inputs, threads, effort, unquantised)
        row = Row(label, threads, engines)
        results.rows.append(row)
        results.failures += [
            f"{name} on {label}, threads={threads}: {m.problem}"
            for name, m in engines.items()
            if m.problem and name not in PEERS
        ]
        if (ratio := row.error_ratio()) is not None and not ratio <= MAX_ERROR_RATIO:
            results.failures.append(
                f"{INGOT} on {label}, threads={threads}: {ratio:.2f} times the faster peer's error"
            )
        error = engines[BUDGET].error if BUDGET in engines else None
        if error is not None and error > MAX_OVERSPENDING * options.max_error:
            results.failures.append(f"{BUDGET} on {label}: its relative error is {error:.2g}")
        for engine in bits.keys() & answers.keys():
            bits[engine].add(b"".join(y.tobytes() for y in answers[engine]))
        speedup = report.cell(row.speedup(), report.ratio)
        print(f"{label}, threads={threads}: {speedup}", file=sys.stderr)
    results.failures += [
        f"{engine} on {label}: the bits depend on the number of threads"
        for engine, seen in bits.items()
        if len(seen) > 1
    ]


def builds_of(model: str, options: argparse.Namespace) -> dict[str, Build]:
    builds = {INGOT: Build(options.ingot)}
    if not float_original(model):
        builds[FAST] = Build(options.ingot, ("--require-codegen", "--precision", "fast"))
    if options.max_error is not None and (samples := options.zoo / f"{model}.samples").is_dir():
        budget = ("--max-error", str(options.max_error), "--samples", str(samples))
        builds[BUDGET] = Build(options.ingot, ("--require-codegen", *budget))
    if options.no_cc:
        compiler = {"CC": "/nonexistent", f"CC_{platform.machine()}": "/nonexistent"}
        builds[NO_CC] = Build(options.ingot, (), compiler)
    if options.no_codegen:
        builds[NO_CODEGEN] = Build(options.ingot, ("--no-codegen",))
    if options.against:
        builds[OTHER_BUILD] = Build(options.against)
    return builds


def run_model(model: str, folder: Path, options: argparse.Namespace, results: Results) -> None:
    onnx = options.zoo / f"{model}.onnx"
    cases = sorted(options.zoo.glob(f"{model}.*.npz"), key=lambda p: (len(p.name), p.name))
    chosen = [case for case in cases if model in options.names or case.stem in options.names]
    if not chosen:
        raise EngineError(f"no such case; {options.zoo} has {[case.stem for case in cases]}")

    files: dict[str, Path] = {}
    for engine, build in builds_of(model, options).items():
        files[engine] = folder / f"{len(files)}.ingot"
        results.compilations.append(compile_model(engine, build, onnx, files[engine]))
    files[ONNX_RUNTIME] = onnx
    if not options.no_openvino:
        files |= {OPENVINO: onnx, OPENVINO_FLOAT32: onnx}
    if original := float_original(model):
        files |= {ONNX_RUNTIME_EXACT: onnx, INGOT_FLOAT: folder / "float.ingot"}
        source = options.zoo / f"{original}.onnx"
        compile_model(INGOT_FLOAT, Build(options.ingot), source, files[INGOT_FLOAT])
    for inputs in chosen:
        run_case(inputs, inputs.stem if len(cases) > 1 else model, files, options, results)


def main() -> int:
    options = parse_options()
    export_missing(options.zoo, options.models, options.max_error is not None)
    results = Results(shlex.join(["python", "-m", "bench", *sys.argv[1:]]), describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            try:
                run_model(model, Path(folder), options, results)
            except EngineError as error:
                results.failures.append(f"{model}: {error}")

    print(report.markdown(results), end="")
    if options.json:
        options.json.write_text(json.dumps(dataclasses.asdict(results), indent=1) + "\n")
    if options.chart and any(not row.quantised for row in results.rows):
        report.chart(results, options.chart)
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
