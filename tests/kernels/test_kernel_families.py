"""One small case of every family of kernel, on the caller's own buffers and odd sizes.

This is the sample that runs under the sanitizers.
"""

import ml_dtypes
import numpy as np
import pytest

from support import check, make_model, node, steps

F = np.float32
random = np.random.default_rng(3)


def normal(*shape):
    return (random.standard_normal(shape) / 4).astype(F)


def small(dtype, *shape):
    return random.integers(0, 16, shape).astype(dtype)


def on_last_channels(op, inputs="", **attributes):
    return [
        node("Transpose", "x", "first", perm=[0, 3, 1, 2]),
        node(op, f"first {inputs}", "result", **attributes),
        node("Transpose", "result", "y", perm=[0, 2, 3, 1]),
    ]


SAME = {"pads": [1] * 4}
PRODUCT = node("MatMul", "x w", "y")
# Part of the step's label, then the nodes, the input and the weights.
FAMILIES = {
    "tanh": ([node("Tanh", "x", "t"), node("Transpose", "t", "y")], normal(19, 37), {}),
    "exp": ([node("Softmax", "x", "y")], normal(5, 37), {}),
    "matmul": ([PRODUCT], normal(15, 37), {"w": normal(37, 21)}),
    "conv 2x3": (
        on_last_channels("Conv", "w", strides=[2, 1], **SAME),
        normal(1, 7, 9, 5),
        {"w": normal(19, 5, 2, 3)},
    ),
    "winograd": (
        on_last_channels("Conv", "w", **SAME),
        normal(1, 19, 21, 35),
        {"w": normal(37, 35, 3, 3)},
    ),
    "depthwise": (
        on_last_channels("Conv", "w", group=19, **SAME),
        normal(1, 5, 7, 19),
        {"w": normal(19, 1, 3, 3)},
    ),
    "max pool": (on_last_channels("MaxPool", kernel_shape=[3, 3], **SAME), normal(1, 5, 7, 19), {}),
    "attention": ([node("Attention", "x x x", "y")], normal(1, 3, 21, 13), {}),
    "gru": (
        [node("GRU", "x w r", "y", hidden_size=7)],
        normal(3, 2, 5),
        {"w": normal(1, 21, 5), "r": normal(1, 21, 7)},
    ),
    "int8": (
        [node("MatMulInteger", "x w", "y")],
        small(np.uint8, 7, 37),
        {"w": small(np.int8, 37, 21)},
    ),
    "int4 weights": (
        [node("DequantizeLinear", "codes scale", "w"), PRODUCT],
        normal(3, 264),
        {"codes": (small(np.int8, 264, 261) - 8).astype(ml_dtypes.int4), "scale": abs(normal(261))},
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family):
    nodes, x, weights = FAMILIES[family]
    model = make_model(nodes, {"x": x}, "y", weights, opset=23)
    check(model, {"x": x}, atol=2e-4)
    assert any(family in step["label"].lower() for step in steps(model))
