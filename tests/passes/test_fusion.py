"""The planner and the loop generator: what is fused, and that fusing changes no answer."""

import numpy as np
import pytest
from onnx import TensorProto

import ingot
from support import check, make_model, node, session, steps
from support.kernels import check_build, every_build

RANDOM = np.random.default_rng(7)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def labels(model):
    return [step["label"] for step in steps(model)]


def floats(*shape):
    return np.float32, shape


def test_a_decomposed_norm_and_softmax_are_one_kernel():
    model = make_model(
        [
            node("ReduceMean", "x last", "mean"),
            node("Sub", "x mean", "centred"),
            node("Mul", "centred centred", "squares"),
            node("ReduceMean", "squares last", "variance"),
            node("Sqrt", "variance", "deviation"),
            node("Div", "centred deviation", "normed"),
            node("Softmax", "normed", "y"),
        ],
        {"x": floats("batch", "seq", "width")},
        "y",
        {"last": ints(-1)},
    )
    check(model, *({"x": normal(*shape)} for shape in [(2, 3, 5), (1, 7, 16), (3, 50, 131)]))
    assert len(labels(model)) == 1


def test_a_region_can_have_several_outputs():
    model = make_model(
        [
            node("Tanh", "x", "t"),
            node("ReduceSum", "t last", "total"),
            node("Mul", "t total", "y"),
        ],
        {"x": floats("rows", 37)},
        "t total y",
        {"last": ints(1)},
    )
    check(model, {"x": normal(300, 37)})
    assert len(labels(model)) == 1


def test_rows_that_read_each_other_do_not_share_a_loop():
    model = make_model(
        [
            node("Softmax", "x", "s"),
            node("Transpose", "s", "t"),
            node("Add", "s t", "y"),
        ],
        {"x": floats(400, 400)},
        "y",
    )
    check(model, {"x": normal(400, 400)})
    assert len(labels(model)) == 2


def test_a_path_through_a_kernel_splits_the_region():
    model = make_model(
        [node("Exp", "x", "a"), node("MatMul", "a w", "m"), node("Add", "a m", "y")],
        {"x": floats("rows", 24)},
        "y",
        {"w": normal(24, 24)},
    )
    check(model, {"x": normal(9, 24)})
    assert labels(model) == ["exp", "matmul + add"]


def test_an_epilogue_takes_a_bias_per_position_and_a_residual():
    model = make_model(
        [
            node("MatMul", "x w", "m"),
            node("Add", "m positions", "p"),
            node("Relu", "p", "r"),
            node("Add", "r skip", "y"),
        ],
        {"x": floats("batch", 7, 20), "skip": floats("batch", 7, 35)},
        "y",
        {"w": normal(20, 35), "positions": normal(7, 35)},
    )
    check(model, *({"x": normal(n, 7, 20), "skip": normal(n, 7, 35)} for n in (1, 5)))
    assert len(labels(model)) == 1


@pytest.mark.parametrize("middle", [(6, 4, 5), (2, 60), (8, 15), (5, 24)])
def test_reshapes_between_transposes(middle):
    """Some of these split a loop, and some have no affine form at all."""
    model = make_model(
        [
            node("Neg", "x", "n"),
            node("Transpose", "n", "t", perm=[2, 0, 1]),
            node("Reshape", "t middle", "r"),
            node("Abs", "r", "a"),
            node("Transpose", "a", "u"),
            node("Slice", "u start end axis step", "s"),
            node("Add", "s s", "y"),
        ],
        {"x": floats(4, 5, 6)},
        "y",
        {
            "middle": ints(*middle),
            "start": ints(-1),
            "end": ints(0),
            "axis": ints(0),
            "step": ints(-2),
        },
    )
    check(model, {"x": normal(4, 5, 6)}, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(1, 3, 45), (2, 37, 70), (1, 64, 256), (3, 50, 3)])
def test_transposes_of_every_proportion(shape):
    model = make_model(
        [node("Transpose", "x", "t", perm=[0, 2, 1]), node("Add", "t b", "y")],
        {"x": floats(*shape), "b": floats(shape[1])},
        "y",
    )
    check(model, {"x": normal(*shape), "b": normal(shape[1])}, rtol=0, atol=0)


def test_a_symbolic_size_may_turn_out_to_be_broadcast():
    model = make_model(
        [node("Add", "a b", "y")], {"a": floats("m", "n"), "b": floats("p", "q")}, "y"
    )
    shapes = [((3, 40), (3, 40)), ((3, 1), (1, 40)), ((1, 40), (5, 1)), ((0, 40), (1, 40))]
    check(model, *({"a": normal(*a), "b": normal(*b)} for a, b in shapes), rtol=0, atol=0)


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd"])
def test_reductions_along_each_axis(op):
    axes = {f"axes{i}": ints(*a) for i, a in enumerate([(0,), (1,), (2,), (0, 2), (0, 1, 2)])}
    model = make_model(
        [node(op, f"x {name}", f"y_{name}") for name in axes],
        {"x": floats("a", 19, "c")},
        [f"y_{name}" for name in axes],
        axes,
    )
    check(model, *({"x": 1 + normal(a, 19, c) / 100} for a, c in [(1, 1), (3, 33), (9, 150)]))


