"""The stand-in for ONNX Runtime's Python package. Each program runs in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import ingot
from support import c_api, reference_session
from support.stand_in import FOREIGN, LOOP, TWO_OUTPUTS, parsed

PACKAGES = Path(ingot.__file__).parents[1]
PRELUDE = """
import sys, warnings, numpy as np, ingot
ingot.stand_in_for_onnxruntime(no_codegen=True)
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as state
X = np.float32([[1, 2, 3]])
def raises(kind, call, *arguments):
    try:
        call(*arguments)
    except kind as error:
        return str(error)
    assert False, "nothing was raised"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(PACKAGES))
    onnx.save(TWO_OUTPUTS, "m.onnx")
    onnx.save(FOREIGN, "foreign.onnx")


def python(*arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def program(text, prelude=PRELUDE):
    Path("program.py").write_text(prelude + textwrap.dedent(text))
    return "program.py"


def test_it_has_the_names_and_exceptions_without_loading_the_real_package():
    printed = python("-Werror", program("""
        from onnxruntime.capi import _pybind_state
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        assert InferenceSession is ort.InferenceSession
        assert not {"compile", "NotImplemented"} & {*vars(ort)}
        assert _pybind_state.get_available_providers() == ["CPUExecutionProvider"]
        session = ort.InferenceSession("m.onnx")
        assert isinstance(session, ingot.InferenceSession)
        assert session._model_path.endswith("m.onnx") and session._providers
        assert session.run(["y"], {"x": X})[0].tolist() == [[2, 4, 6]]
        raises(state.InvalidArgument, session.run, None, {"x": X.T})
        raises(state.NoSuchFile, ort.InferenceSession, "none.onnx")
        assert "libonnxruntime" not in (maps := open("/proc/self/maps").read())
        assert "pybind11_state" not in maps
        raises(state.InvalidProtobuf, ort.InferenceSession, b"<html>")
        print(ort.__version__)
    """))  # fmt: skip
    assert printed.strip() == c_api.Api(c_api.STAND_IN).release


def test_it_is_too_late_once_the_real_package_is_imported():
    reference_session(TWO_OUTPUTS)
    with pytest.raises(ingot.ArgumentError, match="imported already"):
        ingot.stand_in_for_onnxruntime()


CHILDREN = """
    import multiprocessing, subprocess, sys
    def describe():
        import onnxruntime
        (x,) = onnxruntime.InferenceSession("m.onnx").get_inputs()
        return f"{onnxruntime.get_build_info()[:5]} {x.shape}"
    if __name__ == "__main__":
        START
        multiprocessing.set_forkserver_preload(["onnxruntime"])
        for method in ("spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(pool.apply(describe), flush=True)
        subprocess.run([sys.executable, "-c", "import program; print(program.describe())"])
"""


@pytest.mark.parametrize("how", ["call", "launcher", "variables"])
def test_it_reaches_children_with_its_options(how):
    call = "import ingot; ingot.stand_in_for_onnxruntime(dim={'n': 7}, no_codegen=True)"
    script = program(CHILDREN.replace("START", call if how == "call" else "pass"), "")
    launcher = "-m", "ingot.stand_in", "--options", "--dim n=7 --no-codegen"
    if how == "variables":
        line = f"{python(*launcher)}\n{sys.executable} {script}"
        printed = subprocess.check_output(["sh", "-c", line], text=True)
    else:
        printed = python(*(launcher if how == "launcher" else ()), script)
    assert printed.splitlines() == ["Ingot [7, 3]"] * 3


def test_a_python_without_ingot_says_so_and_uses_the_real_package():
    script = "import onnxruntime; print(onnxruntime.__file__)"
    command, path = [sys.executable, "-c", script], ingot.stand_in.IMPORT_PATH
    result = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True, check=True
    )
    assert Path(result.stdout.strip()).parent == c_api.REAL.parents[1]
    assert "has no Ingot" in result.stderr


def test_a_model_that_ingot_cannot_run_goes_to_the_real_package():
    onnx.save(LOOP, "loop.onnx")
    python(program("""
        import copy, pickle, threading
        x = np.float32([[2, 0], [1, 4]])
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            session = ort.InferenceSession("foreign.onnx", options)
            assert session.run(None, {"x": x})[0].tolist() == x.tolist()
            assert (copy.copy(session).run(["y"], {"x": x}, ort.RunOptions())[0] == x).all()
        (warning,) = seen
        assert "SampleOp" in str(warning.message) and warning.filename.endswith("program.py")
        assert session.get_inputs() == [ort.NodeArg("x", "tensor(float)", [2, 2])]
        assert pickle.loads(pickle.dumps(session)).get_modelmeta().graph_name == "graph"
        raises(state.InvalidArgument, session.run, None, {"x": X})
        binding, into = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(0 * x)
        binding.bind_cpu_input("x", x)
        binding.bind_ortvalue_output("y", into)
        session.run_with_iobinding(binding)
        assert into.numpy().tolist() == x.tolist()

        options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(np.float32([10])))
        assert ort.InferenceSession("m.onnx", options).run(["y"], {"x": X})[0].sum() == 60
        stop, endless = ort.RunOptions(), ort.InferenceSession("loop.onnx", options)
        threading.Timer(0.05, setattr, (stop, "terminate", True)).start()
        raises(ingot.CancelledError, endless.run, None, {"count": [2**62], "x": X[0, :1]}, stop)
    """))  # fmt: skip


