"""Kept files with each shape of plan, and what NumPy says they must answer."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto

import ingot
from support import make_graph, make_model, node

from .kept import F, Kept, wave

FILTERS, WEIGHTS, TABLE = wave(5, 2, 3, 3), wave(30, 7) / 8, wave(7, 3)
FIXED = {"rate": np.array(0.5, F), "shift": wave(7, phase=2)}


def network():
    """Heavy kernels, loops, a sort, a branch, an open size and one that depends on data."""
    branches = {
        f"{side}_branch": make_graph([node(op, "rows", side)], {}, {side: (F, None)})
        for side, op in [("then", "Neg"), ("else", "Tanh")]
    }
    nodes = [
        node("Conv", "image filters", "features", pads=[1] * 4),
        node("Relu", "features", "positive"),
        node("MaxPool", "positive", "pooled", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", "pooled", "flat"),
        node("MatMul", "flat weights", "scores"),
        node("Softmax", "scores", "chances"),
        node("TopK", "scores two", "best places"),
        node("Gather", "table places", "rows"),
        node("If", "negate", "chosen", **branches),
        node("NonZero", "places", "found"),
    ]
    inputs = {"image": (F, ["batch", 2, 4, 6]), "negate": np.array(True)}
    constants = {"filters": FILTERS, "weights": WEIGHTS, "table": TABLE, "two": np.array([2])}
    return make_model(nodes, inputs, "chances chosen found", constants)


def network_runs():
    for batch, negate in [(1, True), (9, False)]:
        image = wave(batch, 2, 4, 6, phase=batch)
        padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = sliding_window_view(padded, (3, 3), (2, 3))
        positive = np.einsum("ncyxij,ocij->noyx", windows, FILTERS).clip(0)
        scores = positive.reshape(batch, 5, 2, 2, 3, 2).max((3, 5)).reshape(batch, -1) @ WEIGHTS
        places = np.argsort(-scores)[:, :2]
        chances = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
        chosen = -TABLE[places] if negate else np.tanh(TABLE[places])
        yield (
            {"image": image, "negate": np.array(negate)},
            [chances, chosen, np.array(places.nonzero())],
        )


def with_state():
    """One state of fixed size, and one that grows."""
    nodes = [
        node("Add", "total x", "new_total"),
        node("Concat", "past x", "present", axis=1),
        node("MatMul", "present table", "products"),
        node("Neg", "new_total", "debt"),
    ]
    row, rows = (F, [1, 1, 7]), (F, [1, "length", 7])
    outputs = {"products": None, "debt": row, "new_total": row, "present": (F, [1, None, 7])}
    return make_model(nodes, {"x": row, "total": row, "past": rows}, outputs, {"table": TABLE})


def state_runs():
    rows = wave(1, 5, 7)
    for end in range(1, 6):
        seen = rows[:, :end]
        yield {"x": seen[:, -1:]}, [seen @ TABLE, -seen.sum(1, keepdims=True)]


def with_loop():
    """A carried value, a stacked one, metadata, and a short and a long input to compile in."""
    body = make_graph(
        [
            node("Mul", "carried rate", "scaled"),
            node("Add", "scaled shift", "next"),
            node("Neg", "next", "row"),
            node("Identity", "going", "still_going"),
        ],
        {"turn": np.array(0), "going": np.array(True), "carried": (F, [7])},
        {"still_going": np.array(True), "next": (F, [7]), "row": (F, [7])},
    )
    nodes = [node("Loop", ["turns", "", "x"], "last rows", body=body)]
    model = make_model(nodes, {"turns": np.array(0), "x": (F, [7]), **FIXED}, "last rows")
    model.metadata_props.add(key="purpose", value="to be kept")
    return model


def loop_runs():
    for turns, fixed in [(4, {}), (1, FIXED)]:
        values = [wave(7, phase=turns)]
        for _ in range(turns):
            values.append(values[-1] * FIXED["rate"] + FIXED["shift"])
        feeds = {"turns": np.array(turns), "x": values[0], **fixed}
        yield feeds, [values[-1], -np.array(values[1:])]


def with_gears():
    """Steps so small that a gear joins them into a super kernel, and one on a slow path."""
    nodes = [
        node("MaxPool", "x", "pooled", kernel_shape=[2]),
        node("Cast", "x", "wide", to=TensorProto.DOUBLE),
        node("MatMul", "wide table", "products"),
    ]
    constants = {"table": TABLE.astype(float)}
    return make_model(nodes, {"x": (F, ["batch", 1, 7])}, "pooled products", constants)


def gear_runs():
    for batch in (2, 5, 3, 2):
        x = wave(batch, 1, 7, phase=batch)
        yield {"x": x}, [np.maximum(x[..., 1:], x[..., :-1]), x @ TABLE.astype(float)]


def with_branches():
    """A first call sets both states. Later ones append to one, and leave the other."""
    nothing = np.zeros((0, 7), F)
    first = make_graph(
        [node("Neg", "x", "a"), node("Abs", "x", "b"), node("Neg", "x", "e")], {}, "a b e"
    )
    later = [node("Concat", "past x", "c", axis=0), node("Add", "c kept", "d")]
    later = make_graph(later, {}, "c nothing d", {"nothing": nothing})
    choice = node("If", "goes_on", "present new_kept y", then_branch=later, else_branch=first)
    inputs = {"x": (F, [1, 7]), "goes_on": (bool, []), "past": (F, ["n", 7]), "kept": (F, [1, 7])}
    return make_model([choice], inputs, "y present new_kept")


def branch_runs():
    for phase, goes_on in enumerate([False, True, True, False, True]):
        x = wave(1, 7, phase=phase)
        if not goes_on:
            rows, kept = [-x], abs(x)
        else:
            rows.append(x)
        yield {"x": x, "goes_on": np.array(goes_on)}, [np.concatenate(rows) + goes_on * kept]


def squeezed_runs():
    for shape in [(2, 3), (1, 3), (1, 1)]:
        yield {"x": wave(*shape)}, [wave(*shape).squeeze()]


def negated_runs():
    flags = (wave(70) > 0) * np.uint8(6)
    yield {"flags": flags.view(bool)}, [flags == 0]


KEPT = {
    "1-flags.ingot": Kept(
        lambda path: ingot.compile(
            make_model([node("Not", "flags", "y")], {"flags": (bool, ["n"])}, "y"),
            path,
            target="x86-64",
            require_codegen=True,
        ),
        negated_runs,
        True,
    ),
    "1-open-rank.ingot": Kept(
        lambda path: ingot.compile(
            make_model([node("Squeeze", "x", "y")], {"x": (F, ["m", "n"])}, "y"),
            path,
            no_codegen=True,
        ),
        squeezed_runs,
        False,
    ),
    "1-branches.ingot": Kept(
        lambda path: ingot.compile(
            with_branches(), path, state="past=present,kept=new_kept", no_codegen=True
        ),
        branch_runs,
        False,
    ),
    "1-built-in.ingot": Kept(
        lambda path: ingot.compile(network(), path, no_codegen=True), network_runs, False
    ),
    "1-generated.ingot": Kept(
        lambda path: ingot.compile(network(), path, target="x86-64", require_codegen=True),
        network_runs,
        True,
    ),
    "1-library.ingot": Kept(
        lambda path: ingot.compile(network(), path, target="x86-64", require_codegen=True),
        network_runs,
        True,
    ),
    "1-loop.ingot": Kept(
        lambda path: ingot.compile(with_loop(), path, const=FIXED, no_codegen=True),
        loop_runs,
        False,
    ),
    "1-gears.ingot": Kept(
        lambda path: ingot.compile(
            with_gears(), path, dim="batch=2,3", target="x86-64,x86-64-v2", require_codegen=True
        ),
        gear_runs,
        True,
    ),
    "1-state.ingot": Kept(
        lambda path: ingot.compile(
            with_state(), path, state={"total": "new_total", "past": "present"}, no_codegen=True
        ),
        state_runs,
        False,
    ),
}
