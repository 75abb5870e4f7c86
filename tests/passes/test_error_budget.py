"""`--max-error`: the quickest formats whose error, against ONNX Runtime, stays within a budget."""

import ctypes
import os
import pickle
import platform
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import ingot
from support import BUILD, cli, make_graph, make_model, node, reference, session

F = np.float32
RANDOM = np.random.default_rng(15)
# With AVX2, int8 and 16 bits are both quicker than float32.
pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or "avx2" not in Path("/proc/cpuinfo").read_text(),
    reason="needs AVX2",
)
TARGET = "x86-64-v3"


def normal(*shape, seed=None):
    return (RANDOM if seed is None else np.random.default_rng(seed)).standard_normal(shape, F)


WIDTH = 256
WEIGHTS = {f"w{i}": normal(WIDTH, WIDTH) / 16 for i in range(4)}
ROWS = {"x": (F, ["n", WIDTH])}


def layer(i, x, y):
    return node("MatMul", [x, f"w{i}"], [y], name=f"layer{i}")


CHAIN = make_model(
    [
        *(layer(0, "x", "a"), node("Tanh", "a", "b"), layer(1, "b", "c"), node("Tanh", "c", "d")),
        *(layer(2, "d", "e"), node("Tanh", "e", "f"), layer(3, "f", "y")),
    ],
    ROWS,
    "y",
    WEIGHTS,
)
SINGLE = make_model([layer(0, "x", "y")], ROWS, "y", {"w0": WEIGHTS["w0"]})
IMAGES = make_model(
    [
        node("Conv", "x u", "a", pads=[1] * 4, strides=[2, 2]),
        node("Relu", "a", "b"),
        node("Conv", "b v", "y", pads=[1] * 4, strides=[2, 2]),
    ],
    {"x": (F, ["n", 64, 23, 25])},
    "y",
    {"u": normal(128, 64, 3, 3), "v": normal(128, 128, 3, 3)},
)
SOUNDS = make_model(
    [node("Conv", "x u", "y", pads=[2, 2])],
    {"x": (F, ["n", 128, "t"])},
    "y",
    {"u": normal(256, 128, 5)},
)
SHAPES = {
    "matmul": (CHAIN, (40, WIDTH)),
    "images": (IMAGES, (2, 64, 23, 25)),
    "sounds": (SOUNDS, (2, 128, 50)),
}


def samples_of(shape=(40, WIDTH), count=6, change=lambda x: x):
    return [{"x": change(normal(*shape, seed=seed))} for seed in range(count)]


SAMPLES = samples_of()
UNSEEN = {"x": normal(60, WIDTH)}


def errors(compiled, model, feeds):
    return [
        np.linalg.norm(y - exact.astype(float)) / np.linalg.norm(exact.astype(float))
        for y, exact in zip(compiled.run(None, feeds), reference(model, feeds), strict=True)
    ]


@pytest.fixture
def within(capsys):
    """Compiles, and gives the session and the format that the report names for each layer."""

    def compile_within(model, budget, samples=SAMPLES, codegen="interpreted", **options):
        options = {"target": TARGET, "max_error": budget, "samples": samples} | options
        compiled = session(model, codegen, **options)
        compile_within.report = capsys.readouterr().err
        return compiled, re.findall(r"(int8|16 bits|float32) +\d+%", compile_within.report)

    return compile_within


def test_a_larger_budget_buys_more_and_each_is_kept(within):
    in_int8 = []
    for budget in (1e-4, 3e-3, 0.015, 0.05):
        compiled, formats = within(CHAIN, budget)
        measured = [errors(compiled, CHAIN, feeds)[0] for feeds in SAMPLES]
        assert max(measured) <= budget
        assert errors(compiled, CHAIN, UNSEEN)[0] <= 1.2 * budget
        if formats:
            told = re.search(r"at most (\S+) on the 3 .* and (\S+) on the other 3", within.report)
            assert float(told[1]) == pytest.approx(max(measured[0::2]), rel=0.1)
            assert float(told[2]) == pytest.approx(max(measured[1::2]), rel=0.1)
            assert float(re.search(r"(\S+) times that of float32", within.report)[1]) >= 1
        in_int8.append(formats.count("int8"))
    assert in_int8[0] == in_int8[1] == 0 < in_int8[2] < in_int8[3] == 4


@pytest.mark.parametrize("budget", [0, 1e-7])
def test_a_budget_that_nothing_meets_gives_the_float32_model(within, budget):
    compiled, _ = within(CHAIN, budget)
    assert "stays in float32, because nothing narrower meets the budget" in within.report
    plain = session(CHAIN, "interpreted", target=TARGET)
    assert_array_equal(compiled.run(None, UNSEEN)[0], plain.run(None, UNSEEN)[0])


