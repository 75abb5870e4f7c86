"""Environments in .work for the exporters, whose needs conflict. Each is made on first use."""

import subprocess
import sys

from bench.prepare import export_python

from . import ROOT

WORK = ROOT / ".work"


def environment(name, packages, make):
    """The interpreter of a virtual environment, which the command `make` creates."""
    python, complete = WORK / name / "bin/python", WORK / name / "installed"
    if not complete.exists():
        subprocess.run([*make, "--clear", WORK / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        complete.touch()
    return python


def optimum_python():
    """Optimum needs an older transformers, but can share PyTorch."""
    make = [export_python(), "-m", "venv", "--system-site-packages"]
    return environment("optimum-env", ["optimum-onnx", "onnxruntime"], make)


def keras_python():
    return environment("keras-env", ["tensorflow-cpu", "tf2onnx"], [sys.executable, "-m", "venv"])
