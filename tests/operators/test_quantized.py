"""Products of 8-bit integers, and the graphs around them."""

import numpy as np
import pytest

from support import assert_close, make_model, node, reference, session
from support.quantized import Qdq, compile_for, f32, i8, i32, integers, labels, rng, u8


@pytest.mark.parametrize(
    "target",
    [
        "native",
        pytest.param("x86-64-v3", marks=pytest.mark.full),
        pytest.param("x86-64", marks=pytest.mark.full),
    ],
)
def test_matmul_is_exact_on_every_byte(target):
    cases = {  # the types, depth, columns, and whether each column has its own zero point
        "a": (u8, i8, 128, 150, False),
        "b": (i8, u8, 67, 64, True),
        "c": (u8, u8, 3, 1, False),
        "d": (i8, i8, 1200, 70, True),
    }
    nodes, inputs, constants = [], {}, {}
    for y, (left, right, depth, columns, per_column) in cases.items():
        inputs |= {f"x{y}": (left, ["rows", depth]), f"z{y}": (left, [])}
        constants[f"w{y}"] = integers(right, depth, columns)
        constants[f"v{y}"] = integers(right, *[columns] * per_column)
        nodes.append(node("MatMulInteger", f"x{y} w{y} z{y} v{y}", y))
    model = make_model(nodes, inputs, list(cases), constants)
    compiled = compile_for(model, target)
    for rows, zero in [(1, 0), (9, 255), (0, 7), (29, 128), (250, 70)]:
        feeds, expected = {}, []
        for y, (left, _, depth, _, _) in cases.items():
            x = feeds[f"x{y}"] = integers(left, rows, depth)
            z = feeds[f"z{y}"] = np.array(zero + np.iinfo(left).min, left)
            w = constants[f"w{y}"].astype(float) - constants[f"v{y}"]
            expected.append(((x.astype(float) - z) @ w).astype(i32))
        assert_close(compiled.run(None, feeds), expected)


@pytest.mark.parametrize("target", ["native", "x86-64-v3"])
def test_sums_in_16_bits_are_exact_up_to_their_limits_and_beyond(target):
    """Rows are aimed at columns, so that their sums come as near to overflowing as they can."""
    w = np.clip(rng.normal(0, 45, (176, 48)), -128, 127).astype(i8)
    w[:, :4] = [127, -128, 90, -90]
    w[::2, 3] = 90
    nodes = [node("MatMulInteger", "x w", "plain"), node("MatMulInteger", "s w", "centred")]
    inputs = {"x": (u8, ["rows", 176]), "s": (i8, ["rows", 176])}
    compiled = compile_for(make_model(nodes, inputs, "plain centred", {"w": w}), target)
    aimed = np.concatenate([w.T, -w.T.astype(float)])
    for gain in [*np.linspace(0.2, 0.3, 21), 0.5, 1, 2]:
        for share in (0.03, 0.15, 1):  # of the chains, which decides how a tile is multiplied
            a = aimed * gain * (rng.random((96, 11)) < share).repeat(16, 1)
            feeds = {"x": a.clip(0, 255).astype(u8), "s": a.clip(-128, 127).astype(i8)}
            assert_close(compiled.run(None, feeds), [x.astype(i32) @ w for x in feeds.values()])


def test_two_integer_products_meet_in_one_expression():
    """One of them has to be stored as int32, and read by the other's epilogue."""
    nodes = [
        node("MatMulInteger", "x v", "a"),
        node("MatMulInteger", "x w", "b"),
        node("Sub", "a b", "difference"),
        node("MatMulInteger", "x u", "c"),
        node("MatMulInteger", "x t", "d"),
        node("Cast", "c", "wide_c", to=1),
        node("Cast", "d", "wide_d", to=1),
        node("Max", "wide_c wide_d", "larger"),
    ]
    w = {name: integers(i8, 40, 37) for name in "tuvw"}
    x = integers(u8, 27, 40)
    t, u, v, last = (x.astype(i32) @ each for each in w.values())
    model = make_model(nodes, {"x": (u8, ["rows", 40])}, "difference larger", w)
    assert_close(session(model).run(None, {"x": x}), [v - last, np.maximum(u, t).astype(f32)])


