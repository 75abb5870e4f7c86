"""Kept files that carry custom operators, and what NumPy says they must answer."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import ingot
from support import ROOT, make_model, node

from .kept import F, Kept, wave

FLAGS = ["-O2", "-shared", "-fPIC", "-s", "-fno-ident", "-Wl,--build-id=none", "-Iinclude"]


def compile_with(model, path, *sources, **options):
    with tempfile.TemporaryDirectory() as folder:
        libraries = [Path(folder, Path(source).stem) for source in sources]
        for source, library in zip(sources, libraries, strict=True):
            subprocess.run(["cc", *FLAGS, source, "-lm", "-o", library], cwd=ROOT, check=True)
        ingot.compile(model, path, ops=libraries, **options or {"no_codegen": True})


def make_examples(path):
    nodes = [
        node("Lookup", "codes", "values", domain="example", knots=[0.0, 4.0, -2.0]),
        node("SoftClip", "values limit", "y", domain="example"),
        node("Lookup", "codes", "z", domain="example", knots=[1.0, 256.0]),
    ]
    inputs = {"codes": (np.uint8, ["n", 4])}
    model = make_model(nodes, inputs, "y z", {"limit": F(3)}, domains={"example": 1})
    compile_with(model, path, "examples/operators/lookup.c", "examples/operators/soft_clip.c")


def example_runs():
    codes = np.arange(256, dtype=np.uint8).reshape(-1, 4)
    values = np.interp(codes, [0, 127.5, 255], [0, 4, -2])
    yield {"codes": codes}, [(values / (1 + abs(values / 3))).astype(F), codes + F(1)]


def make_launches(path):
    """Both kinds of launch, every kind of port, a workspace, a node's state, and slices."""
    nodes = [
        node("Reverse", "x", "back", domain="test", format="{t}{i0}{ws0}{#1}"),
        node("Join", ["x", "", "back", "x"], "joined", domain="test"),
        node("Count", "joined", "counted", domain="test", step=3),
        node("Double", "x", "doubled", domain="test"),
        node("Neg", "rows", "negated"),
        node("RowSum", "negated x", "sums notes", domain="test"),
    ]
    inputs = {"x": (F, ["n"]), "rows": (F, ["m", "n"])}
    model = make_model(nodes, inputs, "counted doubled sums", domains={"test": 1})
    compile_with(model, path, "tests/c/libraries/operators.c", "tests/released/patched.c")


def launch_runs():
    for run, length in enumerate([5, 5, 12], 1):
        x, rows = wave(length, phase=run), wave(2001, length)
        counted = np.concatenate([x, x[::-1], x]) + F(3 * run)
        yield {"x": x, "rows": rows}, [counted, 2 * x, np.cumsum(-rows * x, 1)]


def make_sliced(path):
    """Generated loops in the slices of an operator."""
    nodes = [
        node("Neg", "rows", "negated"),
        node("RowSum", "negated x", "sums notes", domain="test"),
        node("ReduceMax", "sums last", "peaks"),
    ]
    inputs = {"x": (F, [20]), "rows": (F, ["m", 20])}
    model = make_model(nodes, inputs, "peaks", {"last": [1]}, domains={"test": 1})
    compile_with(model, path, "tests/c/libraries/operators.c", target="x86-64", compile_loops="all")


def sliced_runs():
    for count in (2001, 3):
        x, rows = wave(20), wave(count, 20)
        yield {"x": x, "rows": rows}, [np.cumsum(-rows * x, 1).max(1, keepdims=True)]


KEPT = {
    "1-sliced.ingot": Kept(make_sliced, sliced_runs, True),
    "1-custom.ingot": Kept(make_examples, example_runs, True),
    "1-launches.ingot": Kept(make_launches, launch_runs, True),
}