def test_a_maximum_keeps_nan_in_any_lane():
    model = make_model(
        [node("ReduceMax", "x last", "y")], {"x": floats(150, 150)}, "y", {"last": ints(1)}
    )
    x = normal(150, 150)
    x[np.arange(149), np.arange(149)] = np.nan
    check(model, {"x": x}, expected=[x.max(1, keepdims=True)])


def test_parts_are_computed_in_their_concatenation():
    model = make_model(
        [
            node("MatMul", "x w", "a"),
            node("MatMul", "a v", "b"),
            node("Concat", "a b", "y", axis=1),
        ],
        {"x": floats(30, 20)},
        "y",
        {"w": normal(20, 18), "v": normal(18, 21)},
    )
    check(model, {"x": normal(30, 20)}, atol=1e-4)
    assert labels(model) == ["matmul", "matmul"]


def test_a_part_may_stand_twice_and_in_two_concatenations():
    model = make_model(
        [
            node("Exp", "x", "e"),
            node("Concat", "e x e", "inner", axis=1),
            node("Concat", "inner inner", "y", axis=0),
            node("Concat", "x e", "z", axis=0),
            node("Flatten", "inner", "flat", axis=0),
        ],
        {"x": floats(5, 9)},
        "y z flat e",
    )
    check(model, {"x": normal(5, 9)})


def test_a_fused_gather_names_the_node_with_the_bad_index():
    model = make_model(
        [
            node("Gather", "table good", "a", name="first"),
            node("Gather", "table ids", "b", name="second"),
            node("Add", "a b", "sum"),
            node("MatMul", "sum w", "y"),
        ],
        {"good": ints(0, 0), "ids": ints(0, 0)},
        "y",
        {"table": normal(10, 20), "w": normal(20, 4)},
    )
    check(model, {"good": ints(1, 2), "ids": ints(-10, 9)})
    for bad in (10, -11):
        with pytest.raises(ingot.Error, match=f"'second'.*{bad}"):
            session(model).run(None, {"good": ints(1, 2), "ids": ints(0, bad)})


def test_casts_in_vector_loops_saturate():
    types = {"int8": 3, "uint8": 2, "int16": 5, "uint16": 4, "int32": 6}
    model = make_model(
        [node("Cast", "x", f"as_{name}", to=to) for name, to in types.items()],
        {"x": floats(40)},
        [f"as_{name}" for name in types],
    )
    x = np.resize(np.float32([np.nan, np.inf, -np.inf, 2**31, -(2**31), 300.7, -1.9, 7e4]), 40)
    wide = np.nan_to_num(x.astype(np.float64))
    expected = [np.clip(wide, np.iinfo(t).min, np.iinfo(t).max).astype(t) for t in types]
    expected[-1][np.isnan(x)] = -(2**31)
    check(model, {"x": x}, expected=expected)


def test_masks_and_narrow_integers_mix_with_floats():
    model = make_model(
        [
            node("Cast", "pixels", "f", to=TensorProto.FLOAT),
            node("Less", "ids limit", "small"),
            node("Greater", "f x", "bright"),
            node("Xor", "small bright", "mask"),
            node("Tanh", "x", "t"),
            node("Where", "mask f t", "y"),
        ],
        {"pixels": (np.uint8, ["n"]), "ids": (np.int64, ["n"]), "x": floats("n")},
        "y mask",
        {"limit": np.int64(2**40)},
    )
    feeds = [
        {
            "pixels": RANDOM.integers(0, 256, n, np.uint8),
            "ids": RANDOM.integers(0, 2**41, n),
            "x": 200 * normal(n),
        }
        for n in (5, 9000)
    ]
    check(model, *feeds)


def test_a_long_chain_is_cut_into_bounded_kernels():
    names = [f"v{i}" for i in range(401)]
    ops = ["Abs", "Neg", "Floor", "Neg"]
    model = make_model(
        [node(ops[i % 4], names[i], names[i + 1]) for i in range(400)], {"v0": floats(50)}, "v400"
    )
    check(model, {"v0": 9 * normal(50)}, rtol=0, atol=0)


