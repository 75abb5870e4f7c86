"""Makes the fuzzers' first inputs. As a pytest plugin, it keeps the models that tests build."""

import hashlib
import io
import itertools
import os
import random
import struct
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

import ingot
import support
from support import node_cases
from support.random_graphs import random_graph

MAX_BYTES = 16384
CASES_PER_CHECK = 12
SUITES = [
    "attention", "control_flow", "fusion", "import", "irregular_operators", "microsoft_operators",
    "ml_operators", "network_operators", "passes", "quantized", "recurrent", "tensor_operators",
]  # fmt: skip


def keep(folder, data):
    if len(data) <= MAX_BYTES:
        Path(folder, hashlib.sha1(data).hexdigest()).write_bytes(data)


def pytest_configure():
    """Each test ends where it would first compile or run something."""

    def keep_model(model, *_, **__):
        if isinstance(model, onnx.ModelProto):
            keep(os.environ["INGOT_SEEDS"], model.SerializeToString())
        pytest.skip()

    def keep_cases(checker, cases, opset, domain="", **_):
        cases = list(cases)
        for case in cases[:: len(cases) // CASES_PER_CHECK + 1]:
            model, _ = node_cases.build([case], opset, checker.symbolic, domain)
            keep(os.environ["INGOT_SEEDS"], model.SerializeToString())

    ingot.compile = support.check = support.steps = support.cli = keep_model
    support.reference_session = keep_model
    node_cases.Checker.__call__ = keep_cases


def with_constants(model, arrays, first):
    """The model with its inputs from `first` on compiled in."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for info, array in list(zip(model.graph.input, arrays, strict=False))[first:]:
        if isinstance(array, np.ndarray | np.generic):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), info.name))
            model.graph.input.remove(info)
    return model


def standard_models():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for i, case in enumerate(cases):
        if "_expanded" not in case.name or i % 8 == 0:
            yield case.model
            yield with_constants(case.model, case.data_sets[0][0], first=i % 3 > 0)


def random_models(count):
    for seed in range(count):
        g = random_graph(random.Random(seed), "")
        outputs = [helper.make_empty_tensor_value_info(tensor.name) for tensor in g.outputs]
        graph = helper.make_graph(g.nodes, "random", g.inputs, outputs, g.initializers)
        yield helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def onnx_seeds(folder):
    for model in itertools.chain(standard_models(), random_models(400)):
        keep(folder, model.SerializeToString())
    suites = [next(support.ROOT.glob(f"tests/*/test_{name}.py")) for name in SUITES]
    command = [sys.executable, "-m", "pytest", "-p", "seeds", "-q", "--tb=no", "-rN", *suites]
    subprocess.run(command, env={**os.environ, "INGOT_SEEDS": str(folder)}, check=False)


def model_file_seeds(folder):
    for i, model in enumerate(random_models(60)):
        path = folder / f"random{i}"
        ingot.compile(model, path, no_codegen=i >= 4)
        if path.stat().st_size > 2 * MAX_BYTES:
            path.unlink()


def npy_seeds(folder):
    types = ["<f4", ">f8", "f2", "i1", ">u2", "<i8", "?", ">c8", "<U3", ">U1", "S4", "V2"]
    for dtype, shape, version in itertools.product(types, [(), (0,), (2, 1, 3)], (1, 2, 3)):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, dtype, "CF"[version % 2]), (version, 0))
        keep(folder, file.getvalue())


def npz_seeds(folder):
    for save, count in itertools.product([np.savez, np.savez_compressed], range(3)):
        file = io.BytesIO()
        save(file, *[np.arange(5)] * count)
        keep(folder, file.getvalue())


def args_format_seeds(folder):
    """The entries that the manual and the C tests spell out."""
    for source in "docs/args-formats.md", "tests/c/test_args_format.c":
        for word in (support.ROOT / source).read_text().replace("`", '"').split('"'):
            if word.startswith("{") and word.endswith("}"):
                keep(folder, word.encode())


def partition_seeds(folder):
    records = [
        struct.pack("<4sII", b"KSCK", len(name), len(state)) + name + state
        for name, state in [(b"Lookup", b"table"), (b"example.Clip", bytes(40)), (b"A", b"\1")]
    ]
    for count in 1, 2, 3:
        keep(folder, b"".join(records[:count]))


MAKERS = {
    "onnx": onnx_seeds,
    "model_file": model_file_seeds,
    "npy": npy_seeds,
    "npz": npz_seeds,
    "args_format": args_format_seeds,
    "partition": partition_seeds,
}
