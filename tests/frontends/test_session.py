"""A session owns its model, keeps the caller's data off the disk, and compiles beside its runs."""

import copy
import os
import pickle
import pty
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from support import INGOT, cli, make_model, node

X = np.ones((2, 3), np.float32)
SMALL, MAPPED = 1000, 9_000_000  # float32 weights: under and over the 32 MiB that are copied


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))


def cached():
    return {path.name: path.read_bytes() for path in Path("cache").glob("*")}


def table(value, size):
    """Gives `value` for any index."""
    weights = np.full(size, value, np.float32)
    weights[1] = 0  # or it would be stored as one number
    inputs = {"i": (np.int64, ["n"]), "j": (np.int64, ["n"])}
    nodes = [node("Gather", "w i", "y"), node("Add", "i j", "z")]
    return make_model(nodes, inputs, "y z", {"w": weights})


def look_up(session, size, other=1):
    return session.run(["y"], {"i": [size - 1], "j": [0] * other})[0].item()


def summer(value, size=SMALL):
    """Compiles again for each axis."""
    model = table(value, size)
    nodes = [node("Gather", "w i", "v"), node("Mul", "x v", "t"), node("ReduceSum", "t axes", "y")]
    made = make_model(nodes, {"x": X, "i": np.array([0]), "axes": np.array([0])}, "y")
    made.graph.initializer.extend(model.graph.initializer)
    return made


def total(session, axis):
    return session.run(None, {"x": X, "i": [0], "axes": [axis]})[0].sum() / X.size


def patch(path, old, new):
    """In place, and behind the header."""
    with open(path, "r+b") as file:
        contents = file.read()
        file.seek(0)
        file.write(contents.replace(np.float32(old).tobytes() * 4, np.float32(new).tobytes() * 4))


CHANGES = {
    "renamed over": lambda path, other: os.rename(other, path),
    "deleted": lambda path, other: os.remove(path),
    "copied over": lambda path, other: shutil.copyfile(other, path),
    "emptied": lambda path, other: os.truncate(path, 0),
    "cut": lambda path, other: os.truncate(path, 4096),
    "patched": lambda path, other: patch(path, 3, 5),
}
HARMLESS = ("renamed over", "deleted")


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("size", "external"), [(SMALL, False), (SMALL, True), (MAPPED, True)])
def test_later_compilations_use_the_model_that_was_opened(change, size, external):
    for name, value in (("m", 3), ("other", 5)):
        model = summer(value, size)
        onnx.save(model, f"{name}.onnx", save_as_external_data=external, location=f"{name}.data")
    session = ingot.compile("m.onnx", no_codegen=True)
    assert total(session, 0) == 3
    CHANGES[change](*(f"{name}.{'data' if external else 'onnx'}" for name in ("m", "other")))
    for each in (session, copy.copy(session), copy.deepcopy(session)):
        assert total(each, 1) == 3
    if external:
        with pytest.raises(ingot.FileError, match=r"m\.(onnx|data)"):
            pickle.loads(pickle.dumps(session))
    else:
        assert total(pickle.loads(pickle.dumps(session)), 1) == 3


@pytest.mark.parametrize("change", CHANGES)
def test_a_mapped_source_gives_the_old_model_or_an_error(change):
    onnx.save(table(3, MAPPED), "m.onnx")
    onnx.save(table(5, MAPPED), "other.onnx")
    session = ingot.compile("m.onnx", no_codegen=True)
    CHANGES[change]("m.onnx", "other.onnx")
    assert look_up(session, MAPPED) == 3
    if change in HARMLESS:
        assert look_up(session, MAPPED, other=2) == 3
        assert look_up(pickle.loads(pickle.dumps(session)), MAPPED) == 3
    else:
        with pytest.raises(ingot.FileError, match="has changed"):
            look_up(session, MAPPED, other=2)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("size", [SMALL, MAPPED])
def test_a_loaded_file_gives_the_old_answers_or_an_error(change, size):
    ingot.compile(table(5, size), "other.ingot", no_codegen=True)
    session = ingot.compile(table(3, size), "m.ingot", no_codegen=True, threads=1)
    assert [look_up(session, size) for _ in range(3)] == [3] * 3
    CHANGES[change]("m.ingot", "other.ingot")
    for each in (session, session, copy.copy(session)):
        if size == SMALL or change in HARMLESS:
            assert look_up(each, size) == 3
        else:
            with pytest.raises(ingot.FileError, match=r"m\.ingot' has changed"):
                look_up(each, size)


def test_a_mapped_file_that_is_only_touched_goes_on():
    session = ingot.compile(table(3, MAPPED), "m.ingot", no_codegen=True)
    assert len(pickle.dumps(session)) < 5000
    os.utime("m.ingot", (1, 1))
    os.chmod("m.ingot", 0o400)
    assert look_up(session, MAPPED) == 3


