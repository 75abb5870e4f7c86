"""How each kept file was made, and what NumPy says it must answer."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import ingot
from support import ROOT, make_graph, make_model, node

F = np.float32


def wave(*shape, phase=0):
    """Unlike random numbers, these are the same under every NumPy."""
    return np.sin(np.arange(np.prod(shape)) ** 1.5 + phase).reshape(shape).astype(F)


FILTERS, WEIGHTS, TABLE = wave(5, 2, 3, 3), wave(30, 7) / 8, wave(7, 3)


def network():
    """Heavy kernels, loops, a sort, a branch, an open size and one that depends on data."""
    branches = {
        f"{side}_branch": make_graph([node(op, "rows", side)], {}, {side: (F, None)})
        for side, op in [("then", "Neg"), ("else", "Tanh")]
    }
    nodes = [
        node("Conv", "image filters", "features", pads=[1] * 4),
        node("Relu", "features", "positive"),
        node("MaxPool", "positive", "pooled", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", "pooled", "flat"),
        node("MatMul", "flat weights", "scores"),
        node("Softmax", "scores", "chances"),
        node("TopK", "scores two", "best places"),
        node("Gather", "table places", "rows"),
        node("If", "negate", "chosen", **branches),
        node("NonZero", "places", "found"),
    ]
    inputs = {"image": (F, ["batch", 2, 4, 6]), "negate": np.array(True)}
    constants = {"filters": FILTERS, "weights": WEIGHTS, "table": TABLE, "two": np.array([2])}
    return make_model(nodes, inputs, "chances chosen found", constants)


def network_runs():
    for batch, negate in [(1, True), (9, False)]:
        image = wave(batch, 2, 4, 6, phase=batch)
        padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = sliding_window_view(padded, (3, 3), (2, 3))
        positive = np.einsum("ncyxij,ocij->noyx", windows, FILTERS).clip(0)
        scores = positive.reshape(batch, 5, 2, 2, 3, 2).max((3, 5)).reshape(batch, -1) @ WEIGHTS
        places = np.argsort(-scores)[:, :2]
        chances = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
        chosen = -TABLE[places] if negate else np.tanh(TABLE[places])
        yield (
            {"image": image, "negate": np.array(negate)},
            [chances, chosen, np.array(places.nonzero())],
        )


def make_with_operators(path):
    nodes = [
        node("Lookup", "codes", "values", domain="example", knots=[0.0, 4.0, -2.0]),
        node("SoftClip", "values limit", "y", domain="example"),
    ]
    inputs = {"codes": (np.uint8, ["n", 4])}
    model = make_model(nodes, inputs, "y", {"limit": F(3)}, domains={"example": 1})
    with tempfile.TemporaryDirectory() as folder:
        libraries = [Path(folder, name) for name in ("lookup", "soft_clip")]
        for library in libraries:
            source = f"examples/operators/{library.name}.c"
            flags = [
                "-O2",
                "-shared",
                "-fPIC",
                "-s",
                "-fno-ident",
                "-Wl,--build-id=none",
                "-Iinclude",
            ]
            subprocess.run(["cc", *flags, source, "-lm", "-o", library], cwd=ROOT, check=True)
        ingot.compile(model, path, ops=libraries, no_codegen=True)


def operator_runs():
    codes = np.arange(256, dtype=np.uint8).reshape(-1, 4)
    values = np.interp(codes, [0, 127.5, 255], [0, 4, -2])
    yield {"codes": codes}, [(values / (1 + abs(values / 3))).astype(F)]


def with_state():
    """One state of fixed size, and one that grows."""
    nodes = [
        node("Add", "total x", "new_total"),
        node("Concat", "past x", "present", axis=0),
        node("MatMul", "present table", "products"),
        node("Neg", "new_total", "debt"),
    ]
    row, rows = (F, [1, 7]), (F, ["length", 7])
    outputs = {"products": None, "debt": row, "new_total": row, "present": (F, [None, 7])}
    return make_model(nodes, {"x": row, "total": row, "past": rows}, outputs, {"table": TABLE})


def state_runs():
    rows = wave(5, 7)
    for end in range(1, 6):
        yield {"x": rows[end - 1 : end]}, [rows[:end] @ TABLE, -rows[:end].sum(0, keepdims=True)]


class Kept(NamedTuple):
    make: Callable
    runs: Callable  # gives the inputs and outputs of one session's runs, in order
    has_code: bool  # for x86-64


KEPT = {
    "1-built-in.ingot": Kept(
        lambda path: ingot.compile(network(), path, no_codegen=True), network_runs, False
    ),
    "1-generated.ingot": Kept(
        lambda path: ingot.compile(network(), path, target="x86-64", require_codegen=True),
        network_runs,
        True,
    ),
    "1-custom.ingot": Kept(make_with_operators, operator_runs, True),
    "1-state.ingot": Kept(
        lambda path: ingot.compile(
            with_state(), path, state={"total": "new_total", "past": "present"}, no_codegen=True
        ),
        state_runs,
        False,
    ),
}
