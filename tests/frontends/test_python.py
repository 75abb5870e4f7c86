"""The Python interface, and its likeness to ONNX Runtime's."""

import gc
import os
import pickle
import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import ingot
from support import make_graph, make_model, node, reference_session, session

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def two_outputs():
    rows = (np.float32, ["batch", 3])
    nodes = [node("Add", "x x", "doubled"), node("Neg", "x", "negated")]
    model = make_model(nodes, {"x": rows}, {"doubled": rows, "negated": rows})
    model.producer_name, model.model_version = "maker", 7
    onnx.helper.set_model_props(model, {"sample_rate": "16000"})
    return model


@pytest.fixture(scope="module")
def model():
    return session(two_outputs())


def assert_right(outputs, x=X):
    np.testing.assert_array_equal(outputs, [2 * x, -x])


def test_a_program_for_onnx_runtime_sees_no_difference(tmp_path):
    import onnxruntime

    onnx.save(two_outputs(), tmp_path / "m.onnx")

    def program(ort):
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [("CPUExecutionProvider", {})]
        s = ort.InferenceSession(tmp_path / "m.onnx", sess_options=options, providers=providers)
        meta = s.get_modelmeta()
        binding, into = s.io_binding(), np.zeros_like(X)
        binding.bind_cpu_input("x", X)
        binding.bind_output("negated", "cpu", 0, np.float32, X.shape, into.ctypes.data)
        binding.bind_output("doubled")
        s.run_with_iobinding(binding)
        runs = [
            s.run(None, {"x": X}),
            s.run([], {"x": [[1, 2, 3]]}, ort.RunOptions()),
            s.run(["negated"], {"x": ort.OrtValue.ortvalue_from_numpy(X)}),
            s.run(input_feed={"x": X}, output_names=["negated", "doubled"]),
            [*binding.copy_outputs_to_cpu(), into],
        ]
        return (
            [(port.name, port.type, port.shape) for port in s.get_inputs() + s.get_outputs()],
            (meta.producer_name, meta.graph_name, meta.version, meta.custom_metadata_map),
            (s.get_providers(), ort.get_device(), ort.get_available_providers()[-1]),
            [[(array.dtype, array.tolist()) for array in outputs] for outputs in runs],
        )

    assert program(ingot) == program(onnxruntime)


def test_open_sizes_have_only_the_models_names():
    inputs = {"x": (np.float32, ["batch", None])}
    nodes = [node("Neg", "x", "same"), node("Concat", "x x", "twice", axis=0)]
    model = make_model(nodes, inputs, {"same": (np.float32, None), "twice": (np.float32, None)})
    ours, theirs = (
        [port.shape for port in s.get_inputs() + s.get_outputs()]
        for s in (session(model, False), reference_session(model))
    )
    assert ours == theirs == [["batch", None], ["batch", None], [None, None]]


def test_every_kind_of_source_loads_and_pickles(tmp_path):
    path = tmp_path / "m.ingot"
    compiled = ingot.compile(two_outputs(), path)
    sources = [path, str(path), bytearray(two_outputs().SerializeToString())]
    for loaded in [compiled, *map(ingot.load, sources), *map(ingot.InferenceSession, sources)]:
        assert_right(pickle.loads(pickle.dumps(loaded)).run(None, {"x": X}))


def test_options_are_those_of_the_command_line():
    fixed = session(two_outputs(), False, dim={"batch": 2}, outputs=["negated"])
    assert [(port.name, port.shape) for port in fixed.get_outputs()] == [("negated", [2, 3])]
    assert session(two_outputs(), False, shape={"x": (5, None)}).get_inputs()[0].shape == [5, 3]
    assert_right(session(two_outputs(), False, const={"x": X.tolist()}).run(None, {}))
    with pytest.raises(ingot.ArgumentError, match="did you mean 'no-codegen'"):
        ingot.compile(two_outputs(), nocodegen=True)


def test_a_missing_compiler_is_a_warning_at_the_caller(monkeypatch, tmp_path):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.warns(ingot.CompileWarning, match="not found") as caught:
        slow = ingot.InferenceSession(two_outputs())
    assert [warning.filename for warning in caught] == [__file__]
    assert_right(slow.run(None, {"x": X}))


