"""Gathers along the inner axes of an image become one step, which shuffles whole vectors."""

import numpy as np
import pytest

import ingot
from support import check, make_model, node, session, steps

RANDOM = np.random.default_rng(17)
PAIR = [
    node("Gather", "x columns", "narrow", axis=2, name="inner"),
    node("Gather", "narrow rows", "y", axis=1, name="outer"),
]


def labels(model):
    return [step["label"] for step in steps(model)]


def image(dtype, *shape):
    return RANDOM.integers(0, 250, shape).astype(dtype)


def pair_of_gathers(dtype, *pixel):
    indices = {"rows": (np.int64, ["r"]), "columns": (np.int64, ["c"])}
    return make_model(PAIR, {"x": (dtype, ["n", "h", "w", *pixel]), **indices}, "y")


@pytest.mark.parametrize(
    ("dtype", "pixel"), [(np.float32, ()), (np.int16, ()), (np.uint8, ()), (np.uint8, (3,))]
)
def test_any_rows_and_columns(dtype, pixel):
    def feeds(planes, height, width, rows, columns):
        x = image(dtype, planes, height, width, *pixel)
        return {"x": x, "rows": np.array(rows, np.int64), "columns": np.array(columns, np.int64)}

    model = pair_of_gathers(dtype, *pixel)
    check(
        model,
        feeds(40, 30, 37, np.arange(60) // 2, np.arange(111) // 3),
        feeds(3, 9, 200, [8, 0, -1, 3], np.arange(67) * 3),
        feeds(2, 5, 300, RANDOM.integers(-5, 5, 9), RANDOM.integers(-300, 300, 64)),
        feeds(3, 4, 500, [0, 3, 3, 1], [9, 9, *range(3, 40), 0, *range(60, 470), 2, 1]),
        feeds(5, 3, 2, [2, 2, 0], [1, 0, 1]),
        feeds(1, 1, 1, [0, 0], [0] * 40),
        feeds(2, 3, 4, [], [1]),
        feeds(2, 3, 4, [1], []),
        rtol=0,
        atol=0,
        threads=2,
    )
    assert "gather_grid" in labels(model)


def test_wide_elements_stay_with_the_loops():
    model = pair_of_gathers(np.float64)
    check(model, {"x": image(np.float64, 2, 3, 4), "rows": np.arange(2), "columns": -np.arange(4)})
    assert "gather_grid" not in labels(model)


def test_a_bad_index_is_blamed_on_its_gather():
    run = session(pair_of_gathers(np.float32), codegen=False).run
    feeds = {"x": image(np.float32, 2, 3, 4), "rows": np.array([2]), "columns": np.array([3])}
    for name, blamed in ("columns", "inner"), ("rows", "outer"):
        with pytest.raises(ingot.Error, match=blamed):
            run(None, feeds | {name: feeds[name] + 1})


def test_a_nearest_resize_to_fed_sizes():
    x = image(np.float32, 2, 5, 19, 23)
    all_feeds = [
        {"x": x, "sizes": np.array(sizes)}
        for sizes in ([2, 5, 38, 46], [2, 5, 8, 70], [2, 5, 40, 6], x.shape)
    ]
    resize = node(
        "Resize", ["x", "", "", "sizes"], "y", coordinate_transformation_mode="asymmetric"
    )
    model = make_model([resize], all_feeds[0], "y")
    check(model, *all_feeds, rtol=0, atol=0)
    assert "gather_grid" in labels(model)


@pytest.mark.parametrize(
    ("mode", "shape"), [("reflect", (3, 12, 40)), ("edge", (3, 12, 40)), ("wrap", (40, 12, 3))]
)
def test_fed_pads_repeat_what_is_left_after_cropping(mode, shape):
    x = image(np.float32, *shape)
    model = make_model([node("Pad", "x pads", "y", mode=mode)], {"x": x, "pads": np.arange(6)}, "y")
    compiled = session(model)
    for pads in [0, 2, 2, 0, 2, 2], [1, -3, 20, -1, 4, -1], [0, 0, -1, 0, 0, 9]:
        pairs = list(zip(pads[:3], pads[3:], strict=True))
        kept = x[tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in pairs)]
        (y,) = compiled.run(None, {"x": x, "pads": np.array(pads)})
        np.testing.assert_array_equal(y, np.pad(kept, np.maximum(pairs, 0), mode))
    with pytest.raises(ingot.Error, match="nothing to repeat"):
        compiled.run(None, {"x": x, "pads": np.array([0, -12, 0, 0, 2, 0])})
    assert "gather_grid" in labels(model)
