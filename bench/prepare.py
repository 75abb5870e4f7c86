"""Exports, downloads or quantises the models that are missing, and compiles them."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

from bench.measure import ROOT, TELEMETRY_OFF, EngineError
from bench.results import Compilation
from bench.zoo import SAMPLED, SUITES, float_original

EXPORT_ENVIRONMENT = ROOT / ".work" / "export-env"
# onnxscript and PyTorch must be of one generation, or the newer exporter fails.
CONDA_PACKAGES = ["python=3.11", "pytorch-cpu<2.11", "timm", "transformers", "onnx", "onnxscript"]
PIP_PACKAGES = ["torch<2.11", "timm", "transformers", "onnx", "onnxscript"]


def export_python() -> Path:
    """The interpreter of an environment with PyTorch, which nothing else in the project needs."""
    python = EXPORT_ENVIRONMENT / "bin" / "python"
    if python.exists():
        return python
    print(f"Installing PyTorch into {EXPORT_ENVIRONMENT}", file=sys.stderr)
    commands: list[list[str | Path]]
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        commands = [[*create, "--prefix", EXPORT_ENVIRONMENT, *CONDA_PACKAGES]]
    else:
        commands = [
            [sys.executable, "-m", "venv", EXPORT_ENVIRONMENT],
            [python, "-m", "pip", "install", "--quiet", *PIP_PACKAGES],
        ]
    try:
        for command in commands:
            subprocess.run(command, stdout=sys.stderr, check=True)
    except BaseException:
        shutil.rmtree(EXPORT_ENVIRONMENT, ignore_errors=True)  # or it would pass for complete
        raise
    return python


def export_missing(zoo: Path, names: list[str], with_samples: bool = False) -> None:
    def absent(models: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(models) if not (zoo / f"{name}.onnx").exists()]

    def run(python: str | Path, module: str, *models: str, **environment: str) -> None:
        subprocess.run(
            [python, "-m", module, zoo, *models],
            cwd=ROOT,
            env=os.environ | TELEMETRY_OFF | environment,
            stdout=sys.stderr,
            check=True,
        )

    originals = [float_original(name) or name for name in names]
    if trained := absent(name for name in originals + names if name in SUITES["trained"]):
        run(sys.executable, "bench.trained", *trained)
    if seeded := absent(originals):
        run(export_python(), "bench.zoo", *seeded, HF_HUB_OFFLINE="1")
    for name in absent(names):
        run(sys.executable, "bench.quantise", name)
    for name in names if with_samples else []:
        if name in SAMPLED and not (zoo / f"{name}.samples").exists():
            run(sys.executable, "bench.samples", name)


@dataclass(frozen=True)
class Build:
    """A way to compile a model."""

    ingot: Path
    flags: tuple[str, ...] = ("--require-codegen",)
    environment: dict[str, str] = field(default_factory=dict)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compile_model(engine: str, build: Build, model: Path, output: Path) -> Compilation:
    """Compiles twice: with an empty cache, and with what that left in it."""

    def seconds_with(cache: str) -> tuple[float, float]:
        start, cpu_start = perf_counter(), children_cpu_seconds()
        done = subprocess.run(
            [build.ingot, "compile", model, "-o", output, *build.flags],
            env=os.environ | build.environment | {"INGOT_CACHE_DIR": cache},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise EngineError(f"compiling for {engine} failed: {done.stderr.strip()}")
        return perf_counter() - start, children_cpu_seconds() - cpu_start

    with tempfile.TemporaryDirectory() as cache:
        (cold, cold_cpu), (warm, _) = seconds_with(cache), seconds_with(cache)
    return Compilation(model.stem, engine, cold, cold_cpu, warm, output.stat().st_size)
