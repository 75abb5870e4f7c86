"""Pooling against NumPy. Images enter with their channels last, unless a test says otherwise."""

import itertools

import numpy as np
import pytest

from support import check, make_model, node, steps
from support.kernels import check_build, every_build

WINDOWS = {
    1: [
        ("MaxPool", {"kernel_shape": [3], "dilations": [2], "pads": [2, 1]}),
        ("AveragePool", {"kernel_shape": [4], "strides": [3], "pads": [1, 1], "ceil_mode": 1}),
        ("MaxPool", {"kernel_shape": [23], "strides": [2], "pads": [11, 11]}),
    ],
    2: [
        ("MaxPool", {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ("AveragePool", {"kernel_shape": [2, 3], "pads": [1, 0, 0, 2], "dilations": [2, 1]}),
        (
            "AveragePool",
            {
                "kernel_shape": [3, 3],
                "strides": [2, 2],
                "pads": [1, 1, 1, 1],
                "ceil_mode": 1,
                "count_include_pad": 1,
            },
        ),
    ],
    3: [("LpPool", {"kernel_shape": [2, 1, 3], "strides": [1, 2, 2], "pads": [1, 0, 1, 0, 0, 1]})],
}
SIZES = {1: [(5,), (70,)], 2: [(3, 4), (20, 37)], 3: [(2, 3, 4), (3, 5, 36)]}


def pooled(op, x, kernel_shape, pads, ceil_mode=0, count_include_pad=0, **spacing):
    rank = len(kernel_shape)
    axes = []
    for i, size in enumerate(x.shape[1:-1]):
        stride, dilation = (spacing.get(key, [1] * rank)[i] for key in ("strides", "dilations"))
        end = size + pads[i + rank]
        room = end + pads[i] - (kernel_shape[i] - 1) * dilation - 1
        count = (-(-room // stride) if ceil_mode else room // stride) + 1
        starts = [s for s in np.arange(count) * stride - pads[i] if s < size or not ceil_mode]
        taps = [s + np.arange(kernel_shape[i]) * dilation for s in starts]
        axes.append([(t[(t >= 0) & (t < size)], (t < end).sum()) for t in taps])
    y = np.empty((len(x), *map(len, axes), x.shape[-1]), x.dtype)
    over = tuple(range(1, rank + 1))
    for position in itertools.product(*(range(len(axis)) for axis in axes)):
        inside, padded = zip(
            *(axis[p] for axis, p in zip(axes, position, strict=True)), strict=True
        )
        window = x[(slice(None), *np.ix_(*inside))].astype(np.float64)
        out = y[(slice(None), *position)]
        if op == "MaxPool":
            out[...] = window.max(over)
        elif op == "LpPool":
            out[...] = np.sqrt((window**2).sum(over))
        else:
            out[...] = window.sum(over) / np.prod(
                padded if count_include_pad else [*map(len, inside)]
            )
    return y


def pooling_model(windows, rank, channels, dtype):
    nodes = [node("Transpose", "x", "first", perm=[0, rank + 1, *range(1, rank + 1)])]
    for i, (op, attributes) in enumerate(windows):
        nodes.append(node(op, "first", f"p{i}", **attributes))
        nodes.append(node("Transpose", f"p{i}", f"y{i}", perm=[0, *range(2, rank + 2), 1]))
    shape = ["n", *"abc"[:rank], channels]
    return make_model(
        nodes, {"x": (dtype, shape)}, [f"y{i}" for i in range(len(windows))], opset=22
    )


def cases(windows, shapes, dtype):
    rng = np.random.default_rng(0)
    for shape in shapes:
        x = rng.uniform(0 if dtype == np.uint8 else -120, 100, shape).astype(dtype)
        if x.dtype.kind == "f":
            for special in (np.nan, -np.inf):
                x[rng.random(shape) < 0.01] = special
        yield {"x": x}, [pooled(op, x, **attributes) for op, attributes in windows]


@every_build
@pytest.mark.parametrize(("rank", "channels"), [(1, "k"), (2, 307), (2, 3), (3, 32), (3, 1)])
def test_float32(build, rank, channels):
    counts = [1, 3, 7, 16, 48, 100, 515] if channels == "k" else [channels]
    shapes = [(n, *size, c) for n in (0, 2) for size in SIZES[rank] for c in counts]
    model = pooling_model(WINDOWS[rank], rank, channels, np.float32)
    check_build(model, build, cases(WINDOWS[rank], shapes, np.float32), atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 3, 9, 100), (1, 20, 2, 2500)])
def test_planes_are_pooled_where_they_lie(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    windows = [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [2, 31], "pads": [1, 15, 1, 15]},
        {"kernel_shape": [1, 70], "strides": [1, 25], "pads": [0, 3, 0, 9]},
    ]
    pools = itertools.product(["MaxPool", "AveragePool"], windows)
    nodes = [node(op, "x", f"y{i}", **window) for i, (op, window) in enumerate(pools)]
    model = make_model(nodes, {"x": x}, [n.output[0] for n in nodes])
    check(model, {"x": x})
    assert [step["label"] for step in steps(model)] == ["max pool"] * 3 + ["mean pool"] * 3


def test_window_larger_than_its_input():
    """It gives one position if it hangs over by less than a stride, and else none."""
    windows = [
        {"kernel_shape": [taps], "strides": [stride], "pads": [pad, pad], "ceil_mode": ceil}
        for taps, stride, pad, ceil in [(3, 3, 0, 0), (4, 2, 0, 0), (7, 3, 1, 0), (5, 5, 0, 1)]
    ]
    kinds = [("MaxPool", {}), ("LpPool", {}), ("AveragePool", {"count_include_pad": 1})]
    pools = enumerate(itertools.product(kinds, windows))
    nodes = [node(op, "x", f"y{i}", **own, **window) for i, ((op, own), window) in pools]
    model = make_model(nodes, {"x": (np.float32, [1, 2, "n"])}, [n.output[0] for n in nodes])
    rng = np.random.default_rng(0)
    check(model, *({"x": rng.standard_normal((1, 2, n), np.float32)} for n in (1, 2, 3, 4, 9)))


@pytest.mark.parametrize("dtype", [np.float64, np.int8, np.uint8])
def test_other_types(dtype):
    windows = WINDOWS[2] if dtype == np.float64 else WINDOWS[2][:1]
    model = pooling_model(windows, 2, 19, dtype)
    check_build(model, {"codegen": False}, cases(windows, [(2, 9, 8, 19)], dtype), 1e-12, 1e-12)
