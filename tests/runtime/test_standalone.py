"""Static libraries that hold a model and the runtime. Each takes a while to build."""

import re
import subprocess

import numpy as np
import onnx
import pytest

from support import ROOT, cli, make_model, node, reference, steps

DIGITS = ROOT / "examples/digits/digits.onnx"
PIXELS = np.arange(64, dtype=np.float32).reshape(1, 64) % 17

PROGRAM = """
#include <stdio.h>
#define RUN(name) { \\
    ingot_model *model; ingot_context *context; ingot_tensor output = {0}; \\
    if (name##_load(&model) || name##_context_create(model, NULL, &context) || \\
        name##_run(context, &input, 1, &output, 1)) return 1; \\
    for (int i = 0; i < output.shape[1]; i++) printf("%%.9g ", ((float *)output.data)[i]); \\
    name##_context_free(context); name##_model_free(model); }
int main(void) {
    float pixels[64];
    for (int i = 0; i < 64; i++) pixels[i] = i %% 17;
    ingot_tensor input = {pixels, sizeof pixels, (int64_t[]){1, 64}, 2, INGOT_FLOAT};
    %s
}
"""


def link(folder, names, compiler="cc", *flags):
    source = "".join(f'#include "{name}.h"\n' for name in names)
    (folder / "main.c").write_text(source + PROGRAM % " ".join(f"RUN({n})" for n in names))
    libraries = [f"-l{name}" for name in names]
    command = [compiler, "main.c", "-L.", *libraries, "-lm", "-pthread", "-s", "-o", "main", *flags]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "main"


def assert_prints(command, *models):
    printed = np.array(subprocess.check_output(command).split(), np.float32)
    expected = [reference(model, {"pixels": PIXELS})[0].ravel() for model in models]
    np.testing.assert_allclose(printed, np.concatenate(expected), rtol=1e-4, atol=1e-6)


def policy():
    """The benchmark's network, but for the size of its input."""
    random = np.random.default_rng(0)
    nodes = [node("LayerNormalization", "pixels gain", "x0")]
    weights = {"gain": random.random(64, np.float32)}
    layers = [(64, 128, "Elu"), (128, 64, "Elu"), (64, 12, "Tanh")]
    for i, (depth, width, activation) in enumerate(layers):
        weights[f"w{i}"] = random.standard_normal((width, depth), np.float32) / 8
        weights[f"b{i}"] = random.standard_normal(width, np.float32)
        nodes += [
            node("Gemm", f"x{i} w{i} b{i}", f"y{i}", transB=1),
            node(activation, f"y{i}", f"x{i + 1}"),
        ]
    model = make_model(nodes, {"pixels": PIXELS}, "x3", weights)
    return model, sum(array.nbytes for array in weights.values())


def test_a_policy_takes_under_150_kb_beyond_its_weights(tmp_path):
    model, weight_bytes = policy()
    onnx.save(model, tmp_path / "policy.onnx")
    cli("compile", "policy.onnx", "--standalone", "out", cwd=tmp_path)
    program = link(tmp_path / "out", ["policy"])
    assert_prints([program], model)
    for path in (program, tmp_path / "out/libpolicy.a"):
        assert path.stat().st_size < weight_bytes + 150_000

    header = (ROOT / "include/ingot/runtime.h").read_text()
    functions = set(re.findall(r"^INGOT_API [^(]*?ingot_(\w+)\(", header, re.MULTILINE))
    listing = subprocess.check_output(["nm", "-g", "--defined-only", tmp_path / "out/libpolicy.a"])
    offered = set(re.findall(r" T policy_(\w+)", listing.decode()))
    assert offered ^ functions == {"load", "model_load", "model_load_memory", "version"}


@pytest.mark.full
def test_a_library_keeps_the_microkernels_of_winograds_method(tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        node("Reshape", "pixels planes", "small"),
        node("Tile", "small repeats", "tiled"),
        node("Mul", "tiled gains", "image"),
        node("Conv", "image w", "features"),
        node("ReduceMean", "features axes", "y", keepdims=0),
    ]
    constants = {
        "planes": np.array([-1, 1, 8, 8]),
        "repeats": np.array([1, 48, 4, 4]),
        "gains": random.uniform(0, 0.1, (48, 1, 1)).astype(np.float32),
        "w": random.uniform(0, 0.01, (48, 48, 3, 3)).astype(np.float32),
        "axes": np.array([2, 3]),
    }
    model = make_model(nodes, {"pixels": PIXELS}, "y", constants)
    assert any("winograd" in step["label"] for step in steps(model))
    onnx.save(model, tmp_path / "model.onnx")
    cli("compile", tmp_path / "model.onnx", "--standalone", tmp_path)
    assert_prints([link(tmp_path, ["model"])], model)


@pytest.mark.full
def test_a_library_runs_slices(tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        node("Mul", "pixels gains", "rows"),
        node("MatMul", "rows up", "wide"),
        node("Sqrt", "wide", "roots"),
        node("MatMul", "roots down", "narrow"),
        node("ReduceMax", "narrow axes", "y"),
    ]
    shapes = {"gains": (20_000, 1), "up": (64, 256), "down": (256, 8)}
    constants = {name: random.random(shape, np.float32) / 4 for name, shape in shapes.items()}
    model = make_model(nodes, {"pixels": PIXELS}, "y", constants | {"axes": np.array([0])})
    assert any(step["outputs"][0].get("windowed") for step in steps(model))
    onnx.save(model, tmp_path / "model.onnx")
    cli("compile", tmp_path / "model.onnx", "--standalone", tmp_path)
    assert_prints([link(tmp_path, ["model"])], model)


@pytest.mark.full
def test_two_models_link_into_one_small_program(tmp_path):
    cli("compile", DIGITS, "--standalone", tmp_path)
    # An open batch takes the driver and every float32 tile, but no other microkernel.
    assert link(tmp_path, ["digits"]).stat().st_size < DIGITS.stat().st_size + 250_000

    nodes = [node("TopK", "pixels k", "best places"), node("Sqrt", "best", "y")]
    model = make_model(nodes, {"pixels": PIXELS}, "y", {"k": np.array([9])})
    onnx.save(model, tmp_path / "model.onnx")
    cli("compile", tmp_path / "model.onnx", "--standalone", tmp_path)
    program = link(tmp_path, ["digits", "model"])
    assert_prints([program], DIGITS, model)
    assert not {b"dlopen", b"memfd_create"} & set(program.read_bytes().split(b"\0"))
    symbols = subprocess.check_output(["nm", tmp_path / "libmodel.a"], text=True).split()
    assert {"run_top_k", "run_unique"} & set(symbols) == {"run_top_k"}


@pytest.mark.full
@pytest.mark.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
def test_a_library_for_another_machine(tmp_path):
    cli("compile", DIGITS, "--standalone", tmp_path, "--target", "aarch64", "--name", "arm")
    assert_prints(
        ["qemu-aarch64", link(tmp_path, ["arm"], "aarch64-linux-gnu-gcc", "-static")], DIGITS
    )
