"""What `ingot inspect` and `ingot profile` say about a matrix product."""

import json
import platform
import re

import numpy as np
import onnx
import pytest

from support import cli, make_model, node


def save_product(folder, dtype):
    weights = np.random.default_rng(0).standard_normal((64, 96)).astype(dtype)
    model = make_model([node("MatMul", "x w", "y")], {"x": (dtype, [8, 64])}, "y", {"w": weights})
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its targets are of x86-64")
def test_targets_that_pack_alike_share_their_weights(tmp_path):
    path = save_product(tmp_path, np.float32)

    def weight_bytes(targets):
        flags = ["--json", "--require-codegen", "--target", targets]
        report = json.loads(cli("inspect", path, *flags).stdout)
        assert sorted(report["targets"]) == targets.split(",")
        return report["bytes"]["weights"]

    alone = weight_bytes("x86-64")
    assert weight_bytes("x86-64,x86-64-v2") == alone >= 64 * 96 * 4
    assert weight_bytes("x86-64,x86-64-v3") > alone


def test_a_profile_shows_the_rate(tmp_path):
    table = cli("profile", save_product(tmp_path, np.float32), "--require-codegen").stdout
    (row,) = [line for line in table.splitlines() if "MatMul node" in line]
    assert "share  GFLOP/s  threads" in table
    assert re.search(r"% +\d+\.\d +\d+  matmul", row)
    assert "[slow path: " not in row
