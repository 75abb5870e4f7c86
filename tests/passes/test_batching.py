"""The proof that a model may be batched, against what ONNX Runtime gives for a batch's parts."""

import json
import random

import numpy as np
import onnx
import pytest

import ingot
from released import FOLDER
from support import ROOT, cli, make_graph, make_model, node, reference_session, session

F32 = np.float32
CONSTANTS = {
    **{name: np.array([n]) for name, n in {"zero": 0, "one": 1, "two": 2, "back": -1}.items()},
    "start": np.array([-(2**62)]),
    "axis0": np.array(0),
    "axis1": np.array(1),
    "w": np.arange(16, dtype=F32).reshape(4, 4) / 7,
    "bias": np.arange(4, dtype=F32),
    "taps": np.arange(24, dtype=F32).reshape(2, 4, 3),
    "gates": np.linspace(-1, 1, 32, dtype=F32).reshape(1, 8, 4),
    "again": np.linspace(-1, 1, 16, dtype=F32).reshape(1, 8, 2),
    "table": np.arange(100, dtype=F32).reshape(100, 1, 1),
    "lines": np.array([-1, 4]),
    "cubes": np.array([-1, 4, 4]),
    "steps": np.array([4, -1, 4]),
    "heads": np.array([0, 2, 4, 2]),
}
TIME_FIRST = {"perm": [1, 0, 2]}
ROWS = [node("Shape", "x", "n", end=1), node("Squeeze", "n", "count")]
ROW_NUMBERS = [*ROWS, node("Range", "axis0 count axis1", "numbers")]

# Each takes x of shape [n, 4, 4].
INDEPENDENT = {
    "dense": [node("MatMul", "x w", "a"), node("Add", "a bias", "b"), node("Softmax", "b", "y")],
    "product of its own": [node("MatMul", "x x", "y")],
    "convolution": [node("Conv", "x taps", "a"), node("GlobalMaxPool", "a", "y")],
    "rows merged with time, which comes first": [
        node("Transpose", "x", "a", **TIME_FIRST),
        node("Reshape", "a lines", "b"),
        node("Gemm", "b w bias", "c"),
        node("Reshape", "c steps", "d"),
        node("Transpose", "d", "y", **TIME_FIRST),
    ],
    "rows as columns": [
        node("Reshape", "x lines", "a"),
        node("Gemm", "w a", "b", transB=1),
        node("Transpose", "b", "c"),
        node("Reshape", "c cubes", "y"),
    ],
    "recurrent": [
        node("Transpose", "x", "a", **TIME_FIRST),
        node("LSTM", "a gates again", ["", "h"], hidden_size=2),
        node("Transpose", "h", "y", **TIME_FIRST),
    ],
    "attention": [node("Reshape", "x heads", "q"), node("Attention", "q q q", "y", is_causal=1)],
    "top k": [node("TopK", "x two", "y i", axis=1)],
    "running sum": [node("CumSum", "x axis1", "y")],
    "pick by value": [node("ArgMax", "x", "i", axis=2), node("GatherElements", "x i", "y", axis=2)],
    "size as an int32": [
        node("Shape", "x", "a"),
        node("Cast", "a", "b", to=onnx.TensorProto.INT32),
        node("Cast", "b", "c", to=onnx.TensorProto.INT64),
        node("Reshape", "x c", "y"),
    ],
}

# By what is to be blamed.
DEPENDENT = {
    "Softmax": [node("Softmax", "x", "y", axis=0)],
    "ReduceMean": [node("ReduceMean", "x zero", "a"), node("Sub", "x a", "y")],
    "CumSum": [node("CumSum", "x axis0", "y")],
    "Slice": [node("Slice", "x back start zero back", "y")],
    "DynamicQuantizeLinear": [node("DynamicQuantizeLinear", "x", "y scale offset")],
    "BatchNormalization": [
        node("BatchNormalization", "x bias bias bias bias", "y mean spread", training_mode=1)
    ],
    "RandomUniformLike": [node("RandomUniformLike", "x", "a", seed=1.0), node("Add", "x a", "y")],
    "LSTM": [node("LSTM", "x gates again", "y", hidden_size=2)],
    "Gemm": [node("Flatten", "x", "a"), node("Gemm", "a a", "y", transB=1)],
    "Reshape": [node("Reshape", "x steps", "a"), node("Transpose", "a", "y", **TIME_FIRST)],
    "Squeeze node 'count'": [*ROWS, node("Cast", "count", "a", to=1), node("Div", "x a", "y")],
    "Gather": [*ROW_NUMBERS, node("Gather", "table numbers", "a"), node("Add", "x a", "y")],
    "GatherElements": [
        node("ArgMax", "x", "a", axis=2),
        node("Mul", "a zero", "i"),
        node("GatherElements", "x i", "y", axis=0),
    ],
    "output 'y'": [*ROW_NUMBERS, node("Identity", "numbers", "y")],
}


def model_of(nodes, outputs="y", **inputs):
    used = {name for each in nodes for name in each.input}
    constants = {name: value for name, value in CONSTANTS.items() if name in used}
    opset = 23 if any(each.op_type == "Attention" for each in nodes) else 21
    return make_model(nodes, inputs or {"x": (F32, ["n", 4, 4])}, outputs, constants, opset)


def obstacle(model, **options):
    return session(model, False, **options)._usual.engine.batching_obstacle()


def parts_agree(model):
    x = np.random.default_rng(0).normal(size=(6, 4, 4)).astype(F32)
    peer = reference_session(model)
    (whole,) = peer.run(None, {"x": x})
    parts = [peer.run(None, {"x": part})[0] for part in np.split(x, [1, 4])]
    if any(part.shape != (n, *whole.shape[1:]) for part, n in zip(parts, [1, 3, 2], strict=True)):
        return False
    return np.allclose(whole, np.concatenate(parts), 1e-4, 1e-4)


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_proven(name):
    model = model_of(INDEPENDENT[name])
    assert parts_agree(model)
    assert obstacle(model) is None


