"""Chains of generated steps that run a few rows at a time, once a tensor would take 16 MiB."""

import json

import numpy as np
import onnx
import pytest

import ingot
from support import (
    assert_close,
    cli,
    fences,
    make_graph,
    make_model,
    node,
    reference,
    session,
    steps,
)

F = np.float32
WIDE = 256
LEAST = (16 << 20) // (4 * WIDE)  # the fewest rows that are sliced
GENERATED = ["generated", "interpreted"]
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, F)


def weights(*shape):
    return normal(*shape) / F(shape[-2] ** 0.5)


def feed_forward(*rows):
    nodes = [
        node("MatMul", "x up", "wide"),
        node("Gelu", "wide", "active"),
        node("MatMul", "active down", "narrow"),
        node("Add", "narrow x", "sum"),
        node("LayerNormalization", "sum gain", "y"),
    ]
    constants = {"up": weights(20, WIDE), "down": weights(WIDE, 20), "gain": normal(20)}
    return make_model(nodes, {"x": (F, [*rows, 20])}, "y", constants)


def windows(model, *flags):
    return sum(
        output.get("windowed", 0) for step in steps(model, *flags) for output in step["outputs"]
    )


def check_on_threads(model, *all_feeds, back_ends=GENERATED, atol=1e-4, **options):
    """Two threads take whole slices. Forty have too few, and share each member in turn."""
    expected = [reference(model, feeds) for feeds in all_feeds]
    for back_end in back_ends:
        alone, *others = (session(model, back_end, threads, **options) for threads in (1, 2, 40))
        for feeds, wanted in zip(all_feeds, expected, strict=True):
            outputs = alone.run(None, feeds)
            assert_close(outputs, wanted, atol=atol, context=back_end)
            for other in others:
                assert_close(other.run(None, feeds), outputs, 0, 0, back_end)


def test_any_number_of_rows_runs_in_one_session():
    """17,280 is a whole number of slices on every CPU, so one more leaves a tail of one row."""
    model = feed_forward("n")
    assert windows(model) == windows(model, "--compile-loops=none") == 2
    counts = [3, 17_281, 0, 17_280, 1, LEAST - 1, LEAST, 300]
    check_on_threads(model, *({"x": normal(rows, 20)} for rows in counts))


def test_leading_axes_are_rows_together():
    model = feed_forward("batch", "tokens")
    assert windows(model) == 2
    shapes = [(7, 2503), (0, 5), (5, 0), (LEAST + 5, 1), (2, 3)]
    check_on_threads(model, *({"x": normal(*shape, 20)} for shape in shapes))


def test_fixed_rows_are_sliced_only_if_they_are_many():
    assert windows(feed_forward(LEAST - 1)) == 0
    model = feed_forward(3, 6001)
    assert windows(model) == 2
    check_on_threads(model, {"x": normal(3, 6001, 20)})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("sliced") / "model.ingot"
    ingot.compile(feed_forward("n"), path, require_codegen=True)
    return path


def test_the_workspace_does_not_grow_with_the_rows(saved):
    for rows in (LEAST, 30 * LEAST):
        assert fences.workspace_size(saved, (rows, 20)) < 1 << 20
    assert fences.workspace_size(saved, (LEAST - 1, 20)) > 16_000_000


def test_one_slice_takes_no_more_workspace_than_plain_steps(tmp_path):
    """Each of these tensors is dead two steps later, which a chain must not hide."""
    widths = [20, 256, 250, 244, 238, 232, 20]
    nodes, constants = [], {}
    for i in range(6):
        nodes += [node("MatMul", f"x{i} w{i}", f"y{i}"), node("Relu", f"y{i}", f"x{i + 1}")]
        constants[f"w{i}"] = weights(widths[i], widths[i + 1])
    sizes = []
    for rows in ("n", 1000):
        model = make_model(nodes, {"x0": (F, [rows, 20])}, "x6", constants)
        assert windows(model) == (5 if rows == "n" else 0)
        ingot.compile(model, tmp_path / f"{rows}.ingot")
        sizes.append(fences.workspace_size(tmp_path / f"{rows}.ingot", (1000, 20)))
    assert sizes[0] <= sizes[1]


