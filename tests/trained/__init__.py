"""Trained models for the full tests, downloaded or exported into .work/ on first use."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bench.measure import TELEMETRY_OFF
from bench.prepare import export_python
from support.environments import optimum_python

FOLDER = Path(__file__).parents[2] / ".work" / "trained"


def downloaded(repository, file):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file, local_dir=FOLDER / repository))


def made_once(name, make):
    """`make` writes the file, which gets its name only when complete."""
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            make(Path(folder) / name)
            (Path(folder) / name).rename(path)
    return path


def exported(name):
    script = Path(__file__).with_name("export.py")
    return made_once(
        f"{name}.onnx",
        lambda path: subprocess.run([export_python(), script, name, path], check=True),
    )


def optimum_export(repository, task):
    """The folder that Optimum writes."""

    def export(path):
        python = optimum_python()
        command = [python, "-m", "optimum.exporters.onnx", "--model", repository, "--task", task]
        subprocess.run([*command, path], env=os.environ | TELEMETRY_OFF, check=True)

    return made_once(f"optimum-{repository.split('/')[1]}", export)


def from_wheel(package, member, name):
    def take_from_wheel(path):
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*download, "--dest", path.parent, package], check=True)
        with zipfile.ZipFile(next(path.parent.glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read(member))

    return made_once(name, take_from_wheel)


def silero_vad():
    return from_wheel("silero-vad", "silero_vad/data/silero_vad.onnx", "silero_vad.onnx")


def ddddocr():
    """The model that its `DdddOcr()` uses unless it is asked for another."""
    return from_wheel("ddddocr", "ddddocr/common_old.onnx", "ddddocr.onnx")


def older_onnx_tests():
    """Recent releases of the `onnx` package no longer have the models converted from PyTorch."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "onnx==1.18.0"]
    package = made_once(
        "onnx-1.18", lambda path: subprocess.run([*install, "--target", path], check=True)
    )
    return package / "onnx/backend/test/data"
