"""Shortcuts that are harmless on most numbers must not show on ties, extremes and infinities."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ingot
from support import assert_close, check, reference, session

F, H = np.float32, np.float16
RANDOM = np.random.default_rng(0)


def model_of(body, feeds, **constants):
    """From nodes in ONNX's text form. The output is `y`."""
    header = '<ir_version: 9, opset_import: ["" : 19]>'
    model = onnx.parser.parse_model(f"{header} g () => (float y) {{ {body} }}")
    model.graph.output[0].ClearField("type")
    for name, x in feeds.items():
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, x.shape))
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def test_every_reader_of_a_half_tensor_sees_the_same_value():
    feeds = {name: RANDOM.uniform(100, 250, (16, 16)).astype(H) for name in "ab"}
    product = F(feeds["a"]) * F(feeds["b"])
    branch = "t () => (float16[16, 16] z) { v = Transpose(p) w = Transpose(v) z = Sub(w, p) }"
    for body, expected in {
        "m = ReduceMax<keepdims=0>(p, last) u = Unsqueeze(m, last) y = Sub(u, p)": (
            product.max(1, keepdims=True) - product
        ),
        "f = Floor(p) y = Sub(p, f)": product - np.floor(product),
        "c = Less(a, b) w = Where(c, p, a) y = Sub(p, w)": (
            product - np.where(feeds["a"] < feeds["b"], product, feeds["a"])
        ),
        "t = Transpose(p) f = Floor(t) u = Transpose(f) v = Transpose(t) y = Sub(v, u)": product
        % 1,
        "s = Concat<axis=0>(p, a) u, i = Split<num_outputs=2>(s) v, j = Split<num_outputs=2>(s) "
        "f = Floor(u) y = Sub(v, f)": product % 1,
        "s = SequenceConstruct(p) u = SequenceAt(s, zero) v = SequenceAt(s, zero) "
        "f = Floor(u) y = Sub(v, f)": product % 1,
        "c = Cast<to=1>(p) f = Floor(c) u = Cast<to=10>(f) v = Cast<to=10>(c) y = Sub(v, u)": H(
            product
        )
        - H(np.floor(product)),
        f"y = If<then_branch = {branch}, else_branch = {branch}>(yes)": 0 * product,
    }.items():
        model = model_of(f"p = Mul(a, b) {body}", feeds, last=[1], zero=0, yes=True)
        check(model, feeds, expected=[H(expected)], rtol=0, atol=0)


@pytest.mark.parametrize("outlier", [np.inf, 1e6])
def test_zero_points_cancel_nothing_in_a_single_row(outlier):
    codes, zeros = RANDOM.integers(-8, 8, (160, 256)), RANDOM.integers(-7, 7, 256)
    if np.isfinite(outlier):
        codes[0] = zeros
    feeds = {"x": RANDOM.standard_normal((1, 160), F)}
    feeds["x"][0, 0] = outlier
    body = "c = Cast<to=1>(w) d = Sub(c, z) m = Mul(d, s) y = MatMul(x, m)"
    scales = RANDOM.uniform(1, 2, 256).astype(F)
    check(
        model_of(body, feeds, w=codes.astype(np.int8), z=zeros.astype(F), s=scales),
        feeds,
        atol=1e-3,
    )


def test_exact_integer_sums_round_their_ties_to_even():
    feeds = {"x": np.arange(256, dtype=np.uint8)[:, None]}
    weights = np.arange(1, 16, 2, dtype=np.int8)[None]
    body = "p = MatMulInteger(x, w) f = Cast<to=1>(p) y = QuantizeLinear(f, step)"
    check(model_of(body, feeds, w=weights, step=F(14)), feeds)


def test_a_nan_between_quantised_layers_becomes_a_number():
    feeds = {"x": np.array([[1], [2]], np.uint8)}
    body = """p = MatMulInteger(x, w) f = Cast<to=1>(p) m = Mul(f, s) d = Div(m, c)
        q = QuantizeLinear(d, s, z) y = DequantizeLinear(q, s, z)"""
    constants = {"w": np.array([[0, 1]], np.int8), "c": F([0, 1]), "s": F(0.5), "z": np.uint8(3)}
    check(model_of(body, feeds, **constants), feeds)