CONVOLUTIONS = [
    ((2, 3, 17, 15), (20, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    ((1, 64, 9, 9), (70, 64, 3, 3), {"pads": [1, 0, 2, 1]}),
    ((1, 24, 6, 6), (16, 24, 1, 1), {}),
    ((1, 64, 7, 7), (8, 64, 1, 1), {"strides": [2, 2]}),
    ((2, 34, 30), (10, 17, 3), {"group": 2, "dilations": [4], "pads": [5, 1]}),
    ((1, 2, 4, 5, 6), (5, 2, 2, 3, 2), {"pads": [1] * 6, "dilations": [1, 2, 1]}),
    ((1, 20, 8, 8), (20, 1, 3, 3), {"group": 20, "pads": [1] * 4}),
]


def test_convolutions_are_exact():
    """The oracle is a float64 convolution of the centred values, on the built-in kernel."""
    nodes, plain, feeds, constants, centred = [], [], {}, {}, {}
    for i, (image, filters, attributes) in enumerate(CONVOLUTIONS):
        left, right = (u8, i8) if i % 2 else (i8, u8)
        x, w = integers(left, *image), integers(right, *filters)
        x_zero, w_zero = left(i * 20), integers(right, len(w))
        feeds[f"x{i}"] = x
        constants |= {f"w{i}": w, f"z{i}": x_zero, f"v{i}": w_zero}
        centred |= {f"x{i}": x - np.float64(x_zero), f"w{i}": (w.T - w_zero.astype(float)).T}
        nodes.append(node("ConvInteger", f"x{i} w{i} z{i} v{i}", f"y{i}", **attributes))
        plain.append(node("Conv", f"x{i} w{i}", f"y{i}", **attributes))
    outputs = [n.output[0] for n in nodes]
    expected = session(make_model(plain, centred, outputs), codegen=False).run(None, centred)
    model = make_model(nodes, feeds, outputs, constants)
    assert_close(session(model, threads=2).run(None, feeds), [y.astype(i32) for y in expected])
    found = labels(model)
    assert sum("int8" in label for label in found) == len(CONVOLUTIONS)
    assert sum("depthwise" in label for label in found) == 1


def test_two_variable_operands():
    feeds = {"x": integers(u8, 2, 5, 258), "w": integers(i8, 2, 258, 7)}
    feeds["x"][0], feeds["w"][0] = 255, -128
    model = make_model(
        [node("MatMulInteger", "x w z v", "y")], feeds, "y", {"z": u8(0), "v": i8(127)}
    )
    expected = feeds["x"].astype(i32) @ (feeds["w"].astype(i32) - 127)
    assert_close(session(model).run(None, feeds), [expected])


def test_dynamic_quantisation():
    nodes = [
        node("DynamicQuantizeLinear", "x", "q scale zero"),
        node("MatMulInteger", "q w zero", "sums"),
        node("Cast", "sums", "wide", to=1),
        node("Mul", "scale w_scale", "factor"),
        node("Mul", "wide factor", "all"),
        node("Gather", "all first", "y", axis=1),
    ]
    constants = {"w": integers(i8, 48, 40) // 2, "w_scale": f32(0.01), "first": np.array([0, 2])}
    model = make_model(nodes, {"x": (f32, ["batch", "tokens", 48])}, "y", constants)
    feeds = {"x": rng.standard_normal((2, 7, 48)).astype(f32)}
    assert_close(session(model).run(None, feeds), reference(model, feeds))
    assert any(label.startswith("matmul int8 + cast") for label in labels(model))


def test_qdq_network_runs_on_integers():
    g = Qdq()
    x = g.rounded("x", 0.0313, i8(-3))
    bias = rng.standard_normal(16).astype(f32)
    y = g.add("Conv", [x, g.weights((16, 16, 3, 3), 0), bias], pads=[1] * 4)
    y = g.add("Conv", [g.rounded(y, 0.0117, i8(-128)), g.weights((16, 16, 1, 1), 0)])
    y = g.rounded(g.add("Add", [g.rounded(y, 0.0071, u8(131)), x]), 0.0173, u8(0))
    y = g.add("Gemm", [g.add("Flatten", [y]), g.weights((10, 16 * 25), 0)], transB=1)
    feeds = {"x": rng.standard_normal((3, 16, 5, 5)).astype(f32)}
    model = make_model(g.nodes, feeds, [y], g.constants)
    # A sum that rounds the other way moves a result by one step times one weight.
    assert_close(session(model).run(None, feeds), reference(model, feeds), atol=3e-3)
    assert sum("int8" in label for label in labels(model)) == 3


def test_scales_along_the_depth_stay_in_floats():
    g = Qdq()
    y = g.add("MatMul", [g.rounded("x", 0.03, u8(128)), g.weights((32, 32), 0)])
    feeds = {"x": rng.standard_normal((3, 32)).astype(f32)}
    model = make_model(g.nodes, feeds, [y], g.constants)
    assert_close(session(model).run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize("zero", [u8(0), i8(5)])
def test_rounding_between_layers_saturates_as_bytes_do(zero):
    """Scales are powers of two, so that every engine rounds alike, ties included."""
    g = Qdq()
    w = g.add("DequantizeLinear", [rng.integers(-9, 9, (24, 24)).astype(i8), f32(1 / 16)])
    x = g.rounded("x", 1 / 32, u8(128))
    y = g.rounded(g.add("MatMul", [x, w]), 1 / 128, zero)
    y = g.rounded(g.add("Add", [y, x]), 1 / 64, zero)
    feeds = {"x": rng.standard_normal((50, 24)).astype(f32)}
    model = g.model(feeds, [y])
    (actual,), (expected,) = session(model).run(None, feeds), reference(model, feeds)
    assert actual.tobytes() == expected.tobytes()
