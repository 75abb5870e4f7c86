"""Each rewrite fires where it may and leaves its look-alikes alone, and no answer changes."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import ingot
import support

SIZES = {"N": 2, "H": 6, "W": 10, "S": 5, "EMPTY": 0, "H2": 6, "W2": 1, "TWICE_H": 12}


@pytest.fixture
def rewrite(tmp_path):
    """Compiles a graph in ONNX's text form, checks its answers, and returns its final IR.

    A keyword is a constant: an array, a list of integers, or the shape of random floats. The
    graph's outputs are `y` and whatever `also` names. Its few channels stand for many, so the
    passes for thin products are left out.
    """

    def run(inputs, body, also=(), **constants):
        random = np.random.default_rng(0)
        header = '<ir_version: 9, opset_import: ["" : 20]>'
        model = onnx.parser.parse_model(f"{header} g ({inputs}) => (float y) {{ {body} }}")
        del model.graph.output[:]
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, ["y", *also]))
        for name, value in constants.items():
            if isinstance(value, tuple):
                value = random.uniform(0.5, 1.5, value).astype(np.float32)
                value *= 1 if name == "var" else random.choice([-1, 1], value.shape)
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        feed = {}
        for item in model.graph.input:
            shape = [SIZES.get(d.dim_param, d.dim_value) for d in item.type.tensor_type.shape.dim]
            feed[item.name] = random.standard_normal(shape, np.float32)

        expected = support.reference(model, feed)
        session = support.session(
            model, codegen=False, dump_ir=tmp_path, disable_pass="thin,planar"
        )
        for actual, wanted in zip(session.run(None, feed), expected, strict=True):
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5 * scale, strict=True)
        return max(tmp_path.iterdir()).read_text()

    return run


def count(ir, *operations):
    """How many such nodes are left for the run."""
    found = re.findall(r"^ *%\d+: (?!const).* = (\w+) ", ir, re.MULTILINE)
    return sum(map(found.count, operations))


IMAGE = "float[N, 8, H, W] x"
BETWEEN_CONVOLUTIONS = {
    "residual": "r = Relu(a) b = Add(r, x)",
    "channel scale": "b = PRelu(a, slope)",
    "squeeze and excite": "p = GlobalAveragePool(a) q = Conv(p, w) s = Sigmoid(q) b = Mul(a, s)",
    "linear excitation": """p = ReduceMean<keepdims = 0>(a, spatial) q = MatMul(p, square)
        s = Unsqueeze(q, spatial) b = Mul(s, a)""",
    "split and join": "l, r = Split<axis = 1, num_outputs = 2>(a) b = Concat<axis = 1>(r, l)",
    "channel gather": "b = Gather<axis = 1>(a, shuffled)",
    "reflection": 'b = Pad<mode = "reflect">(a, pads)',
    "nearest upsampling": "b = Resize(a, , twice)",
    "linear upsampling": 'b = Resize<mode = "linear">(a, , twice)',
    "pooling": "b = MaxPool<kernel_shape = [2, 2]>(a)",
    "channel softmax": "b = Softmax<axis = 1>(a)",
    "instance norm": "b = InstanceNormalization(a, eight, eight)",
    "group norm": """g = Reshape(a, groups) n = InstanceNormalization(g, two, two)
        s = Shape(a) b = Reshape<allowzero = 1>(n, s)""",
}
CONSTANTS = {
    "w": (8, 8, 1, 1),
    "w3": (8, 8, 3, 3),
    "slope": (8, 1, 1),
    "square": (8, 8),
    "eight": (8,),
    "var": (8,),
    "two": (2,),
    "spatial": [2, 3],
    "shuffled": [3, 1, 0, 2, 7, 7, 5, 4],
    "pads": [0, 0, 1, 2, 0, 0, 2, 1],
    "groups": [0, 2, -1],
    "twice": np.float32([1, 1, 2, 2]),
}


def with_constants(rewrite, inputs, body, also=(), **more):
    used = {name: value for name, value in CONSTANTS.items() if re.search(rf"\b{name}\b", body)}
    return rewrite(inputs, body, also, **used, **more)


@pytest.mark.parametrize("between", BETWEEN_CONVOLUTIONS)
def test_layout_changes_only_at_the_ends(rewrite, between):
    body = f"a = Conv(x, w) {BETWEEN_CONVOLUTIONS[between]} y = Conv(b, w)"
    assert count(with_constants(rewrite, IMAGE, body), "transpose") == 2


@pytest.mark.parametrize(
    ("split", "order", "joined"),
    [([2, 2, 4, 6, 10], [0, 2, 1, 3, 4], [2, 8, 6, 10]),
     ([2, 2, 2, 2, 6, 10], [0, 1, 4, 2, 5, 3], [2, 2, 12, 20])],
    ids=["channels", "pixels"],
)  # fmt: skip
def test_a_shuffle_is_one_transpose(rewrite, split, order, joined):
    body = f"""a = Conv(x, w) s = Reshape(a, split) t = Transpose<perm = {order}>(s)
        b = Reshape(t, joined) y = Conv(b, last)"""
    constants = {"split": split, "joined": joined, "last": (3, joined[1], 1, 1)}
    ir = with_constants(rewrite, "float[2, 8, 6, 10] x", body, **constants)
    assert count(ir, "transpose") == 3


def test_images_of_unrelated_open_sizes_are_added_as_they_lie(rewrite):
    inputs = "float[1, 8, H, W] x, float[1, 8, H2, W2] z"
    body = "a = Conv(x, w) b = Conv(z, w) c = Add(a, b) y = Conv(c, w)"
    assert count(rewrite(inputs, body, w=(8, 8, 1, 1)), "transpose") == 3


def test_an_upsampled_size_is_never_broadcast(rewrite):
    inputs = "float[1, 8, H, 3] x, float[1, 8, TWICE_H, 3] z"
    ir = rewrite(inputs, 'a = Resize(x, "", s) y = Add(a, z)', s=np.float32([1, 1, 2, 1]))
    assert "float32[1, 8, 2*H, 3] = add" in ir


def test_flattening_after_a_global_pool_needs_no_transpose(rewrite):
    body = "a = Conv(x, w) p = GlobalAveragePool(a) f = Flatten(p) y = Gemm(f, square)"
    assert count(with_constants(rewrite, IMAGE, body), "transpose") == 1


def test_flattening_an_image_keeps_its_order(rewrite):
    body = "a = Conv(x, w) f = Flatten(a) y = Softmax(f)"
    assert count(with_constants(rewrite, IMAGE, body), "transpose") == 2


def test_operands_in_different_orders_stay_apart(rewrite):
    body = "a = Transpose<perm = [1, 2, 0]>(x) b = Transpose<perm = [2, 0, 1]>(x) y = Sub(a, b)"
    assert count(rewrite("float[S, S, S] x", body), "transpose") == 2


NORMALISED = "a = Conv(x, w3, eight) y = BatchNormalization(a, eight, eight, eight, var)"


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        (IMAGE, NORMALISED),
        (IMAGE, "a = Conv<group = 8>(x, deep, eight) y = Div(a, slope)"),
        ("float[N, S, 8] x", "a = MatMul(x, square) b = Sub(a, var) y = Mul(eight, b)"),
    ],
)
def test_scales_fold_into_weights(rewrite, inputs, body):
    ir = with_constants(rewrite, inputs, body, deep=(8, 1, 3, 3))
    assert (count(ir, "mul", "div", "sub"), count(ir, "add")) == (0, 1)


@pytest.mark.parametrize(
    ("body", "also", "scale"),
    [
        ("y = Mul(a, scale)", (), (8, 1)),
        ("y = Div(scale, a)", (), (8,)),
        ("y = Mul(a, scale)", ("a",), (8,)),
        ("b = Mul(a, scale) y = Max(a, b)", (), (8,)),
        ("b = Relu(a) y = Mul(b, scale)", (), (8,)),
        ("y = Mul(a, scale)", (), np.float32([np.inf, 1, 1, 1, 1, 1, 1, 1])),
        ("y = Div(a, scale)", (), np.float32([0, 1, 1, 1, 1, 1, 1, 1])),
    ],
    ids=["rows", "divisor", "output", "shared", "activation", "infinite", "zero divisor"],
)
def test_other_scales_stay(rewrite, body, also, scale):
    ir = with_constants(
        rewrite, "float[8, 8] x", f"a = MatMul(x, square) {body}", also, scale=scale
    )
    assert count(ir, "mul", "div") == 1


def test_shifts_that_round_are_not_merged(rewrite):
    body = "a = MatMul(x, square) b = Add(a, shift) y = Sub(b, shift)"
    ir = with_constants(rewrite, "float[S, 8] x", body, shift=np.float32(1.5 * 2**23))
    assert count(ir, "add", "sub") == 2


@pytest.mark.parametrize(
    ("pad", "layer", "folds"),
    [
        ("Pad(x, pads)", "Conv<strides = [2, 1], pads = [1, 0, 0, 1]>(p, w3)", True),
        ("Pad(x, pads)", "AveragePool<kernel_shape = [3, 3]>(p)", True),
        ("Pad(x, pads)", "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(p)", False),
        ("Pad(x, pads)", "MaxPool<kernel_shape = [3, 3]>(p)", False),
        ("Pad(x, pads, one)", "Conv(p, w3)", False),
        ("Pad(x, channels)", "Conv(p, wider)", False),
    ],
)
def test_only_zeros_round_the_image_become_padding(rewrite, pad, layer, folds):
    constants = {"one": np.float32(1), "channels": [0, 1, 0, 0, 0, 1, 0, 0], "wider": (4, 10, 3, 3)}
    ir = with_constants(rewrite, IMAGE, f"p = {pad} y = {layer}", **constants)
    assert (count(ir, "concat") == 0) == folds


@pytest.mark.parametrize(
    ("query", "also", "products"),
    [
        ("Add(p, eight)", (), 2),
        ("Relu(p)", (), 3),
        ("Add(p, eight)", ("q",), 3),
        ("Add(p, x)", (), 3),
    ],
    ids=["bias", "activation", "output", "residual"],
)
def test_projections_merge_unless_they_have_epilogues(rewrite, query, also, products):
    body = f"""p = MatMul(x, square) q = {query} k = MatMul(x, keys)
        t = Transpose<perm = [0, 2, 1]>(k) y = MatMul(q, t)"""
    ir = with_constants(rewrite, "float[N, S, 8] x", body, also, keys=(8, 8))
    assert count(ir, "matmul") == products


@pytest.mark.parametrize(("keys", "products"), [(np.float16, 2), (np.float32, 3)])
def test_projections_merge_if_their_weights_are_stored_alike(rewrite, keys, products):
    body = """wq = Cast<to = 1>(queries) turned = Cast<to = 1>(keys) wk = Transpose(turned)
        q = MatMul(x, wq) k = MatMul(x, wk) t = Transpose(k) y = MatMul(q, t)"""
    first, second = np.random.default_rng(0).standard_normal((2, 192, 192))
    ir = rewrite(
        "float[S, 192] x", body, queries=first.astype(np.float16), keys=second.astype(keys)
    )
    assert count(ir, "matmul") == products


@pytest.mark.parametrize(
    ("shape", "axes", "also", "gathers"),
    [
        ("4, 5, 6, 16", (1, 2), (), 1),
        ("N, H, W, 16", (2, 1), (), 1),
        ("S, H, W, 16", (2, 0, 1), (), 1),
        ("S, H, W, 16", (0, 2), (), 2),
        ("N, H, W, 16", (1, 1), (), 2),
        ("N, H, W, 16", (2, 3), (), 2),
        ("N, H, W, 16", (1, 2), ("g1",), 2),
    ],
)
def test_gathers_of_rows_join_along_neighbouring_axes(rewrite, shape, axes, also, gathers):
    body = " ".join(f"g{i + 1} = Gather<axis = {a}>(g{i}, at{i})" for i, a in enumerate(axes))
    picks = [2, -1, 0, 0, 3], [1, -3, 3, 1, 0, 2, 2], [3, 0, -2]
    at = {f"at{i}": picks[i] for i in range(len(axes))}
    ir = rewrite(f"float[{shape}] g0", f"{body} y = Identity(g{len(axes)})", also, **at)
    assert count(ir, "gather") == gathers


@pytest.mark.parametrize("codegen", [False, True])
def test_joined_gathers_check_each_index_against_its_own_axis(codegen):
    nodes = [
        support.node("Gather", "x columns", "narrow", axis=1, name="inner"),
        support.node("Gather", "narrow rows", "y", axis=0, name="outer"),
    ]
    x = np.arange(3 * 4 * 16, dtype=np.float32).reshape(3, 4, 16)
    feeds = {"x": x, "rows": np.array([0, -2]), "columns": np.array([-4, 3, 1])}
    run = support.session(support.make_model(nodes, feeds, "y"), codegen=codegen).run
    np.testing.assert_array_equal(run(None, feeds)[0], x[[0, -2]][:, [-4, 3, 1]])
    for name, bad, blamed in ("columns", [0, 4, 1], "inner"), ("rows", [0, 3], "outer"):
        with pytest.raises(ingot.Error, match=blamed):
            run(None, feeds | {name: np.array(bad)})


@pytest.mark.parametrize("shape", [(1, 9, 21, 2, 2, 20), (2, 5, 40, 3, 3, 17)])
def test_a_pixel_shuffle_to_channels_first(shape):
    x = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
    shuffle = support.node("Transpose", "x", "y", perm=[0, 5, 1, 3, 2, 4])
    support.check(support.make_model([shuffle], x, "y"), x, rtol=0, atol=0)


def test_an_unknown_pass_is_refused_with_the_known_ones():
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 20]> g (float x) => (float y) { y = Relu(x) }'
    )
    with pytest.raises(ingot.ArgumentError, match=r"no pass 'lay'.*layout"):
        ingot.compile(model.SerializeToString(), disable_pass="lay")


@pytest.mark.parametrize(
    ("user", "also", "divisions"), [("Erf", (), 0), ("Erf", ("q",), 1), ("Floor", (), 1)]
)
def test_a_divisor_is_inverted_only_before_a_smooth_function(rewrite, user, also, divisions):
    ir = rewrite("float[S, 8] x", f"q = Div(x, c) y = {user}(q)", also, c=np.float32(1.4142135))
    assert count(ir, "div") == divisions


@pytest.mark.parametrize(("rows", "columns", "gathers"), [("i", "j", 0), ("j", "i", 1)])
def test_indexing_with_positions_is_a_view(rewrite, rows, columns, gathers):
    body = f"""s = Shape(x) n = Gather(s, zero) j = Range(zero, n, one) i = Unsqueeze(j, last)
        r = Mul({rows}, n) k = Add(r, {columns}) f = Reshape(x, last) y = Gather(f, k)"""
    ir = rewrite("float[S, S] x", body, zero=np.int64(0), one=np.int64(1), last=[-1])
    assert count(ir, "gather") == gathers


@pytest.mark.parametrize(
    ("layer", "pick", "also", "rows"),
    [
        ("LayerNormalization(a, eight)", "Gather<axis = 1>(b, last)", (), "N"),
        ("LayerNormalization(a, eight)", "Gather<axis = 1>(b, some)", (), "3*N"),
        ("LayerNormalization(a, eight)", "Gather<axis = 1>(b, last)", ("a",), "N*S"),
        ("LayerNormalization(a, eight)", "Gather<axis = 2>(b, last)", (), "N*S"),
        ("Softmax<axis = 1>(a)", "Gather<axis = 1>(b, last)", (), "N*S"),
    ],
    ids=["one token", "some tokens", "also an output", "one channel", "tokens mix"],
)
def test_only_the_rows_that_are_picked_are_computed(rewrite, layer, pick, also, rows):
    body = f"p = MatMul(x, square) a = Add(p, x) b = {layer} y = {pick}"
    ir = with_constants(rewrite, "float[N, S, 8] x", body, also, last=np.int64(-1), some=[4, 0, 1])
    assert f"float32[{rows}, 8] = matmul" in ir


@pytest.mark.parametrize("length", ["S", "EMPTY"])
def test_a_last_row_that_may_be_absent_is_picked_too(rewrite, length):
    body = "p = MatMul(x, square) y = Slice(p, last, end, one)"
    ir = with_constants(rewrite, f"float[N, {length}, 8] x", body, last=[-1], end=[2**62], one=[1])
    assert ir.index("= slice") < ir.index("= matmul")


@pytest.mark.parametrize(
    ("scale", "zero", "roundings"), [(0.02, 128, 1), (0.03, 128, 2), (0.02, 127, 2)]
)
def test_bytes_that_are_only_moved_stay_bytes(rewrite, scale, zero, roundings):
    body = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) t = Transpose(d)
        g = Gather(t, rows) c = Concat<axis=0>(t, g) y = QuantizeLinear(c, s2, z2)"""
    first = {"s": np.float32(0.02), "z": np.uint8(128), "rows": [3, 0]}
    ir = rewrite("float[30, 40] x", body, s2=np.float32(scale), z2=np.uint8(zero), **first)
    assert count(ir, "round") == roundings
