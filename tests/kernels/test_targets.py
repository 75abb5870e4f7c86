"""One network with every kind of kernel, built for other CPUs and by both compilers."""

import platform
import shutil
import subprocess
import sys
from itertools import product

import ml_dtypes
import numpy as np
import onnx
import pytest

from support import INGOT, ROOT, assert_close, cli, make_model, node, reference
from support.quantized import Qdq, f32, i8, i32, integers, random_nbits, rounded_in_groups, u8

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="cross-compiles from x86-64")
FULL = pytest.mark.full
ZIG = f"{sys.executable} -m ziglang cc"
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
        node("Reshape", "d rows", "tall"),
        node("MatMul", "tall deep", "h"),
        node("Add", "h bias", "biased"),
        node("Relu", "biased", "positive"),
    ],
    {"image": (np.float32, ["batch", 3, 50, 46])},
    "e mixed states positive",
    {
        "stem": weights(35, 3, 3, 3),
        "dense": weights(40, 35, 3, 3),
        "depthwise": weights(40, 1, 5, 5),
        "flat": np.array([0, 40, -1]),
        "gain": weights(40),
        "project": weights(40, 40),
        "w": weights(1, 76, 40),
        "r": weights(1, 76, 19),
        "rows": np.array([-1, 460]),  # 100 of them
        "deep": weights(151, 460).T,
        "bias": weights(151),
    },
)
IMAGE = RANDOM.standard_normal((2, 3, 50, 46), np.float32)

# Quick to compile.
SMALL = make_model(
    [
        node("Conv", "image filters", "features"),
        node("Reshape", "features rows", "tall"),
        node("Gemm", "tall deep bias", "biased", transB=1),
        node("Relu", "biased", "positive"),
        node("Softmax", "positive", "y"),
    ],
    {"image": (np.float32, [1, 3, 10, 101])},
    "y",
    {
        "filters": weights(41, 3, 1, 1),
        "rows": np.array([101, 410]),
        "deep": weights(43, 410),
        "bias": weights(43),
    },
)
SMALL_IMAGE = RANDOM.standard_normal((1, 3, 10, 101), np.float32)
SMALL_PROGRAM = """
#include "small.h"
#include <stdio.h>
int main(void) {
    static float image[3 * 10 * 101];
    ingot_tensor x = {image, sizeof image, (int64_t[]){1, 3, 10, 101}, 4, INGOT_FLOAT};
    static float scores[101 * 43];
    ingot_model *model;
    ingot_context *context;
    return !fread(image, sizeof image, 1, stdin) || small_load(&model) ||
           small_context_create(model, NULL, &context) ||
           small_run(context, &x, 1, &(ingot_tensor){scores, sizeof scores}, 1) ||
           !fwrite(scores, sizeof scores, 1, stdout);
}
"""


def compile_model(folder, model, *flags, env=None):
    onnx.save(model, folder / "m.onnx")
    flags = ("--require-codegen", "--compile-loops=all", *flags)
    cli("compile", "m.onnx", *flags, env=env, cwd=folder)


def compile_and_compare(folder, runner, *flags, env=None, model=MODEL, image=IMAGE):
    compile_model(folder, model, "-o", "m.ingot", *flags, env=env)
    np.save(folder / "image.npy", image)
    command = ["run", "m.ingot", "--input", "image.npy", "--output-dir", "out", "--threads", "2"]
    subprocess.run([*runner, *command], cwd=folder, check=True)
    outputs = [np.load(folder / f"out/output_{i}.npy") for i in range(len(model.graph.output))]
    assert_close(outputs, reference(model, {"image": image}), rtol=1e-3, atol=1e-4)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


@pytest.mark.needs("clang")
def test_a_small_network_on_16_lanes(tmp_path):
    """This builds a whole kernel library, for which gcc takes minutes."""
    flags, clang = ["--target", "x86-64-split16"], {"CC": "clang"}
    compile_and_compare(tmp_path, [INGOT], *flags, env=clang, model=SMALL, image=SMALL_IMAGE)


