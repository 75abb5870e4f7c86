"""The com.microsoft operators that ONNX Runtime's tools write, against ONNX Runtime."""

import numpy as np
import pytest

import ingot
from support import assert_close, check, make_model, node, reference, session

rng = np.random.default_rng(6)
f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32


def floats(*shape):
    return rng.standard_normal(shape).astype(f32)


def integers(dtype, *shape):
    """Signed ones have 7 bits, on which ONNX Runtime's products do not saturate."""
    return rng.integers(*((-64, 64) if dtype == i8 else (0, 256)), shape).astype(dtype)


def single(op, inputs, outputs="y", fed=(0,), domain="com.microsoft", **attributes):
    """A model of one node, and its feeds. The inputs that are not `fed` are constants."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    constants = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    feeds = {names[i]: constants.pop(names[i]) for i in fed if names[i]}
    outputs = outputs.split(",")
    nodes = [node(op, names, outputs, domain=domain, **attributes)]
    wanted = [name for name in outputs if name]
    return make_model(nodes, feeds, wanted, constants, domains={"com.microsoft": 1}), feeds


def agree(*arguments, **options):
    model, feeds = single(*arguments, **options)
    assert_close(session(model, codegen=False).run(None, feeds), reference(model, feeds), atol=1e-4)


def agree_within_a_step(*arguments, **options):
    """ONNX Runtime rounds some of these through tables or reciprocals."""
    model, feeds = single(*arguments, **options)
    (actual,), (expected,) = session(model, codegen=False).run(None, feeds), reference(model, feeds)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 3
    steps = np.abs(actual.astype(int) - expected)
    assert steps.max() <= 1
    assert steps.mean() < 0.1


def test_norms():
    x, skip, gamma, beta, bias = floats(2, 3, 8), floats(2, 3, 8), floats(8), floats(8), floats(8)
    agree("SimplifiedLayerNormalization", [x, gamma], domain="", epsilon=0.1)
    agree("SkipLayerNormalization", [x, skip, gamma, beta, bias], "y,,,sum", epsilon=0.1)
    agree("SkipLayerNormalization", [x, skip[0], gamma])
    agree("SkipSimplifiedLayerNormalization", [x, skip, gamma, bias], "y,,,sum")


@pytest.mark.parametrize("everything", [False, True])
def test_embedding(everything):
    ids = rng.integers(0, 5, (2, 4)).astype(i32)
    mask = np.array([[1, 1, 1, 0], [1, 0, 0, 0]], i32)
    inputs = [ids, ids % 2, floats(5, 8), floats(6, 8), floats(2, 8), floats(8), floats(8), mask]
    if everything:
        inputs.append(ids[::-1].copy())
    else:
        inputs[1] = inputs[4] = None
    agree("EmbedLayerNormalization", inputs, "y,lengths,sum")


def test_gelus():
    x, bias = 2 * floats(2, 3, 8), floats(8)
    agree("Gelu", [x])
    agree("BiasGelu", [x, bias])
    agree("FastGelu", [x])
    agree("FastGelu", [x, bias])
    agree("QuickGelu", [x])
    agree("QuickGelu", [x], alpha=1.0)


def test_fused_products():
    agree("FusedMatMul", [floats(2, 4, 3), floats(5, 4)], transA=1, transB=1, alpha=0.5)
    agree("FusedMatMul", [floats(3, 2, 4), floats(5, 2, 4)], transBatchA=1, transBatchB=1, transB=1)
    gemm = [floats(3, 4), floats(5, 4), floats(5)]
    agree("FusedGemm", gemm, transB=1, alpha=2.0, activation="LeakyRelu", activation_alpha=0.3)
    agree("FusedGemm", gemm, transB=1, activation="Relu")
    conv = [floats(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3)]
    agree("FusedConv", [*conv, floats(1, 3, 5, 5)], pads=[1] * 4, activation="Relu")
    agree("FusedConv", conv, activation="Clip", activation_params=[-1.0, 2.0])
    agree("FusedConv", conv, activation="HardSigmoid", activation_params=[0.1, 0.4])


def nbits(bits=4, zero_points=None, depth=72, columns=5, block=32, rows=3):
    blocks = -(-depth // block)
    zeros = {
        None: None,
        "packed": integers(u8, columns, -(-blocks * bits // 8)),
        "float": floats(columns, blocks) + 7,
    }[zero_points]
    weights = integers(u8, columns, blocks, block * bits // 8)
    inputs = [floats(2, rows, depth), weights, floats(columns, blocks) / 2**bits, zeros]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return [*inputs, None, floats(columns)], attributes


@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(2, None), (4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed")],
)
def test_matmul_nbits(bits, zero_points):
    inputs, attributes = nbits(bits, zero_points)
    agree("MatMulNBits", inputs, **attributes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bits": 3}, "'bits' is 3"),
        ({"block_size": 24}, "power of 2"),
        ({"block_size": 16}, "the weights have 240 elements"),
        ({"N": -1}, "'N' is -1"),
        ({"K": 70}, "cannot be multiplied"),
    ],
)
def test_malformed_matmul_nbits(change, message):
    inputs, attributes = nbits()
    with pytest.raises(ingot.Error, match=message):
        session(single("MatMulNBits", inputs, **attributes | change)[0], codegen=False)


def test_integer_products():
    x, w, scales = integers(u8, 3, 9), integers(i8, 9, 6), np.abs(floats(6)) / 99
    zeros, bias = integers(i8, 6) // 8, floats(6)
    agree("DynamicQuantizeMatMul", [floats(2, 3, 9), w, scales, zeros, bias])
    agree("MatMulIntegerToFloat", [x, w, f32(0.02), scales, u8(99), zeros, bias])
    agree("MatMulIntegerToFloat", [x, w, f32(0.02), f32(0.01)])
    gemm = [x, f32(0.02), u8(99), w.T, scales, zeros, integers(u8, 6).astype(i32)]
    agree("QGemm", gemm, transB=1, alpha=0.5)
    agree_within_a_step("QGemm", [*gemm, f32(0.03), u8(120)], transB=1)


@pytest.mark.parametrize("dtype", [u8, i8])
def test_qlinear_family(dtype):
    x = [integers(dtype, 2, 4, 6, 6), f32(0.0313), dtype(9)]
    y = [integers(dtype, 2, 4, 6, 6), f32(0.0171), dtype(30)]
    out, fine = [f32(0.0537), dtype(5)], [f32(1 / 256), dtype(0 if dtype == u8 else -128)]
    agree_within_a_step("QLinearAdd", x + y + out)
    agree_within_a_step("QLinearMul", [*x, y[0][0, 0, 0], *y[1:], *out])
    agree_within_a_step("QLinearSigmoid", x + fine)
    agree_within_a_step("QLinearLeakyRelu", x + out, alpha=0.2)
    agree_within_a_step("QLinearSoftmax", x + fine, axis=1, opset=13)
    agree_within_a_step("QLinearSoftmax", x + fine, axis=2, opset=11)
    agree_within_a_step("QLinearConcat", out + x + y, fed=[2], axis=1)
    agree_within_a_step("QLinearWhere", [x[0] > y[0], *x, *y, *out])
    for last in (0, 1):
        agree_within_a_step("QLinearGlobalAveragePool", x + out, channels_last=last)
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "channels_last": last}
        agree_within_a_step("QLinearAveragePool", x + out, **window)
    agree("DequantizeLinear", x)
    agree("QuantizeLinear", [floats(3, 4), *out])


def test_a_scale_for_each_element_is_refused():
    inputs = [integers(u8, 4), floats(4), u8(0), f32(1), u8(0)]
    with pytest.raises(ingot.Error, match="a scale must have one element"):
        session(single("QLinearSigmoid", inputs)[0], codegen=False)


MASKS = {
    "none": None,
    "ends": np.array([5, 2], i32),
    "ends and starts": np.array([5, 4, 1, 2], i32),
    "keys": np.array([[1, 1, 1, 0, 1], [1, 0, 0, 1, 1]], i32),
    "pairs": (rng.random((2, 5, 5)) < 0.5).astype(i32) | np.eye(5, dtype=i32),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask):
    inputs = [floats(2, 5, 6), floats(6, 28) / 2, floats(28), MASKS[mask], None, floats(1, 2, 5, 5)]
    agree("Attention", inputs, fed=[0, 3], num_heads=2, qkv_hidden_sizes=[8, 8, 12])


def test_attention_with_a_past():
    past, options = floats(2, 2, 2, 2, 4), {"num_heads": 2, "unidirectional": 1}
    inputs = [floats(2, 3, 6), floats(6, 24) / 2, floats(24), MASKS["keys"], past]
    agree("Attention", inputs, "y,present", scale=0.3, **options)
    inputs = [integers(u8, 2, 3, 6), integers(i8, 6, 24), floats(24), f32(0.01), f32(0.02)]
    agree("QAttention", [*inputs, MASKS["keys"], u8(120), i8(0), past], "y,present", **options)


def test_multi_head_attention():
    q, k, v = floats(2, 3, 8), floats(2, 5, 8), floats(2, 5, 12)
    agree("MultiHeadAttention", [q, k, v, floats(28), MASKS["ends"]], num_heads=2)
    agree("MultiHeadAttention", [q, floats(2, 2, 5, 4), floats(2, 2, 5, 4)], num_heads=2)
    past = [floats(2, 2, 2, 4), floats(2, 2, 2, 4)]
    inputs = [q, floats(2, 3, 8), floats(2, 3, 8), None, MASKS["keys"], floats(2, 2, 3, 5), *past]
    agree("MultiHeadAttention", inputs, "y,k,v", num_heads=2, unidirectional=1)


def test_rotary_embedding():
    tables, positions = [floats(9, 4), floats(9, 4)], rng.integers(0, 9, (2, 3))
    agree("RotaryEmbedding", [floats(2, 3, 16), positions, *tables])
    agree("RotaryEmbedding", [floats(2, 2, 3, 8), np.array([4]), *tables], interleaved=1)
    partial = {"num_heads": 2, "rotary_embedding_dim": 8}
    agree("RotaryEmbedding", [floats(2, 3, 24), positions, *tables], **partial)


def grouped(tokens, room, lengths, packed=False, bias=False, **attributes):
    batch = len(lengths)
    qkv = [floats(batch, tokens, heads * 16) for heads in (4, 2, 2)]
    if packed:
        qkv = [np.concatenate(qkv, 2), None, None]
    past = [floats(batch, 2, room, 16) if room else None for _ in "kv"]
    inputs = [*qkv, *past, np.array(lengths, i32) - 1, np.array(max(lengths), i32)]
    inputs += [floats(12, 8) if attributes.get("do_rotary") else None for _ in range(2)]
    inputs += [None, floats(batch, 1, tokens, max(lengths))] if bias else []
    attributes |= {"num_heads": 4, "kv_num_heads": 2}
    return single("GroupQueryAttention", inputs, "y,k,v", range(7), **attributes)


@pytest.mark.parametrize(
    "case",
    [
        {"tokens": 4, "room": 0, "lengths": [4, 4], "do_rotary": 1},
        {"tokens": 1, "room": 5, "lengths": [6, 3], "do_rotary": 1, "rotary_interleaved": 1},
        {"tokens": 1, "room": 9, "lengths": [4, 6], "packed": True, "softcap": 2.0},
        {"tokens": 3, "room": 4, "lengths": [7], "local_window_size": 3, "scale": 0.1},
        {"tokens": 3, "room": 4, "lengths": [7], "bias": True},
    ],
)
def test_group_query_attention(case):
    model, feeds = grouped(**case)
    assert_close(session(model, codegen=False).run(None, feeds), reference(model, feeds), atol=1e-4)


def test_generated_decoding_step():
    check(*grouped(1, 5, [6, 3], packed=True, do_rotary=1), atol=1e-4)


def test_lengths_beyond_the_cache_fail_one_run():
    model, feeds = grouped(1, 5, [6])
    compiled = session(model, codegen=False)
    with pytest.raises(ingot.Error, match="seqlens_k does not fit the cache"):
        compiled.run(None, feeds | {"x5": np.array([8], i32), "x6": np.array(9, i32)})
    assert_close(compiled.run(None, feeds), reference(model, feeds), atol=1e-4)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": "a|ab|é+", "mincharnum": 2},
        {"tokenexp": "."},
        {"separators": [""]},
        {"separators": [" ", r"\.", ","], "mincharnum": 2},
        {"separators": ["bc", "ab", "^c"]},
    ],
    ids=str,
)
def test_tokenizer(rule, mark):
    attributes = {"mark": mark, "mincharnum": 1, "pad_value": "#"} | rule
    nodes = [node("Tokenizer", "x", "y", domain="com.microsoft", **attributes)]
    model = make_model(nodes, {"x": (object, ["n", 2])}, "y", domains={"com.microsoft": 1})
    compiled = session(model, codegen=False)
    for texts in (["The cat, a dog.", "", "abc éé x\nab", " cabcc. "], ["", ""]):
        feeds = {"x": np.array(texts, object).reshape(-1, 2)}
        assert_close(compiled.run(None, feeds), reference(model, feeds))
