"""Large reductions are done line by line first."""

import numpy as np
import pytest

from support import check, make_model, node, steps


def reduction(op, shape, axes):
    nodes = [node(op, "x axes", "y", keepdims=0)]
    return make_model(nodes, {"x": (np.float32, shape)}, ["y"], {"axes": np.array(axes)})


@pytest.mark.parametrize(
    ("op", "oracle", "shape", "axes", "stages"),
    [
        ("ReduceSum", np.sum, (1, 31, 33, 70), (1, 2), 2),
        ("ReduceMax", np.max, (300, 5, 51), (0, 2), 2),
        ("ReduceSum", np.sum, (300, 301), (0, 1), 2),
        ("ReduceSum", np.sum, (1, 70, 31, 33), (2, 3), 1),  # it has rows enough
        ("ReduceSum", np.sum, (1, 1000, 70), (1,), 1),  # it has no second axis to start with
        ("ReduceMax", np.max, (2, 870, 610), (1,), 2),  # in blocks of 30 rows
        ("ReduceSum", np.sum, (2, 877, 610), (1,), 1),  # no block divides it
    ],
)
def test_the_leading_axis_goes_last(op, oracle, shape, axes, stages):
    model, x = reduction(op, shape, axes), np.random.default_rng(0).random(shape, "f")
    check(model, {"x": x}, expected=[oracle(x.astype(float), axes).astype("f")])
    assert sum("reduce" in step["label"] for step in steps(model)) == stages


def test_an_image_without_lines_sums_to_zero():
    model = reduction("ReduceSum", (1, "h", "w", 64), (1, 2))
    for shape in [(1, 0, 9, 64), (1, 9, 0, 64)]:
        check(model, {"x": np.ones(shape, "f")}, expected=[np.zeros((1, 64), "f")])
