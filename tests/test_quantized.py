"""Products of 8-bit integers, and of floats with compact weights."""

import itertools
import platform
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support import assert_close, make_model, node, reference, session, steps

rng = np.random.default_rng(8)
f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32


def integers(dtype, *shape):
    """Half of them lie at the ends of the range, where a 16-bit sum of two products overflows."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = rng.choice([low, high], shape)
    return np.where(rng.random(shape) < 0.5, ends, rng.integers(low, high + 1, shape)).astype(dtype)


def labels(model):
    return [step["label"] for step in steps(model)]


@pytest.mark.parametrize("target", ["native", "x86-64-v3", "x86-64"])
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


def compile_for(model, target):
    if target != "native" and " avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this CPU may not run {target}")
    return session(model, threads=2, target=target)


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
    assert sum("int8" in label for label in found) == len(CONVOLUTIONS) - 1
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


class Qdq:
    """Builds a graph in which every tensor is quantised and dequantised."""

    numbers = itertools.count()

    def __init__(self):
        self.nodes, self.constants = [], {}

    def add(self, op, inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(op, names, f"t{next(self.numbers)}", **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        self.constants[name := f"c{next(self.numbers)}"] = value
        return name

    def rounded(self, x, scale, zero):
        quantised = self.add("QuantizeLinear", [x, f32(scale), zero])
        return self.add("DequantizeLinear", [quantised, f32(scale), zero])

    def weights(self, shape, axis):
        scales = rng.uniform(0.5, 1, shape[axis]).astype(f32) / 2000
        inputs = [integers(i8, *shape), scales, np.zeros(shape[axis], i8)]
        return self.add("DequantizeLinear", inputs, axis=axis)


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


def compact_cases(depth, columns):
    """Each is a graph that multiplies `x`, its float weights, and the kind they are kept as."""
    blocks = -(-depth // 32)
    for bits, zero_points in [(4, False), (4, True), (8, True)]:
        codes = rng.integers(0, 2**bits, (columns, blocks, 32)).astype(u8)
        scales = rng.standard_normal((columns, blocks, 1)).astype(f32) / 2**bits
        zeros = rng.integers(0, 2**bits, scales.shape).astype(f32)
        real = (codes - (zeros if zero_points else f32(8))) * scales
        packed = codes if bits == 8 else codes[..., ::2] | codes[..., 1::2] << 4
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
        g = Qdq()
        inputs = ["x", packed, scales, *[zeros] * zero_points]
        g.add("MatMulNBits", inputs, domain="com.microsoft", **sizes)
        yield g, real.reshape(columns, -1)[:, :depth].T, f"int{bits}"

    g, codes, scales = Qdq(), integers(i8, depth, columns), rng.random(columns, f32) / 99
    g.add("MatMul", ["x", g.add("DequantizeLinear", [codes, scales], axis=1)])
    yield g, codes * scales, "int8"

    g, codes = Qdq(), rng.integers(-8, 8, (depth, columns)).astype(ml_dtypes.int4)
    scales = rng.random((blocks, columns), f32) / 8
    g.add("MatMul", ["x", g.add("DequantizeLinear", [codes, scales], axis=0, block_size=32)])
    yield g, codes.astype(f32) * scales.repeat(32, 0)[:depth], "int4"

    for dtype in (np.float16, ml_dtypes.bfloat16):
        g, halves = Qdq(), rng.standard_normal((columns, depth)).astype(dtype)
        g.add("Gemm", ["x", g.add("Cast", [halves], to=1)], transB=1)
        yield g, halves.astype(f32).T, np.dtype(dtype).name


@pytest.mark.parametrize("target", ["native", "x86-64-v3"])
def test_compact_weights(target):
    depth, columns = 200, 181
    cases = list(compact_cases(depth, columns))
    nodes = [n for g, _, _ in cases for n in g.nodes]
    constants = {k: v for g, _, _ in cases for k, v in g.constants.items()}
    outputs = [g.nodes[-1].output[0] for g, _, _ in cases]
    inputs = {"x": (f32, ["rows", depth])}
    model = make_model(nodes, inputs, outputs, constants, domains={"com.microsoft": 1})
    compiled = compile_for(model, target)
    for rows in (1, 2, 0, 3, 251):
        x = rng.standard_normal((rows, depth)).astype(f32)
        expected = [(x.astype(float) @ w).astype(f32) for _, w, _ in cases]
        assert_close(compiled.run(None, {"x": x}), expected, atol=1e-4)
    if target == "native":
        found = labels(model)
        for _, _, kind in cases:
            if kind != "float16" or platform.machine() == "x86_64":
                found.remove(f"matmul {kind} weights")


def test_integer_compact_and_float_products_in_one_model():
    g = Qdq()
    y = g.add("MatMul", [g.rounded("x", 0.03, u8(128)), g.weights((16, 128), 1)])
    y = g.add("MatMul", [y, g.weights((128, 256), 1)])
    y = g.add("MatMul", [y, rng.standard_normal((256, 20)).astype(f32)])
    feeds = {"x": rng.standard_normal((5, 16)).astype(f32)}
    model = make_model(g.nodes, feeds, [y], g.constants)
    assert_close(session(model).run(None, feeds), reference(model, feeds))


def test_a_bfloat16_model_keeps_its_weights():
    x, w = (rng.standard_normal(s).astype(ml_dtypes.bfloat16) for s in [(1, 128), (128, 256)])
    model = make_model([node("MatMul", "x w", "y")], {"x": x}, "y", {"w": w})
    expected = (x.astype(float) @ w.astype(float)).astype(x.dtype)
    assert_close(session(model).run(None, {"x": x}), [expected], rtol=2**-7)
    assert any(label.startswith("matmul bfloat16 weights") for label in labels(model))
