"""Variants that are specialised for some sizes, beside the general one."""

import json

import numpy as np
import onnx
import pytest

import ingot
from support import check, cli, make_model, node, session

RANDOM = np.random.default_rng(3)
WEIGHTS = RANDOM.standard_normal((256, 256), np.float32)
MODEL = make_model(
    [node("MatMul", "x w", "m"), node("Softmax", "m", "s"), node("Flatten", "s", "y")],
    {"x": (np.float32, ["batch", "seq", 256])},
    "y",
    {"w": WEIGHTS / 16},
)


def feeds(batch, seq):
    return {"x": RANDOM.standard_normal((batch, seq, 256), np.float32)}


def test_listed_and_other_sizes_all_run():
    shapes = [(1, 3), (4, 3), (2, 3), (1, 7), (4, 3)]
    check(MODEL, *(feeds(*shape) for shape in shapes), dim={"batch": [1, 4]})


def test_gears_share_their_weights(tmp_path):
    onnx.save(MODEL, tmp_path / "m.onnx")
    flags = ["--dim", "batch=8,16", "--dim", "seq=32,64"]
    cli("compile", "m.onnx", "-o", "m.ingot", *flags, cwd=tmp_path)
    report = json.loads(cli("inspect", "m.ingot", "--json", cwd=tmp_path).stdout)
    assert sum(bool(stage["steps"]) for stage in report["stages"]) == 1 + 2 * 2
    assert (tmp_path / "m.ingot").stat().st_size - report["bytes"]["code"] < 2 * WEIGHTS.nbytes


def test_sizes_that_depend_on_data_are_right_in_every_gear():
    model = make_model([node("NonZero", "x", "y")], {"x": (np.int64, ["rows", 3])}, "y")
    inputs = ({"x": RANDOM.integers(0, 2, (rows, 3))} for rows in (2, 9, 5, 2))
    check(model, *inputs, dim={"rows": [2, 5]})


def test_too_many_combinations_are_refused():
    with pytest.raises(ingot.Error, match="more than 100 combinations"):
        session(MODEL, dim={"batch": list(range(1, 12)), "seq": list(range(1, 12))})
