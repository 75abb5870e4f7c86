"""A full disk, a kill while writing, damaged files, and a caller with unusual floats."""

import contextlib
import ctypes
import os
import platform
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from support import INGOT, cli, make_model, node

X = np.arange(100_000, dtype=np.float32)  # the weights take 400 KB


def model_of(weights):
    return make_model([node("Add", "x w", "y")], {"x": weights}, "y", {"w": weights})


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(model_of(X), "m.onnx")
    np.save("x.npy", X)
    Path("disk").mkdir()


def on_a_small_disk(script, options="size=100k"):
    """Runs a script for which the folder `disk` is a file system of its own."""
    mounted = f"mount -t tmpfs -o mode=700,{options} small disk"
    if subprocess.run(["env", "unshare", "-rm", "sh", "-c", mounted], check=False).returncode:
        pytest.skip("there is no mount namespace to hold a small disk")
    command = ["unshare", "-rm", "sh", "-c", f"{mounted}\n{script}", INGOT]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


@pytest.mark.parametrize(
    "command", ["compile m.onnx -o disk/output_0.npy", "run m.onnx -i x.npy -o disk"]
)
def test_a_full_disk_leaves_the_output_whole(command):
    script = f'echo precious > disk/output_0.npy; "$0" {command} --no-codegen; echo $? disk/*'
    result = on_a_small_disk(script + "; cat disk/*")
    assert result.stdout.split() == ["1", "disk/output_0.npy", "precious"]
    assert "output_0.npy': No space left" in result.stderr


@pytest.mark.parametrize("options", ["size=4k", "size=100k", "nr_inodes=1", "ro"])
def test_a_full_or_read_only_cache_is_bypassed(options):
    script = 'for i in 1 2; do INGOT_CACHE_DIR=disk "$0" run m.onnx -i x.npy -o . || exit; done'
    result = on_a_small_disk(script, options)
    assert (result.returncode, result.stderr) == (0, "")
    np.testing.assert_array_equal(np.load("output_0.npy"), 2 * X)


def test_a_full_temporary_folder_costs_one_warning():
    result = on_a_small_disk(
        'TMPDIR=$PWD/disk "$0" compile m.onnx -o f; echo $?; ls disk', "size=8k"
    )
    assert result.stdout == "0\n"
    assert result.stderr.count("warning") == result.stderr.count("No space left") == 1
    np.testing.assert_array_equal(ingot.load("f", compiled=True).run(None, {"x": X}), [2 * X])


@pytest.mark.parametrize(("handler", "status"), [("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 1)])
def test_a_write_that_is_cut_short_leaves_the_output_whole(handler, status):
    """The limit on a file's size kills the process halfway, or makes the write fail."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    Path("disk/f").write_text("precious")
    script = (
        f"import ingot, signal; signal.signal(signal.SIGXFSZ, signal.{handler});"
        "ingot.compile('m.onnx', 'disk/f', no_codegen=True)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(ingot.__file__).parent.parent)}
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, preexec_fn=limit, env=environment, capture_output=True)
    assert result.returncode == status
    assert {path.name: path.read_text() for path in Path("disk").iterdir()} == {"f": "precious"}


def test_compiling_over_a_loaded_file_does_not_disturb_it():
    first = ingot.compile("m.onnx", "f", require_codegen=True)
    onnx.save(make_model([node("Neg", "x", "y")], {"x": X}, "y"), "other.onnx")
    cli("compile", "other.onnx", "-o", "f", "--require-codegen")
    second = ingot.load("f", compiled=True)
    np.testing.assert_array_equal(first.run(None, {"x": X}), [2 * X])
    np.testing.assert_array_equal(second.run(None, {"x": X}), [-X])


def test_damage_to_any_byte_is_caught_or_harmless():
    x = X[1:5]
    ingot.compile(model_of(x), "f", require_codegen=True)
    file = bytearray(Path("f").read_bytes())
    for place in range(len(file)):
        file[place] ^= 0x10
        with contextlib.suppress(ingot.InvalidModelError, ingot.UnsupportedError):
            (y,) = ingot.load(file, threads=1, compiled=True).run(None, {"x": x})
            assert file[place] == 0x10  # padding is 0
            np.testing.assert_array_equal(y, 2 * x)
        file[place] ^= 0x10
    file[file.index(x.tobytes())] ^= 0x10
    Path("damaged").write_bytes(file)
    assert "damaged" in cli("inspect", "damaged", status=1).stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constants are those of x86-64")
def test_compiling_ignores_the_callers_floats_and_leaves_them_alone():
    libm, upward, traps, flags = ctypes.CDLL("libm.so.6"), 0x800, 0x1D, 0x3D
    constants = {"a": np.float32([1, 2, 1, 0, 3e38]), "b": np.float32([25, 41, 0, 0, 1e-3])}
    nodes = [node("Div", "a b", "folded"), node("Add", "x folded", "y")]
    model = make_model(nodes, {"x": X[:5]}, "y", constants).SerializeToString()
    ingot.compile(model, "usual", no_codegen=True)
    if (child := os.fork()) == 0:
        status = 1
        try:
            libm.feclearexcept(flags), libm.fesetround(upward), libm.feenableexcept(traps)
            ingot.compile(model, "unusual", no_codegen=True)
            state = libm.fetestexcept(flags), libm.fegetround(), libm.fegetexcept()
            status = int(state != (0, upward, traps))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert Path("unusual").read_bytes() == Path("usual").read_bytes()
