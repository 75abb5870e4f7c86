"""The com.microsoft operators that ONNX Runtime's tools write, against ONNX Runtime."""

import platform

import numpy as np
import onnx
import onnxruntime
import pytest

import ingot
from support import (
    assert_close,
    check,
    make_model,
    node,
    reference,
    reference_session,
    session,
    steps,
)
from support.microsoft import (
    agree,
    agree_both_ways,
    agree_within_a_step,
    f32,
    floats,
    i8,
    i32,
    integers,
    rng,
    single,
    u8,
)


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
    agree("TransposeMatMul", [floats(2, 4, 3), floats(4, 5)], transA=1, alpha=0.5)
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


@pytest.mark.parametrize("last", [0, 1])
def test_quantized_convolution(last):
    x = [integers(u8, 2, 6, 6, 6), f32(0.0313), u8(120)]
    w = [integers(i8, 4, 3, 3, 2), np.abs(floats(4)) / 200, np.zeros(4, i8)]
    inputs = [*x, *w, f32(0.0537), u8(99), integers(u8, 4).astype(i32)]
    agree_within_a_step("QLinearConv", inputs, channels_last=last, group=2, pads=[1, 0, 1, 1])


@pytest.mark.parametrize("dtype", [u8, i8])
def test_pool_with_channels_last(dtype):
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1}
    agree("NhwcMaxPool", [integers(dtype, 2, 7, 5, 3)], **window)


def test_products_of_int16():
    x, w = (rng.integers(-9000, 9000, shape).astype(np.int16) for shape in [(3, 4), (4, 5)])
    agree("MatMulInteger16", [x, w])