class Foreign:
    """A tensor of some other library."""

    def __dlpack__(self, **arguments):
        return X.__dlpack__(**arguments)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, 1)[:, ::2],
        X.astype(">f4"),
        np.frombuffer(b"?" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
        np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
        list(X),
        Foreign(),
    ],
    ids=["fortran", "strided", "big-endian", "misaligned", "read-only", "rows", "dlpack"],
)
def test_inputs_come_in_any_form(model, x):
    assert_right(model.run(None, {"x": x}))


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, {"xx": X}, "did you mean 'x'"),
        (None, {"x": X, "extra": X}, "no input 'extra'"),
        (None, {}, "not given"),
        (None, [X], "dictionary"),
        (None, {"x": X.astype(np.float64)}, "float64.*float32"),
        (None, {"x": X.T.copy()}, "'x'"),
        (None, {"x": X.ravel()}, "'x'"),
        (None, {"x": np.zeros((1,) * 20, np.float32)}, "axes"),
        (None, {"x": [[1, 2, 3], [4]]}, "'x'"),
        (None, {"x": [["1", "2", "3"]]}, "other than numbers"),
        (["doubeld"], {"x": X}, "did you mean 'doubled'"),
        ("doubled", {"x": X}, "list"),
    ],
)
def test_a_bad_call_leaves_the_session_usable(model, names, feeds, message):
    assert_right(model.run(None, {"x": X}))
    for _ in range(2):
        with pytest.raises(ingot.InputError, match=message):
            model.run(names, feeds)
    assert_right(model.run(None, {"x": X}))


def test_each_kind_of_failure_has_its_exception():
    with pytest.raises(ingot.FileError, match=r"missing\.onnx"):
        ingot.load("missing.onnx")
    with pytest.raises(ingot.InvalidModelError):
        ingot.load(b"not a model")
    with pytest.raises(ingot.UnsupportedError, match="Quux"):
        ingot.load(make_model([node("Quux", "x", "y")], {"x": X}, "y"))
    inputs = {"x": X, "i": np.array([0])}
    gather = session(make_model([node("Gather", "x i", "y")], inputs, "y"), False)
    with pytest.raises(ingot.RunError, match="Gather"):
        gather.run(None, {"x": X, "i": [9]})
    with pytest.raises(ingot.InputError, match="cannot hold"):
        gather.run(None, {"x": X, "i": [0.5]})


@pytest.mark.parametrize("rows", [0, 2, 50_000])
def test_a_returned_array_is_never_overwritten(model, rows):
    kept = []
    for value in range(8):
        kept.append(model.run(None, {"x": np.full((rows, 3), value, np.float32)})[0][::2].T)
        model.run(None, {"x": np.full((rows, 3), -1, np.float32)})
    assert all((view == 2 * value).all() for value, view in enumerate(kept))


def test_large_outputs_are_recycled_and_nothing_leaks(model):
    feeds = {"x": np.ones((50_000, 3), np.float32)}
    model.run(None, feeds)
    references = sys.getrefcount(feeds["x"]), sys.getrefcount(X.dtype)
    tracemalloc.start()
    for _ in range(20):
        model.run(["negated"], feeds)
    for _ in range(3000):
        model.run(None, {"x": X})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000
    assert (sys.getrefcount(feeds["x"]), sys.getrefcount(X.dtype)) == references


def test_outputs_outlive_their_session():
    x = np.ones((50_000, 3), np.float32)
    outputs = session(two_outputs(), False).run(None, {"x": x})
    gc.collect()
    assert_right(outputs, x)


def test_an_output_that_depends_on_data_may_grow_shrink_or_keep_its_size():
    nodes = [node("Compress", "x wanted", "kept"), node("Neg", "kept", "y")]
    x = np.arange(50_000, dtype=np.float32)
    compiled = session(make_model(nodes, {"x": x, "wanted": x > 0}, "kept y"), codegen=False)
    counts = [9000, 9000, 9001, 9001, 8999, 0, 0, 50_000, 50_000, 3]
    masks = [np.roll(x < count, i) for i, count in enumerate(counts)]
    results = [compiled.run(None, {"x": x, "wanted": mask}) for mask in masks]
    for result, mask in zip(results, masks, strict=True):
        np.testing.assert_array_equal(result, [x[mask], -x[mask]], strict=True)


def test_outputs_go_into_the_callers_arrays(model):
    into = np.zeros_like(X)
    outputs = model.run(None, {"x": X}, out={"negated": into})
    assert outputs[1] is into
    assert_right(outputs)
    frozen = np.frombuffer(X.tobytes(), np.float32).reshape(2, 3)
    for bad in (np.zeros((3, 2), np.float32), into.astype(np.int32), into[::-1], frozen):
        with pytest.raises(ingot.InputError, match="negated"):
            model.run(None, {"x": X}, out={"negated": bad})


