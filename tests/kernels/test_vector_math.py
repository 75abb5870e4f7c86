"""Builds tests/c/test_vector_math.c for each target and compiler."""

import shutil
import subprocess

import pytest

from support import ROOT
from support.kernels import runnable_targets

FULL = pytest.mark.full
BUILDS = [
    *(pytest.param(f"gcc -march={t}", "") for t in runnable_targets()[:2]),
    *(pytest.param(f"clang -march={t}", "", marks=FULL) for t in runnable_targets()),
    pytest.param("gcc -DLANES=16", "", marks=FULL),
    pytest.param("aarch64-linux-gnu-gcc -static", "qemu-aarch64"),
    pytest.param("clang --target=aarch64-linux-gnu -static", "qemu-aarch64", marks=FULL),
]


@pytest.mark.parametrize(("compiler", "emulator"), BUILDS)
def test_vectors_match_libm(tmp_path, compiler, emulator):
    needed = [compiler.split()[0], *([emulator, "aarch64-linux-gnu-gcc"] if emulator else [])]
    if not all(map(shutil.which, needed)):
        pytest.skip(f"needs {needed}")
    program = tmp_path / "check"
    flags = ["-O2", "-ffp-contract=off", "-Isrc", "tests/c/test_vector_math.c", "-lm"]
    subprocess.run([*compiler.split(), *flags, "-o", program], cwd=ROOT, check=True)
    subprocess.run([*emulator.split(), program, "400009" if emulator else "40009"], check=True)
