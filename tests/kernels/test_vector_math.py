"""Builds tests/c/test_vector_math.c for each target and compiler."""

import subprocess

import pytest

from support import ROOT, cli
from support.kernels import runnable_targets

FULL = pytest.mark.full
CLANG = pytest.mark.needs("clang")
CROSS = pytest.mark.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
BUILDS = [
    *(pytest.param("cc", target, "") for target in runnable_targets()[:2]),
    *(pytest.param("clang", target, "", marks=[FULL, CLANG]) for target in runnable_targets()),
    pytest.param("cc -DLANES=16", runnable_targets()[-1], "", marks=FULL),
    pytest.param("aarch64-linux-gnu-gcc -static", "aarch64", "qemu-aarch64", marks=CROSS),
    pytest.param(
        "clang --target=aarch64-linux-gnu -static",
        "aarch64",
        "qemu-aarch64",
        marks=[FULL, CLANG, CROSS],
    ),
]


@pytest.mark.parametrize(("compiler", "target", "emulator"), BUILDS)
def test_vectors_match_libm(tmp_path, compiler, target, emulator):
    """With the flags of generated code, which `--emit-c` writes down before any compiler runs."""
    emit = ["-o", tmp_path / "m.ingot", "--target", target, "--emit-c", tmp_path]
    no_compiler = dict.fromkeys(["CC_x86_64", "CC_aarch64"], "false")
    cli("compile", ROOT / "examples/digits/digits.onnx", *emit, env=no_compiler)
    program = tmp_path / "check"
    flags = [f"@{tmp_path}/compile_flags.txt", "-Isrc", "tests/c/test_vector_math.c", "-lm"]
    subprocess.run([*compiler.split(), *flags, "-o", program], cwd=ROOT, check=True)
    subprocess.run([*emulator.split(), program, "400009" if emulator else "40009"], check=True)