def test_a_bound_run_can_carry_its_state(model):
    state = X.copy()
    step = model.bind({"x": state}, {"doubled": state})
    for _ in range(3):
        negated = step()[1]
    np.testing.assert_array_equal([state, negated], [8 * X, -4 * X])
    with pytest.raises(ingot.InputError, match="copied"):
        model.bind({"x": np.asfortranarray(X)})


def test_threads_share_a_session(model):
    def work(number):
        x = np.full((1 + 9000 * (number % 3), 3), number, np.float32)
        for _ in range(20):
            assert_right(model.run(None, {"x": x}), x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(12)))


@pytest.mark.parametrize(
    "x",
    [
        np.array(["a", "", "\u65e5\u672c\0!"], object),
        np.array([1.5, -2, 3], ml_dtypes.bfloat16),
        np.array([1.5, -2, 3], ml_dtypes.float8_e5m2),
        np.array([-8, 7, 0], ml_dtypes.int4),
    ],
    ids=lambda x: str(x.dtype),
)
def test_text_and_narrow_types_pass_through(x):
    nodes = [node("Concat", "x x", "y", axis=0)]
    twice = session(make_model(nodes, {"x": x}, "y"), False)
    for given in (x, x.tolist()):
        (y,) = twice.run(None, {"x": given})
        assert (y.dtype, y.tolist()) == (x.dtype, 2 * x.tolist())
    with pytest.raises(ingot.InputError):
        twice.run(None, {"x": np.float64([1, 2, 3])})


def test_output_sizes_may_depend_on_data():
    found = session(make_model([node("NonZero", "x", "y")], {"x": X}, "y"), False)
    for x in (X, 0 * X, X + 1):
        np.testing.assert_array_equal(found.run(None, {"x": x})[0], np.nonzero(x))


def test_a_session_compiles_again_when_structure_changes():
    nodes = [node("ReduceSum", "x axes", "sum", keepdims=0), node("Mul", "sum scale", "y")]
    scale = np.array(1, np.float32)
    inputs = {"x": (np.float32, None), "axes": np.array([0]), "scale": scale}
    summer = session(make_model(nodes, inputs, "y", {"scale": scale}), False)
    assert [port.name for port in summer.get_inputs()] == ["x", "axes"]
    assert [port.name for port in summer.get_overridable_initializers()] == ["scale"]
    for x, axis, extra in [(X, 0, {}), (X, 1, {"scale": 3.0}), (X[None], 1, {}), (X, 1, {})]:
        (y,) = summer.run(None, {"x": x, "axes": [axis], **extra})
        np.testing.assert_array_equal(y, x.sum(axis) * extra.get("scale", 1))


@pytest.fixture
def interrupt_soon():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.3)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def test_ctrl_c_ends_a_run(interrupt_soon):
    count, flag = np.array(0), np.array(True)
    body = make_graph(
        [node("Identity", "go", "again"), node("Neg", "before", "after")],
        {"i": count, "go": flag, "before": X},
        {"again": flag, "after": X},
    )
    nodes = [node("Loop", ["count", "", "x"], "y", body=body)]
    loop = session(make_model(nodes, {"count": count, "x": X}, "y"), False)
    loop.run(None, {"count": count, "x": X})
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        loop.run(None, {"count": np.array(2**40), "x": X})
    np.testing.assert_array_equal(loop.run(None, {"count": 3, "x": X})[0], -X)


def test_ctrl_c_ends_a_run_whose_data_makes_it_longer_than_those_before(interrupt_soon):
    nodes = [node("Expand", "x n", "v0")]
    nodes += [node("CumSum", f"v{i} zero", f"v{i + 1}") for i in range(200)]
    feeds = {"x": np.zeros(1, "f"), "n": np.array([1])}
    sums = session(make_model(nodes, feeds, "v200", {"zero": 0}), False)
    for _ in range(3):
        sums.run(None, feeds)
    results = []
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        results.extend(map(sums.run, [None], [feeds | {"n": np.array([20_000_000])}]))
    assert not results


def test_ctrl_c_ends_a_compilation(interrupt_soon, tmp_path, monkeypatch):
    (tmp_path / "cc").write_text("#!/bin/sh\nsleep 600\n")
    (tmp_path / "cc").chmod(0o755)
    monkeypatch.setenv("CC", str(tmp_path / "cc"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        ingot.compile(two_outputs(), tmp_path / "m.ingot")
    assert os.listdir(tmp_path) == ["cc"]