@pytest.mark.parametrize(("x", "weight", "scale"), [(1e25, 1e-20, 1e-30), (1e-25, 1e30, 1e9)])
def test_an_extreme_scale_or_weight_stays_where_it_is(x, weight, scale):
    feeds = {"x": F([[x, 0]])}
    constants = {"w": F([[weight, 2 * weight]] * 2), "c": F(scale)}
    check(model_of("p = MatMul(x, w) y = Mul(p, c)", feeds, **constants), feeds, atol=0)


def test_extreme_scales_of_bytes_are_not_joined():
    feeds = {"x": np.zeros((1, 16), np.uint8)}
    body = "a = DequantizeLinear(x, s) b = DequantizeLinear(w, s) y = MatMul(a, b)"
    check(model_of(body, feeds, s=F(1e20), w=np.eye(16, dtype=np.int8)), feeds)


def test_an_extreme_factor_of_scores_stays_off_the_queries():
    feeds = {name: RANDOM.standard_normal((1, 20, 8), F) for name in "qkv"}
    feeds |= {"q": feeds["q"] * F(1e10), "k": feeds["k"] * F(1e-38)}
    body = """t = Transpose<perm=[0, 2, 1]>(k) s = MatMul(q, t) z = Mul(s, c)
        w = Softmax(z) y = MatMul(w, v)"""
    factors = np.linspace(1e29, 2e29, 20, dtype=F)[:, None]
    check(model_of(body, feeds, c=factors), feeds, rtol=1e-3, atol=1e-3)


def test_a_size_times_a_huge_number_wraps():
    feeds = {"x": np.zeros(70_000, F)}
    model = model_of("s = Shape(x) m = Mul(s, c) y = Less(m, zero)", feeds, c=2**47 - 1, zero=0)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    assert_close(session(model, False).run(None, feeds), reference(model, feeds))


@pytest.mark.parametrize(
    "table",
    [
        "e = Expand(x, shape) t = ReduceSum(e, last)",
        "c = Cast<to=1>(w) e = Expand(c, shape) t = Concat<axis=1>(e, e)",
    ],
)
def test_an_index_is_checked_even_if_all_rows_are_the_same(table):
    feeds = {"x": np.ones((1, 256), F), "i": np.array([99])}
    constants = {"w": np.ones((1, 256), np.int8), "shape": [16, 256], "last": [1]}
    with pytest.raises(ingot.RunError, match="99"):
        session(model_of(f"{table} y = Gather(t, i)", feeds, **constants), False).run(None, feeds)


@pytest.mark.parametrize("length", [5, 128, 173])
@pytest.mark.parametrize(
    "shift",
    [
        "ReduceMax(x, last)",
        "ReduceMin(x, last)",
        "ReduceMax(other, last)",
        "ReduceMax(x, first)",
    ],
)
def test_only_values_below_their_own_peak_take_the_short_exponential(shift, length):
    x = RANDOM.uniform(-120, 0, (4, length)).astype(F)
    x[1] = RANDOM.uniform(0, 88, length)
    x[2, 1], x[3, 2] = -np.inf, np.nan
    feeds = {"x": x, "other": np.zeros_like(x)}
    body = f"m = {shift} d = Sub(x, m) y = Exp(d)"
    (y,) = session(model_of(body, feeds, first=[0], last=[1])).run(None, feeds)
    source = feeds["other" if "other" in shift else "x"]
    peak = (np.min if "Min" in shift else np.max)(source, int("last" in shift), keepdims=True)
    with np.errstate(all="ignore"):
        expected = np.exp((x - peak).astype(np.float64)).astype(F)
    np.testing.assert_allclose(y, expected, rtol=1e-6, atol=3e-45)