# The same ports, round a product of bytes and one that may take 16 bits.
SMALL_NARROW = make_model(
    [
        node("Reshape", "image rows", "tall"),
        node("QuantizeLinear", "tall scale zero", "bytes"),
        node("MatMulInteger", "bytes codes zero zeros", "sums"),
        node("DequantizeLinear", "sums small", "features"),
        node("MatMul", "features deep", "y"),
    ],
    {"image": SMALL_IMAGE},
    "y",
    {
        "rows": np.array([101, 30]),
        "scale": f32(1 / 32),
        "zero": u8(120),
        "codes": integers(u8, 30, 410),
        "zeros": integers(u8, 410),
        "small": f32(1e-4),
        "deep": weights(43, 410).T,
    },
)


def in_bfloat16(model):
    """The answer of SMALL_NARROW if the operands of its last product are rounded."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.graph.output[0].name = "features"
    (features,) = reference(probed, {"image": SMALL_IMAGE})
    matrix = onnx.numpy_helper.to_array(model.graph.initializer[-1])
    a, b = (x.astype(ml_dtypes.bfloat16).astype(float) for x in (features, matrix))
    return [(a @ b).astype(f32)]


@pytest.mark.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
@pytest.mark.parametrize(
    ("model", "flags"),
    [
        pytest.param(SMALL, "--target aarch64", id="neon"),
        pytest.param(SMALL_NARROW, "--target aarch64-i8mm", id="smmla"),
        pytest.param(
            SMALL_NARROW, "--target aarch64-i8mm --precision fast", id="bfdot", marks=FULL
        ),
    ],
)
def test_a_small_network_on_aarch64(model, flags, tmp_path):
    """As a standalone library, which is built far sooner than the whole command."""
    compile_model(tmp_path, model, "--standalone", ".", "--name", "small", *flags.split())
    (tmp_path / "main.c").write_text(SMALL_PROGRAM)
    link = ["aarch64-linux-gnu-gcc", "main.c", "libsmall.a", "-lm", "-pthread", "-static"]
    subprocess.run(link, cwd=tmp_path, check=True)
    printed = subprocess.check_output(
        ["qemu-aarch64", tmp_path / "a.out"], input=SMALL_IMAGE.tobytes()
    )
    scores = np.frombuffer(printed, np.float32).reshape(101, 43)
    expected = in_bfloat16(model) if "fast" in flags else reference(model, {"image": SMALL_IMAGE})
    assert_close([scores], expected, atol=1e-4 if "fast" in flags else 1e-5)


@FULL
@pytest.mark.parametrize(
    ("target", "cc"),
    [
        *product(["x86-64", "x86-64-split16", "x86-64-v3,x86-64"], ["gcc", "clang"]),
        ("native", "clang"),
        pytest.param("native", ZIG, id="native-zig"),
        pytest.param("x86-64", ZIG, id="x86-64-zig"),
    ],
)
def test_x86(cc, target, tmp_path):
    require(cc.split()[0])
    compile_and_compare(tmp_path, [INGOT], "--target", target, env={"CC": cc})


@pytest.fixture(scope="module")
def emulated():
    """The command, built for AArch64 and run by QEMU."""
    require("aarch64-linux-gnu-gcc", "qemu-aarch64", "clang")
    build = ROOT / "build-aarch64"
    options = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=aarch64", "C_COMPILER=aarch64-linux-gnu-gcc"]
    configure = [f"-DCMAKE_{option}" for option in options]
    configure += ["-DINGOT_PYTHON=OFF", "-DINGOT_ZLIB=OFF"]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *configure], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "ingot_cli"], check=True)
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", build / "ingot"]


@FULL
def test_aarch64_under_emulation(emulated, tmp_path):
    runner = emulated
    compile_and_compare(tmp_path, runner, "--no-codegen")
    compile_and_compare(tmp_path, runner, "--target", "x86-64,aarch64")
    clang = {"CC_aarch64": "clang --target=aarch64-linux-gnu"}
    compile_and_compare(tmp_path, runner, "--target", "aarch64", env=clang)
    compile_and_compare(tmp_path, runner, "--target", "aarch64", env={"CC_aarch64": ZIG})


def write_quantised_model(folder):
    """Every kind of product on narrow numbers. Returns the flags that feed it, and the answers."""
    g = Qdq()
    mild = RANDOM.normal(0, 30, (20, 150))
    a = np.concatenate([np.abs(mild), 128 + mild, integers(u8, 19, 150)]).clip(0, 255).astype(u8)
    x = RANDOM.standard_normal((5, 256), f32)
    answers = {}
    for zero, w, w_zero in [
        (u8(0), integers(i8, 150, 85), i8(0)),
        (u8(9), integers(u8, 150, 20), integers(u8, 20)),
        (u8(131), integers(i8, 150, 33), integers(i8, 33)),
    ]:
        y = g.add("MatMulInteger", ["a", w, zero, w_zero])
        answers[y] = (a.astype(i32) - zero) @ (w.astype(i32) - w_zero)
    y, w = random_nbits(g, "x", 256, 128, zero_points=True, accuracy_level=4, scale_type=np.float16)
    answers[y] = (rounded_in_groups(x) @ w).astype(f32)
    halves = weights(256, 128).astype(np.float16)
    answers[g.add("MatMul", ["x", g.add("Cast", [halves], to=1)])] = x @ halves.astype(f32)
    onnx.save(g.model({"a": a, "x": x}, list(answers)), folder / "q.onnx")
    np.save(folder / "a.npy", a)
    np.save(folder / "x.npy", x)
    return list(answers.values())


RUN_QUANTISED = ["run", "q.ingot", "--input", "a.npy", "--input", "x.npy", "--output-dir", "out"]


def compare_quantised(folder, runner, target, env):
    answers = write_quantised_model(folder)
    flags = ["--require-codegen", "--target", target]
    cli("compile", "q.onnx", "-o", "q.ingot", *flags, env=env, cwd=folder)
    subprocess.run([*runner, *RUN_QUANTISED], cwd=folder, check=True)
    outputs = [np.load(folder / f"out/output_{i}.npy") for i in range(len(answers))]
    assert_close(outputs, answers, atol=1e-4)


@FULL
@pytest.mark.parametrize(
    ("target", "cc"),
    [
        ("native", "clang"),
        pytest.param("native", ZIG, id="native-zig"),
        pytest.param("x86-64", ZIG, id="x86-64-zig"),
        ("x86-64-v2", "gcc"),
        ("x86-64-split16", "gcc"),
        ("x86-64-v3,x86-64", "gcc"),
    ],
)
def test_quantised_on_x86(target, cc, tmp_path):
    require(cc.split()[0])
    compare_quantised(tmp_path, [INGOT], target, {"CC": cc})


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
def test_a_cpu_without_vnni_is_refused(target, tmp_path):
    write_quantised_model(tmp_path)
    cli("compile", "q.onnx", "-o", "q.ingot", "--target", f"{target}-vnni", cwd=tmp_path)
    refusal = cli(*RUN_QUANTISED, status=1, env={"INGOT_MAX_TARGET": target}, cwd=tmp_path)
    assert f"compiled for {target}-vnni, which this CPU cannot run" in refusal.stderr


@FULL
def test_quantised_on_aarch64(emulated, tmp_path):
    old_cpu = [emulated[0], "-cpu", "cortex-a53", *emulated[1:]]
    compare_quantised(tmp_path, old_cpu, "aarch64,aarch64-dotprod", {})
    compare_quantised(tmp_path, emulated, "aarch64-dotprod", {})
    clang = {"CC_aarch64": "clang --target=aarch64-linux-gnu"}
    compare_quantised(tmp_path, emulated, "aarch64-i8mm", {})
    compare_quantised(tmp_path, emulated, "aarch64-i8mm", clang)
    compare_quantised(tmp_path, emulated, "aarch64-dotprod", {"CC_aarch64": ZIG})
    refusal = subprocess.run(
        [*old_cpu, *RUN_QUANTISED], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert refusal.returncode == 1
    assert "compiled for aarch64-dotprod, which this CPU cannot run" in refusal.stderr
