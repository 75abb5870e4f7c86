"""The benchmark harness must notice a wrong answer. Nothing here asserts a speed."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from bench.measure import disagreement, fault_of, relative_error
from bench.operators.coverage import supported, unprobed
from bench.operators.families import FAMILIES
from bench.operators.inputs import f32
from bench.operators.probe import single
from bench.operators.timing import WrongAnswerError, compare
from bench.results import FAST, NO_CC, OTHER_BUILD
from support import INGOT, ROOT, make_model, node


@pytest.mark.parametrize(
    ("got", "right"),
    [
        (np.float32([100.1, 0.009]), True),
        (np.float32([100.2, 0]), False),
        (np.float32([100, 0.011]), False),
        (np.float32([100, np.nan]), False),
        (np.float32([[100, 0]]), False),
        (np.float64([100, 0]), False),
    ],
)
def test_the_tolerance(got, right):
    assert (disagreement([got], [np.float32([100, 0])]) is None) == right


def test_integers_must_be_equal():
    assert "such as 100001 for 100000" in disagreement([np.array([100001])], [np.array([100000])])


def test_the_error_is_that_of_the_worst_output():
    large, small = np.float32([300, 400]), np.float32([3, 4])
    assert relative_error([large, small * 1.01], [large, small]) == pytest.approx(0.01, rel=1e-3)
    assert relative_error([small * np.nan], [small]) == np.inf
    assert fault_of(FAST, [small * 1.01], [small]) is None
    assert fault_of(FAST, [small * 1.2], [small])
    assert fault_of(NO_CC, [small * 1.01], [small])


def test_a_right_case_is_timed_and_a_wrong_one_fails_the_run(tmp_path):
    x = np.float32([1, 2, 3, 4])
    # No two engines draw the same unseeded random numbers.
    for name, op_type in [("right", "Exp"), ("wrong", "RandomNormalLike")]:
        onnx.save(
            make_model([node(op_type, "x", "y")], {"x": x}, {"y": x}), tmp_path / f"{name}.onnx"
        )
        np.savez(tmp_path / f"{name}.b1.npz", x=x)
    command = [sys.executable, "-m", "bench", "right", "wrong", "--quick", "--no-openvino"]
    command += [
        "--no-cc",
        "--against",
        INGOT,
        "--threads",
        "1",
        "--zoo",
        tmp_path,
        "--ingot",
        INGOT,
        "--json",
        tmp_path / "r.json",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr
    assert "Ingot on wrong, threads=1: 4 of 4 values" in done.stdout
    right, wrong = (
        row["engines"]["Ingot"] for row in json.loads((tmp_path / "r.json").read_text())["rows"]
    )
    assert all(right[figure] > 0 for figure in ("ordinary", "bound", "load", "peak_bytes"))
    assert wrong["ordinary"] is None
    assert f"{NO_CC} on wrong, threads=1: 4 of 4 values" in done.stdout
    assert f"{OTHER_BUILD} on right" not in done.stdout
    assert "ONNX Runtime / no C compiler | other build / Ingot |" in done.stdout


def test_a_quantised_case_is_made_and_measured_against_its_float_model(tmp_path):
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((8, 64), np.float32), rng.uniform(-1, 1, (64, 64)).astype(np.float32)
    model = make_model([node("MatMul", "x w", "y")], {"x": x}, {"y": x}, {"w": w})
    onnx.save(model, tmp_path / "dense.onnx")
    np.savez(tmp_path / "dense.b8.npz", x=x)
    flags = ["--quick", "--no-openvino", "--threads", "1", "--zoo", tmp_path, "--ingot", INGOT]
    command = [sys.executable, "-m", "bench", "dense_dynamic", *flags, "--json", tmp_path / "r"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "error against the float model" in done.stdout
    (row,) = json.loads((tmp_path / "r").read_text())["rows"]
    errors = {engine: measured["error"] for engine, measured in row["engines"].items()}
    assert errors["Ingot, float model"] < 1e-6
    assert 1e-3 < errors["Ingot"] < 2e-2
    assert errors["Ingot"] == pytest.approx(errors["ONNX Runtime, exact"], rel=0.01)


def test_every_supported_operator_has_a_probe_or_a_reason():
    assert {"Abs", "ai.onnx.ml.ZipMap", "com.microsoft.QMoE"} < supported()
    assert unprobed() == []


def test_probes_have_names_of_their_own():
    names = [probe.name for probes in FAMILIES.values() for probe in probes]
    assert len(set(names)) == len(names)


def test_the_sweep_times_the_probes_that_match():
    command = [sys.executable, "-m", "bench.operators", "^Shrink ", "^ml.ZipMap "]
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| `Shrink f32[" in done.stdout
    assert "The geometric mean of 2 probes" in done.stdout


@pytest.mark.parametrize("max_error", [None, 0.1])
def test_the_sweep_times_no_wrong_answer(max_error):
    with pytest.raises(WrongAnswerError):
        compare(*single("RandomNormalLike", f32(99)).build(), max_error)
