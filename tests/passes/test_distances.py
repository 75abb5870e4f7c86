"""The distances between two sets of points take a kernel of their own, however they are spelled."""

import numpy as np
import pytest

from support import check, make_model, node, steps

RANDOM = np.random.default_rng(4)


def takes_the_kernel(model):
    return "distances" in [step["label"] for step in steps(model)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_near_points_do_not_cancel(dtype):
    distances = node("CDist", "a b", "y", domain="com.microsoft", metric="euclidean")
    ports = {"a": (dtype, ["m", "k"]), "b": (dtype, ["n", "k"])}
    model = make_model([distances], ports, "y", domains={"com.microsoft": 1})
    for m, n, k in (13, 150, 9), (6, 64, 1), (1, 3, 40), (5, 2, 0), (0, 3, 2):
        a, b = ((1000 + RANDOM.random((count, k)) / 100).astype(dtype) for count in (m, n))
        if m > 10:
            a[0], a[7, 3], b[70, 0] = b[5], np.nan, np.inf
        expected = np.linalg.norm(a[:, None] - b, axis=2)
        check(model, {"a": a, "b": b}, expected=[expected], rtol=1e-5, atol=0)
    assert takes_the_kernel(model)


@pytest.mark.parametrize(
    ("a", "b", "axis", "outputs", "taken"),
    [
        ((20, 1, 9), (30, 9), 2, "y", True),
        ((30, 9), (20, 1, 9), 2, "y", True),
        ((20, 9, 1), (9, 30), 1, "y", True),
        ((9, 1, 30), (9, 20, 1), 0, "y", True),
        ((20, 1, 1), (30, 9), 2, "y", True),
        ((20, 30, 9), (30, 9), 2, "y", False),
        ((20, 1, 19), (30, 19), 1, "y", False),
        ((20, 1, 9), (30, 9), 2, "y gaps", False),
    ],
)
def test_sums_of_squared_gaps(a, b, axis, outputs, taken):
    nodes = [
        node("Sub", "a b", "gaps"),
        node("Pow", "gaps two", "squares"),
        node("ReduceSum", "squares axes", "y"),
    ]
    feeds = {"a": RANDOM.random(a, np.float32), "b": RANDOM.random(b, np.float32)}
    model = make_model(nodes, feeds, outputs, {"two": np.float32(2), "axes": np.array([axis])})
    check(model, feeds)
    assert takes_the_kernel(model) == taken
