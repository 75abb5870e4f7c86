"""State kept in the context, against ONNX Runtime with each output fed back by hand."""

import copy
import json
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from support import assert_close, cli, make_graph, make_model, node, reference_session, session

F, I64 = np.float32, np.int64
CACHE = "past.*=present.*"
HEADS, SHARED, DEPTH = 6, 2, 16
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(F)


def ints(*values):
    return np.array(values, I64)


def follow(model, state, runs, initial, **options):
    """`initial` maps each state's input to its first value. The states' outputs come last."""
    peer, kept, wanted = reference_session(model), initial, []
    for feeds in runs:
        outputs = peer.run(None, feeds | kept)
        wanted.append(outputs[: -len(initial)])
        kept = dict(zip(initial, outputs[-len(initial) :], strict=True))
    for codegen in (False, True):
        compiled = session(model, codegen, state=state, **options)
        assert {port.name for port in compiled.get_inputs()} == set(runs[0])
        for _ in range(2):
            assert_close([compiled.run(None, feeds) for feeds in runs], wanted)
            compiled.reset_state()


def inspect(model, tmp_path, *flags):
    onnx.save(model, tmp_path / "model.onnx")
    return cli("inspect", tmp_path / "model.onnx", "--require-codegen", *flags).stdout


def lstm(batch="batch"):
    nodes = [node("LSTM", ["x", "w", "r", "", "", "h", "c"], "y hn cn", hidden_size=8)]
    inputs = {"x": (F, [1, "batch", 4]), "h": (F, [1, batch, 8]), "c": (F, [1, batch, 8])}
    return make_model(nodes, inputs, "y hn cn", {"w": normal(1, 32, 4), "r": normal(1, 32, 8)})


def history(*more, inputs=None, present="present", constants=None):
    """Appends rows, and returns the sum of all."""
    nodes = [
        node("Concat", "past x", "present", axis=1),
        node("ReduceSum", "present axis", "y", keepdims=0),
        *more,
    ]
    ports = {"x": (F, ["batch", "new", 4]), "past": (F, ["batch", "old", 4])} | (inputs or {})
    outputs = [n.output[0] for n in nodes[1:] if n.output[0] != present] + [present]
    return make_model(nodes, ports, outputs, {"axis": ints(1)} | (constants or {}))