def test_copying_over_a_file_in_the_middle_of_runs_is_an_error():
    ingot.compile(table(5, MAPPED), "other.ingot", no_codegen=True)
    session = ingot.compile(table(3, MAPPED), "m.ingot", no_codegen=True)
    everywhere = np.arange(2, MAPPED, 16)

    def serve():
        for _ in range(10_000):
            assert (session.run(None, {"i": everywhere, "j": everywhere})[0] == 3).all()

    with ThreadPoolExecutor() as pool:
        serving = pool.submit(serve)
        time.sleep(0.05)
        shutil.copyfile("other.ingot", "m.ingot")
    assert isinstance(serving.exception(), ingot.FileError)


def run_python(script, **arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(ingot.__file__).parent.parent)}
    command = [sys.executable, "-c", f"import ingot, os\n{script}"]
    return subprocess.run(command, env=environment, timeout=600, check=False, **arguments)


def test_a_bus_error_elsewhere_still_ends_the_process():
    ingot.compile(table(3, MAPPED), "m.ingot", no_codegen=True)
    script = (
        "import mmap, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "session = ingot.load('m.ingot'); file = open('own', 'w+b'); file.truncate(4096)\n"
        "mapped = mmap.mmap(file.fileno(), 4096); file.truncate(0); mapped[0]"
    )
    assert run_python(script).returncode == -signal.SIGBUS


@pytest.mark.parametrize("size", [SMALL, MAPPED])
def test_damaged_weights_are_refused_unless_the_check_is_skipped(size):
    ingot.compile(table(3, size), "m.ingot", no_codegen=True)
    patch("m.ingot", 3, 5)
    with pytest.raises(ingot.InvalidModelError, match="damaged"):
        ingot.load("m.ingot")
    assert ingot.load("m.ingot", check_weights=False).run(None, {"i": [9], "j": [0]})[0] == 5


def test_freeing_a_session_closes_no_file_of_the_programs():
    ingot.compile(table(3, MAPPED), "m.ingot", require_codegen=True)
    script = (
        "session = ingot.load('m.ingot'); os.closerange(3, 1000)\n"
        "own = [os.open('m.ingot', os.O_RDONLY) for _ in range(8)]\n"
        "assert session.run(None, {'i': [0], 'j': [0]})[0] == 3\n"
        "del session; [os.fstat(number) for number in own]"
    )
    assert run_python(script).returncode == 0


def test_code_loads_where_memory_files_may_not_be_executed():
    """The setting belongs to a PID namespace, so it ends with the test."""
    forbid = "echo 2 > /proc/sys/vm/memfd_noexec"
    isolated = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c"]
    if subprocess.run(["env", *isolated, forbid], check=False).returncode:
        pytest.skip("there is no PID namespace with a vm.memfd_noexec of its own")
    ingot.compile(table(3, SMALL), "m.ingot", require_codegen=True)
    command = [*isolated, f'{forbid} && "$0" bench m.ingot --seconds 0.01', INGOT]
    subprocess.run(command, check=True, capture_output=True)


def test_the_working_folder_may_be_gone(tmp_path):
    onnx.save(table(3, SMALL), "m.onnx")
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir(tmp_path / "gone")
    assert look_up(ingot.compile(tmp_path / "m.onnx", require_codegen=True), SMALL) == 3
    with pytest.raises(ingot.FileError, match="working folder"):
        ingot.load("m.onnx")


def test_what_is_given_in_memory_stays_off_the_disk():
    weights, scalar = np.random.default_rng(0).random(64, np.float32), np.float32(0.7312589)
    nodes = [node("Mul", "x w", "t"), node("Add", "t s", "y")]
    in_memory = make_model(nodes, {"x": weights}, "y", {"w": weights, "s": scalar})
    onnx.save(make_model(nodes, {"x": weights, "w": weights, "s": scalar}, "y"), "m.onnx")
    for session in (
        ingot.compile(in_memory, require_codegen=True),
        ingot.compile("m.onnx", const={"w": weights, "s": scalar}, require_codegen=True),
    ):
        np.testing.assert_allclose(session.run(None, {"x": weights})[0], weights**2 + scalar, 1e-6)
    everything = b"".join(cached().values())
    assert everything  # the generated code
    assert weights[:4].tobytes() not in everything
    assert scalar.tobytes() not in everything


def with_default():
    weights = np.arange(64, dtype=np.float32)
    inputs = {"x": weights, "w": weights}
    return make_model([node("Mul", "x w", "y")], inputs, "y", {"w": weights}), weights


@pytest.mark.parametrize("fixed", [False, True])
def test_a_default_that_is_fed_becomes_an_ordinary_input(fixed, monkeypatch):
    model, default = with_default()
    onnx.save(model, "m.onnx")
    session = ingot.compile("m.onnx", require_codegen=True, const={"w": default} if fixed else None)
    session.run(None, {"x": default, "w": -default})
    before = cached()
    monkeypatch.setenv("CC", "false")
    for w in np.random.default_rng(0).random((40, 64), np.float32):
        np.testing.assert_array_equal(session.run(None, {"x": w, "w": w}), [w * w])
        np.testing.assert_array_equal(session.run(None, {"x": w}), [w * default])
    assert cached() == before


