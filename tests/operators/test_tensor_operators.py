"""What ONNX's node tests leave out: old opsets, open sizes and extreme values."""

import itertools

import numpy as np
import pytest
from onnx import helper

import ingot
from support import assert_close, check, make_model, node, reference_session, session

F32, I64 = np.float32, np.int64
BIGGEST, SMALLEST = np.iinfo(I64).max, np.iinfo(I64).min
RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape).astype(F32)


def ints(*values):
    return np.array(values, I64)


def compare_built_in(model, all_feeds):
    compiled, oracle = session(model, codegen=False), reference_session(model)
    for feeds in all_feeds:
        assert_close(compiled.run(None, feeds), oracle.run(None, feeds), context=str(feeds))


@pytest.mark.parametrize("opset", [7, 9])
def test_attributes_that_later_became_inputs(opset):
    nodes = [
        node("Clip", "x", "clip", min=-0.5, max=0.25),
        node("Clip", "x", "floor", min=0.0),
        node("Slice", "x", "slice", starts=[1, -3], ends=[BIGGEST, -1], axes=[0, 2]),
        node("Pad", "x", "pad", pads=[0, 1, -1, 1, 0, 2], value=1.5),
        node("Pad", "x", "mirror", pads=[1, 0, 2, 0, 0, 3], mode="reflect"),
        node("Split", "x", "left right", axis=2, split=[1, 3]),
        node("Squeeze", "x", "squeezed", axes=[1]),
        node("Unsqueeze", "x", "unsqueezed", axes=[4, 0]),
        node("ReduceSum", "x", "sum", axes=[0, 2], keepdims=0),
        node("ReduceL2", "x", "norm", axes=[2]),
        node("Flatten", "x", "flat", axis=3),
    ]
    outputs = [name for n in nodes for name in n.output]
    model = make_model(nodes, {"x": (F32, ["n", 1, 4])}, outputs, opset=opset)
    check(model, {"x": floats(2, 1, 4)}, {"x": floats(5, 1, 4)})


def test_broadcasting_of_opset_6():
    x, channel = floats(2, 3, 3), floats(3)
    nodes = [
        node("Sub", "x c", "middle", broadcast=1, axis=1),
        node("Mul", "x c", "last", broadcast=1),
        node("Greater", "x c", "greater", broadcast=1, axis=1),
        node("PRelu", "x c", "prelu"),
    ]
    column = channel[:, None]
    model = make_model(nodes, {"x": x}, "middle last greater prelu", {"c": channel}, opset=6)
    expected = [x - column, x * channel, x > column, np.where(x < 0, x * column, x)]
    check(model, {"x": x}, expected=expected)


BOUNDS = [SMALLEST, -7, -2, 0, 1, 3, 9, BIGGEST]


def onnx_slice(x, start, end, step):
    """Unlike NumPy, ONNX clamps a backward slice's start to the first element. As in ONNX
    Runtime, the largest integer ends it at the front."""
    end = None if step < 0 and end == BIGGEST else end
    return x[max(start, -len(x)) if step < 0 and len(x) else start : end : step]


@pytest.mark.parametrize("step", [1, 2, -1, -3, BIGGEST, SMALLEST])
def test_constant_slices_of_a_symbolic_axis(step):
    pairs = list(itertools.product(BOUNDS, repeat=2))
    nodes = [node("Slice", f"x {s} {e} 0 step", f"y{s}:{e}") for s, e in pairs]
    constants = {"step": ints(step), **{str(bound): ints(bound) for bound in BOUNDS}}
    model = make_model(nodes, {"x": (F32, ["n", 2])}, [n.output[0] for n in nodes], constants)
    compiled = session(model, codegen=False)
    for n in (0, 1, 4, 12):
        x = floats(n, 2)
        assert_close(compiled.run(None, {"x": x}), [onnx_slice(x, s, e, step) for s, e in pairs])


def test_slices_from_data():
    inputs = {"x": (F32, ["n", 2]), "start": ints(0), "end": ints(0), "step": ints(0)}
    model = make_model(
        [node("Slice", "x start end axes step", "y")], inputs, "y", {"axes": ints(0)}
    )
    for codegen in (False, True):
        compiled = session(model, codegen)
        steps = [1, 2, -1, -3, BIGGEST, SMALLEST]
        for n, start, end, step in itertools.product((0, 1, 5), BOUNDS, BOUNDS, steps):
            feeds = {"x": floats(n, 2), "start": ints(start), "end": ints(end), "step": ints(step)}
            assert_close(compiled.run(None, feeds), [onnx_slice(feeds["x"], start, end, step)])
    with pytest.raises(ingot.Error, match="step cannot be 0"):
        compiled.run(None, {**feeds, "step": ints(0)})