@pytest.mark.parametrize("segments", [False, True])
def test_quantized_embedding(segments):
    ids = rng.integers(0, 5, (2, 4)).astype(i32)
    mask = np.array([[1, 1, 1, 0], [1, 0, 0, 0]], i32)
    tensors = [integers(u8, *shape) for shape in [(5, 8), (6, 8), (2, 8), (8,), (8,)]]
    inputs = [ids, ids % 2, *tensors, mask, *np.abs(floats(5)) / 99, *integers(u8, 5)]
    for i in () if segments else (1, 4, 10, 15):
        inputs[i] = None
    agree("QEmbedLayerNormalization", inputs, "y,lengths", epsilon=0.1)


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(("depth", "columns"), [(64, 6), (21, 5)])
def test_matmul_bnb4(kind, depth, columns):
    count = depth * columns
    inputs = [floats(2, 3, depth), integers(u8, -(-count // 2)), floats(-(-count // 16))]
    agree("MatMulBnb4", inputs, K=depth, N=columns, block_size=16, quant_type=kind)


def test_a_packed_table_of_rank_3():
    inputs = [integers(u8, 3, 2, 20), np.array([1, -1]), floats(3, 2, 3), integers(u8, 3, 2, 2)]
    agree("GatherBlockQuantized", inputs, fed=[1], block_size=16, quantize_axis=2)


@pytest.mark.parametrize(("dtype", "per_gate"), [(i8, False), (i8, True), (u8, False)])
def test_quantized_lstm(dtype, per_gate):
    """ONNX Runtime's rounding of the state is all that may differ."""
    sizes = (2, 24) if per_gate else (2,)
    scales = [(1 + rng.random(sizes, f32)) / 400 for _ in "wr"]
    zeros = [np.zeros(sizes, i8) if dtype == i8 else u8([120, 131]) for _ in "wr"]
    weights = [integers(dtype, 2, 7, 24), integers(dtype, 2, 6, 24), floats(2, 48) / 3]
    states = [i32([5, 2, 4]), floats(2, 3, 6) / 3, floats(2, 3, 6), floats(2, 18) / 3]
    inputs = [floats(5, 3, 7), *weights, *states, scales[0], zeros[0], scales[1], zeros[1]]
    options = {"hidden_size": 6, "direction": "bidirectional"}
    check(*single("DynamicQuantizeLSTM", inputs, "y,h,c", **options), atol=5e-3)
    # From a state of zeros, one step has nothing to round.
    inputs[0], inputs[4], inputs[5] = floats(1, 3, 7), None, None
    agree("DynamicQuantizeLSTM", inputs, "y,h,c", **options)


@pytest.mark.parametrize(("dtype", "hidden"), [(u8, 70), (i8, 301)])
def test_a_large_quantized_lstm_multiplies_bytes(dtype, hidden):
    """The oracle is the float LSTM that it stands for, on inputs that round exactly."""
    limits = np.iinfo(dtype)
    r = rng.integers(limits.min, limits.max + 1, (2, hidden, 4 * hidden)).astype(dtype)
    r[:, :, 0], r[:, :, 1] = limits.min, limits.max
    scale = (1 + rng.random((2, 4 * hidden), f32)) / 4000
    zero = rng.integers(-9, 9, scale.shape).astype(dtype) + dtype(limits.min + 128)
    zero[:, 0], zero[:, 1] = limits.max, limits.min
    w, w_scale = integers(i8, 2, 3, 4 * hidden), f32([0.01, 0.02])
    x = integers(u8, 4, 7, 3).astype(f32) / 256
    x[0, 0, :2] = 0, 255 / 256
    start = floats(2, 7, hidden)
    start[:, 1], start[:, 2], start[:, 3, 5] = 0, 1, np.nan
    options = {"hidden_size": hidden, "direction": "bidirectional", "fed": (0, 5)}

    real_w, real_r = w * w_scale[:, None, None], (r.astype(f32) - zero[:, None]) * scale[:, None]
    real = [x, real_w.transpose(0, 2, 1), real_r.transpose(0, 2, 1), None, None, start]
    model, feeds = single("LSTM", real, "y,h", domain="", **options)
    expected = reference(model, feeds | {"x5": np.nan_to_num(start)})
    expected[0][:, :, 3] = expected[1][:, 3] = np.nan

    inputs = [x, w, r, None, None, start, None, None, w_scale, np.zeros(2, i8), scale, zero]
    model, feeds = single("DynamicQuantizeLSTM", inputs, "y,h", **options)
    check(model, feeds, expected=expected, atol=1e-4)
    assert "lstm int8" in [step["label"] for step in steps(model)]


def test_a_scale_for_each_element_is_refused():
    inputs = [integers(u8, 4), floats(4), u8(0), f32(1), u8(0)]
    with pytest.raises(ingot.Error, match="a scale must have one element"):
        session(single("QLinearSigmoid", inputs)[0], codegen=False)


MASKS = {
    "none": None,
    "ends": np.array([5, 2], i32),
    "ends and starts": np.array([5, 4, 1, 2], i32),
    "ends and offsets": np.array([3, 4, 0, 5, 10, 0, 5, 10], i32),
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


@pytest.mark.parametrize(("queries", "keys", "past"), [(1, 5, 0), (3, 5, 0), (4, 2, 0), (2, 3, 2)])
def test_unidirectional_attention_on_unequal_lengths(queries, keys, past):
    inputs = [floats(2, queries, 8), floats(2, keys, 8), floats(2, keys, 8), None, None]
    inputs += [floats(1, 2, queries, past + keys)]
    inputs += [floats(2, 2, past, 4) for _ in "kv" if past]
    agree("MultiHeadAttention", inputs, "y,k,v" if past else "y", num_heads=2, unidirectional=1)


@pytest.mark.parametrize("beams", [False, True])
def test_attention_on_a_shared_buffer(beams):
    qkv, bias, used = [floats(4, 1, 8) for _ in "qkv"], floats(24), i32([3])
    past = [floats(4, 2, 6, 4) for _ in "kv"]
    sources = rng.integers(0, 2, (2, 2, 6)).astype(i32) if beams else None
    inputs = [*qkv, bias, None, None, *past, used, sources]
    agree("MultiHeadAttention", inputs, "y,k,v", fed=[0, 6, 7, 8], num_heads=2)
    inputs = [*qkv, None, None, *past, used, i32([2]) if beams else None, sources, bias]
    options = {"num_heads": 2, "past_present_share_buffer": 1}
    agree("DecoderMaskedMultiHeadAttention", inputs, "y,k,v", fed=[0, 5, 6, 7], **options)


@pytest.mark.parametrize("op", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
def test_the_scores_of_cross_attention(op):
    options = {"num_heads": 2} | ({"output_qk": 1} if "Decoder" in op else {})
    inputs = [floats(2, 1, 8), floats(2, 2, 5, 4), floats(2, 2, 5, 4)]
    model, feeds = single(op, inputs, "y,,,scores", **options)
    model.graph.output[1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    assert_close(session(model, codegen=False).run(None, feeds), reference(model, feeds), atol=1e-4)


def test_rotary_embedding():
    tables, positions = [floats(9, 4), floats(9, 4)], rng.integers(0, 9, (2, 3))
    agree("RotaryEmbedding", [floats(2, 3, 16), positions, *tables])
    agree("RotaryEmbedding", [floats(2, 2, 3, 8), np.array([4]), *tables], interleaved=1)
    partial = {"num_heads": 2, "rotary_embedding_dim": 8}
    agree("RotaryEmbedding", [floats(2, 3, 24), positions, *tables], **partial)
    agree("RotaryEmbedding", [floats(2, 3, 24), positions, floats(9, 6), floats(9, 6)], **partial)


@pytest.mark.parametrize("layout", [0, 1])
def test_rotation_by_three_positions(layout):
    rest = [rng.integers(0, 9, (3, 2, 5)), floats(9, 8), floats(9, 8)]
    options = {"mrope_section": [4, 2, 2], "mrope_layout": layout, "num_heads": 2, "fed": [0, 1]}
    agree("MRotaryEmbedding", [floats(2, 5, 32), *rest], scale=0.5, **options)
    options |= {"rotary_embedding_dim": 16, "interleaved": 1}
    agree("MRotaryEmbedding", [floats(2, 2, 5, 24), *rest], **options)


def grouped(
    tokens, room, lengths, packed=False, bias=False, borrows=False, sinks=False, **attributes
):
    batch = len(lengths)
    qkv = [floats(batch, tokens, heads * 16) for heads in (4, 2, 2)]
    if borrows:
        qkv[1:] = [x[:, :0] for x in qkv[1:]]
    if packed:
        qkv = [np.concatenate(qkv, 2), None, None]
    past = [floats(batch, 2, room, 16) if room else None for _ in "kv"]
    inputs = [*qkv, *past, np.array(lengths, i32) - 1, np.array(max(lengths), i32)]
    inputs += [floats(12, 8) if attributes.get("do_rotary") else None for _ in range(2)]
    inputs += [None, floats(batch, 1, tokens, max(lengths)) if bias else None]
    inputs += [3 * floats(4)] if sinks else []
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
        {"tokens": 1, "room": 6, "lengths": [6, 3], "borrows": True, "do_rotary": 1},
        {"tokens": 3, "room": 9, "lengths": [7], "borrows": True, "do_rotary": 1},
        {"tokens": 4, "room": 4, "lengths": [4], "borrows": True, "local_window_size": 2},
        {"tokens": 3, "room": 4, "lengths": [7], "sinks": True, "local_window_size": 3},
        {"tokens": 1, "room": 5, "lengths": [6, 3], "smooth_softmax": 1},
    ],
)
def test_group_query_attention(case):
    model, feeds = grouped(**case)
    assert_close(session(model, codegen=False).run(None, feeds), reference(model, feeds), atol=1e-4)


def test_one_file_takes_new_keys_or_none():
    model, _ = grouped(1, 6, [6])
    for port in model.graph.input[1:3]:
        port.type.tensor_type.shape.dim[1].dim_param = "new"
    check(model, grouped(1, 6, [6])[1], grouped(1, 6, [6], borrows=True)[1], atol=1e-4)


def on_shared_caches(model, feeds):
    """ONNX Runtime's answers, where it wants each cache's output bound to its input."""
    oracle = reference_session(model)
    binding = oracle.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y")
    binding.bind_ortvalue_output("k", values["x3"])
    binding.bind_ortvalue_output("v", values["x4"])
    oracle.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


@pytest.mark.parametrize(("tokens", "lengths"), [(14, [14, 14]), (1, [15, 15]), (1, [9, 9])])
def test_sparse_attention(tokens, lengths):
    """ONNX Runtime misreads its scores if the lengths differ."""
    starts = i32([[0, 1, 3, 5, 8], [0, 1, 3, 6, 9]])
    columns = i32([[0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]])
    written = np.arange(16)[:, None] < i32(lengths)[:, None, None, None] - tokens
    inputs = [floats(2, tokens, heads * 16) for heads in (4, 2, 2)]
    inputs += [floats(2, 2, 16, 16) * written for _ in "kv"]
    inputs += [starts, columns, np.array(max(lengths), i32), i32(lengths)]
    inputs += [floats(16, 8), floats(16, 8)]
    options = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 4, "do_rotary": 1}
    model, feeds = single("SparseAttention", inputs, "y,k,v", [0, 1, 2, 3, 4, 7, 8], **options)
    check(model, feeds, expected=on_shared_caches(model, feeds), atol=1e-4)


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


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity", "swiglu"])
def test_mixture_of_experts(activation):
    options = {"activation_type": activation, "k": 2}
    width = 6
    if activation == "swiglu":
        width = 12
        options |= {"swiglu_fusion": 1, "swiglu_limit": 1.5, "normalize_routing_weights": 1}
        options |= {"activation_alpha": 1.702, "activation_beta": 1.0}
    layers = [floats(4, width, 8), floats(4, width), floats(4, 8, 6), floats(4, 8)]
    scores = floats(6, 4) - f32([0, 0, 30, 0])  # one expert gets no token
    agree("MoE", [floats(2, 3, 8), scores, *layers], fed=[0, 1], **options)


def quantized_layer(columns, depth, bits, block):
    """Three experts' packed weights, scales and zero points, and the floats that they stand for."""

    def packed(codes):
        codes = np.pad(codes, [(0, 0), (0, 0), (0, codes.shape[2] % (8 // bits))])
        return codes if bits == 8 else codes[..., ::2] | codes[..., 1::2] << 4

    blocks = depth // block if block else 1
    codes, zeros = (integers(u8, 3, columns, n) >> 8 - bits for n in (depth, blocks))
    scales = floats(3, columns, blocks) / 2**bits / 2
    centred = codes.reshape(*scales.shape, -1).astype(f32) - (
        zeros[..., None] if block else 2**bits / 2
    )
    weights = (centred * scales[..., None]).reshape(codes.shape)
    if block:
        return packed(codes), scales, packed(zeros), weights
    return packed(codes), scales[..., 0], None, weights


@pytest.mark.parametrize("normalise", [0, 1])
@pytest.mark.parametrize(("bits", "block"), [(4, 0), (8, 0), (4, 16), (8, 16)])
def test_quantized_mixture_of_experts(bits, block, normalise):
    fed = [floats(5, 48), floats(5, 3)]
    quantized, zeros, plain = [], [], []
    for columns, depth in [(64, 48), (48, 32)]:
        packed, scales, zero_points, weights = quantized_layer(columns, depth, bits, block)
        bias = floats(3, columns)
        quantized += [packed, scales, bias]
        zeros.append(zero_points)
        plain += [weights, bias]
    options = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2, "fed": [0, 1]}
    options["normalize_routing_weights"] = normalise
    expected = reference(*single("MoE", fed + plain, **options))
    options |= {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    model, feeds = single("QMoE", [*fed, *quantized, None, None, None, *zeros], **options)
    actual = session(model, codegen=False).run(None, feeds)
    assert_close(actual, expected, atol=1e-4)
    # ONNX Runtime's QMoE always normalises, and is less precise on blocks of 8 bits.
    if normalise and (bits, block) != (8, 16):
        assert_close(actual, reference(model, feeds), atol=1e-4)


def test_gates():
    x, y = floats(2, 3, 8), floats(2, 3, 8)
    agree("ScaledSiLU", [x], alpha=0.3)
    agree("ScaledSiLU", [x, f32(1.5)])
    agree("GatedAdd", [x, y, floats(2, 3, 1)])
    agree("GatedRMSNorm", [x, floats(4), y], epsilon=0.1)
    agree("GatedRMSNorm", [x, floats(8), y], activation="sigmoid")
    agree("LinearAttentionGate", [x, floats(8), floats(8), y], "decay,rate")


@pytest.mark.parametrize(("queries", "keys", "values"), [(4, 2, 2), (2, 2, 4)])
def test_linear_attention(queries, keys, values):
    inputs = [floats(2, 3, queries * 4), floats(2, 3, keys * 4) / 2, floats(2, 3, values * 5)]
    inputs += [floats(2, values, 4, 5), -np.abs(floats(2, 3, values)), floats(2, 3, values)]
    agree("LinearAttention", inputs, "y,state", q_num_heads=queries, kv_num_heads=values)


def test_causal_convolution():
    weights = [floats(4, 1, 3), floats(4)]
    inputs = [floats(2, 4, 5), *weights, floats(2, 4, 2)]
    agree("CausalConvWithState", inputs, "y,state", activation="silu")
    inputs = [floats(2, 5, 4), *weights, floats(2, 4, 4)]
    agree("CausalConvWithState", inputs, "y,state", channels_last=1, dilation=2)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances(metric):
    agree("CDist", [floats(5, 7), floats(3, 7)], metric=metric)
    agree("CDist", [floats(5, 7).astype(float), floats(3, 7).astype(float)], metric=metric)


def test_hashes():
    words = np.array(["", "a", "ab", "abc", "abcd", "\u00e9t\u00e9 \u00e0 Paris"], object)
    for x in (words, i32([[3, -4]]), np.array([2**40, -1]), floats(3), floats(3).astype(float)):
        agree("MurmurHash3", [x])
        agree("MurmurHash3", [x], positive=0, seed=-7, fed=[])


@pytest.mark.parametrize("shape", [(7, 30), (1, 9, 4), (1, 1), (0, 3)])
def test_time_warping(shape):
    agree("DynamicTimeWarping", [floats(*shape)])
    agree("DynamicTimeWarping", [floats(*shape).round()])  # with ties


def test_inverses():
    agree("Inverse", [floats(2, 3, 4, 4) + 3 * np.eye(4, dtype=f32)[::-1]])
    agree("Inverse", [np.array([[0.0, 2], [4, 0]])])
    model, feeds = single("Inverse", [f32([[[1, 2], [2, 4]], [[2, 0], [0, 4]]])])
    ((singular, regular),) = session(model, codegen=False).run(None, feeds)
    assert not np.isfinite(singular).any()
    assert_close(regular, f32([[0.5, 0], [0, 0.25]]))


def test_forerunners_of_standard_operators():
    x = floats(2, 3, 4, 5)
    agree("GridSample", [x, floats(2, 3, 2, 2)], mode="bicubic", padding_mode="border")
    agree("Trilu", [x, np.int64(1)], upper=0)
    agree("Range", [i32([2]), i32([7])])
    agree("Range", [f32(2), f32(-1), f32(-0.5)])
    agree("GatherND", [x, i32([[1, 2], [0, 0]])])
    agree("Pad", [x, np.array([0, 1, 0, 2, 0, 0, -1, 1]), f32([3])])
    agree("ExpandDims", [x, i32(-2)])
    agree("Unique", [f32([2, 1, 1, 3, 4, 3])], "y,places,counts")
    agree("UnfoldTensor", [x], dim=2, size=2, step=2)
    agree("UnfoldTensor", [x], size=3)


def test_transposed_convolution_with_pads_that_are_fed():
    inputs = [floats(2, 3, 4, 5), floats(3, 2, 3, 3), np.array([1, 0, 2, 1]), floats(2)]
    options = {"strides": [2, 1], "output_padding": [1, 0]}
    agree_both_ways("ConvTransposeWithDynamicPads", inputs, fed=[0, 2], **options)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [[3, 4], [1, 7]])
def test_crop_and_resize(mode, size):
    regions = f32([[0, 0, 1, 1], [0.9, 0.2, 0.1, 0.7], [-0.3, 0.4, 0.6, 1.2], [np.nan, 0, 1, 1]])
    inputs = [floats(2, 3, 6, 8), regions, i32([1, 0, 1, 0]), i32(size)]
    agree("CropAndResize", inputs, fed=range(4), mode=mode, extrapolation_value=9.0)


@pytest.mark.parametrize(("op", "domain"), [("Gelu", "com.microsoft"), ("Binarizer", "ai.onnx.ml")])
def test_a_domain_that_is_not_imported(op, domain):
    x = floats(5)
    model = make_model([node(op, "x", "y", domain=domain)], {"x": x}, "y")
    assert_close(session(model, codegen=False).run(None, {"x": x}), reference(model, {"x": x}))


def test_the_advice_on_a_model_saved_for_one_cpu_works(tmp_path):
    x, levels = floats(1, 16, 6, 6), onnxruntime.GraphOptimizationLevel
    nodes = [node("Conv", "x w", "c"), node("Relu", "c", "y")]
    model = make_model(nodes, {"x": x}, "y", {"w": floats(16, 16, 3, 3)})

    def saved_at(level):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.log_severity_level = level, 3
        options.optimized_model_filepath = str(tmp_path / f"{level.name}.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return session(options.optimized_model_filepath, codegen=False)

    actual = saved_at(levels.ORT_ENABLE_EXTENDED).run(None, {"x": x})
    assert_close(actual, reference(model, {"x": x}), atol=1e-4)
    if platform.machine() == "x86_64":
        with pytest.raises(ingot.Error, match=r"nchwc\.Conv.* at ORT_ENABLE_EXTENDED"):
            saved_at(levels.ORT_ENABLE_ALL)


@pytest.mark.parametrize("op", ["BeamSearch", "WhisperBeamSearch", "GreedySearch", "Sampling"])
def test_searches_are_refused_with_the_export_to_use(op):
    with pytest.raises(ingot.Error, match=f"{op}.*optimum-cli export onnx"):
        session(single(op, [i32([[1]])])[0], codegen=False)
