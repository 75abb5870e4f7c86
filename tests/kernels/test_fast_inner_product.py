"""The fast inner product adds inputs to weights, yet must be as right as a plain sum."""

import numpy as np
import pytest
from onnx import TensorProto

from support import make_model, node, session, steps

F = np.float32
ROWS, DEPTH, COLUMNS = 75, 700, 288


@pytest.fixture(
    scope="module", params=["native", pytest.param("x86-64-split16", marks=pytest.mark.full)]
)
def target(request):
    """The second takes the method on any x86-64 CPU, but its kernel library is slow to build."""
    if request.param == "native" and not takes_it(product(normal(DEPTH, COLUMNS)), "native"):
        pytest.skip("this CPU has no adders to spare")
    return request.param


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(F)


def product(w):
    nodes = [node("MatMul", "x w", "y")]
    if w.dtype != F:
        nodes = [node("Cast", "w", "wide", to=TensorProto.FLOAT), node("MatMul", "x wide", "y")]
    return make_model(nodes, {"x": (F, [1, "rows", len(w)])}, "y", {"w": w})


def takes_it(model, target, *flags):
    found = steps(model, "--target", target, "--compile-loops=none", *flags)
    return any("fip" in step["label"] for step in found)


def powers(count, decades, seed):
    return (10 ** np.random.default_rng(seed).uniform(-decades, decades, count)).astype(F)


