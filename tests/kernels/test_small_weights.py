"""Float products and tables whose weights have 4, 8 or 16 bits, and the option that makes them."""

import json
import re

import ml_dtypes
import numpy as np
import onnx
import pytest

import ingot
from support import assert_close, cli, make_model, node, reference, session, steps
from support.quantized import (
    Qdq,
    compile_for,
    f32,
    i8,
    integers,
    labels,
    random_nbits,
    rng,
    rounded_in_groups,
    u8,
)


def compact_cases(g, depth, columns):
    """Each is a product of `x`, its float weights, and the kind they are kept as."""
    yield *random_nbits(g, "x", depth, columns, scale_type=np.float16), "int4"
    yield *random_nbits(g, "x", depth, columns, zero_points=True), "int4"
    yield *random_nbits(g, "x", depth, columns, bits=8, zero_points=True), "int8"

    codes, scales = integers(i8, depth, columns), rng.random(columns, f32) / 99
    y = g.add("MatMul", ["x", g.add("DequantizeLinear", [codes, scales], axis=1)])
    yield y, codes * scales, "int8"

    codes = rng.integers(-8, 8, (depth, columns)).astype(ml_dtypes.int4)
    scales = rng.random((-(-depth // 32), columns), f32) / 8
    y = g.add("MatMul", ["x", g.add("DequantizeLinear", [codes, scales], axis=0, block_size=32)])
    yield y, codes.astype(f32) * scales.repeat(32, 0)[:depth], "int4"

    for dtype in (np.float16, ml_dtypes.bfloat16):
        halves = rng.standard_normal((columns, depth)).astype(dtype)
        y = g.add("Gemm", ["x", g.add("Cast", [halves], to=1)], transB=1)
        yield y, halves.astype(f32).T, np.dtype(dtype).name


@pytest.mark.parametrize("target", ["native", pytest.param("x86-64-v3", marks=pytest.mark.full)])
def test_compact_weights(target):
    g, depth = Qdq(), 200
    outputs, weights, kinds = zip(*compact_cases(g, depth, 181), strict=True)
    model = g.model({"x": (f32, ["rows", depth])}, outputs)
    compiled = compile_for(model, target)
    for rows in (1, 2, 0, 3, 251):
        x = rng.standard_normal((rows, depth)).astype(f32)
        expected = [(x.astype(float) @ w).astype(f32) for w in weights]
        assert_close(compiled.run(None, {"x": x}), expected, atol=1e-4)
    if target == "native":
        assert sorted(labels(model)) == sorted(f"matmul {kind} weights" for kind in kinds)


@pytest.mark.full
def test_every_float16_is_widened_exactly_without_an_instruction_for_it():
    w = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    w = np.pad(w[None], [(0, 7), (0, 0)])
    g = Qdq()
    y = g.add("MatMul", ["x", g.add("Cast", [w], to=1)])
    x = np.eye(1, 8, dtype=f32)
    (actual,) = compile_for(g.model({"x": x}, [y]), "x86-64").run(None, {"x": x})
    np.testing.assert_array_equal(actual, w[:1].astype(f32))


@pytest.mark.parametrize("target", ["native", pytest.param("x86-64-v3", marks=pytest.mark.full)])
def test_accuracy_level_4_rounds_the_activations_in_groups(target):
    g, depth = Qdq(), 224
    outputs, weights = zip(
        random_nbits(g, "x", depth, 181, accuracy_level=4, scale_type=ml_dtypes.bfloat16),
        random_nbits(g, "x", depth, 192, accuracy_level=4, zero_points=True, block=64),
        random_nbits(g, "x", depth, 192, bits=8, accuracy_level=4, zero_points=True),
        strict=True,
    )
    compiled = compile_for(g.model({"x": (f32, ["batch", "rows", depth])}, outputs), target)
    for rows in (1, 0, 2, 77):
        x = rng.standard_normal((2, rows, depth)).astype(f32)
        x[..., :32], x[..., 32:64], x[..., 70] = 0, 3, 50
        expected = [(rounded_in_groups(x) @ w).astype(f32) for w in weights]
        assert_close(compiled.run(None, {"x": x}), expected, atol=1e-4)
    x[0, 5, 100], x[1, 6, 9] = np.nan, np.inf
    broken = ~np.isfinite(compiled.run(None, {"x": x})[0])
    assert broken[0, 5].all() and broken[1, 6].all() and broken.sum() == 2 * 181


def test_rounding_of_activations_can_be_refused_and_verify_reports_it(tmp_path):
    g = Qdq()
    y, w = random_nbits(g, "x", 256, 128, accuracy_level=4)
    x = rng.standard_normal((3, 256)).astype(f32)
    model = g.model({"x": x}, [y])
    actual = session(model, disable_pass="activations").run(None, {"x": x})
    assert_close(actual, [x @ w], atol=1e-4)
    onnx.save(model, tmp_path / "m.onnx")
    assert 1e-3 < reported_error(cli("verify", tmp_path / "m.onnx")) < 1e-2


def reported_error(result):
    return float(re.search(r"relative RMS error ([^,]+),", result.stdout)[1])


def compiled_size(model, path, **options):
    """The bytes of the file's weights."""
    ingot.compile(model, path, require_codegen=True, **options)
    return json.loads(cli("inspect", "--json", path).stdout)["bytes"]["weights"]


@pytest.mark.full
def test_scales_take_no_more_room_than_they_need(tmp_path):
    sizes = []
    for scale_type in (f32, np.float16):
        g = Qdq()
        y, _ = random_nbits(g, "x", 1024, 1024, accuracy_level=4, scale_type=scale_type)
        sizes.append(compiled_size(g.model({"x": (f32, [1, 1024])}, [y]), tmp_path / "m.ingot"))
    assert sizes[0] - sizes[1] == pytest.approx(1024 * 32 * 2, abs=8192)


def test_convolutions_keep_narrow_weights():
    g = Qdq()
    filters = (rng.standard_normal((128, 32, 3, 3)) / 17).astype(np.float16)
    y = g.add("Conv", ["x", g.add("Cast", [filters], to=1)], pads=[1, 0, 2, 1], strides=[2, 1])
    y = g.add("Conv", [g.add("Relu", [y]), g.weights((256, 128, 1, 1), 0)])
    feeds = {"x": rng.standard_normal((3, 32, 17, 11)).astype(f32)}
    model = g.model(feeds, [y])
    assert_close(session(model, threads=2).run(None, feeds), reference(model, feeds), atol=1e-4)
    found = " ".join(labels(model))
    assert "conv 3x3 float16 weights" in found and "conv 1x1 int8 weights" in found


def test_rows_of_narrow_tables_are_picked_before_they_are_widened(tmp_path):
    g, rows = Qdq(), 4000
    halves = rng.standard_normal((rows, 64)).astype(np.float16)
    packed, scales = integers(u8, rows, 32), rng.random((rows, 2), f32)
    nibbles = rng.integers(-8, 8, (rows, 64)).astype(ml_dtypes.int4)
    blocks = {"domain": "com.microsoft", "block_size": 32}
    outputs = [
        g.add("Gather", [g.add("Cast", [halves], to=1), "ids"]),
        g.add("Gather", [g.weights((rows, 64), 0), "ids"]),
        g.add("GatherBlockQuantized", [packed, "ids", scales], **blocks),
        g.add("GatherBlockQuantized", [nibbles, "ids", scales], **blocks),
    ]
    model = g.model({"ids": (np.int64, ["batch", "tokens"])}, outputs)
    compiled, feeds = session(model), {"ids": np.array([[0, 7, -1], [rows - 1, 7, 256]])}
    with pytest.raises(ingot.RunError, match="index 4000"):
        compiled.run(None, {"ids": np.array([[rows]])})
    assert_close(compiled.run(None, feeds), reference(model, feeds))
    assert all("tokens" in str(y["shape"]) for step in steps(model) for y in step["outputs"])
    assert compiled_size(model, tmp_path / "m.ingot") < rows * 64 * 5


def tied_model(table):
    nodes = [
        node("Gather", "table ids", "rows"),
        node("Transpose", "table", "head"),
        node("MatMul", "x head", "scores"),
    ]
    inputs = {"ids": (np.int64, ["tokens"]), "x": (f32, ["rows", table.shape[1]])}
    return make_model(nodes, inputs, "rows scores", {"table": table})


@pytest.mark.parametrize(
    ("weights", "bits", "levels"), [("fp16", 16, 2048), ("int8", 8, 85), ("int4", 4.5, 7.7)]
)
def test_weights_are_compressed_on_request(weights, bits, levels, tmp_path):
    """The rows that are gathered show the rounded weights, which the product must use too."""
    table = rng.standard_normal((11000, 96)).astype(f32)
    table[5], table[6], table[7] = 0, table[6] * 1e-3, table[7] * 1e4
    model, path = tied_model(table), tmp_path / "m.ingot"
    assert compiled_size(model, path, weights=weights) < 2 * table.size * bits / 8 + 50_000
    x = rng.standard_normal((3, 96)).astype(f32)
    rows, scores = ingot.load(path).run(None, {"ids": np.arange(len(table)), "x": x})
    block = 32 if weights == "int4" else 96
    largest = np.abs(table).reshape(-1, block).max(1).repeat(block).reshape(table.shape)
    assert (np.abs(rows - table) <= largest / levels).all()
    assert np.abs(rows - table)[8:].mean() > largest[8:].mean() / levels / 20
    x = rounded_in_groups(x) if weights == "int4" else x.astype(float)
    assert (np.abs(scores - x @ rows.T) <= 1e-4 * largest.max(1) + 1e-20).all()


def test_weights_stay_as_they_are_unless_asked_or_if_they_do_not_fit():
    w = rng.standard_normal((256, 128)).astype(f32)
    for value, flags in [(1, []), (1e5, ["--weights", "fp16"]), (np.inf, ["--weights", "int8"])]:
        w[3, 3] = value
        model = make_model([node("MatMul", "x w", "y")], {"x": (f32, [1, 256])}, "y", {"w": w})
        assert [step["label"] for step in steps(model, *flags)] == ["matmul"]


def test_verify_reports_the_error_of_compressed_weights(tmp_path):
    w = rng.standard_normal((192, 24, 3, 3)).astype(f32)  # its depth ends within a block
    x = rng.standard_normal((1, 24, 9, 9)).astype(f32)
    model = make_model([node("Conv", "x w", "y")], {"x": x}, "y", {"w": w})
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    (exact,) = reference(model, {"x": x})
    (rounded,) = session(model, weights="int4").run(None, {"x": x})
    error = np.linalg.norm(rounded - exact) / np.linalg.norm(exact)
    assert 0.05 < error < 0.1
    result = cli("verify", "m.onnx", "--input", "x.npy", "--weights", "int4", cwd=tmp_path)
    assert reported_error(result) == pytest.approx(error, rel=0.01)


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


def test_merged_projections_keep_their_halves():
    x = rng.standard_normal((3, 192), f32)
    w = {f"h{i}": rng.standard_normal((192, 192)).astype(np.float16) for i in range(2)}
    nodes = [node("Cast", f"h{i}", f"w{i}", to=onnx.TensorProto.FLOAT) for i in range(2)]
    nodes += [node("MatMul", f"x w{i}", f"p{i}") for i in range(2)]
    nodes += [node("Transpose", "p1", "t"), node("MatMul", "p0 t", "y")]
    model = make_model(nodes, {"x": x}, "y", w)
    q, k = (x.astype(float) @ h.astype(float) for h in w.values())
    assert_close(session(model).run(None, {"x": x}), [(q @ k.T).astype(f32)], atol=0.01)
    products = [label for label in labels(model) if label.startswith("matmul")]
    assert ["float16 weights" in label for label in products] == [True, False]


def test_a_first_layer_with_narrow_weights_reads_its_image_as_it_lies():
    g = Qdq()
    filters = (rng.standard_normal((128, 4, 4, 4, 4)) / 16).astype(np.float16)
    y = g.add("Conv", ["x", g.add("Cast", [filters], to=1)], strides=[2, 2, 2])
    feeds = {"x": rng.standard_normal((1, 4, 6, 6, 8)).astype(f32)}
    model = g.model(feeds, [y])
    assert_close(session(model).run(None, feeds), reference(model, feeds), atol=1e-4)