def test_reshape_from_data():
    inputs = {"x": (F32, ["n", 6]), "shape": (I64, [3])}
    model = make_model([node("Reshape", "x shape", "r"), node("Neg", "r", "y")], inputs, "y")
    shapes = [(0, 2, 3), (-1, 0, 2), (3, -1, 1), (2, 2, 6)]
    check(model, *({"x": floats(4, 6), "shape": ints(*shape)} for shape in shapes))
    compiled = session(model, codegen=False)
    for shape in [(-1, -1, 2), (5, -1, 1), (4, 6, 0), (-2, -2, 6), (2**62, 4, 1)]:
        with pytest.raises(ingot.Error):
            compiled.run(None, {"x": floats(4, 6), "shape": ints(*shape)})


@pytest.mark.parametrize("allowzero", [0, 1])
def test_a_computed_size_of_0_copies_the_inputs_unless_allowed(allowzero):
    nodes = [
        node("Shape", "z", "m"),
        node("Concat", "m rest", "foreign", axis=0),
        node("Reshape", "x foreign", "y", allowzero=allowzero),
    ]
    inputs = {"x": (F32, ["n", 6]), "z": (F32, ["m"])}
    model = make_model(nodes, inputs, "y", {"rest": ints(6 if allowzero else -1)})
    rows = 0 if allowzero else 4
    check(model, {"x": floats(4, 6), "z": floats(4)}, {"x": floats(rows, 6), "z": floats(0)})


def test_a_difference_of_sizes_may_be_either_code_of_reshape():
    nodes = [
        node("Shape", "x", "n", end=1),
        node("Sub", "n three", "less"),
        node("Concat", "less six", "shape", axis=0),
        node("Reshape", "x shape", "y"),
    ]
    model = make_model(nodes, {"x": (F32, ["n", 6])}, "y", {"three": ints(3), "six": ints(6)})
    check(model, {"x": floats(3, 6)}, {"x": floats(2, 6)})


def test_regrouping_an_inputs_own_sizes_keeps_them_simple(tmp_path):
    nodes = [
        node("Shape", "x", "n", end=1),
        node("Div", "n two", "half"),
        node("Concat", "two half six", "shape", axis=0),
        node("Reshape", "x shape", "y"),
    ]
    model = make_model(nodes, {"x": (F32, ["n", 6])}, "y", {"two": ints(2), "six": ints(6)})
    compiled = session(model, codegen=False, dump_ir=tmp_path)
    assert "float32[2, (n / 2), 6] = reshape" in max(tmp_path.glob("[0-9]*")).read_text()
    assert compiled.run(None, {"x": floats(0, 6)})[0].shape == (2, 0, 6)
    with pytest.raises(ingot.Error, match="6 elements cannot be reshaped to 0"):
        compiled.run(None, {"x": floats(1, 6)})


@pytest.mark.parametrize(("opset", "end"), [(10, BIGGEST), (21, BIGGEST), (21, 2**31 - 1)])
def test_int_max_ends_a_backward_slice_at_the_front(opset, end):
    feeds, nodes = {"x": floats(5)}, [node("Slice", "x last end last last", "y")]
    check(make_model(nodes, feeds, "y", {"last": ints(-1), "end": ints(end)}, opset), feeds)
    feeds["end"] = np.array([end], np.int32 if end < BIGGEST else I64)
    check(make_model(nodes, feeds, "y", {"last": feeds["end"] * 0 - 1}, opset), feeds)


def test_clip_has_finite_default_bounds_before_opset_11():
    x = F32([np.inf, -np.inf, 1])
    nodes = [node("Clip", "x", "y", min=0.0), node("Clip", "x", "z", max=0.0)]
    check(make_model(nodes, {"x": x}, "y z", opset=9), {"x": x})


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_from_data_also_crop(mode):
    inputs = {"x": (F32, ["n", 3]), "pads": (I64, [4])}
    compiled = session(make_model([node("Pad", "x pads", "y", mode=mode)], inputs, "y"), False)
    for n, before, after in itertools.product((3, 5), (-1, 0, 2, 7), (-1, 0, 9)):
        x = floats(n, 3)
        kept = x[max(-before, 0) : n - max(-after, 0)]
        expected = np.pad(kept, [(max(before, 0), max(after, 0)), (1, 0)], mode)
        assert_close(compiled.run(None, {"x": x, "pads": ints(before, 1, after, 0)}), [expected])


@pytest.mark.parametrize("dtype", [np.int32, I64, F32, np.float64])
def test_ranges_from_data(dtype):
    names = ("start", "limit", "delta")
    model = make_model([node("Range", list(names), "y")], dict.fromkeys(names, (dtype, [])), "y")
    cases = [(0, 5, 1), (3, 10, 3), (10, 3, -3), (4, 4, 1), (5, 1, 2), (-7, 8.5, 2.25)]
    compare_built_in(
        model, [{k: np.array(v, dtype) for k, v in zip(names, c, strict=True)} for c in cases]
    )
    with pytest.raises(ingot.Error, match="delta"):
        feeds = {k: np.array(v, dtype) for k, v in zip(names, (0, 3, 0), strict=True)}
        session(model, codegen=False).run(None, feeds)