def weights():
    usual = normal(DEPTH, COLUMNS)
    yield usual
    yield np.abs(usual)
    yield usual.astype(np.float16)
    yield usual * powers(COLUMNS, 4, 1) * powers(DEPTH, 4, 2)[:, None]
    gaps = usual.copy()
    gaps[:, 5] = gaps[9] = gaps[: DEPTH // 2, 40:60] = gaps[3, 100] = gaps[1:, 200] = 0
    yield gaps
    yield usual / 20
    delays = np.arange(DEPTH)[:, None] - 2 * np.arange(COLUMNS) - 0.5 + usual[0] / 100
    yield np.sinc(delays).astype(F)  # each column peaks in two neighbours


def inputs():
    usual = normal(ROWS, DEPTH)
    yield from (usual, usual[:1], usual[:7], np.abs(usual) + 5, np.maximum(usual - 2, 0))
    yield usual * powers(ROWS, 25, 3)[:, None]
    yield usual / powers(DEPTH, 4, 2)
    yield np.eye(ROWS, DEPTH, dtype=F)
    for depths in (3, 9, slice(2), slice(DEPTH // 2)):  # which some weights ignore
        for factor in (30, 1e2, 1e3, 1e4, 1e20):
            spoilt = usual.copy()
            spoilt[::3, depths] *= factor
            yield spoilt
    no_data = usual.copy()
    no_data[5, 77] = np.finfo(F).min
    yield no_data
    for value in (np.nan, np.inf, 0):
        spoilt = usual.copy()
        spoilt[4, 9] = spoilt[20:23, 30] = spoilt[50] = value
        yield spoilt


@pytest.mark.parametrize("w", list(weights()))
def test_the_error_is_small_beside_the_terms_of_each_sum(w, target):
    model = product(w)
    assert takes_it(model, target)
    compiled = session(model, target=target, compile_loops="none")
    for x in inputs():
        (y,) = compiled.run(None, {"x": x[None]})
        with np.errstate(invalid="ignore"):
            expected = x.astype(float) @ w.astype(float)
            terms = np.abs(x).astype(float) @ np.abs(w).astype(float)
        with np.errstate(over="ignore"):
            finite = np.isfinite(expected.astype(F))
            expected[~finite] = expected[~finite].astype(F)
        np.testing.assert_array_equal(y[0][~finite], expected[~finite])
        assert (np.abs(y[0][finite] - expected[finite]) <= 4e-6 * terms[finite]).all()


@pytest.mark.parametrize("lift", [0, 3])
def test_dense_operands_lose_less_than_two_bits(lift, target):
    x, w = normal(ROWS, DEPTH) + lift, normal(DEPTH, COLUMNS) + lift
    expected = x.astype(float) @ w
    (y,) = session(product(w), target=target, compile_loops="none").run(None, {"x": x[None]})
    direct = np.zeros_like(y[0])
    for k in range(DEPTH):
        direct += x[:, k, None] * w[k]
    assert np.linalg.norm(y[0] - expected) < 4 * np.linalg.norm(direct - expected)


def test_columns_that_mostly_ignore_a_loud_channel_keep_their_digits(target):
    x, w = normal(ROWS, DEPTH), normal(DEPTH, COLUMNS)
    x[:, 63] = 400
    w[63, ::2] /= 30
    expected = x.astype(float) @ w
    (y,) = session(product(w), target=target, compile_loops="none").run(None, {"x": x[None]})
    errors = np.linalg.norm((y[0] - expected)[:, ::2]) / np.linalg.norm(expected[:, ::2])
    assert errors < 1e-6


def test_a_row_has_the_same_bits_among_any_others_and_on_any_threads(target):
    x, model = normal(300, DEPTH), product(normal(DEPTH, COLUMNS))
    x[::7, 1:] = 0
    one, two = (session(model, target=target, compile_loops="none", threads=n) for n in (1, 2))
    (whole,) = one.run(None, {"x": x[None]})
    np.testing.assert_array_equal(two.run(None, {"x": x[None]})[0], whole)
    np.testing.assert_array_equal(one.run(None, {"x": x[None, 3:12]})[0], whole[:, 3:12])


@pytest.mark.parametrize("target", ["native"], indirect=True)
def test_in_16_bits_no_sum_of_an_input_and_a_weight_wraps(target):
    x, w = normal(ROWS, DEPTH + 1), normal(DEPTH + 1, COLUMNS)
    for k in range(60):  # each lone element meets a lone weight, at every place in a step
        x[k, k % 6], w[k // 10, k] = (-1) ** (k // 6) * 1e4, (-1) ** k * 1e4
    x[70, 9] = np.inf
    model = product(w)
    assert takes_it(model, target, "--precision", "fast")
    (y,) = session(model, target=target, compile_loops="none", precision="fast").run(
        None, {"x": x[None]}
    )
    expected, finite = x.astype(float) @ w, np.arange(ROWS) != 70
    lengths = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(w, axis=0))
    assert (np.abs(y[0, finite] - expected[finite]) < 2e-4 * lengths[finite]).all()
    np.testing.assert_array_equal(y[0, 70], expected[70])


def test_weights_that_count_or_cannot_be_balanced_are_applied_directly(target):
    usual = normal(DEPTH, COLUMNS)
    infinite, counting, twins = usual.copy(), usual.copy(), usual.copy()
    infinite[3, 4], counting[:, 7], twins[:, 200] = np.inf, 1, usual[:, 2]
    whole, fixed_point = np.round(usual * 1e4), np.round(usual * 30) / 1024
    for w in (whole, fixed_point, usual * (usual > 0), infinite, counting, twins):
        assert not takes_it(product(w), target)
    x, w = np.zeros((2, ROWS, DEPTH), F), np.stack([usual, whole])
    assert not takes_it(make_model([node("MatMul", "x w", "y")], {"x": x}, "y", {"w": w}), target)


def test_one_hot_rows_pick_their_weights_exactly(target):
    w = np.abs(normal(DEPTH, COLUMNS)) + 1
    x = np.eye(ROWS, DEPTH, dtype=F)[None]
    (y,) = session(product(w), target=target, compile_loops="none").run(None, {"x": x})
    np.testing.assert_array_equal(y[0], w[:ROWS])


def test_it_can_be_refused_and_a_portable_target_does_without(target):
    model = product(normal(DEPTH, COLUMNS))
    assert not takes_it(model, target, "--disable-pass", "winograd")
    assert not takes_it(model, "x86-64-v4-vnni")
