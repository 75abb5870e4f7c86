"""Published libraries that use ONNX Runtime, run unmodified on it and on Ingot's stand-ins."""

import fcntl
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.measure import ROOT, TELEMETRY_OFF
from bench.prepare import export_python

ENVIRONMENT = ROOT / ".work" / "libraries-env"
MODELS = ROOT / ".work" / "libraries"

# For each program of programs.py, the relative RMS error that its result may have.
TOLERANCES = {
    "fastembed": 1e-4,
    "fastembed_parallel": 1e-4,
    "sentence_transformers": 1e-4,
    "optimum_gpt2": 0,
    "optimum_gpt2_bound": 0,
    "optimum_t5": 0,
    "rapidocr": 1e-4,
    "nudenet": 1e-4,
    # Of the spectrum. The vocoder reads the phases of rounding noise, so ONNX Runtime's own moves
    # by 0.015 when the voice moves by 1e-6. A wrong sign of the phase pi moves it by 0.3.
    "kokoro": 0.1,
    "sherpa_synthesis": 1e-3,
    "sherpa_detection": 0,
}


@dataclass(frozen=True)
class Outcome:
    result: np.ndarray
    seconds: list[float]  # of each call after the first


def libraries_python() -> Path:
    """An interpreter with the libraries. It shares the exporters' PyTorch."""
    python, finished = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "installed"
    ENVIRONMENT.mkdir(parents=True, exist_ok=True)
    with (ENVIRONMENT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests run side by side
        if finished.exists():
            return python
        make = ["-m", "venv", "--system-site-packages", str(ENVIRONMENT)]
        subprocess.run([export_python(), *make], check=True)
        install = ["--python", str(python), "install", "--quiet", "--group", "libraries"]
        subprocess.run([sys.executable, "-m", "pip", *install], cwd=ROOT, check=True)
        finished.touch()
    return python


def run(name: str, cache: Path | None, calls: int = 0) -> Outcome:
    """On Ingot with this cache, or without one on ONNX Runtime, which must come first."""
    python = str(libraries_python())
    variables = TELEMETRY_OFF | {
        "PYTHONPATH": str(ROOT / "python"),
        "PYTHONWARNINGS": "error:ONNX Runtime runs the model",
        "INGOT_CACHE_DIR": str(cache),
        "OMP_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
    }
    launcher = [python, "-m", "ingot.stand_in"] if cache else []
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        program = [
            python,
            str(Path(__file__).with_name("programs.py")),
            name,
            str(MODELS),
            str(calls),
            str(report),
        ]
        subprocess.run([*launcher, *program], cwd=ROOT, env=os.environ | variables, check=True)
        result, seconds = json.loads(report.read_text())
    if cache and not any(cache.glob("ingot-cache-*")):
        raise RuntimeError(f"{name} did not use Ingot")
    return Outcome(np.array(result, np.float64), seconds)


def relative_error(ours: Outcome, theirs: Outcome) -> float:
    if ours.result.shape != theirs.result.shape:
        return np.inf
    return float(np.linalg.norm(ours.result - theirs.result) / np.linalg.norm(theirs.result))