def test_every_float_output_counts_however_small(within):
    """The second is a small difference of large numbers."""
    nodes = [layer(0, "x", "y"), layer(1, "x", "a"), layer(2, "x", "b"), node("Sub", "a b", "z")]
    weights = {name: WEIGHTS[name] for name in ("w0", "w1")}
    weights["w2"] = WEIGHTS["w1"] + WEIGHTS["w2"] / 50
    model = make_model([*nodes, node("ArgMax", "y", "best")], ROWS, "y z best", weights)
    compiled, formats = within(model, 0.03)
    assert formats == ["int8", "16 bits", "16 bits"]
    assert max(errors(compiled, model, UNSEEN)[:2]) < 0.03


def test_a_sample_that_only_checks_can_refuse_a_format(within):
    """Its two outliers cancel in the result."""
    samples = samples_of()
    samples[3]["x"][:, 5:7] = 100, -100
    weights = WEIGHTS["w0"].copy()
    weights[5] = weights[6]
    model = make_model([layer(0, "x", "y")], ROWS, "y", {"w0": weights})
    assert within(model, 0.02)[1] == ["int8"]
    compiled, formats = within(model, 0.02, samples)
    assert "int8" not in formats
    assert errors(compiled, model, samples[3])[0] <= 0.02


def test_outlier_channels_are_balanced(within):
    """With one scale for a row, the ordinary channels would all round to zero."""
    gains = np.where(np.arange(WIDTH) % 50, 1, 1000).astype(F)
    model = make_model([layer(0, "x", "y")], ROWS, "y", {"w0": WEIGHTS["w0"] / gains[:, None]})
    compiled, formats = within(model, 0.02, samples_of(change=lambda x: x * gains))
    assert formats == ["int8"]
    assert errors(compiled, model, {"x": UNSEEN["x"] * gains})[0] < 0.02


@pytest.mark.parametrize("codegen", ["interpreted", "generated"])
@pytest.mark.parametrize("name", SHAPES)
def test_int8_never_clips_and_depends_on_neither_batch_nor_threads(within, name, codegen):
    model, shape = SHAPES[name]
    one, formats = within(model, 0.05, samples_of(shape), codegen)
    assert set(formats) == {"int8"}
    x = normal(*shape)
    for factor in (1,) if model is CHAIN else (1, 1e6):
        assert errors(one, model, {"x": x * F(factor)})[0] < 0.05
    (y,) = one.run(None, {"x": x})
    two, _ = within(model, 0.05, samples_of(shape), codegen, threads=2)
    assert_array_equal(two.run(None, {"x": x})[0], y)
    for value in (0, 1e30, np.inf, np.nan):
        x[1].flat[7] = value
        (changed,) = one.run(None, {"x": x})
        assert_array_equal(changed[0], y[0])
    assert np.isnan(changed[1][np.isnan(reference(model, {"x": x})[0][1])]).all()
    assert one.run(None, {"x": x[:0]})[0].shape == (0, *y.shape[1:])


def test_a_sign_that_the_samples_lack_is_not_clipped(within):
    model, shape = SHAPES["sounds"]
    compiled, formats = within(model, 0.05, samples_of(shape, change=np.abs))
    assert formats == ["int8"]
    x = np.abs(normal(*shape))
    x[:, :, 20] = -1
    assert errors(compiled, model, {"x": x})[0] < 0.05


def test_kept_nodes_stay_float32(within):
    assert within(CHAIN, 0.05, keep_float32="layer2")[1] == ["int8", "int8", "float32", "int8"]
    compiled, _ = within(CHAIN, 0.05, keep_float32=["MatMul"])
    assert "stays in float32" in within.report
    assert errors(compiled, CHAIN, UNSEEN)[0] < 1e-5


@pytest.mark.parametrize("kept", ["scores", "mix", None])
def test_naming_either_product_keeps_an_attention_in_float32(kept):
    q, k, v = normal(3, 2, 256, 64, seed=0)
    feeds = {"q": q / 8, "k": k.reshape(2, 64, 256), "v": v}
    nodes = [
        node("MatMul", "q k", "s", name="scores"),
        node("Softmax", "s", "p"),
        node("MatMul", "p v", "y", name="mix"),
    ]
    model, options = make_model(nodes, feeds, "y"), {"target": TARGET, "compile_loops": "none"}
    exact = ingot.compile(model, **options)
    fast = ingot.compile(model, precision="fast", keep_float32=kept, **options)
    assert np.array_equal(fast.run(None, feeds), exact.run(None, feeds)) == (kept is not None)


