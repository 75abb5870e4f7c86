"""The C compilers besides the machine's own: zig from pip, and the oldest gcc and glibc."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import INGOT, ROOT, assert_close, cli, make_model, node, reference

OLDEST_GLIBC = (2, 28)
ZIG_LAUNCHER = Path(sys.executable).with_name("python-zig")
RANDOM = np.random.default_rng(3)
FEEDS = {"x": RANDOM.random((5, 40)) + 1, "a": RANDOM.integers(0, 256, (7, 64), np.uint8)}

# Its code calls libm's pow and exp, which glibc 2.29 gave new versions, and multiplies bytes.
MODEL = make_model(
    [
        node("Pow", "x x", "power"),
        node("Exp", "power", "y"),
        node("Cast", "x", "narrow", to=onnx.TensorProto.FLOAT),
        node("MatMul", "narrow w", "z"),
        node("MatMulInteger", "a b", "c"),
    ],
    FEEDS,
    "y z c",
    {
        "w": RANDOM.standard_normal((40, 50), np.float32),
        "b": RANDOM.integers(0, 256, (64, 48), np.uint8),
    },
)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "m.onnx")
    for name, array in FEEDS.items():
        np.save(name, array)


@pytest.fixture
def without_cc(tmp_path):
    """An environment with no program on its PATH. Nothing may be left in the home or temporary
    folder."""
    home = tmp_path / "home"
    home.mkdir()
    yield {"PATH": "", "HOME": home, "TMPDIR": home, "XDG_CACHE_HOME": home, "INGOT_CACHE_MB": "0"}
    assert not os.listdir(home)


def pip_installed_command():
    """The command as pip lays it out: in one folder with ziglang's launcher."""
    Path("bin").mkdir()
    Path("bin/python-zig").symlink_to(ZIG_LAUNCHER)
    return Path(shutil.copy(INGOT, "bin")).absolute()


def assert_answers(command=INGOT):
    run = ["run", "m.ingot", "--input", "x.npy", "--input", "a.npy", "--output-dir", "."]
    subprocess.run([command, *run], check=True)
    assert_close([np.load(f"output_{i}.npy") for i in range(3)], reference(MODEL, FEEDS))


def describe_elf(path):
    """What readelf says of a program, or of the generated code in a model file."""
    contents = Path(path).read_bytes()
    Path("elf").write_bytes(contents[contents.index(b"\x7fELF") :])
    return subprocess.check_output(["readelf", "-Whl", "--dyn-syms", "elf"], text=True)


def newest_glibc(report):
    return max((2, int(minor)) for minor in re.findall(r"@GLIBC_2\.(\d+)", report))


def test_python_takes_zig_where_there_is_no_cc(without_cc):
    script = "import ingot; ingot.compile('m.onnx', 'm.ingot', require_codegen=True)"
    environment = without_cc | {"PYTHONPATH": ROOT / "python"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert_answers()


def test_the_command_takes_the_zig_beside_it(without_cc):
    compile_it = [pip_installed_command(), "compile", "m.onnx", "--require-codegen", "-o"]
    for output in ("m.ingot", "again.ingot"):
        subprocess.run([*compile_it, output], env=without_cc, check=True)
    assert_answers()
    assert Path("m.ingot").read_bytes() == Path("again.ingot").read_bytes()
    report = describe_elf("m.ingot")
    assert "pow@" in report
    assert newest_glibc(report) <= OLDEST_GLIBC
    assert "GNU_RELRO" in report
    assert re.search(r"GNU_STACK.* RW ", report)


def test_zig_compiles_for_another_machine(without_cc):
    target, name = {"x86_64": ("aarch64-dotprod", "AArch64"), "aarch64": ("x86-64-v4", "X86-64")}[
        platform.machine()
    ]
    command = [pip_installed_command(), "compile", "m.onnx", "-o", "m.ingot", "--require-codegen"]
    subprocess.run([*command, "--target", target], env=without_cc, check=True)
    assert re.search(rf"Machine:.*{name}", describe_elf("m.ingot"))


def test_without_any_compiler_the_warning_names_the_extra(without_cc):
    warning = cli("compile", "m.onnx", "-o", "m.ingot", env=without_cc | {"CC": None}).stderr
    assert "pip install 'ingot-engine[compiler]'" in warning
    assert_answers()


def test_zig_does_not_replace_a_compiler_that_was_asked_for(without_cc):
    command = [pip_installed_command(), "compile", "m.onnx", "-o", "m.ingot"]
    result = subprocess.run(
        command, env=without_cc | {"CC": "my-cc"}, capture_output=True, text=True, check=True
    )
    assert re.search(r"'my-cc' was not found.*unset CC", result.stderr)


@pytest.mark.full
@pytest.mark.needs("micromamba")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the toolchain is for x86-64")
def test_gcc_10_and_glibc_2_28_build_ingot_and_its_generated_code(tmp_path):
    prefix = ROOT / ".work/gcc10"
    gcc = prefix / "bin/x86_64-conda-linux-gnu-gcc"
    if not gcc.exists():
        packages = ["-c", "conda-forge", "gcc_linux-64=10", "sysroot_linux-64=2.28"]
        subprocess.run(["micromamba", "create", "-y", "-p", prefix, *packages], check=True)
    options = [f"-DCMAKE_C_COMPILER={gcc}", "-DINGOT_WERROR=ON", "-DINGOT_PYTHON=OFF"]
    options.append("-DINGOT_ZLIB=OFF")
    subprocess.run(["cmake", "-S", ROOT, "-B", "build", *options], check=True)
    subprocess.run(["cmake", "--build", "build", "-j", str(os.cpu_count())], check=True)
    command = tmp_path / "build/ingot"
    assert newest_glibc(describe_elf(command)) <= OLDEST_GLIBC

    # The old loader and libraries run it too, and not only this machine's.
    libraries = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    old = tmp_path / "old-ingot"
    loader = f"'{libraries}/ld-linux-x86-64.so.2' --library-path '{libraries}'"
    old.write_text(f"#!/bin/sh\nexec {loader} '{command}' \"$@\"\n")
    old.chmod(0o755)
    for targets in ("x86-64-v4-vnni,x86-64-v4,x86-64-v2", "x86-64-v3-vnni,x86-64-v3,x86-64"):
        flags = ["--require-codegen", "--target", targets]
        environment = os.environ | {"CC": gcc}
        subprocess.run(
            [old, "compile", "m.onnx", "-o", "m.ingot", *flags], env=environment, check=True
        )
        assert_answers(old)
    cli("compile", "m.onnx", "-o", "m.ingot", "--require-codegen", env={"CC": f"{ZIG_LAUNCHER} cc"})
    assert_answers(old)
