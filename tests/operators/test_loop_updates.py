"""An iteration takes time in proportion to what it changes, not to all that is carried."""

import json
import re

import numpy as np
import onnx
import pytest

import ingot
from support import assert_close, check, cli, reference, session

F32 = np.float32
RNG = np.random.default_rng(0)
WIDTH = 8

SEQUENCE = "seq(float[])", "first = SequenceConstruct(x)", "y = ConcatFromSequence<axis = 0>(last)"
TENSOR = "float[]", "first = Identity(x)", "y = Identity(last)"
APPEND = "w = SequenceInsert(v, part)"
WRITE = "at = Unsqueeze(here, front) w = ScatterND(v, at, row)"


def sometimes(kind, step):
    return f"""w = If(odd) <then_branch = t () => ({kind[0]} a) {{ {step.replace("w =", "a =")} }},
                            else_branch = e () => ({kind[0]} k) {{ k = Identity(v) }}>"""


def twice(kind, step):
    inner = step.replace("w =", "a =").replace("(v,", "(u,")
    return f"""w = Loop(two, "", v) <body = c (int64 j, bool on, {kind[0]} u) =>
        (bool again, {kind[0]} a) {{ again = Identity(on) {inner} }}>"""


BODIES = {
    "append": (SEQUENCE, APPEND),
    "append at the counter": (SEQUENCE, "at = Add(i, one) w = SequenceInsert(v, part, at)"),
    "append and read": (
        SEQUENCE,
        "u = SequenceInsert(v, part) e = SequenceAt(u, i) f = Neg(e) w = SequenceInsert(u, f)",
    ),
    "push and pop": (
        SEQUENCE,
        "t = SequenceInsert(v, row) u = SequenceInsert(t, part) w = SequenceErase(u)",
    ),
    "append sometimes": (SEQUENCE, sometimes(SEQUENCE, APPEND)),
    "append in an inner loop": (SEQUENCE, twice(SEQUENCE, APPEND)),
    "add a row": (TENSOR, "w = Concat<axis = 0>(v, row)"),
    "write a row": (TENSOR, WRITE),
    "write a row from another": (
        TENSOR,
        "at = Unsqueeze(here, front) old = Gather(v, front) new = Add(old, row) "
        "w = ScatterND(v, at, new)",
    ),
    "write a row sometimes": (TENSOR, sometimes(TENSOR, WRITE)),
    "write rows in an inner loop": (TENSOR, twice(TENSOR, WRITE)),
}


def loop_over_rows(kind, step):
    carried, start, finish = kind
    return onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 20]>
    g (float[N, {WIDTH}] x) => (float[] y)
    <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] front = {{0}}> {{
        shape = Shape(x) n = Gather(shape, zero) {start}
        last = Loop(n, "", first) <body = b (int64 i, bool go, {carried} v) =>
                                           (bool more, {carried} w) {{
            more = Identity(go) here = Unsqueeze(i, front) taken = Gather(x, here) row = Neg(taken)
            parity = Mod(i, two) odd = Cast<to = 9>(parity)
            end = Unsqueeze(parity, front) part = Slice(row, front, end)
            {step}
        }}>
        {finish}
    }}""")


def rows(count):
    return {"x": RNG.standard_normal((count, WIDTH)).astype(F32)}


def steps_in_the_loop(model, folder, *flags):
    onnx.save(model, folder / "m.onnx")
    stages = json.loads(cli("inspect", folder / "m.onnx", "--json", *flags).stdout)["stages"]
    backwards = [(s["next"], i) for i, s in enumerate(stages) if (s["next"] or i + 1) <= i]
    first, last = min(backwards, key=lambda jump: (jump[0], -jump[1]))
    calls = [call for stage in stages[first : last + 1] for call in stage["steps"]]
    return [step for call in calls for step in call["members"] or [call]]


def is_small(operand):
    """The size of all that is carried is a plain variable, or the input's."""
    return not any(re.fullmatch(r"N|(carried|branch)[\w.]+", str(n)) for n in operand["shape"])


@pytest.mark.parametrize("name", BODIES)
def test_a_loop_updates_what_it_carries_in_place(name, tmp_path):
    model = loop_over_rows(*BODIES[name])
    check(model, rows(5), rows(1), rows(12))
    for flags in ([], ["--no-codegen"]):
        for step in steps_in_the_loop(model, tmp_path, *flags):
            if step["label"] == "scatter":
                assert step["inputs"][0]["buffer"] == step["outputs"][0]["buffer"]
            else:
                assert all(map(is_small, step["outputs"])), step


def test_the_old_value_can_be_read_after_an_update():
    step = (
        "old = Gather(v, here) at = Unsqueeze(here, front) t = ScatterND(v, at, row) "
        "whole = ReduceSum(v, front) both = Add(old, whole) first_row = Unsqueeze(front, front) "
        "w = ScatterND(t, first_row, both)"
    )
    check(loop_over_rows(TENSOR, step), rows(6))


def repeat_interleave():
    return onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 20]>
    g (float[B, T, 3] x, int64[T] repeats) => (float[] y) <int64[1] one = {1}> {
        length = Shape(repeats) ones = Expand(one, length) n = Size(repeats)
        counts = SplitToSequence(repeats, ones) columns = SplitToSequence<axis = 1>(x, ones)
        none = SequenceEmpty()
        all = Loop(n, "", none) <body = b (int64 i, bool go, seq(float[]) v) =>
                                          (bool more, seq(float[]) w) {
            more = Identity(go) count = SequenceAt(counts, i) column = SequenceAt(columns, i)
            times = Concat<axis = 0>(one, count, one) piece = Expand(column, times)
            w = SequenceInsert(v, piece)
        }>
        y = ConcatFromSequence<axis = 1>(all)
    }""")


def test_repeat_interleave_as_pytorch_writes_it(tmp_path):
    compiled = ingot.compile(repeat_interleave(), tmp_path / "m.ingot")
    for batch, length in [(2, 4), (1, 1), (3, 20_000)]:
        x, repeats = RNG.standard_normal((batch, length, 3)).astype(F32), RNG.integers(0, 4, length)
        assert_close(compiled.run(None, {"x": x, "repeats": repeats}), [np.repeat(x, repeats, 1)])


def test_the_parts_of_a_split_must_add_up():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 20]>
        g (float[2, N] x, int64[K] sizes) => (seq(float[]) y) {
            y = SplitToSequence<axis = 1>(x, sizes)
        }""")
    compiled, x = session(model, False), np.arange(10, dtype=F32).reshape(2, 5)
    feeds = {"x": x, "sizes": np.array([2, 0, 3])}
    assert_close(compiled.run(None, feeds), reference(model, feeds))
    for sizes, message in [([2, 2], "add up to 4"), ([6, -1], "negative")]:
        with pytest.raises(ingot.Error, match=message):
            compiled.run(None, {"x": x, "sizes": np.array(sizes)})
