"""One network with every kind of kernel, built for other CPUs and by both compilers."""

import platform
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from support import INGOT, ROOT, assert_close, cli, make_model, node, reference

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="cross-compiles from x86-64"),
]
RANDOM = np.random.default_rng(11)


def weights(*shape):
    return (RANDOM.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


MODEL = make_model(
    [
        node("Conv", "image stem", "a", strides=[2, 2], pads=[1, 1, 1, 1]),
        node("HardSwish", "a", "b"),
        node("Conv", "b dense", "c", pads=[1, 1, 1, 1]),
        node("Conv", "c depthwise", "d", pads=[2, 2, 2, 2], group=40),
        node("MaxPool", "d", "e", kernel_shape=[3, 3], strides=[2, 2]),
        node("Reshape", "e flat", "f"),
        node("Transpose", "f", "tokens", perm=[0, 2, 1]),
        node("LayerNormalization", "tokens gain", "normed"),
        node("MatMul", "normed project", "g"),
        node("Gelu", "g", "q"),
        node("MatMul", "q f", "scores"),
        node("Softmax", "scores", "attended"),
        node("MatMul", "attended normed", "mixed"),
        node("Transpose", "mixed", "steps", perm=[1, 0, 2]),
        node("LSTM", "steps w r", "states", hidden_size=19),
    ],
    {"image": (np.float32, ["batch", 3, 50, 46])},
    "e mixed states",
    {
        "stem": weights(35, 3, 3, 3),
        "dense": weights(40, 35, 3, 3),
        "depthwise": weights(40, 1, 5, 5),
        "flat": np.array([0, 40, -1]),
        "gain": weights(40),
        "project": weights(40, 40),
        "w": weights(1, 76, 40),
        "r": weights(1, 76, 19),
    },
)
IMAGE = RANDOM.standard_normal((2, 3, 50, 46), np.float32)


def compile_and_compare(folder, runner, *flags, env=None):
    onnx.save(MODEL, folder / "m.onnx")
    np.save(folder / "image.npy", IMAGE)
    cli("compile", "m.onnx", "-o", "m.ingot", "--require-codegen", *flags, env=env, cwd=folder)
    command = ["run", "m.ingot", "--input", "image.npy", "--output-dir", "out", "--threads", "2"]
    subprocess.run([*runner, *command], cwd=folder, check=True)
    outputs = [np.load(folder / f"out/output_{i}.npy") for i in range(3)]
    assert_close(outputs, reference(MODEL, {"image": IMAGE}), rtol=1e-3, atol=1e-4)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("target", ["x86-64", "x86-64-split16", "x86-64-v3,x86-64"])
def test_x86(cc, target, tmp_path):
    require(cc)
    compile_and_compare(tmp_path, [INGOT], "--target", target, env={"CC": cc})


def test_aarch64_under_emulation(tmp_path):
    require("aarch64-linux-gnu-gcc", "qemu-aarch64", "clang")
    build = ROOT / "build-aarch64"
    options = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=aarch64", "C_COMPILER=aarch64-linux-gnu-gcc"]
    configure = [f"-DCMAKE_{option}" for option in options] + ["-DINGOT_PYTHON=OFF"]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *configure], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "ingot_cli"], check=True)
    runner = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", build / "ingot"]
    compile_and_compare(tmp_path, runner, "--no-codegen")
    compile_and_compare(tmp_path, runner, "--target", "x86-64,aarch64")
    clang = {"CC_aarch64": "clang --target=aarch64-linux-gnu"}
    compile_and_compare(tmp_path, runner, "--target", "aarch64", env=clang)