@pytest.mark.parametrize(("channels", "count"), [(WIDE // 2, 1), (WIDE // 2 + 8, 0)])
def test_a_window_must_be_twice_what_stays_whole(channels, count):
    nodes = [node("Conv", "x up", "wide"), node("Relu", "wide", "active")]
    nodes += [node("Conv", "active down", "narrow")]
    nodes += [node("Conv", "narrow taps", "y", group=channels, pads=[1] * 4)]
    constants = {"up": normal(WIDE, 12, 1, 1), "down": normal(channels, WIDE, 1, 1)}
    constants["taps"] = normal(channels, 1, 3, 3)
    assert windows(make_model(nodes, {"x": (F, ["n", 12, 9, 9])}, "y", constants)) == count


def test_a_profile_shows_what_ran(saved):
    for rows, count in [(5, 3), (LEAST, 1)]:
        flags = ["--json", "--threads=1", "--seconds=0", f"--dim=n={rows}"]
        report = json.loads(cli("profile", saved, *flags).stdout)
        ran = [step for step in report["steps"] if step["calls"]]
        assert len(ran) == count
        assert sum(step["flops"] for step in ran) > rows * 4 * 20 * WIDE


def test_slices_keep_within_their_memory(monkeypatch):
    fences.install(monkeypatch)
    model, feeds = feed_forward("n"), {"x": normal(17_281, 20)}
    for back_end in GENERATED:
        assert_close(session(model, back_end).run(None, feeds), reference(model, feeds), atol=1e-4)


def test_pointwise_convolutions_are_products_by_pixels():
    nodes = [node("Conv", "x up", "wide"), node("Relu", "wide", "active")]
    nodes += [node("Conv", "active down", "y", group=2)]
    constants = {"up": normal(WIDE, 12, 1, 1), "down": normal(24, WIDE // 2, 1, 1) / 32}
    model = make_model(nodes, {"x": (F, ["n", 12, "h", "w"])}, "y", constants)
    assert windows(model) == 1
    check_on_threads(model, {"x": normal(2, 12, 93, 91)}, {"x": normal(1, 12, 1, 3)})


def test_products_of_bytes_are_sliced():
    nodes = [
        node("MatMulInteger", "x up zero", "sums"),
        node("Cast", "sums", "bytes", to=onnx.TensorProto.UINT8),
        node("MatMulInteger", "bytes down zero", "y"),
    ]
    up, down = (random.integers(-60, 60, shape, np.int8) for shape in [(16, 1024), (1024, 16)])
    inputs = {"x": (np.uint8, ["n", 16]), "zero": (np.uint8, [])}
    model = make_model(nodes, inputs, "y", {"up": up, "down": down})
    assert windows(model) == 1
    x = random.integers(0, 256, (17_281, 16), np.uint8)
    check_on_threads(model, {"x": x, "zero": np.array(7, np.uint8)})


@pytest.mark.parametrize("back_end", GENERATED)
@pytest.mark.parametrize("threads", [1, 2, 40])
def test_the_first_bad_row_is_reported(back_end, threads):
    nodes = [node("Gather", "table ids", "rows"), node("MatMul", "rows down", "y")]
    constants = {"table": normal(50, WIDE), "down": weights(WIDE, 20)}
    model = make_model(nodes, {"ids": (np.int64, ["n"])}, "y", constants)
    assert windows(model) == 1
    compiled, ids = session(model, back_end, threads), random.integers(0, 50, 20_000)
    for first in (19_999, 7001):
        bad = ids.copy()
        bad[first::500] = np.arange(first, 20_000, 500)
        with pytest.raises(ingot.Error, match=f"Gather node.*index {first} is out of range"):
            compiled.run(None, {"ids": bad})
    expected = constants["table"][ids] @ constants["down"]
    assert_close(compiled.run(None, {"ids": ids})[0], expected, atol=1e-4)


def test_slices_run_in_each_turn_of_a_loop():
    body = make_graph(
        [
            node("Softmax", "before", "chances"),
            node("MatMul", "chances up", "wide"),
            node("Tanh", "wide", "active"),
            node("MatMul", "active down", "narrow"),
            node("LogSoftmax", "narrow", "after"),
            node("Identity", "going", "still"),
        ],
        {"turn": (np.int64, []), "going": (bool, []), "before": (F, ["n", 20])},
        {"still": (bool, []), "after": (F, ["n", 20])},
    )
    constants = {"up": weights(20, WIDE), "down": weights(WIDE, 20)}
    inputs = {"turns": (np.int64, []), "x": (F, ["n", 20])}
    model = make_model([node("Loop", ["turns", "", "x"], "y", body=body)], inputs, "y", constants)
    assert windows(model) == 1
    check_on_threads(model, {"turns": np.array(3), "x": normal(17_281, 20)})


def test_slices_read_and_replace_a_state():
    nodes = [node("Add", "x past", "sum"), node("MatMul", "sum up", "wide")]
    nodes += [node("Tanh", "wide", "active"), node("MatMul", "active down", "present")]
    nodes += [node("Sub", "present past", "y")]
    constants = {"up": weights(20, WIDE), "down": weights(WIDE, 20)}
    x = normal(17_281, 20)
    model = make_model(nodes, {"x": x, "past": x}, "y present", constants)
    assert windows(model, "--state=past=present")
    compiled, past = session(model, threads=2, state="past=present"), np.zeros_like(x)
    for _ in range(3):
        y, past = reference(model, {"x": x, "past": past})
        assert_close(compiled.run(None, {"x": x}), [y], atol=1e-4)


def test_a_gear_has_slices_of_its_own():
    feeds = ({"x": normal(rows, 20)} for rows in (17_000, 17_001, 4))
    check_on_threads(feed_forward("n"), *feeds, back_ends=["generated"], dim={"n": [4, 17_000]})


def between(kind, a, b, out):
    """Nodes from two tensors [n, WIDE] to a third. The first kinds keep the rows apart."""
    t, u, v = (f"{out}_{i}" for i in range(3))
    return [
        [node("MatMul", [a, "thin"], t), node("MatMul", [t, "back"], u), node("Add", [u, b], out)],
        [node("Softmax", a, t), node("Add", [t, b], out)],
        [node("Slice", [a, "last", "first", "one", "last"], t), node("Max", [t, b], out)],
        [node("Split", a, [t, u], axis=1, num_outputs=2), node("Concat", [u, t], out, axis=1)],
        [node("Gather", [a, "shuffle"], t, axis=1), node("Min", [t, b], out)],
        [
            node("Reshape", [a, "heads"], t),
            node("Softmax", t, u),
            node("Reshape", [u, "rows"], out),
        ],
        [node("Slice", [a, "last", "first", "zero", "last"], t), node("Max", [t, b], out)],
        [node("Slice", [a, "zero", "one", "zero"], t), node("Sub", [a, t], out)],
        [node("ReduceMax", [a, "zero"], t), node("Sub", [b, t], out)],
        [node("Pad", [a, "shift"], t), node("Add", [t, b], out)],
        [node("Trilu", a, t), node("Add", [t, b], out)],
        [
            node("Shape", a, t, end=1),
            node("Cast", t, u, to=onnx.TensorProto.FLOAT),
            node("Div", [u, "many"], v),
            node("Mul", [a, v], out),
        ],
    ][kind]


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(i, marks=pytest.mark.full) for i in range(12, 120))]
)
def test_random_chains_match(seed):
    """What looks across rows, or knows their numbers, must end a chain or see all of them."""
    choose = np.random.default_rng(seed)
    nodes, names = [node("MatMul", "x back", "v")], ["v"]
    for i, kind in enumerate(choose.permutation([seed % 12, *choose.integers(12, size=3), 0, 1])):
        nodes += between(kind, names[-1], choose.choice(names[-3:]), f"v{i}")
        names.append(f"v{i}")
    nodes.append(node("MatMul", [names[-1], "thin"], "y"))
    constants = {"thin": weights(WIDE, 16), "back": weights(16, WIDE), "many": F(20_000)}
    constants |= {"zero": [0], "one": [1], "last": [-1], "first": [-(1 << 40)]}
    constants |= {"heads": [-1, 8, 32], "rows": [-1, WIDE], "shift": [1, 0, -1, 0]}
    constants["shuffle"] = choose.permutation(WIDE)
    outputs = ["y", names[3]][: 1 + (seed % 5 == 0)]
    rows = "n" if choose.integers(2) else 17_281
    model = make_model(nodes, {"x": (F, [rows, 16])}, outputs, constants)
    check_on_threads(model, {"x": normal(17_281, 16)}, atol=1e-3)
