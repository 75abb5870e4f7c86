"""Malformed quantisation parameters, in the model or in what is fed."""

import numpy as np
import pytest

import ingot
from support import assert_close, make_model, node, reference, session
from support.quantized import MICROSOFT, f32, i8, i32, integers, u8


def ones(dtype, *shape):
    return np.ones(shape, dtype)


ONE = f32(1)
QLINEAR = {"x_scale": ONE, "x_zero": u8(1), "w": None, "w_scale": ones(f32, 5)}
QLINEAR |= {"w_zero": ones(i8, 5), "y_scale": f32(900), "y_zero": u8(9)}
FILTERS = integers(i8, 5, 2, 3) // 2
MATRIX = integers(i8, 4, 5) // 2
# A valid node of each kind: its inputs, of which the first is fed, and its attributes.
VALID = {
    "QuantizeLinear": ({"x": ones(f32, 3, 4), "scale": ones(f32, 4), "zero": ones(u8, 4)}, {}),
    "DequantizeLinear": (
        {"x": ones(i8, 3, 4), "scale": ones(f32, 3, 2), "zero": ones(i8, 3, 2)},
        {"block_size": 2},
    ),
    "MatMulInteger": (
        {"x": integers(u8, 3, 4), "w": MATRIX, "x_zero": u8(1), "w_zero": ones(i8, 5)},
        {},
    ),
    "ConvInteger": ({"x": ones(u8, 1, 2, 6), "w": FILTERS, "x_zero": u8(3), "w_zero": i8(1)}, {}),
    "QLinearMatMul": ({"x": integers(u8, 3, 4), **QLINEAR, "w": MATRIX}, {}),
    "QLinearConv": ({"x": ones(u8, 1, 2, 6), **QLINEAR, "w": FILTERS, "bias": ones(i32, 5)}, {}),
    "MatMulNBits": (
        {
            "x": ones(f32, 2, 64),
            "w": integers(u8, 3, 2, 16),
            "scales": ones(f32, 6),
            "zeros": ones(u8, 3),
        },
        {"domain": "com.microsoft", "K": 64, "N": 3, "bits": 4, "block_size": 32},
    ),
}

