"""Branches, loops and sequences."""

from typing import Any

import numpy as np

from bench.operators.inputs import boolean, f32, i64
from bench.operators.probe import Probe, graph

STEPS = i64().within(500, 501)


def loop(name: str, carried: str, body: str, around: str, **operands: Any) -> Probe:
    """`body` computes `next` from `last`, both of the type `carried`. `around` holds LOOP."""
    signature = f"(int64 i, bool go, {carried} last) => (bool more, {carried} next)"
    node = f"Loop<body = body {signature} {{ {body} more = Identity(go) }}>"
    return graph(name, around.replace("LOOP", node), yes=np.True_, **operands)


def rows_of_a_table(rows: int, width: int) -> Probe:
    return loop(
        "rows of a table",
        "float[]",
        "at = Reshape(i, cell) next = ScatterND(last, at, row)",
        "y = LOOP(n, yes, x)",
        n=i64().within(rows, rows + 1),
        x=f32(rows, width).open(0),
        row=f32(1, width),
        cell=[1, 1],
    )


def sum_of_items(items: int, width: int) -> Probe:
    return loop(
        "sum of items",
        "float[]",
        "item = SequenceAt(items, i) next = Add(last, item)",
        "items = SplitToSequence(x) n = SequenceLength(items) y = LOOP(n, yes, first)",
        x=f32(items, width).open(0),
        first=f32(1, width),
    )


def sequence_to_sequence(items: int, width: int) -> Probe:
    return loop(
        "sequence to sequence",
        "seq(float[])",
        "item = SequenceAt(items, i) piece = Relu(item) next = SequenceInsert(last, piece)",
        """items = SplitToSequence(x) n = SequenceLength(items) none = SequenceEmpty()
        all = LOOP(n, yes, none) y = ConcatFromSequence<axis=0>(all)""",
        x=f32(items, width).open(),
    )


PROBES = [
    graph(
        "If",
        """y = If<then_branch = a () => (float[] p) { p = Relu(x) },
        else_branch = b () => (float[] q) { q = Neg(x) }>(c)""",
        c=boolean(),
        x=f32(512, 512),
    ),
    loop(
        "recurrence",
        "float[]",
        "p = MatMul(last, w) next = Tanh(p)",
        "y = LOOP(n, yes, x)",
        n=STEPS,
        x=f32(1, 64),
        w=f32(64, 64).weights(16),
    ).within(0.01),
    loop(
        "growing tensor",
        "float[]",
        "next = Concat<axis=0>(last, x)",
        "y = LOOP(n, yes, x)",
        n=STEPS,
        x=f32(1, 256),
    ),
    rows_of_a_table(500, 256),
    sum_of_items(500, 256),
    sequence_to_sequence(500, 256),
    graph(
        "Scan",
        """s, y = Scan<num_scan_inputs=1, body = b (float[] a, float[] x) => (float[] c, float[] d)
        { c = Add(a, x) d = Relu(c) }>(start, rows)""",
        start=f32(64),
        rows=f32(2000, 64).open(0),
    ),
    graph(
        "SequenceMap",
        """items = SplitToSequence(x)
        y = SequenceMap<body = b (float[] a) => (float[] c) { c = Relu(a) }>(items)""",
        x=f32(200, 256).open(0),
    ),
    graph(
        "SequenceErase",
        "s = SequenceConstruct(x, x, x) t = SequenceErase(s, at) y = ConcatFromSequence<axis=0>(t)",
        x=f32(256, 256),
        at=i64().within(1, 2),
    ),
]