def inverted_residual(height, outputs="y", **depthwise):
    """With 1387 rows, its widest tensor is large enough for bands on every target."""
    attributes = {"pads": [1, 1, 1, 1], "group": 48, **depthwise}
    return make_model(
        [
            node("Conv", "x expand", "wide"),
            node("Relu", "wide", "active"),
            node("Conv", "active taps", "filtered", **attributes),
            node("Conv", "filtered project", "y"),
        ],
        {"x": floats(1, 8, height, 64)},
        outputs,
        {
            "expand": normal(48, 8, 1, 1),
            "taps": normal(48, 1, 3, 3),
            "project": normal(8, 48, 1, 1),
        },
    )


@pytest.mark.parametrize(
    "depthwise", [{"strides": [2, 2], "pads": [0, 0, 1, 1]}, {"dilations": [2, 1]}]
)
def test_large_tensors_between_convolutions_exist_in_bands(depthwise):
    model = inverted_residual(1387, **depthwise)
    check(model, {"x": normal(1, 8, 1387, 64)}, atol=1e-3)
    assert sum("depthwise" in label for label in labels(model)) > 1


def test_a_tensor_that_is_also_an_output_is_not_banded():
    model = inverted_residual(1387, "y active", strides=[2, 2])
    assert sum("depthwise" in label for label in labels(model)) == 1


def test_an_epilogue_spreads_channels_over_space():
    model = make_model(
        [
            node("MatMul", "x w", "m"),
            node("Reshape", "m cells", "r"),
            node("Transpose", "r", "t", perm=[0, 2, 1, 3, 4]),
            node("Add", "t skip", "y"),
        ],
        {"x": floats(5, 7, 12), "skip": floats(5, 3, 7, 2, 21)},
        "y",
        {"w": normal(12, 126), "cells": ints(5, 7, 3, 2, 21)},
    )
    check(model, {"x": normal(5, 7, 12), "skip": normal(5, 3, 7, 2, 21)})
    assert labels(model) == ["matmul + add"]


def test_a_residual_is_not_overwritten_while_it_is_still_needed():
    """The first sum may not take the place of `a`, which its product reads, nor the second that of
    `b`, which is read again. The third may take that of `c`."""
    model = make_model(
        [
            node("MatMul", "x w", "a"),
            node("MatMul", "a w", "m1"),
            node("Add", "m1 a", "b"),
            node("MatMul", "x v", "m2"),
            node("Add", "m2 b", "c"),
            node("MatMul", "c v", "d"),
            node("MatMul", "b v", "m3"),
            node("Add", "m3 c", "e"),
            node("MatMul", "e w", "m4"),
            node("Add", "m4 d", "y"),
        ],
        {"x": floats("rows", 200)},
        "y",
        {"w": normal(200, 200) / 14, "v": normal(200, 200) / 14},
    )
    check(model, {"x": normal(150, 200)}, atol=1e-4)


def test_an_empty_slice_does_not_move_its_neighbour():
    """One kernel reads both parts of `x`, and the first may start where `x` ends."""
    model = make_model(
        [
            node("Slice", "x cut far last", "tail"),
            node("ReduceSum", "tail last", "total"),
            node("Slice", "x zero cut last", "head"),
            node("Add", "head total", "y"),
        ],
        {"x": floats("rows", "width")},
        "y",
        {"zero": ints(0), "cut": ints(16), "far": ints(1 << 40), "last": ints(-1)},
    )
    check(model, *({"x": normal(*shape)} for shape in [(3, 40), (1, 16), (1, 5), (2, 0)]))


def test_an_empty_axis_can_be_reversed():
    model = make_model(
        [node("Slice", "x last far last last", "reversed"), node("Exp", "reversed", "y")],
        {"x": floats("rows", "width")},
        "y",
        {"far": ints(-1 << 40), "last": ints(-1)},
    )
    check(model, *({"x": normal(*shape)} for shape in [(3, 40), (2, 0), (0, 3)]))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_sum_does_not_drift(axis):
    """Equal terms round the same way every time."""
    model = make_model(
        [node("ReduceMean", "x axis", "y", keepdims=0)],
        {"x": floats("rows", "columns")},
        "y",
        {"axis": ints(axis)},
    )
    x = np.full((1, 4_000_003) if axis else (300_001, 17), 0.1, np.float32)
    check(model, {"x": x}, expected=[x.max(axis)], rtol=5e-5, atol=0)


@every_build
def test_a_short_vector_that_is_taken_apart_is_not_read_past_its_end(build):
    feeds = {"past": np.ones((2, 4, 3), "f"), "x": np.arange(8, dtype="f").reshape(2, 4, 1)}
    nodes = [node("Concat", "past x", "joined", axis=2), node("Transpose", "joined", "y")]
    expected = np.concatenate(list(feeds.values()), 2).T
    check_build(make_model(nodes, feeds, "y"), build, [(feeds, [expected])])
