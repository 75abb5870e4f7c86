"""Exports or quantises the models that are missing, and compiles them."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from time import perf_counter

from bench.measure import ROOT, TELEMETRY_OFF, EngineError
from bench.results import Compilation
from bench.zoo import float_original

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


def export_missing(zoo: Path, names: list[str]) -> None:
    def absent(models: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(models) if not (zoo / f"{name}.onnx").exists()]

    if missing := absent(float_original(name) or name for name in names):
        subprocess.run(
            [export_python(), "-m", "bench.zoo", zoo, *missing],
            cwd=ROOT,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            stdout=sys.stderr,
            check=True,
        )
    for name in absent(names):
        subprocess.run(
            [sys.executable, "-m", "bench.quantise", zoo, name],
            cwd=ROOT,
            env=os.environ | TELEMETRY_OFF,
            stdout=sys.stderr,
            check=True,
        )


def compile_model(ingot: Path, model: Path, output: Path, *flags: str) -> Compilation:
    """Compiles twice: with an empty cache, and with what that left in it."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            start = perf_counter()
            done = subprocess.run(
                [ingot, "compile", model, "-o", output, *flags],
                env=os.environ | {"XDG_CACHE_HOME": cache, "INGOT_CACHE_DIR": cache},
                check=False,
            )
            seconds.append(perf_counter() - start)
            if done.returncode:
                raise EngineError(f"compiling ended with status {done.returncode}")
    return Compilation(model.stem, seconds[0], seconds[1], output.stat().st_size)
