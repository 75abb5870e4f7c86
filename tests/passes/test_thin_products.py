"""Products with too few columns to fill a vector run along another axis."""

import numpy as np
import pytest

from support import check, make_model, node, steps

F = np.float32
RANDOM = np.random.default_rng(8)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(F)


def labels(model):
    return [step["label"] for step in steps(model)]


def random_convolution(rank):
    """On six channels. Returns the weights and the attributes."""
    groups, outputs = [(1, 1), (1, 5), (1, 8), (2, 4), (3, 6), (6, 6)][RANDOM.integers(6)]
    taps, strides, dilations = (RANDOM.integers(1, limit, rank).tolist() for limit in (5, 4, 3))
    pads = RANDOM.integers(0, 4, 2 * rank).tolist()
    attributes = {"group": groups, "strides": strides, "dilations": dilations, "pads": pads}
    return normal(outputs, 6 // groups, *taps), attributes


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolutions_with_few_outputs_run_on_planes(rank):
    layers = [random_convolution(rank) for _ in range(8)]
    model = make_model(
        [node("Conv", f"x w{i}", f"y{i}", **layer[1]) for i, layer in enumerate(layers)],
        {"x": (F, ["n", 6, *[8] * (rank - 1), "width"])},
        [f"y{i}" for i in range(len(layers))],
        {f"w{i}": layer[0] for i, layer in enumerate(layers)},
    )
    widths = [7, 33, 131, 4200 if rank == 1 else 64]
    images = [normal(2, 6, *[8] * (rank - 1), width) for width in widths]
    images[1][1, 2, ..., 9] = np.nan
    check(model, *({"x": x} for x in images), atol=1e-4, threads=2)
    assert labels(model).count("planar_conv") == len(layers)


def test_channels_stay_last_in_a_network_of_wider_layers():
    def network(wide):
        nodes = [node("Conv", "x first", "a"), node("Conv", "a second", "y")]
        weights = {"first": normal(8, 3, 3, 3), "second": normal(wide, 8, 3, 3)}
        return make_model(nodes, {"x": normal(1, 3, 40, 40)}, "y", weights)

    assert labels(network(8)).count("planar_conv") == 2
    assert labels(network(32)).count("planar_conv") == 0


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((20, 9), (50, 9, 1)),
        ((3, 20, 9), (50, 3, 9, 2)),
        ((3, 1, 20, 9), (1, 50, 9, 8)),
        ((1, 3, 1, 20, 9), (2, 1, 5, 9, 3)),
    ],
)
def test_vectors_that_meet_one_matrix_are_its_rows(a, b):
    feeds = {"a": normal(*a), "b": normal(*b)}
    check(make_model([node("MatMul", "a b", "y")], feeds, "y"), feeds, atol=1e-4)
    constant = make_model([node("MatMul", "a b", "y")], {"b": feeds["b"]}, "y", {"a": feeds["a"]})
    check(constant, {"b": feeds["b"]}, atol=1e-4)


@pytest.mark.parametrize(
    ("a", "b"), [((99, 3), (3, 3)), ((2, 4), (4, 199)), ((99, 4, 4), (99, 4, 1))]
)
def test_tiny_matrices_are_multiplied_in_loops(a, b):
    feeds = {"a": normal(*a), "b": normal(*b)}
    model = make_model([node("MatMul", "a b", "y")], feeds, "y")
    check(model, feeds)
    assert not any("matmul" in label for label in labels(model))


def test_a_float64_vector_is_multiplied_in_loops():
    feeds = {"a": RANDOM.standard_normal((2, 30, 77)), "b": RANDOM.standard_normal(77)}
    model = make_model([node("MatMul", "a b", "y")], feeds, "y")
    check(model, feeds, rtol=1e-12, atol=1e-12)
    assert not any("matmul" in label for label in labels(model))


@pytest.mark.parametrize("depth", [5, 12, 32, 33])
def test_short_rows_times_a_vector_are_reduced(depth):
    weights = {"w": normal(depth, 1)}
    model = make_model([node("MatMul", "x w", "y")], {"x": (F, ["n", depth])}, "y", weights)
    for x in (normal(1, depth), normal(301, depth)):
        check(model, {"x": x}, expected=[x @ weights["w"]], atol=1e-5)
    assert any("matmul" in label for label in labels(model)) == (depth > 32)