def test_gears_take_the_same_formats(within):
    general, _ = within(CHAIN, 0.015)
    geared, _ = within(CHAIN, 0.015, dim={"n": [60, 7]})
    assert errors(geared, CHAIN, UNSEEN) == pytest.approx(errors(general, CHAIN, UNSEEN), rel=0.05)


def test_layers_in_branches_and_attention_are_measured(within):
    def branch(i):
        return make_graph([layer(i, "a", f"b{i}")], {}, {f"b{i}": (F, None)})

    nodes = [
        layer(0, "x", "a"),
        node("If", "c", "b", then_branch=branch(1), else_branch=branch(2)),
        node("Reshape", "b heads", "h"),
        node("Attention", "h h h", "y"),
    ]
    weights = {f"w{i}": WEIGHTS[f"w{i}"] for i in range(3)} | {"heads": [1, 4, -1, 64]}
    model = make_model(nodes, ROWS | {"c": np.array(True)}, "y", weights, opset=23)
    samples = [feeds | {"c": np.array(i < 3)} for i, feeds in enumerate(SAMPLES)]
    for budget in (2e-4, 0.05):
        compiled, formats = within(model, budget, samples)
        assert max(errors(compiled, model, feeds)[0] for feeds in samples) <= budget
    assert formats == ["int8", "16 bits", "16 bits", "16 bits"]


@pytest.mark.parametrize("seed", [{}, {"seed": 1.0}])
def test_random_numbers_are_not_taken_for_error(within, seed):
    nodes = [
        layer(0, "x", "a"),
        node("RandomNormalLike", "a", "r", **seed),
        node("Add", "a r", "y"),
    ]
    assert within(make_model(nodes, ROWS, "y", {"w0": WEIGHTS["w0"]}), 0.05)[1] == ["int8"]


def test_samples_may_be_empty_or_not_finite(within):
    samples = [*samples_of(), {"x": np.zeros((0, WIDTH), F)}, {"x": np.zeros((3, WIDTH), F)}]
    samples[0]["x"][2, 3] = np.nan
    compiled, _ = within(SINGLE, 0.05, samples)
    assert errors(compiled, SINGLE, UNSEEN)[0] < 0.05


def test_a_session_keeps_its_own_copy_of_the_samples(within):
    samples = samples_of()
    compiled, _ = within(SINGLE, "5%", samples)
    for feeds in samples:
        feeds["x"][:] = 0
    copy = pickle.loads(pickle.dumps(compiled))
    assert_array_equal(copy.run(None, UNSEEN)[0], compiled.run(None, UNSEEN)[0])


