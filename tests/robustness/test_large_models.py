"""Models that are large in bytes or in nodes."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import ingot
from support import INGOT, check, make_model, node
from support.graph_families import blocks

# A child's peak starts from its parent's size, so a fresh interpreter does the measuring.
MEASURE_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def external_weight(name, shape, offset):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
    tensor.data_location = TensorProto.EXTERNAL
    placement = {"location": "weights.bin", "offset": offset, "length": 4 * np.prod(shape)}
    for key, value in placement.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.mark.full
def test_a_model_of_over_2_gb_compiles_in_little_more_memory(tmp_path):
    width, layers = 4096, 34
    random = np.random.default_rng(0)
    expected = x = random.standard_normal((2, width), np.float32)
    nodes = [node("Gemm", f"v{i} w{i}", f"v{i + 1}", transB=i % 2) for i in range(layers)]
    model = make_model(nodes, {"v0": (np.float32, ["rows", width])}, f"v{layers}")
    with open(tmp_path / "weights.bin", "wb") as data:
        for i in range(layers):
            weights = (random.random((width, width), np.float32) - 0.5) * (12 / width) ** 0.5
            model.graph.initializer.append(external_weight(f"w{i}", weights.shape, data.tell()))
            weights.tofile(data)
            expected = expected @ (weights.T if i % 2 else weights)
        size = data.tell()
    assert size > 2**31
    onnx.save(model, tmp_path / "large.onnx")

    command = [INGOT, "compile", "large.onnx", "-o", "large.ingot", "--require-codegen"]
    peak = subprocess.check_output([sys.executable, "-c", MEASURE_PEAK, *command], cwd=tmp_path)
    (tmp_path / "weights.bin").unlink()
    (actual,) = ingot.load(tmp_path / "large.ingot").run(None, {"v0": x})
    (tmp_path / "large.ingot").unlink()
    assert int(peak) <= 1.5 * size
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.full
def test_a_graph_of_50000_nodes():
    check(blocks(50_000), {"v0": np.ones((3, 16), np.float32)})