WRONG_SIZES = [
    ("QuantizeLinear", {"scale": ones(f32, 3), "zero": ones(u8, 3)}, "has 3 elements.* 1 or 4"),
    ("QuantizeLinear", {"zero": ones(u8, 1)}, "scale has 4 elements and the zero point 1"),
    ("DequantizeLinear", {"scale": ones(f32, 3, 4), "zero": ones(i8, 3, 4)}, "4, but needs 2"),
    ("DequantizeLinear", {"zero": ones(i8, 2, 3)}, "axis 0 of the zero point has size 2"),
    ("MatMulInteger", {"w_zero": ones(i8, 4)}, "weights' zero point has 4 elements.* 1 or 5"),
    ("QLinearMatMul", {"w_scale": ones(f32, 4)}, "weights' scale has 4 elements.* 1 or 5"),
    ("QLinearConv", {"w_zero": ones(i8, 2)}, "weights' zero point has 2 elements.* 1 or 5"),
    ("QLinearConv", {"bias": ones(i32, 4)}, "length of the bias"),
    ("MatMulNBits", {"w": ones(u8, 3, 2, 8)}, "weights have 48 elements.* 3 rows of 32"),
    ("MatMulNBits", {"scales": ones(f32, 3)}, "scales have 3 elements.* 3 rows of 2"),
    ("MatMulNBits", {"zeros": ones(u8, 6)}, "zero points have 6 elements.* 3 rows of 1"),
]
WRONG_OTHERWISE = [
    ("QuantizeLinear", {"scale": ones(i8, 4)}, "the scale"),
    ("QuantizeLinear", {"scale": ones(f32, 2, 2)}, "the scale"),
    ("QuantizeLinear", {"zero": ones(f32, 4)}, "float32 is not a type to quantise to"),
    ("QuantizeLinear", {"axis": 2}, "axis"),
    ("DequantizeLinear", {"scale": ones(i32, 3, 2)}, "the scale"),
    ("DequantizeLinear", {"zero": ones(u8, 3, 2)}, "zero point is uint8, but must be int8"),
    ("DequantizeLinear", {"block_size": -2}, "'block_size' is -2"),
    ("MatMulInteger", {"x_zero": i8(1)}, "zero point is int8, but must be uint8"),
    ("MatMulInteger", {"x_zero": ones(u8, 4)}, "input's zero point has 4 elements.* 1 or 3"),
    ("MatMulInteger", {"w_zero": ones(i8, 4, 5)}, "size 4 along the inner axis"),
    ("MatMulInteger", {"w": ones(i32, 4, 5)}, "int32, but must have 8 bits"),
    ("ConvInteger", {"x_zero": ones(u8, 2)}, "input's zero point must have one element"),
    ("ConvInteger", {"w_zero": ones(i8, 5, 2, 3)}, "the weights' zero point"),
    ("QLinearMatMul", {"x_scale": i32(1)}, "the input's scale"),
    ("QLinearMatMul", {"y_zero": ONE}, "output's zero point is float32"),
    ("QLinearConv", {"y_scale": ones(f32, 5)}, "one scale and one zero point"),
    ("QLinearConv", {"bias": ones(f32, 5)}, "bias is float32, but must be int32"),
    ("MatMulNBits", {"bits": 3}, "'bits' is 3"),
    ("MatMulNBits", {"block_size": 24}, "'block_size' is 24"),
    ("MatMulNBits", {"block_size": 0}, "'block_size' is 0"),
    ("MatMulNBits", {"block_size": 2**30}, "weights have 96 elements"),
    ("MatMulNBits", {"N": -3}, "'N' is -3"),
    ("MatMulNBits", {"K": 60}, "cannot be multiplied"),
    ("MatMulNBits", {"accuracy_level": 5}, "'accuracy_level' is 5"),
    ("MatMulNBits", {"w": ones(i8, 3, 2, 16)}, "must be packed in uint8"),
    ("MatMulNBits", {"scales": ones(u8, 6)}, "the scales"),
    ("MatMulNBits", {"zeros": ones(i32, 6)}, "the zero points"),
]


def model_of(op, changes, fed=()):
    """The inputs that are `fed` have open sizes."""
    tensors, attributes = VALID[op]
    attributes = attributes | {k: v for k, v in changes.items() if k not in tensors}
    tensors = {k: changes.get(k, v) for k, v in tensors.items()}
    inputs = {k: (tensors[k].dtype, [f"{k}{i}" for i in range(tensors[k].ndim)]) for k in fed}
    constants = {k: v for k, v in tensors.items() if k != "x" and k not in fed}
    nodes = [node(op, list(tensors), "y", name="layer", **attributes)]
    return make_model(nodes, {"x": tensors["x"], **inputs}, "y", constants, domains=MICROSOFT)


@pytest.mark.parametrize("op", VALID)
def test_the_unchanged_nodes_are_valid(op):
    model, feeds = model_of(op, {}), {"x": VALID[op][0]["x"]}
    assert_close(session(model, codegen=False).run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize(("op", "changes", "message"), WRONG_SIZES + WRONG_OTHERWISE)
def test_in_the_model(op, changes, message):
    refusals = (ingot.InvalidModelError, ingot.UnsupportedError)
    with pytest.raises(refusals, match=f"(?s){op} node 'layer'.*{message}"):
        session(model_of(op, changes), codegen=False)


@pytest.mark.parametrize("codegen", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize(("op", "changes", "message"), WRONG_SIZES)
def test_in_the_feeds_and_the_session_goes_on(op, changes, message, codegen):
    model = model_of(op, {}, fed=changes)
    compiled = session(model, codegen)
    feeds = {name: VALID[op][0][name] for name in ["x", *changes]}
    expected = reference(model, feeds)
    assert_close(compiled.run(None, feeds), expected)
    with pytest.raises(ingot.InputError, match=f"(?s){op} node 'layer'.*{message}"):
        compiled.run(None, feeds | changes)
    name = next(iter(changes))
    with pytest.raises(ingot.InputError, match=f"'{name}'"):
        compiled.run(None, feeds | {name: feeds[name].astype(np.complex64)})
    assert_close(compiled.run(None, feeds), expected)