def test_an_input_that_decides_the_structure_needs_const(within):
    nodes = [layer(0, "x", "a"), node("ReduceSum", "a axes", "y")]
    axes = {"axes": np.array([0])}
    model = make_model(nodes, ROWS | axes, "y", {"w0": WEIGHTS["w0"]})
    for samples in (SAMPLES, [feeds | axes for feeds in SAMPLES]):
        compiled, formats = within(model, 0.05, samples, const=axes)
        assert formats == ["int8"]
        assert errors(compiled, model, UNSEEN | axes)[0] < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": None}, "needs --samples"),
        ({"samples": ""}, "cannot read the samples in ''"),
        ({"max_error": None}, "--samples serve --max-error"),
        ({"samples": SAMPLES[:3]}, "at least 4 different samples, and has 3"),
        ({"samples": SAMPLES[:1] * 8}, "at least 4 different samples, and has 1"),
        ({"samples": SAMPLES[0]}, "list of feed dictionaries, not a dict"),
        ({"samples": [*SAMPLES, UNSEEN["x"]]}, r"samples\[6\] is no dictionary"),
        ({"samples": [*SAMPLES, {"X": UNSEEN["x"]}]}, r"(?s)samples\[6\] holds 'X'.*are: 'x'"),
        ({"samples": [*SAMPLES, {}]}, r"samples\[6\] lacks the input 'x'"),
        ({"samples": [*SAMPLES, {"x": np.ones((2, WIDTH))}]}, "float64, but the model takes"),
        ({"samples": [*SAMPLES, {"x": normal(2, 9)}]}, r"samples\[6\].*'x'.*256"),
        ({"max_error": "0,05"}, "write it like 0.05"),
        ({"max_error": 5}, "from 0 to below 1"),
        ({"max_error": float("nan")}, "is no number"),
        ({"precision": "fast"}, "leave out --precision"),
        ({"state": "x=y", "dim": {"n": 40}}, "--state"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.compile(SINGLE, **{"max_error": 0.05, "samples": SAMPLES} | options)


def test_a_model_without_float_outputs_is_refused():
    model = make_model([layer(0, "x", "a"), node("ArgMax", "a", "y")], ROWS, "y", WEIGHTS)
    with pytest.raises(ingot.ArgumentError, match="--outputs"):
        ingot.compile(model, max_error=0.05, samples=SAMPLES)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder holds m.onnx, and this one its samples and some litter."""
    monkeypatch.chdir(tmp_path)
    onnx.save(CHAIN, "m.onnx")
    folder = Path("real inputs é")
    folder.mkdir()
    for i, feeds in enumerate(SAMPLES):
        np.savez(folder / f"{i}.npz", **feeds)
    for litter in ("._0.npz", "notes.txt"):
        (folder / litter).write_text("no sample")
    return folder


def compile_command(folder, status=0):
    flags = ("--max-error", "0.015", "--samples", folder, "--target", TARGET)
    return cli("compile", "m.onnx", "-o", "m.ingot", "--compile-loops=none", *flags, status=status)


def compile_in_c(folder):
    """Returns the error's message, if there is one."""
    library, compiler = ctypes.CDLL(BUILD / "libingot.so"), ctypes.c_void_p()
    library.ingot_compiler_set.restype = library.ingot_compile.restype = ctypes.c_void_p
    library.ingot_error_message.restype = ctypes.c_char_p
    library.ingot_compiler_create(ctypes.byref(compiler))
    options = {"max-error": "0.015", "samples": folder, "target": TARGET, "compile-loops": "none"}
    error = None
    for name, value in options.items():
        error = error or library.ingot_compiler_set(compiler, name.encode(), os.fsencode(value))
    error = error or library.ingot_compile(compiler, b"m.onnx", b"c.ingot")
    message = error and library.ingot_error_message(ctypes.c_void_p(error)).decode()
    library.ingot_error_free(ctypes.c_void_p(error))
    library.ingot_compiler_free(compiler)
    return message


def test_the_command_python_and_c_agree(within, folder):
    assert compile_in_c(folder) is None
    np.savez_compressed(folder / "1.npz", SAMPLES[1]["x"])
    assert "1.npz': it is compressed" in compile_in_c(folder)
    report = compile_command(folder).stderr
    compiled, formats = within(CHAIN, 0.015)
    assert report.count("MatMul node 'layer") == len(formats) == 4
    assert cli("inspect", "m.ingot").stdout.count("matmul int8") == formats.count("int8")
    for other in ingot.load("m.ingot"), ingot.load("c.ingot"), within(CHAIN, 0.015, folder)[0]:
        assert_array_equal(other.run(None, UNSEEN)[0], compiled.run(None, UNSEEN)[0])


def test_the_cache_notices_changed_samples(folder):
    def labels():
        flags = ("--max-error=0.05", "--samples", folder, "--target", TARGET)
        return cli("inspect", "m.onnx", "--compile-loops=none", *flags).stdout

    assert labels().count("matmul int8") == 4
    np.savez(folder / "1.npz", x=SAMPLES[1]["x"] * 1000)  # which makes Tanh a step
    assert labels().count("matmul int8") < 4


def test_verify_measures_a_budget(folder):
    flags = ("--max-error=0.05", "--samples", folder, "--input", folder / "0.npz")
    report = cli("verify", "m.onnx", "--compile-loops=none", "--target", TARGET, *flags).stdout
    assert "--max-error 0.05" in report
    assert "matmul int8" in report


def test_bad_files_are_named(folder):
    Path("empty").mkdir()
    (folder / "4.npz").write_bytes((folder / "4.npz").read_bytes()[:999])
    np.savez_compressed("damaged.npz", **SAMPLES[0])
    packed = Path("damaged.npz").read_bytes()
    Path("damaged.npz").write_bytes(packed[:55] + b"\xff" * 15 + packed[70:])
    cases = {
        "damaged.npz": "damaged.npz",
        "empty": "holds no .npz",
        "absent": "absent",
        "m.onnx": "m.onnx' is no",
        folder: "4.npz",
    }
    for path, message in cases.items():
        assert message in compile_command(path, status=1).stderr
        with pytest.raises(ingot.Error, match=message):
            ingot.compile(CHAIN, max_error=0.05, samples=path)