def test_a_refusal_during_a_run_hands_over_the_model_that_was_opened():
    model = parsed("""(float[1, 3] x, bool c) => (float[1, 3] y) <bool c = {0}> {
        y = If<
            then_branch = foreign () => (float[1, 3] a) { a = com.microsoft.SampleOp(x) },
            else_branch = plain () => (float[1, 3] b) { b = Neg(x) }
        >(c)
    }""")
    onnx.save(model, "choice.onnx")
    script = program("""
        import os
        session = ort.InferenceSession("choice.onnx")
        assert "ONNX Runtime" not in repr(session)
        os.replace("m.onnx", "choice.onnx")
        assert session.run(["y"], {"x": X, "c": np.array(True)})[0].tolist() == [[1, 2, 3]]
        assert "ONNX Runtime" in repr(session)
    """)
    python("-m", "ingot.stand_in", script)  # the real package works beside the preloaded library


def test_without_the_real_package_a_refusal_stands():
    os.mkdir("packages")
    for package in (np, ml_dtypes):
        for path in Path(package.__file__).parents[1].glob(f"{package.__name__}*"):
            Path("packages", path.name).symlink_to(path)
    script = program("""
        assert "SampleOp" in raises(state.NotImplemented, ort.InferenceSession, "foreign.onnx")
        raises(ImportError, __import__, "onnxruntime.quantization")
        assert not hasattr(ort, "LoraAdapter")
        assert ort.InferenceSession("m.onnx").run(["z"], {"x": X})[0].sum() == -6
    """)
    python("-S", script, PYTHONPATH=f"{PACKAGES}:packages")


def test_the_real_packages_tools_keep_working():
    model = parsed("(float[1, 3] x) => (float[1, 32] y) { same = Identity(x) y = MatMul(same, w) }")
    weights = np.linspace(-1, 1, 96, dtype=np.float32).reshape(3, 32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "float.onnx")
    python(program("""
        import onnx
        from onnxruntime import quantization
        from onnxruntime.transformers.onnx_model import OnnxModel

        class Samples(quantization.CalibrationDataReader):
            left = [{"x": X}]
            def get_next(self):
                return self.left.pop() if self.left else None

        quantization.quantize_dynamic("float.onnx", "dynamic.onnx")
        quantization.quantize_static("float.onnx", "static.onnx", Samples())
        (exact,) = ort.InferenceSession("float.onnx").run(None, {"x": X})
        for name in ("dynamic.onnx", "static.onnx"):
            (rounded,) = ort.InferenceSession(name).run(None, {"x": X})
            assert 0 < abs(rounded - exact).max() < 0.1

        options = ort.SessionOptions()
        options.optimized_model_filepath = "optimised.onnx"
        assert "ONNX Runtime" not in repr(ort.InferenceSession("float.onnx", options))
        nodes = OnnxModel(onnx.load("optimised.onnx")).nodes()
        assert [node.op_type for node in nodes] == ["MatMul"]
        assert hasattr(state, "quantize_matmul_4bits")
    """))  # fmt: skip


def test_set_seed_repeats_random_operators():
    onnx.save(parsed("(float[1, 3] x) => (float[1, 3] y) { y = RandomUniformLike(x) }"), "r.onnx")
    script = program("""
        for seed in (None, 1, 2):
            if seed:
                ort.set_seed(seed)
            session = ort.InferenceSession("r.onnx")
            print(*(session.run(None, {"x": X})[0].sum() for _ in range(2)))
    """)
    first, second = (python(script).split() for _ in range(2))
    assert first[2:] == second[2:]
    assert len({*first, *second}) == 8


@pytest.mark.parametrize("words", [["--options", "--no-codegen"], ["--options=--no-codegen"]])
def test_the_launcher_takes_a_lone_flag_as_its_options(words):
    assert "export INGOT_STAND_IN_OPTIONS=--no-codegen\n" in python("-m", "ingot.stand_in", *words)
