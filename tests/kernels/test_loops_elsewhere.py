"""Loops of every type and layout on the targets and compilers that test_loops.py cannot run. The
built-in kernels, which it compares with NumPy, give the answers."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from support import assert_close, cli, make_model, node, session

X = np.random.default_rng(0).standard_normal((3, 9, 37), np.float32) * 50
PROGRAM = f"""
#include "loops.h"
#include <stdio.h>
int main(void) {{
    static float x[{X.size}];
    ingot_tensor in = {{x, sizeof x, (int64_t[]){{3, 9, 37}}, 3, INGOT_FLOAT}}, out = {{0}};
    ingot_model *model;
    ingot_context *context;
    return !fread(x, sizeof x, 1, stdin) || loops_load(&model) ||
           loops_context_create(model, NULL, &context) || loops_run(context, &in, 1, &out, 1) ||
           !fwrite(out.data, sizeof(float), (size_t)out.shape[0], stdout);
}}
"""


def model():
    nodes, results = [], []
    for name in ("INT8", "UINT16", "INT64", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"):
        steps = [
            ("Cast", [], {"to": getattr(TensorProto, name)}),
            ("Gather", ["near"], {"axis": 2}),
            ("Gather", ["far"], {"axis": 2}),
            ("Transpose", [], {"perm": [0, 2, 1]}),
            ("Pad", ["margins"], {"mode": "reflect"}),
            ("Resize", ["", "twice"], {}),
            ("Cast", [], {"to": TensorProto.DOUBLE}),
            ("Sin", [], {}),
            ("Exp", [], {}),
            ("ReduceMax", ["middle"], {}),
            ("Cast", [], {"to": TensorProto.FLOAT}),
            ("Reshape", ["flat"], {}),
        ]
        x = "x"
        for i, (op, constants, attributes) in enumerate(steps):
            nodes.append(node(op, [x, *constants], [x := f"{name}{i}"], **attributes))
        results.append(x)
    constants = {
        "near": np.arange(53) * 2 // 3,
        "far": np.arange(21) * 31 % 53 - 53,
        "margins": [0, 1, 2, 0, 0, 3],
        "twice": np.float32([1, 2, 2]),
        "middle": [2],
        "flat": [-1],
    }
    return make_model([*nodes, node("Concat", results, "y", axis=0)], {"x": X}, "y", constants)


@pytest.mark.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
@pytest.mark.parametrize(
    "cc",
    [
        "aarch64-linux-gnu-gcc",
        pytest.param(
            "clang --target=aarch64-linux-gnu", marks=[pytest.mark.full, pytest.mark.needs("clang")]
        ),
    ],
)
def test_on_aarch64(cc, tmp_path):
    onnx.save(model(), tmp_path / "loops.onnx")
    flags = ["--standalone", ".", "--target", "aarch64", "--compile-loops=all", "--require-codegen"]
    cli("compile", "loops.onnx", *flags, env={"CC_aarch64": cc}, cwd=tmp_path)
    (tmp_path / "main.c").write_text(PROGRAM)
    link = ["aarch64-linux-gnu-gcc", "main.c", "libloops.a", "-lm", "-pthread", "-static"]
    subprocess.run(link, cwd=tmp_path, check=True)
    printed = subprocess.check_output(["qemu-aarch64", tmp_path / "a.out"], input=X.tobytes())
    assert_close([np.frombuffer(printed, "f4")], session(model(), False).run(None, {"x": X}))


@pytest.mark.full
@pytest.mark.parametrize(
    ("cc", "target"),
    [("cc", "x86-64-split16"), pytest.param(f"{sys.executable} -m ziglang cc", "native", id="zig")],
)
def test_on_this_cpu(cc, target, monkeypatch):
    monkeypatch.setenv("CC", cc)
    expected = session(model(), False).run(None, {"x": X})
    assert_close(session(model(), target=target).run(None, {"x": X}), expected)
