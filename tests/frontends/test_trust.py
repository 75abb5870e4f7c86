"""Nothing that is opened as a model runs code."""

import ctypes
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
import ingot.backend
from support import BUILD, cli, make_model, node

X = np.arange(4, dtype=np.float32)
MODEL = make_model([node("Neg", "x", "y")], {"x": X}, "y")
DISGUISES = ["download.onnx", "m", "m.ingot.onnx", "m_ingot", "folder.ingot/m"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ingot.compile(MODEL, "m.ingot", require_codegen=True)
    Path("folder.ingot").mkdir()
    for name in DISGUISES:
        shutil.copy("m.ingot", name)
    np.save("x.npy", X)


def assert_works(session):
    np.testing.assert_array_equal(session.run(None, {"x": X}), [-X])


@pytest.mark.parametrize(
    "opener",
    [
        ingot.InferenceSession,
        ingot.load,
        lambda source: ingot.load(source, refuse_code=True),
        ingot.compile,
        lambda source: ingot.compile(source, "out.ingot"),
        ingot.backend.prepare,
    ],
)
def test_python_refuses_a_program_in_disguise(opener):
    program = Path("m.ingot").read_bytes()
    for source in [*DISGUISES, program, bytearray(program), memoryview(program)]:
        with pytest.raises(ingot.InvalidModelError, match="compiled already"):
            opener(source)


def test_a_program_is_taken_by_its_name_or_by_choice():
    assert_works(ingot.InferenceSession("m.ingot"))
    for source in ("m", Path("m").read_bytes()):
        assert_works(pickle.loads(pickle.dumps(ingot.load(source, compiled=True))))
    with pytest.raises(ingot.InvalidModelError, match="was to be a compiled model"):
        ingot.load(MODEL, compiled=True)
    with pytest.raises(ingot.UnsupportedError, match="code"):
        ingot.load("m.ingot", refuse_code=True)
    with pytest.raises(ingot.ArgumentError, match="refuse_code"):
        ingot.InferenceSession("m.ingot", refuse_code=True)
    assert_works(ingot.load(MODEL, refuse_code=True))


def test_a_pickle_does_not_open_a_program_that_took_its_models_place():
    onnx.save(make_model([node("Abs", "x", "y")], {"x": X}, "y"), "abs.onnx")
    pickled = pickle.dumps(ingot.load("abs.onnx"))
    shutil.copy("m.ingot", "abs.onnx")
    np.testing.assert_array_equal(pickle.loads(pickled).run(None, {"x": X}), [X])


@pytest.mark.parametrize("command", ["run", "bench", "profile", "verify"])
def test_the_command_refuses_a_program_in_disguise(command):
    result = cli(command, "download.onnx", "-i", "x.npy", status=1)
    assert "compiled already" in result.stderr


def test_inspect_runs_nothing_so_it_takes_any_name():
    assert "runs here" in cli("inspect", "download.onnx").stdout


def test_c_refuses_a_program_in_disguise():
    library, model = ctypes.CDLL(BUILD / "libingot.so"), ctypes.c_void_p()
    program = Path("m.ingot").read_bytes()
    data = program, ctypes.c_size_t(len(program))

    def succeeds(name, *arguments):
        function = getattr(library, name)
        function.restype = ctypes.c_void_p
        error = function(*arguments, None, ctypes.byref(model))
        library.ingot_error_free(ctypes.c_void_p(error))
        library.ingot_model_free(model)
        return not error

    assert not succeeds("ingot_model_open", None, b"download.onnx")
    assert not succeeds("ingot_model_open_memory", None, *data)
    assert succeeds("ingot_model_open", None, b"m.ingot")
    assert succeeds("ingot_model_load", b"download.onnx")
    assert succeeds("ingot_model_load_memory", *data)
