"""The `onnx` package's node and model tests, at their own tolerances."""

import random
import re
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import ingot
import ingot.backend
import trained

GENERATED_SAMPLE = 25

# These must fail, so that the list cannot go stale.
EXCEPTIONS = {
    r"test_(adagrad|adam|momentum|nesterov_momentum|gradient_of)": "training is out of scope",
    r"test_image_decoder": "ImageDecoder is out of scope",
    r"test_flexattention(?!.*_expanded)": "the preview domain is out of scope",
    r"test_training_dropout(_default)?(_mask)?$": "it fixes NumPy's random stream",
    r"test_dft_inverse(_opset19)?$": "it expects NumPy's rounding error where the answer is 0",
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts taps beyond the padding, which ONNX Runtime and PyTorch do not"
    ),
}


# These are unseeded, so they pass now and then by chance.
LEFT_TO_CHANCE = {r"test_bernoulli": "it fixes NumPy's random stream"}


def load_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [*load_model_tests(kind="node"), *load_model_tests(kind="simple")]
    return sorted(cases, key=lambda case: case.name)


def parameters(cases):
    for case in cases:
        marks = [
            pytest.mark.xfail(reason=reason, strict=pattern in EXCEPTIONS)
            for pattern, reason in (EXCEPTIONS | LEFT_TO_CHANCE).items()
            if re.match(pattern, case.name)
        ]
        yield pytest.param(case, id=case.name, marks=marks)


def as_value(x):
    return numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


def model_and_data(case):
    if case.model_dir is None:
        return case.model, case.data_sets
    data_sets = [
        [[onnx.load_tensor(p) for p in sorted(data.glob(kind))] for kind in ("input*", "output*")]
        for data in Path(case.model_dir).glob("test_data_set*")
    ]
    return onnx.load(Path(case.model_dir, "model.onnx")), data_sets


def compare(actual, expected, case):
    """As ONNX's runner does, which however overlooks the length of a sequence."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple)
        for a, e in zip(actual, expected, strict=True):
            compare(a, as_value(e), case)
    else:
        expected = np.asarray(expected)
        expected = expected.astype(object) if expected.dtype.kind == "U" else expected
        Runner.assert_similar_outputs([expected], [actual], case.rtol, case.atol)


def run_case(case, **options):
    model, data_sets = model_and_data(case)
    prepared = ingot.backend.prepare(model, threads=1, **options)
    assert data_sets
    for inputs, expected in data_sets:
        compare(prepared.run([as_value(x) for x in inputs]), expected, case)


CASES = load_cases()


@pytest.mark.parametrize("case", list(parameters(CASES)))
def test_built_in(case):
    run_case(case, no_codegen=True)


@pytest.mark.parametrize("case", list(parameters(CASES)))
def test_interpreted(case):
    run_case(case, compile_loops="none")


@pytest.mark.full
@pytest.mark.parametrize("case", list(parameters(CASES)))
def test_generated(case):
    run_case(case, require_codegen=True, compile_loops="all")


@pytest.mark.parametrize("case", list(parameters(random.Random(0).sample(CASES, GENERATED_SAMPLE))))
def test_generated_sample(case):
    run_case(case, require_codegen=True, compile_loops="all")


@pytest.mark.full
@pytest.mark.parametrize("options", [{"no_codegen": True}, {"require_codegen": True}], ids=str)
@pytest.mark.parametrize("kind", ["pytorch-converted", "pytorch-operator"])
def test_models_converted_from_pytorch(kind, options):
    folders = sorted((trained.older_onnx_tests() / kind).iterdir())
    failures = []
    for folder in folders:
        try:
            run_case(SimpleNamespace(model_dir=folder, rtol=1e-3, atol=1e-7), **options)
        except (AssertionError, ingot.Error) as error:
            failures.append(f"{folder.name}: {error}")
    assert folders
    assert not failures, "\n".join(failures)


def test_backend_runs_under_the_standard_runner():
    runner = Runner(ingot.backend, test_kwargs={"test_add": {"no_codegen": True, "rtol": 1e-6}})
    runner.tests("test_add_cpu").debug()


def test_backend_runs_one_node_in_a_chosen_opset():
    node = helper.make_node("Softmax", ["x"], ["y"], axis=1)
    x = np.zeros((1, 2, 4), np.float32)
    assert ingot.backend.run_node(node, [x], no_codegen=True)["y"][0, 0, 0] == 1 / 2
    assert ingot.backend.run_node(node, [x], opset_version=11, no_codegen=True)[0][0, 0, 0] == 1 / 8


def test_backend_refuses_other_devices():
    assert not ingot.backend.supports_device("CUDA")
    with pytest.raises(ingot.ArgumentError, match="CUDA"):
        ingot.backend.prepare(CASES[0].model, "CUDA")
