"""Ranks and axes that are known only while running. Each model is one file, made with no flags."""

import numpy as np
import onnx
import pytest

import ingot
from support import assert_close, cli, reference, session

F32 = np.float32
RNG = np.random.default_rng(0)


def parse(text):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 20]>' + text)


def floats(*shape):
    return RNG.standard_normal(shape).astype(F32)


@pytest.fixture
def check_file(tmp_path):
    def check(model, *all_feeds, expected=None):
        onnx.save(model, tmp_path / "m.onnx")
        for flags in (["--no-codegen"], []):
            cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "m.ingot", *flags)
            compiled = ingot.load(tmp_path / "m.ingot")
            for feeds in all_feeds * 2:
                wanted = expected(**feeds) if expected else reference(model, feeds)
                assert_close(compiled.run(None, feeds), wanted)
        return compiled

    return check


FOUND = """g (float[N] x) => (int64[] y, int64[] z) <float half = {0.5}> {
    good = Greater(x, half) found = NonZero(good) column = Transpose(found)
    y = Squeeze(column) z = Neg(y)
}"""
SCORES = [{"x": F32(x)} for x in ([0, 1, 0], [1, 1, 0, 1], [0, 0], [1], [])]


def test_an_outputs_rank_follows_from_data(check_file, tmp_path):
    compiled = check_file(parse(FOUND), *SCORES)
    assert compiled.get_outputs()[0].shape == []
    assert "or fewer axes" in cli("inspect", tmp_path / "m.ingot").stdout


def test_an_outputs_rank_follows_from_sizes(check_file):
    model = parse("g (float16[A, 1, B, C] x) => (float16[] y) { s = Squeeze(x) y = Add(s, s) }")
    shapes = [(2, 1, 3, 4), (1, 1, 3, 1), (1, 1, 1, 1), (2, 1, 1, 0)]
    feeds = [{"x": floats(*shape).astype(np.float16)} for shape in shapes]
    check_file(model, *feeds, expected=lambda x: [2 * x.squeeze()])


@pytest.mark.parametrize("chained", [False, True])
def test_many_ranks_that_never_meet_again_do_not_multiply(chained):
    count = 16
    inputs = ", ".join(f"float[N{i}] x{i}" for i in range(count))
    nodes = " ".join(f"s{i} = Squeeze(x{i})" for i in range(count)) + " y0 = Neg(s0) "
    nodes += " ".join(
        f"y{i} = Add(s{i}, {f'y{i - 1}' if chained else 'one'})" for i in range(1, count)
    )
    outputs = ", ".join(f"float[] y{i}" for i in range(count))
    model = parse(f"g ({inputs}) => ({outputs}) <float one = {{1}}> {{ {nodes} }}")
    compiled = session(model, False)
    for first_long in (0, 5, count):
        feeds = {f"x{i}": floats(3 if i >= first_long and i % 2 else 1) for i in range(count)}
        assert_close(compiled.run(None, feeds), reference(model, feeds))


def test_a_scan_squeezes_an_open_size(check_file):
    model = parse("""g (float[T, B, 3] x, float[B, 3] first) => (float[] last, float[] y) {
        last, y = Scan(first, x) <num_scan_inputs = 1, scan_output_directions = [1],
            body = b (float[] sum, float[] row) => (float[] more, float[] out) {
                more = Add(sum, row) out = Squeeze(more) }>
    }""")
    check_file(
        model,
        *({"x": floats(4, n, 3), "first": floats(n, 3)} for n in (1, 2)),
        expected=lambda x, first: [first + x.sum(0), (first + x.cumsum(0))[::-1].squeeze()],
    )


def test_stacked_entries_must_have_one_rank():
    model = parse("""g (float[N] x, int64 n) => (float[] y) <int64[1] zero = {0}> {
        y = Loop(n, "") <body = b (int64 i, bool go) => (bool more, float[] out) {
            more = Identity(go) at = Unsqueeze(i, zero)
            part = Slice(x, zero, at) out = Squeeze(part)
        }>
    }""")
    with pytest.raises(ingot.Error, match="one shape"):
        session(model, False).run(None, {"x": floats(5), "n": np.array(3)})


DEEPER = """g (float[N] x{more}) => (float[] y, int64[] seen) <int64[1] zero = {{0}}{known}> {{
    y, seen = Loop(n, "", x) <body = b (int64 i, bool go, float[] v) =>
                                       (bool more, float[] w, int64 j) {{
        more = Identity(go) j = Identity(i)
        wide = Unsqueeze(v, zero) w = Concat<axis = 0>(wide, wide)
    }}>
}}"""


