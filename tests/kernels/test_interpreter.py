"""Loops without a C compiler. Through `check`, every operator's tests run on them too."""

import json

import numpy as np
import onnx
import pytest

from support import assert_close, cli, make_model, node, reference, session, steps
from support.kernels import check_build, runnable_targets

RNG = np.random.default_rng(0)
every_target = pytest.mark.parametrize(
    "build",
    [{"codegen": "interpreted", "target": target} for target in runnable_targets()],
    ids=str,
)


def noise(*shape):
    return RNG.standard_normal(shape, np.float32)


def conv_and_norm():
    nodes = [
        node("Transpose", "x", "planes", perm=[0, 3, 1, 2]),
        node("Conv", "planes w", "p"),
        node("Tanh", "p", "t"),
        node("Softmax", "t", "y", axis=1),
    ]
    return make_model(nodes, {"x": (np.float32, ["n", 9, 9, 20])}, "y", {"w": noise(20, 20, 2, 2)})


def test_without_a_compiler_a_model_is_fused_all_the_same(tmp_path):
    model, x = conv_and_norm(), noise(3, 9, 9, 20)
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    bare = {"cwd": tmp_path, "env": {"CC": "/nonexistent", "INGOT_CACHE_MB": 0}}
    assert "loops are interpreted" in cli("compile", "m.onnx", "-o", "m.ingot", **bare).stderr
    assert not cli("compile", "m.onnx", "-o", "asked.ingot", "--compile-loops=none", **bare).stderr
    assert (tmp_path / "m.ingot").read_bytes() == (tmp_path / "asked.ingot").read_bytes()

    assert "without generated loops" in cli("inspect", "m.ingot", **bare).stdout
    report = json.loads(cli("inspect", "m.ingot", "--json", **bare).stdout)
    assert report["generated_loops"] is False
    labels = [step["label"] for stage in report["stages"] for step in stage["steps"]]
    assert labels == [f"{step['label']} (interpreted)" for step in steps(model)]
    cli("run", "m.ingot", "-i", "x.npy", "-o", "out", **bare)
    (answer,) = (tmp_path / "out").iterdir()
    assert_close([np.load(answer)], reference(model, {"x": x}))

    assert "without generated loops" not in cli("inspect", "m.onnx", cwd=tmp_path).stdout


def test_an_unknown_choice_of_loops_is_refused():
    assert "hot, all or none" in cli("inspect", "m.onnx", "--compile-loops=some", status=2).stderr


@every_target
def test_blocks_end_anywhere(build):
    """Open sizes on both sides of a vector, a block and a group of rows."""
    nodes = [
        node("Softmax", "x", "rows"),
        node("ReduceSum", "x zero", "columns"),
        node("ReduceMax", "x", "peak"),
        node("Transpose", "x", "t"),
        node("Sigmoid", "t", "turned"),
        node("Less", "x columns", "below"),
        node("Cast", "below", "bytes", to=onnx.TensorProto.INT8),
        node("Gather", "x order", "picked", axis=1),
    ]
    inputs = {"x": (np.float32, ["m", "n"]), "order": (np.int64, ["k"])}
    model = make_model(nodes, inputs, "rows columns peak turned bytes picked", {"zero": [0]})
    shapes = [(1, 1), (3, 17), (129, 15), (2, 2049), (4099, 3), (33, 130)]
    all_feeds = [
        {"x": np.round(4 * noise(m, n)), "order": RNG.integers(-n, n, n + 1)} for m, n in shapes
    ]
    check_build(model, build, [(feeds, reference(model, feeds)) for feeds in all_feeds])


def test_elementwise_loops_give_the_bits_of_generated_code():
    nodes = [
        node("Mul", "x w", "a"),
        node("Add", "a w", "b"),
        node("Gelu", "b", "c"),
        node("HardSwish", "c", "d"),
        node("Exp", "d", "y"),
    ]
    feeds = {"x": noise(37, 100)}
    model = make_model(nodes, feeds, "y", {"w": noise(100)})
    interpreted, generated = (
        session(model, back_end).run(None, feeds)[0] for back_end in ("interpreted", "generated")
    )
    assert interpreted.tobytes() == generated.tobytes()


def interpreted_by_default(model):
    labels = (step["label"] for step in steps(model, "--compile-loops=hot"))
    return [label.removesuffix(" (interpreted)") for label in labels if "interpreted" in label]


def large_and_small(shape):
    """Two loops that cannot merge. The first has 500 iterations for each element of its input."""
    nodes = [
        node("Add", "large shifts", "a"),
        node("Tanh", "a", "b"),
        node("ReduceMin", "b last", "t"),
        node("ReduceMax", "small", "m"),
    ]
    inputs = {"large": (np.float32, [*shape, 1]), "small": (np.float32, [3, 5])}
    return make_model(
        nodes, inputs, "t m", {"shifts": np.arange(500, dtype=np.float32), "last": [-1]}
    )


def test_only_cold_loops_are_interpreted():
    model = large_and_small([200_000])
    assert interpreted_by_default(model) == ["reduce max"]
    feeds = {"large": noise(200_000, 1), "small": noise(3, 5)}
    expected = [np.tanh(feeds["large"]), feeds["small"].max(keepdims=True)]
    assert_close(session(model, compile_loops="hot").run(None, feeds), expected)


@pytest.mark.parametrize("shape", [[10], ["a", "b", "c"]], ids=str)
def test_a_model_that_is_or_may_be_small_is_all_compiled(shape):
    assert not interpreted_by_default(large_and_small(shape))


def test_a_loop_that_may_run_often_is_compiled():
    body = onnx.parser.parse_graph(
        "g (int64 i, bool go, float[5] x) => (bool on, float[5] y) {on = Identity(go) y = Sin(x)}"
    )
    nodes = [
        node("Tanh", "large", "t"),
        onnx.helper.make_node("Loop", ["n", "", "x"], ["y"], body=body),
    ]
    inputs = {"large": (np.float32, [4000, 4001]), "n": (np.int64, []), "x": (np.float32, [5])}
    assert "sin" not in " ".join(interpreted_by_default(make_model(nodes, inputs, "t y")))