def test_expand_tile_and_split_from_data():
    nodes = [
        node("Expand", "x sizes", "wide"),
        node("Tile", "x sizes", "tiled"),
        node("ConstantOfShape", "sizes", "zeros"),
        node("Split", "v sizes", "head tail"),
    ]
    inputs = {"x": (F32, ["n", 1]), "sizes": (I64, [2]), "v": (F32, ["m"])}
    model = make_model(nodes, inputs, "wide tiled zeros head tail")
    cases = [(3, 1, 4), (1, 2, 2), (2, 2, 0)]
    check(
        model, *({"x": floats(n, 1), "sizes": ints(a, b), "v": floats(a + b)} for n, a, b in cases)
    )


def test_gathers_on_symbolic_shapes_check_each_index():
    nodes = [node("GatherElements", "x i", "a", axis=1), node("GatherND", "x j", "b", batch_dims=1)]
    inputs = {"x": (F32, ["n", "m", 3]), "i": (I64, ["n", "k", 2]), "j": (I64, ["n", "k", 2])}
    model = make_model(nodes, inputs, "a b")
    indices = RNG.integers(-3, 3, (2, 5, 2))
    feeds = {"x": floats(2, 4, 3), "i": indices, "j": indices}
    check(model, feeds)
    beyond = indices.copy()
    beyond[0, 0] = 4, 0  # within the flattened data, but not within its axis
    for name, op in (("i", "GatherElements"), ("j", "GatherND")):
        with pytest.raises(ingot.RunError, match=op):
            session(model, codegen=False).run(None, {**feeds, name: beyond})


def test_activations_stay_accurate_at_the_extremes():
    x = np.array([-1e4, -80, -20, -1e-6, 0, 1e-6, 20, 100, 1e30, np.nan], F32)
    wide = x.astype(np.float64)
    with np.errstate(all="ignore"):
        softplus = np.logaddexp(0, wide)
        expected = {
            "Softplus": softplus,
            "Mish": wide * np.tanh(softplus),
            "Elu": np.where(wide < 0, np.expm1(wide), wide),
            "Softsign": wide / (1 + abs(wide)),
            "HardSwish": wide * np.clip(wide / 6 + 0.5, 0, 1),
            "Sign": np.sign(wide),
        }
    model = make_model([node(op, "x", op) for op in expected], {"x": x}, list(expected))
    check(model, {"x": x}, expected=[y.astype(F32) for y in expected.values()], atol=0, rtol=1e-5)


def test_log_sum_exp_takes_out_the_maximum():
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-1000, -np.inf]], F32)
    model = make_model([node("ReduceLogSumExp", "x a", "y")], {"x": x}, "y", {"a": ints(1)})
    check(model, {"x": x}, expected=[np.logaddexp(x[:, :1], x[:, 1:])])


def test_log_of_a_sum_of_exponentials_keeps_small_terms_and_its_look_alike_stays_right():
    nodes = []
    for name, axes in (("rows", "across"), ("columns", "down")):
        nodes += [
            node("ReduceMax", f"x {axes}", f"{name}1"),
            node("Sub", f"x {name}1", f"{name}2"),
            node("Exp", f"{name}2", f"{name}3"),
            node("ReduceSum", f"{name}3 across", f"{name}4"),
            node("Log", f"{name}4", name),
        ]
    x = np.array([[0, -30], [-40, -70], [1, 1]], F32)
    model = make_model(nodes, {"x": x}, "rows columns", {"across": ints(1), "down": ints(0)})
    shifted = [(x - x.max(axis, keepdims=True)).astype(np.float64) for axis in (1, 0)]
    expected = [np.logaddexp(d[:, :1], d[:, 1:]).astype(F32) for d in shifted]
    check(model, {"x": x}, expected=expected, atol=0)


def test_half_floats_are_rounded_once():
    x = np.full((1, 4096), 30, np.float16)
    nodes = [node("ReduceL2", "x", "norm"), node("ReduceMean", "x", "mean")]
    expected = [np.array([[value]], np.float16) for value in (1920, 30)]
    check(make_model(nodes, {"x": x}, "norm mean"), {"x": x}, expected=expected)


def test_strings_move_like_any_other_element():
    nodes = [
        node("Constant", [], "more", value_strings=["ü", ""]),
        node("Concat", "x more", "all", axis=0),
        node("Pad", "all pads", "y"),
    ]
    model = make_model(nodes, {"x": (object, ["n"])}, "y", {"pads": ints(1, -1)})
    model.graph.input[0].type.CopyFrom(helper.make_tensor_type_proto(8, ["n"]))
    check(model, {"x": np.array(["a"], object)}, expected=[np.array(["", "a", "ü"], object)])