@pytest.mark.parametrize("culprit", DEPENDENT)
def test_what_mixes_rows_is_named(culprit):
    model = model_of(DEPENDENT[culprit])
    assert not parts_agree(model)
    assert obstacle(model).startswith(culprit)


def test_an_index_may_not_reach_into_the_next_row():
    def picking(offset):
        return model_of(
            [
                *ROW_NUMBERS,
                node("Constant", "", "stride", value_ints=[16]),
                node("Constant", "", "offset", value_ints=[offset]),
                node("Mul", "numbers stride", "a"),
                node("Add", "a offset", "i"),
                node("Reshape", "x back", "flat"),
                node("Gather", "flat i", "y"),
            ]
        )

    assert obstacle(picking(15)) is None
    assert obstacle(picking(16)).startswith("Gather")


def test_every_port_needs_the_rows_first():
    add, rows = [node("Add", "x z", "y")], (F32, ["n", 4])
    assert obstacle(model_of(add, x=rows, z=(F32, [None, 4]))) is None
    for shape in ([4], [1, 4], []):
        assert "input 'z'" in obstacle(model_of(add, x=rows, z=(F32, shape)))
    assert obstacle(model_of(add, x=rows, z=(F32, [])), const={"z": F32(2)}) is None
    assert "input 'x'" in obstacle(model_of(add, x=rows, z=rows), dim={"n": 2})
    assert obstacle(model_of(add, x=rows, z=rows), dim={"n": [1, 2]}) is None
    assert "output 'y'" in obstacle(model_of([node("Transpose", "x", "y")]))
    assert "output 'v'" in obstacle(model_of([node("Neg", "x", "y"), node("Neg", "w", "v")], "y v"))


def test_state_and_control_flow_are_not_batched():
    rows = F32, ["n", 4]
    step = model_of([node("Add", "x z", "y"), node("Neg", "y", "v")], "y v", x=rows, z=rows)
    assert obstacle(step, state={"z": "y"}) == "the model has state"
    sides = {
        f"{side}_branch": make_graph([node(op, "x", side)], {}, side)
        for side, op in [("then", "Neg"), ("else", "Abs")]
    }
    by_count = [*ROWS, node("Equal", "count axis1", "alone"), node("If", "alone", "y", **sides)]
    assert obstacle(model_of(by_count))


def random_chain(rng):
    """Moves the 16 elements of each row about, and combines them along any axis."""
    nodes, shape, names = [], [-1, 4, 4], (f"t{i}" for i in range(1000))

    def add(op, *inputs, **attributes):
        nodes.append(node(op, list(inputs), [next(names)], **attributes))
        return nodes[-1].output[0]

    def numbers(*values):
        return add("Constant", value_ints=list(values))

    x, earlier = "x", ["x"]
    for _ in range(rng.randint(2, 6)):
        axis, kind = rng.randrange(len(shape)), rng.randrange(9)
        if kind < 2:
            order = rng.sample(range(len(shape)), len(shape))
            x, shape = add("Transpose", x, perm=order), [shape[i] for i in order]
        elif kind < 4:
            shape = [rng.choice([1, 2, 4]) for _ in range(rng.randint(0, 2))]
            shape.insert(rng.randint(0, len(shape)), -1)
            x = add("Reshape", x, numbers(*shape))
        elif kind == 4:
            x = add("Sub", x, add("ReduceMax", x, numbers(axis)))
        elif kind == 5:
            x = add("CumSum", x, add("Constant", value_int=axis))
        elif kind == 6:
            x = add("Slice", x, numbers(-1), numbers(-(2**62)), numbers(axis), numbers(-1))
        elif kind == 7:
            x = add("Add", x, add("GatherElements", x, add("ArgMin", x, axis=axis), axis=axis))
        else:
            x = add("Add", x, add("Reshape", rng.choice(earlier), numbers(*shape)))
        earlier.append(x)
    order = sorted(range(len(shape)), key=lambda axis: shape[axis] != -1)
    x = add("Transpose", x, perm=order) if rng.random() < 0.7 else x
    nodes.append(node("Reshape", [x, numbers(-1, 16)], "y"))
    return model_of(nodes)


def test_no_random_graph_is_proven_wrongly():
    rng = random.Random(0)
    models = [random_chain(rng) for _ in range(300)]
    verdicts = [(obstacle(model) is None, parts_agree(model)) for model in models]
    assert (True, False) not in verdicts
    assert verdicts.count((True, True)) > 50 < verdicts.count((False, False))


def test_inspect_shows_the_verdict(tmp_path):
    digits = ["inspect", ROOT / "examples/digits/digits.onnx", "--no-codegen"]
    assert "\nbatch   yes" in cli(*digits).stdout
    assert json.loads(cli(*digits, "--json").stdout)["batchable"]

    path = tmp_path / "model.ingot"
    mixing = model_of([node("Softmax", "x", "y", axis=0, name="a\x1b[2J")])
    ingot.compile(mixing, path, no_codegen=True)
    assert "\x1b" not in cli("inspect", path).stdout
    assert "\nbatch   no: Softmax node 'a" in cli("inspect", path).stdout
    report = json.loads(cli("inspect", path, "--json").stdout)
    assert not report["batchable"]
    assert report["batching_obstacle"].endswith("can mix the rows of a batch")


def test_a_file_without_a_proof_is_not_batched():
    assert "compile the model again" in cli("inspect", FOLDER / "1-built-in.ingot").stdout
