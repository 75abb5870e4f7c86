"""`--precision fast`: near float32 on ordinary data, and like it on all other data."""

import platform

import numpy as np
import onnx
import pytest

import ingot
from support import cli, make_model, node, reference, session, steps

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="int16 is for x86-64")
F = np.float32
RANDOM = np.random.default_rng(5)
# Every x86-64 CPU runs the first, and it gains from 16 bits on paper.
TARGETS = ["x86-64", "native"]
FAST = ("--precision", "fast", "--target", "x86-64")


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(F)


W = normal(256, 192)
MATMUL = make_model(
    [node("MatMul", "x w", "y", name="first")], {"x": (F, ["n", 256])}, "y", {"w": W}
)
CONV = make_model(
    [node("Conv", "x w", "y", pads=[1] * 4, strides=[2, 2])],
    {"x": (F, ["n", 48, 17, 19])},
    "y",
    {"w": normal(160, 48, 3, 3)},
)
ATTENTION = make_model(
    [node("Attention", "x x x", "y")], {"x": (F, ["n", 2, 130, 64])}, "y", opset=23
)
MODELS = {
    "matmul": (MATMUL, (70, 256)),
    "conv": (CONV, (3, 48, 17, 19)),
    "attention": (ATTENTION, (3, 2, 130, 64)),
}


def relative_error(actual, expected, axis=None):
    expected = expected.astype(float)
    return np.linalg.norm(actual - expected, axis=axis) / np.linalg.norm(expected, axis=axis)


def narrow_steps(model, *flags):
    return sum("int16" in step["label"] for step in steps(model, *flags))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_results_are_near_and_depend_on_neither_the_batch_nor_the_threads(name, target):
    model, shape = MODELS[name]
    x = normal(*shape) / 2
    one, two = (session(model, threads=n, precision="fast", target=target) for n in (1, 2))
    (y,) = one.run(None, {"x": x})
    assert relative_error(y, reference(model, {"x": x})[0]) < 5e-4
    assert two.run(None, {"x": x})[0].tobytes() == y.tobytes()
    for others in (0, 1e30, np.nan):
        x[1:] = others
        assert one.run(None, {"x": x})[0][0].tobytes() == y[0].tobytes()


@pytest.mark.parametrize("target", TARGETS)
def test_rows_of_any_magnitude_and_the_largest_sums(target):
    x = normal(40, 256)
    x[:20] *= np.logspace(-36, 35, 20, dtype=F)[:, None]
    x[20:30] = W.T[:10] * np.logspace(-3, 3, 10, dtype=F)[:, None]  # parallel to a column
    x[30:35] = np.sign(W.T[:5])
    x[35:, 7] = 1e6
    (y,) = session(MATMUL, precision="fast", target=target).run(None, {"x": x})
    assert relative_error(y, x.astype(float) @ W, axis=1).max() < 1e-3


@pytest.mark.parametrize("target", TARGETS)
def test_zeros_infinities_and_nan_come_out_as_in_float32(target):
    x = normal(40, 256)
    x[3], x[9, 5], x[10, 255], x[11, 0], x[39, :2] = 0, np.nan, np.inf, -np.inf, np.inf
    (y,) = session(MATMUL, precision="fast", target=target).run(None, {"x": x})
    (expected,) = reference(MATMUL, {"x": x})
    np.testing.assert_allclose(y, expected, atol=0.02)
    assert not y[3].any()


def test_only_what_is_asked_for_and_gains_is_narrow():
    assert narrow_steps(MATMUL, *FAST) == narrow_steps(CONV, *FAST) == 1
    assert narrow_steps(MATMUL, "--target", "x86-64") == 0
    assert narrow_steps(MATMUL, "--precision", "fast", "--target", "x86-64-v4") == 0
    for kept in ("first", "MatMul"):
        assert narrow_steps(MATMUL, *FAST, "--keep-float32", kept) == 0
    tiny = make_model([node("MatMul", "x w", "y")], {"x": normal(9, 8)}, "y", {"w": normal(8, 4)})
    assert narrow_steps(tiny, *FAST) == 0


@pytest.mark.parametrize("special", [np.nan, np.inf, 1e38])
def test_weights_that_cannot_be_scaled_stay_float32(special):
    w = W.copy()
    w[3, 4] = special
    model = make_model([node("MatMul", "x w", "y")], {"x": (F, ["n", 256])}, "y", {"w": w})
    assert narrow_steps(model, *FAST) == 0


def test_weights_take_half_the_room(tmp_path):
    w = normal(1024, 1024)
    onnx.save(
        make_model([node("MatMul", "x w", "y")], {"x": (F, [64, 1024])}, "y", {"w": w}),
        tmp_path / "m.onnx",
    )
    sizes = []
    for flags in (FAST[2:], FAST):
        cli("compile", "m.onnx", "-o", "m.ingot", *flags, cwd=tmp_path)
        sizes.append((tmp_path / "m.ingot").stat().st_size)
    assert sizes[0] - sizes[1] > 0.49 * w.nbytes


def test_mistaken_options_are_named():
    with pytest.raises(ingot.ArgumentError, match=r"float32.*fast"):
        session(MATMUL, precision="half")
    with pytest.raises(ingot.Error, match="frist"):
        session(MATMUL, precision="fast", keep_float32="frist")