def deeper(x, n=4):
    return [np.broadcast_to(x, (2,) * int(n) + x.shape), np.arange(n)]


def test_a_short_loop_adds_an_axis_each_time(check_file):
    model = parse(DEEPER.format(more="", known=", int64 n = {4}"))
    compiled = check_file(model, {"x": floats(3)}, {"x": floats(1)}, expected=deeper)
    assert compiled.get_outputs()[0].shape == [2, 2, 2, 2, "N"]


def test_a_loop_of_any_length_adds_an_axis_each_time():
    compiled = session(parse(DEEPER.format(more=", int64 n", known="")), False)
    for n in (0, 1, 5):
        feeds = {"x": floats(3), "n": np.array(n)}
        assert_close(compiled.run(None, feeds), deeper(**feeds))
    with pytest.raises(ingot.Error, match="at most 16"):
        compiled.run(None, {"x": floats(3), "n": np.array(16)})


def test_shapes_are_built_up_by_a_loop_as_for_as_strided(check_file):
    model = parse("""g (float[N] x) => (float[] y) <int64 zero = {0}, int64 one = {1},
        int64 rank = {3}, int64[1] front = {0},
        int64[3] sizes = {2, 3, 2}, int64[3] strides = {1, 4, 2}> {
        units = SequenceEmpty<dtype = 7>()
        places, all = Loop(rank, "", zero, units) <body = b (int64 i, bool go, int64[] so_far,
            seq(int64[]) ones) => (bool more, int64[] next, seq(int64[]) longer) {
            more = Identity(go) after = Sub(rank, i) axis = Sub(after, one)
            size = Gather(sizes, axis) stride = Gather(strides, axis)
            steps = Range(zero, size, one) line = Mul(steps, stride)
            listed = Unsqueeze(size, front) parts = SequenceInsert(ones, listed, zero)
            shape = ConcatFromSequence<axis = 0>(parts) spread = Reshape(line, shape)
            next = Add(so_far, spread) unit = Unsqueeze(one, front)
            longer = SequenceInsert(ones, unit)
        }>
        y = Gather(x, places)
    }""")
    check_file(
        model,
        {"x": floats(12)},
        expected=lambda x: [np.lib.stride_tricks.as_strided(x, (2, 3, 2), (4, 16, 8))],
    )


@pytest.mark.parametrize("known", [True, False])
def test_an_axis_is_the_loops_counter(check_file, known):
    count = ") => (float[] y) <int64 n = {3}>" if known else ", int64 n) => (float[] y)"
    model = parse(f"""g (float[A, 3, 4] x{count} {{
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[] v) => (bool more, float[] w) {{
            more = Identity(go) w = CumSum(v, i) }}>
    }}""")
    feeds = [{"x": floats(2, 3, 4)} | ({} if known else {"n": np.array(n)}) for n in (3, 0, 2)]
    compiled = check_file(model, *feeds)
    if not known:
        with pytest.raises(ingot.Error, match="out of range"):
            compiled.run(None, feeds[0] | {"n": np.array(4)})


def test_an_axis_follows_from_data(check_file):
    model = parse("""g (float[N, 3] x, float[2] votes) => (float[] y) {
        axis = ArgMax(votes) y = ReduceSum<keepdims = 0>(x, axis)
    }""")
    check_file(model, *({"x": floats(4, 3), "votes": F32(v)} for v in ([0, 1], [1, 0])))


@pytest.mark.parametrize("step", ["ReduceSum(x, axes)", "ReduceMax<keepdims = 0>(x, axes)"])
def test_any_number_of_axes_follows_from_data(check_file, step):
    model = parse(f"""g (float[N, 3, 2] x, float[3] votes) => (float[] y)
        <int64[3] all = {{0, -2, 2}}> {{
        chosen = Cast<to = 9>(votes) axes = Compress(all, chosen) y = {step}
    }}""")
    votes = ([0, 1, 0], [1, 1, 1], [1, 0, 1], [0, 0, 0])
    check_file(model, *({"x": floats(4, 3, 2), "votes": F32(v)} for v in votes))


def test_a_sequence_holds_tensors_of_several_ranks(check_file):
    model = parse("""g (float[N] x, int64 at) => (float[] y) <int64[1] zero = {0}> {
        total = ReduceSum<keepdims = 0>(x) wide = Unsqueeze(x, zero)
        all = SequenceConstruct(x, total, wide) taken = SequenceAt(all, at) y = Neg(taken)
    }""")
    check_file(model, *({"x": floats(3), "at": np.array(at)} for at in (0, 1, -1)))
