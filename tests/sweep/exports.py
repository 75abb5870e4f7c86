"""Runs the exporters, each in an environment of its own. What they write is kept in .work/sweep."""

import fcntl
import os
import subprocess

from bench.prepare import export_python
from support import ROOT
from support.environments import WORK, keras_python, optimum_python

from .batch import folder_of
from .catalogue import EXPORTERS

FOLDER = WORK / "sweep"


SCRIPTS = {
    "torchscript": (export_python, "from_pytorch"),
    "dynamo": (export_python, "from_pytorch"),
    "optimum": (optimum_python, "from_optimum"),
    "tf2onnx": (keras_python, "from_keras"),
}


def exported(exporter, name):
    """The model's folder. If it is missing, one process exports all that this exporter lacks."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not folder_of(FOLDER, exporter, name).exists():
        with (FOLDER / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # against pytest's other workers
            missing = [
                n for n in EXPORTERS[exporter] if not folder_of(FOLDER, exporter, n).exists()
            ]
            if missing:
                python, script = SCRIPTS[exporter]
                subprocess.run(
                    [python(), "-m", f"sweep.{script}", exporter, FOLDER, *missing],
                    cwd=ROOT / "tests",
                    env=os.environ | {"HF_HUB_OFFLINE": "1"},
                    check=True,
                )
    return folder_of(FOLDER, exporter, name)
