"""Writes FOLDER/NAME.onnx and, for each set of inputs, FOLDER/NAME.CASE.npz."""

import argparse
from pathlib import Path

import numpy as np
import torch

from bench.zoo import general, main

BUILDERS = main.BUILDERS | general.BUILDERS


def build(folder: Path, name: str) -> None:
    torch.manual_seed(0)
    unfinished = folder / f"{name}.unfinished.onnx"
    for case, feeds in BUILDERS[name](unfinished).items():
        np.savez(folder / f"{name}.{case}.npz", allow_pickle=False, **feeds)
    unfinished.replace(folder / f"{name}.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.zoo", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=BUILDERS, metavar="NAME")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for model in options.names:
        build(options.folder, model)
        print("built", model, flush=True)