def decoder(kind):
    """Attention over a cache, with fewer heads of keys and values where the operator allows."""
    shared = HEADS if kind in ("MultiHeadAttention", "packed") else SHARED
    # ONNX Runtime GenAI's exports leave the size of a head open.
    cache = (F, ["batch", shared, "old", "depth" if kind == "GroupQueryAttention" else DEPTH])
    widths = {"q": HEADS, "k": shared, "v": shared}
    inputs = {name: (F, ["batch", "new", n * DEPTH]) for name, n in widths.items()}
    states = {"past.k": cache, "past.v": cache}
    constants, outputs = {}, "y present.k present.v"
    microsoft = {"domain": "com.microsoft", "num_heads": HEADS}
    if kind == "Attention":
        names = ["q", "k", "v", "", "past.k", "past.v"]
        nodes = [node(kind, names, outputs, q_num_heads=HEADS, kv_num_heads=shared, is_causal=1)]
    elif kind == "MultiHeadAttention":
        names = ["q", "k", "v", "", "", "", "past.k", "past.v"]
        nodes = [node(kind, names, outputs, unidirectional=1, **microsoft)]
    elif kind == "packed":
        inputs = {"q": inputs["q"]}
        states, outputs = {"past.kv": (F, [2, *cache[1]])}, "y present.kv"
        constants = {"w": normal(HEADS * DEPTH, 3 * HEADS * DEPTH) / 9}
        constants["b"] = normal(3 * HEADS * DEPTH)
        names = ["q", "w", "b", "", "past.kv"]
        nodes = [node("Attention", names, outputs, unidirectional=1, **microsoft)]
    elif kind == "plain":
        nodes, constants = plain_attention()
    else:
        inputs |= {"last": (np.int32, ["batch"]), "total": (np.int32, [])}
        angles = normal(200, DEPTH // 2)
        constants = {"cos": np.cos(angles), "sin": np.sin(angles)}
        names = "q k v past.k past.v last total cos sin"
        options = {"do_rotary": 1, "local_window_size": 7 if kind == "windowed" else -1}
        nodes = [
            node("GroupQueryAttention", names, outputs, kv_num_heads=shared, **options, **microsoft)
        ]
    return make_model(nodes, inputs | states, outputs, constants, 23, {"com.microsoft": 1})


def plain_attention():
    constants = {
        "by_head": ints(0, 0, -1, DEPTH),
        "two": ints(2),
        "copies": ints(1, 1, HEADS // SHARED, 1, 1),
        "all_heads": ints(0, HEADS, -1, DEPTH),
        "scale": F(0.25),
    }
    nodes = []
    for x in "qkv":
        nodes += [
            node("Reshape", f"{x} by_head", f"{x}1"),
            node("Transpose", f"{x}1", f"{x}2", perm=[0, 2, 1, 3]),
        ]
    for x in "kv":
        nodes += [
            node("Concat", f"past.{x} {x}2", f"present.{x}", axis=2),
            node("Unsqueeze", f"present.{x} two", f"{x}3"),
            node("Expand", f"{x}3 copies", f"{x}4"),
            node("Reshape", f"{x}4 all_heads", f"{x}5"),
        ]
    nodes += [
        node("Transpose", "k5", "k6", perm=[0, 1, 3, 2]),
        node("MatMul", "q2 k6", "scores"),
        node("Mul", "scores scale", "scaled"),
        node("Softmax", "scaled", "weights"),
        node("MatMul", "weights v5", "y"),
    ]
    return nodes, constants


def decoder_runs(model, lengths, batch):
    ports = {p.name: [d.dim_value for d in p.type.tensor_type.shape.dim] for p in model.graph.input}
    runs = []
    for new, total in zip(lengths, np.cumsum(lengths), strict=True):
        feeds = {x: normal(batch, new, ports[x][2]) for x in "qkv" if x in ports}
        if "total" in ports:
            feeds |= {"last": np.full(batch, total - 1, np.int32)}
            feeds |= {"total": np.array(total, np.int32)}
        runs.append(feeds)
    initial = {
        name: np.zeros((*shape[:-4], batch, shape[-3], 0, DEPTH), F)
        for name, shape in ports.items()
        if name.startswith("past")
    }
    return runs, initial


def history_writers(report):
    """The steps but attention that write floats, and whose work depends on the history."""
    steps = [m for s in report["stages"] for step in s["steps"] for m in step["members"] or [step]]
    return [
        step
        for step in steps
        if any("float" in output["dtype"] for output in step["outputs"])
        and not step["label"].startswith("attention")
        and "old" in str(step.get("cost", step["outputs"]))
    ]


DECODERS = ["plain", "Attention", "MultiHeadAttention", "GroupQueryAttention", "windowed", "packed"]


@pytest.mark.parametrize("kind", DECODERS)
def test_a_cache_grows_in_place(kind, tmp_path):
    model = decoder(kind)
    follow(model, CACHE, *decoder_runs(model, [21, 1, 1, 3, 50, 1], batch=1))
    follow(model, CACHE, *decoder_runs(model, [2, 1, 1], batch=3))

    report = json.loads(inspect(model, tmp_path, "--state", CACHE, "--json"))
    assert report["state"]
    assert all(state["in_place"] for state in report["state"])
    assert not history_writers(report)
    assert history_writers(json.loads(inspect(model, tmp_path, "--json")))


def test_variants_for_sizes_share_the_state():
    model = decoder("plain")
    follow(model, CACHE, *decoder_runs(model, [3, 1, 4, 1, 2], batch=2), dim={"new": [1, 4]})


@pytest.mark.parametrize("batch", ["batch", None, 3])
def test_a_recurrent_model_streams(batch):
    runs = [{"x": normal(1, 3, 4)} for _ in range(5)]
    zeros = np.zeros((1, 3, 8), F)
    follow(lstm(batch), {"h": "hn", "c": "cn"}, runs, {"h": zeros, "c": zeros})


def test_a_batch_without_a_name_follows_what_it_is_broadcast_against():
    nodes = [node("Add", "x past", "present"), node("Neg", "present", "y")]
    model = make_model(nodes, {"x": (F, [None, 4]), "past": (F, [None, 4])}, "y present")
    follow(model, "past=present", [{"x": normal(3, 4)}] * 3, {"past": np.zeros((3, 4), F)})


def test_a_sliding_window_is_copied_and_inspect_says_so(tmp_path):
    bounds = {"first": ints(-5), "end": ints(2**62)}
    model = history(
        node("Slice", "present first end axis", "kept"), present="kept", constants=bounds
    )
    runs = [{"x": normal(2, n, 4)} for n in (2, 1, 4, 1, 1, 9, 1)]
    follow(model, "past=kept", runs, {"past": np.zeros((2, 0, 4), F)}, state_capacity=5)
    assert "cannot grow in place" in inspect(model, tmp_path, "--state", "past=kept")
    assert "grows in place" in inspect(history(), tmp_path, "--state", "past=present")


def test_a_state_whose_size_depends_on_data():
    nodes = [
        node("Greater", "x zero", "positive"),
        node("Compress", "x positive", "found"),
        node("Concat", "past found", "present", axis=0),
        node("Neg", "present", "y"),
    ]
    model = make_model(nodes, {"x": (F, [6]), "past": (F, ["old"])}, "y present", {"zero": F(0)})
    follow(model, "past=present", [{"x": normal(6)} for _ in range(5)], {"past": np.zeros(0, F)})


def test_states_may_swap_and_be_returned_too():
    nodes = [node("Add", "a x", "next_b"), node("Identity", "b", "next_a")]
    model = make_model(nodes, dict.fromkeys("xab", (F, [2])), "next_a next_b")
    compiled = session(model, state="a=next_a,b=next_b", outputs=["next_b"])
    sums = [compiled.run(None, {"x": np.full(2, 10**i, F)})[0][0] for i in range(5)]
    assert sums == [1, 10, 101, 1010, 10101]

    growing = session(history(), state="past=present", outputs=["present"])
    x = normal(2, 5, 4)
    for start, end in [(0, 2), (2, 3), (3, 4), (4, 5)]:
        np.testing.assert_array_equal(growing.run(None, {"x": x[:, start:end]})[0], x[:, :end])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "h"}, "write INPUT=OUTPUT"),
        ({"state": "h*=hn"}, r"one \* on each side"),
        ({"state": "k=hn"}, "no input 'k'; it has 'x' 'h' 'c'"),
        ({"state": "*=*n"}, "no output 'xn' to pair with input 'x'; it has 'y' 'hn' 'cn'"),
        ({"state": "h=hn,h=cn"}, "paired with both 'hn' and 'cn'"),
        ({"state": "h=y"}, "output 'y' is .* cannot be the next value of input 'h'"),
        ({"state": "x=hn"}, "cannot be the next value of input 'x'"),
        ({"state": "h=hn", "const": {"h": np.zeros((1, 1, 8), F)}}, "fixed by --const"),
        ({"state": "h=hn", "state_capacity": 0}, "no capacity"),
        ({"state_capacity": 4}, "needs --state"),
    ],
)
def test_a_wrong_pairing_is_explained(options, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        session(lstm(), False, **options)


def test_a_size_that_nothing_gives_is_asked_for():
    nodes = [node("Add", "past x", "present"), node("Neg", "present", "y")]
    model = make_model(nodes, {"x": (F, []), "past": (F, ["n"])}, "y present")
    with pytest.raises(ingot.ArgumentError, match=r"axis 0 of 'past' \[n\].*--shape or --dim"):
        session(model, False, state="past=present")
    compiled = session(model, False, state="past=present", dim={"n": 2})
    assert compiled.run(None, {"x": np.array(3, F)})[0].tolist() == [-3, -3]


@pytest.mark.parametrize("in_place", [True, False])
def test_a_failed_run_leaves_the_state(in_place):
    more = [node("Gather", "y index", "picked"), node("Concat", "x past", "reversed", axis=1)]
    kept = "present" if in_place else "reversed"
    model = history(*more[: 2 - in_place], inputs={"index": (I64, [1])}, present=kept)
    compiled = session(model, state=f"past={kept}", state_capacity=6)

    def add(rows, batch=2, index=0, **options):
        feeds = {"x": np.ones((batch, rows, 4), F), "index": ints(index)}
        return compiled.run(None, feeds, **options)[0][-1, 0]

    assert add(4) == 4
    with pytest.raises(ingot.InputError, match=r"'past' is full.* 7 .*is 6.*--state-capacity"):
        add(3)
    with pytest.raises(ingot.RunError, match="index 9 is out of range"):
        add(1, index=9)
    with pytest.raises(ingot.InputError, match=r"'past' has size 2 along axis 0.* 3 .*reset"):
        add(1, batch=3)
    with pytest.raises(ingot.InputError, match="its array has"):
        add(1, out={"y": np.zeros(3, F)})
    assert add(2) == 6
    compiled.reset_state()
    assert add(5, batch=3) == 5


def test_grouped_attention_refuses_lengths_that_the_state_does_not_have():
    model = decoder("GroupQueryAttention")
    (first, second), _ = decoder_runs(model, [3, 1], batch=2)
    compiled, undisturbed = (session(model, False, state=CACHE) for _ in range(2))
    compiled.run(None, first)
    with pytest.raises(ingot.RunError, match="is 3, but the state holds 3 tokens and 3 are new"):
        compiled.run(None, first)
    with pytest.raises(ingot.RunError, match="must be equally long"):
        compiled.run(None, second | {"last": np.array([3, 2], np.int32)})
    undisturbed.run(None, first)
    assert_close(compiled.run(None, second), undisturbed.run(None, second), 0, 0)


def test_untouched_capacity_is_not_resident():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    compiled = session(history(), False, state="past=present", state_capacity=2**20)
    before = resident()
    compiled.run(None, {"x": normal(64, 3, 4)})  # 1 GiB at full capacity
    assert resident() - before < 32 << 20


def test_copies_start_afresh():
    options = ingot.SessionOptions(compile_options={"state": "past=present"})
    first = ingot.InferenceSession(history().SerializeToString(), options)
    step = first.bind({"x": np.ones((1, 1, 4), F)})
    assert [step()[0][0, 0] for _ in range(3)] == [1, 2, 3]
    for other in (copy.copy(first), pickle.loads(pickle.dumps(first))):
        assert other.run(None, {"x": np.ones((1, 1, 4), F)})[0][0, 0] == 1
    assert step()[0][0, 0] == 4


def test_a_running_session_refuses_others_and_an_interrupt_leaves_the_state():
    body = make_graph(
        [node("Identity", "go", "on"), node("Add", "sum one", "next")],
        {"i": (I64, []), "go": (np.bool_, []), "sum": (I64, [])},
        "on next",
    )
    nodes = [node("Loop", ["n", "", "past"], "present", body=body), node("Neg", "present", "y")]
    model = make_model(nodes, {"n": (I64, []), "past": (I64, [])}, "y present", {"one": I64(1)})
    compiled = session(model, False, state="past=present")
    assert compiled.run(None, {"n": np.array(5)})[0] == -5

    def intrude(*_):
        for call in (
            compiled.reset_state,
            compiled.save_state,
            lambda: copy.copy(compiled).copy_state_from(compiled),
            lambda: compiled.run(None, {"n": np.array(1)}),
        ):
            with pytest.raises(ingot.ArgumentError, match="running already"):
                call()
        raise InterruptedError

    previous = signal.signal(signal.SIGUSR1, intrude)
    timer = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    try:
        timer.start()
        with pytest.raises(InterruptedError):
            compiled.run(None, {"n": np.array(2**60)})
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)
    assert compiled.run(None, {"n": np.array(2)})[0] == -7


def test_the_commands_start_from_a_reset_state(tmp_path):
    model, x = tmp_path / "model.onnx", tmp_path / "x.npy"
    onnx.save(history(), model)
    np.save(x, np.ones((1, 2, 4), F))
    flags = ["--state", "past=present", "--state-capacity", 2, "--input", x]
    assert cli("run", model, *flags).stdout.split()[-4:] == ["2"] * 4
    assert json.loads(cli("bench", model, *flags, "--seconds", 0, "--json").stdout)["runs"] > 2
    assert "agree on 1 output" in cli("verify", model, *flags).stdout
    cli("profile", model, *flags)