def test_a_default_that_decides_the_structure_can_be_fed():
    axes = np.array([0])
    nodes = [node("ReduceSum", "x axes", "y", keepdims=0)]
    session = ingot.load(make_model(nodes, {"x": X, "axes": axes}, "y", {"axes": axes}))
    for feeds, axis in [({"axes": [1]}, 1), ({}, 0), ({"axes": [0]}, 0)]:
        np.testing.assert_array_equal(session.run(None, {"x": X, **feeds})[0], X.sum(axis))


def test_the_command_keeps_a_fed_default_out_of_the_cache():
    model, default = with_default()
    onnx.save(model, "m.onnx")
    np.save("w.npy", default + 0.25)
    cli("run", "m.onnx", "-i", "x=w.npy", "-i", "w=w.npy", "-o", ".")
    np.testing.assert_array_equal(np.load("output_0.npy"), (default + 0.25) ** 2)
    assert np.load("w.npy").tobytes() not in b"".join(cached().values())


def test_more_variants_than_are_kept():
    inputs = {"x": (np.float32, None)}
    nodes = [node("Neg", "x", "t"), node("ReduceSum", "t axes", "y")]
    model = make_model(nodes, inputs | {"axes": (np.int64, [1])}, "y")
    session = ingot.compile(model, no_codegen=True)
    cases = [(rank, axis) for rank in range(1, 8) for axis in range(-rank, rank)] * 2

    def check(case):
        x = np.ones((2,) * case[0], np.float32)
        (y,) = session.run(None, {"x": x, "axes": [case[1]]})
        np.testing.assert_array_equal(y, -x.sum(case[1], keepdims=True))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, cases))


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """While this file exists, the C compiler waits, and notes each call in the file `waiting`."""
    Path("cc").write_text(
        f"#!/bin/sh\ntest -e '{tmp_path}/gate' && echo >> '{tmp_path}/waiting'\n"
        f"while test -e '{tmp_path}/gate'; do sleep 0.02; done\nexec cc \"$@\"\n"
    )
    Path("cc").chmod(0o755)
    monkeypatch.setenv("CC", str(tmp_path / "cc"))
    yield tmp_path / "gate"
    (tmp_path / "gate").unlink(missing_ok=True)


def wait_for_the_compiler():
    deadline = time.monotonic() + 120
    while not Path("waiting").exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_compilation_holds_up_neither_a_ready_run_nor_a_child(gate):
    onnx.save(summer(3), "m.onnx")
    session = ingot.compile("m.onnx", require_codegen=True)
    assert total(session, 0) == 3
    gate.touch()
    with ThreadPoolExecutor(3) as pool:
        try:
            compiling = [pool.submit(total, session, 1) for _ in range(2)]
            wait_for_the_compiler()
            assert pool.submit(total, session, 0).result(timeout=120) == 3
            if (child := os.fork()) == 0:
                try:
                    signal.alarm(120)
                    ready = total(session, 0)
                    gate.unlink()
                    os._exit((ready, total(session, 1)) != (3, 3))
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
        finally:
            gate.unlink(missing_ok=True)
    assert [future.result() for future in compiling] == [3, 3]


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_long_compilation_says_so_on_a_terminal(on_terminal):
    onnx.save(table(3, SMALL), "m.onnx")
    ours, theirs = pty.openpty() if on_terminal else os.pipe()
    script = "ingot._recipe._PATIENCE_NS = 0; ingot.load('m.onnx'); os.write(2, b'.')"
    assert run_python(script, stderr=theirs).returncode == 0
    said = b""
    while not said.endswith(b"."):
        said += os.read(ours, 1000)
    os.close(ours), os.close(theirs)
    assert said.count(b"compiling") == said.count(b"m.onnx") == on_terminal


@pytest.mark.parametrize(
    ("settings", "providers", "message"),
    [
        ({}, ["CUDAExecutionProvider", "CPUExecutionProvider"], "no CUDAExecutionProvider"),
        ({}, [("TensorrtExecutionProvider", {})], "no TensorrtExecutionProvider"),
        ({"enable_profiling": True}, None, "ingot profile"),
        ({"optimized_model_filepath": "o.onnx"}, None, "'o.onnx' is not written"),
    ],
)
def test_what_is_not_given_is_not_passed_over_in_silence(settings, providers, message):
    with pytest.warns(UserWarning, match=message) as caught:
        ingot.InferenceSession(table(3, SMALL), ingot.SessionOptions(**settings), providers)
    assert [warning.filename for warning in caught] == [__file__]


def test_disabling_optimisation_skips_the_passes():
    options = ingot.SessionOptions(compile_options={"dump_ir": "all"})
    ingot.InferenceSession(table(3, SMALL), options)
    options.compile_options["dump_ir"] = "none"
    options.graph_optimization_level = ingot.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert look_up(ingot.InferenceSession(table(3, SMALL), options), SMALL) == 3
    assert sorted(os.listdir("none")) == ["00-import.ir", "01-kernels.ir", "nests.ir"]
    assert any("layout" in name for name in os.listdir("all"))
