"""Float16 and bfloat16 values stay float32 between nodes. A Cast, a port or a state rounds."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ingot
from support import check, cli, make_model, node, session

H = np.float16
X = H([[300, 301, 302], [-400, 1, 500]])
BIG = X.astype(np.float64) ** 2  # beyond float16, and with more digits than either half type
LOOP = "body = b (int64 i, bool go, float16[2, 3] c) => (bool on, float16[2, 3] n{}) "


def model_of(body, feeds, outputs="y", **constants):
    """From nodes in ONNX's text form."""
    header = '<ir_version: 10, opset_import: ["" : 23]>'
    ports = ", ".join(f"float {name}" for name in outputs.split())
    model = onnx.parser.parse_model(f"{header} g () => ({ports}) {{ {body} }}")
    for output in model.graph.output:
        output.ClearField("type")
    for name, x in feeds.items():
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, kind, x.shape))
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def branch(body):
    return f"t () => (float16[2, 3] z) {{ {body} }}"


WAYS = {
    "two readers": ("d = Add(big, big) m = Sub(d, big)", BIG),
    "reshape": ("m = Reshape(big, flat)", BIG.ravel()),
    "concat": ("m = Concat<axis=0>(x, big)", np.vstack([X, BIG])),
    "gather": ("m = Gather(big, picks)", BIG[[1, 1, 0]]),
    "resize": ("m = Resize(big, , scales)", BIG.repeat(2, 0)),
    "pad": ("m = Pad(big, pads)", np.pad(BIG, [(1, 0), (0, 0)])),
    "where": ("c = Less(x, big) m = Where(c, big, x)", BIG),
    "top k": ("m, i = TopK(big, ones)", BIG.max(1, keepdims=True)),
    "scatter": ("m = ScatterND(x, rows, big)", BIG[::-1]),
    "idle cast": ("m = CastLike(big, x)", BIG),
    "constants": ("c = Mul(unit, unit) m = Add(c, x)", X.astype(float) + 2**24),
    "optional": ("o = Optional(big) m = OptionalGetElement(o)", BIG),
    "list": ("s = SequenceConstruct(x, big) m = SequenceAt(s, fed)", BIG),
    "split list": ("s = SplitToSequence(big) m = ConcatFromSequence<axis=0>(s)", BIG),
    "map": (
        "s = SequenceConstruct(x) r = SequenceMap<body = b (float16[2, 3] e) => (float16[2, 3] z) "
        "{ z = Mul(e, e) }>(s) m = ConcatFromSequence<axis=0>(r)",
        BIG,
    ),
    "if": (
        f"m = If<then_branch = {branch('z = Mul(x, x)')}, "
        f"else_branch = {branch('z = Identity(x)')}>(yes)",
        BIG,
    ),
    "carried": (
        f"m = Loop<{LOOP.format('')} {{ on = Identity(go) n = Add(c, big) }}>(two, yes, x)",
        X + 2 * BIG,
    ),
    "stacked": (
        f"l, m = Loop<{LOOP.format(', float16[2, 3] s')} "
        "{ on = Identity(go) n = Identity(c) s = Mul(c, c) }>(two, yes, x)",
        np.stack([BIG, BIG]),
    ),
    "collected": (
        "e = SequenceEmpty<dtype=10>() s = Loop<body = b (int64 i, bool go, seq(float16[2, 3]) c) "
        "=> (bool on, seq(float16[2, 3]) n) { on = Identity(go) n = SequenceInsert(c, big) }"
        ">(two, yes, e) m = ConcatFromSequence<axis=0>(s)",
        np.vstack([BIG, BIG]),
    ),
    "scanned": (
        "m = Scan<num_scan_inputs=1, body = b (float16[3] r) => (float16[3] z) "
        "{ z = Neg(r) }>(big)",
        -BIG,
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_value_beyond_float16_survives(way):
    body, moved = WAYS[way]
    feeds = {"x": X, "yes": np.array(True), "fed": np.array(1)}
    constants = {"flat": [6], "picks": [1, 1, 0], "pads": [1, 0, 0, 0], "ones": [1], "two": 2}
    constants |= {"rows": [[1], [0]], "scales": np.float32([2, 1]), "unit": H(4096)}
    model = model_of(f"big = Mul(x, x) {body} y = Div(m, unit)", feeds, **constants)
    check(model, feeds, expected=[H(moved / 4096)], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [H, ml_dtypes.bfloat16])
def test_only_casts_and_ports_round(dtype):
    x = np.array([1.5078125, 3.015625, 101], dtype)
    exact = x.astype(np.float32) ** 2
    rounded = exact.astype(dtype)
    body = """p = Mul(x, x) wide = Cast<to=1>(p) narrow = CastLike(wide, x)
              back = Cast<to=1>(narrow) lost = Sub(p, narrow)"""
    expected = [rounded, exact, np.float32(rounded), (exact - np.float32(rounded)).astype(dtype)]
    assert expected[3].all()
    check(model_of(body, {"x": x}, "p wide back lost"), {"x": x}, expected=expected, rtol=0, atol=0)


def test_outputs_have_the_types_that_the_standard_gives():
    feeds = {"x": X, "f": np.float32(X), "q": np.int8([1, 2])}
    body = """a = Pow(f, x) b = Pow(x, f) c, d = LayerNormalization(x, gain) e = EyeLike<dtype=1>(x)
              g = RandomUniformLike(x) h = RandomNormalLike<dtype=1>(x)
              i = RMSNormalization(f, gain)
              j = DequantizeLinear(q, step) k = DequantizeLinear<output_dtype=1>(q, step)
              l = OneHot(x, two, pair) m = CastLike(f, b) n = SequenceConstruct(b)"""
    constants = {"gain": H([1, 1, 1]), "step": H(0.5), "two": 2, "pair": np.float32([0, 1])}
    model = model_of(body, feeds, "a b c d e g h i j k l m n", **constants)
    *tensors, sequence = session(model, codegen=False).run(None, feeds)
    assert "".join(y.dtype.char for y in [*tensors, *sequence]) == "feeffefeeffee"


def test_moves_of_half_values_stay_narrow(tmp_path):
    feeds = {"x": X, "picks": np.array([1, 0, 1])}
    body = """t = Transpose(x) c = Concat<axis=0>(t, t) g = Gather(c, picks) p = Pad(g, pads)
              y = ScatterND(p, rows, g)"""
    model = model_of(body, feeds, pads=[1, 0, 0, 0], rows=[[0], [2], [3]])
    session(model, codegen=False, dump_ir=tmp_path)
    assert "float32" not in max(tmp_path.glob("[0-9]*")).read_text()
    check(model, feeds, rtol=0, atol=0)


JOIN = "t () => (float16[8, 3] z) { z = Concat<axis=0>(past, new) }"


@pytest.mark.parametrize(
    "body",
    [
        "present = Concat<axis=0>(past, new)",
        "joined = Concat<axis=0>(past, new) present = Identity(joined)",
        f"present = If<then_branch = {JOIN}, else_branch = {JOIN}>(yes)",
    ],
)
def test_only_the_new_rows_of_a_cache_are_rounded(body, tmp_path):
    feeds = {"past": np.ones((7, 3), H), "x": H([[1, 2, 3]]), "yes": np.array(True)}
    model = model_of(f"new = Mul(x, x) {body}", feeds, "present")
    session(model, codegen=False, dump_ir=tmp_path)
    text = max(tmp_path.glob("[0-9]*")).read_text()
    assert "float32[1, 3]" in text and "float32[7, 3]" not in text and "float32[8, 3]" not in text
    check(model, feeds, rtol=0, atol=0)


@pytest.mark.parametrize("domain", ["", "com.microsoft"])
def test_a_half_cache_of_attention_grows_in_place(domain, tmp_path):
    attention = (
        node("MultiHeadAttention", [*"qqq", "", "", "", *"kv"], "y k2 v2", num_heads=1)
        if domain
        else node("Attention", [*"qqq", "", *"kv"], "y k2 v2", q_num_heads=1, kv_num_heads=1)
    )
    attention.domain = domain
    inputs = {"x": (H, [1, 1, 8])} | dict.fromkeys("kv", (H, [1, 1, "past", 8]))
    nodes = [node("Tanh", "x", "q"), attention]
    onnx.save(make_model(nodes, inputs, "y k2 v2", None, 23, {"com.microsoft": 1}), tmp_path / "m")
    report = cli("inspect", tmp_path / "m", "--no-codegen", "--state", "k=k2", "--state", "v=v2")
    assert report.stdout.count("grows in place") == 2


@pytest.mark.parametrize("call", ["Add(x, f)", "Concat<axis=0>(f, x)", "Max(x, x, f)"])
def test_a_half_type_is_not_float32_to_the_model(call):
    with pytest.raises(ingot.Error, match="must have one type"):
        session(model_of(f"y = {call}", {"x": X, "f": np.float32(X)}), codegen=False)
