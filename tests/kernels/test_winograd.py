"""Winograd's method mixes the inputs of a tile, yet an output must depend on its window alone."""

import platform

import numpy as np
import pytest

from support import make_model, node, reference, session, steps

F = np.float32
RANDOM = np.random.default_rng(0)

# The image, the filters and the attributes. Together they reach every form on AVX-512.
LAYERS = {
    "4x4": ((1, 40, 30, 27), (48, 40, 3, 3), {"pads": [1] * 4}),
    "2x2": ((2, 150, 2, 22), (200, 150, 3, 3), {"pads": [1] * 4}),
    "on the fly": ((1, 192, 7, 8), (264, 192, 3, 3), {"pads": [1] * 4}),
    "dilated": ((1, 48, 40, 41), (40, 48, 3, 3), {"dilations": [2, 3]}),
    "causal": ((2, 100, 301), (120, 100, 3), {"pads": [2, 0]}),
    "strided": ((1, 130, 601), (150, 130, 3), {"strides": [2]}),
}


def layer(name, filters=None):
    image, shape, attributes = LAYERS[name]
    w = RANDOM.standard_normal(shape).astype(F) if filters is None else filters
    x = RANDOM.standard_normal(image).astype(F)
    return make_model([node("Conv", "x w", "y", **attributes)], {"x": x}, "y", {"w": w}), x


def uses_winograd(model, *flags):
    return any("winograd" in step["label"] for step in steps(model, *flags))


def spoilings(x):
    def with_some(value):
        y = x.copy()
        y.flat[RANDOM.integers(y.size, size=3)] = value
        return y

    yield from map(with_some, (np.nan, np.inf, -3e37, 1e30, 1e6))
    hole = x.copy()
    hole[..., 2:7] = 0
    yield from (hole, hole * 1e-30, hole * 1e30, x * 0)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("fast", 0.05)])
@pytest.mark.parametrize("name", LAYERS)
def test_an_output_depends_on_its_window_alone(name, precision, tolerance):
    model, x = layer(name)
    assert uses_winograd(model)
    compiled = session(model, precision=precision, threads=2)
    for spoilt in spoilings(x):
        (y,), (expected,) = compiled.run(None, {"x": spoilt}), reference(model, {"x": spoilt})
        finite = np.isfinite(expected)
        assert np.isfinite(y[finite]).all() and not np.isfinite(y[np.isnan(expected)]).any()
        y, expected = np.where(finite, y, 0), np.where(finite, expected, 0).astype(float)
        pixel_sizes = np.abs(expected).max(axis=1, keepdims=True)
        assert (np.abs(y - expected) <= tolerance * pixel_sizes).all()


def test_weights_that_count_or_ignore_inputs_are_applied_directly():
    usual = RANDOM.standard_normal(LAYERS["4x4"][1]).astype(F)
    counting, masked, picking, dead = (usual.copy() for _ in range(4))
    counting[7], masked[7, :, 2, 1:], picking[7, 10:], dead[7] = 1, 0, 0, 0
    assert not any(uses_winograd(layer("4x4", w)[0]) for w in (counting, masked, picking))
    assert uses_winograd(layer("4x4", dead)[0])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the forms are those of AVX-512")
@pytest.mark.parametrize("name", ["4x4", "2x2", "on the fly"])
def test_the_layers_reach_their_forms(name):
    found = steps(layer(name)[0], "--target", "x86-64-v4", "--compile-loops=none")
    assert any(name in step["label"] for step in found)


def test_it_can_be_refused():
    assert not uses_winograd(layer("4x4")[0], "--disable-pass", "winograd")


def test_compressed_weights_do_not_spare_a_layer_for_a_method_that_is_refused():
    x, w = np.zeros((1, 64, 20, 20), F), RANDOM.standard_normal((64, 64, 3, 3)).astype(F)
    model = make_model([node("Conv", "x w", "y")], {"x": x}, "y", {"w": w})
    assert uses_winograd(model, "--weights", "int8")
    found = steps(model, "--weights", "int8", "--disable-pass", "winograd")
    assert any("int8 weights" in step["label"] for step in found)
