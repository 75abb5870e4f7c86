"""Short chains of operators, as exporters spell one function."""

import numpy as np

from bench.operators.inputs import boolean, f16, f32, i64, u8
from bench.operators.probe import graph

FEATURES = f32(1, 64, 56, 56)

PROBES = [
    graph(
        "photo to input",
        "f = Cast<to=1>(x) t = Transpose<perm=[0, 3, 1, 2]>(f) c = Sub(t, mean) y = Div(c, std)",
        x=u8(1, 480, 640, 3).open(1, 2),
        mean=f32(3, 1, 1).constant(),
        std=f32(3, 1, 1).within(50, 60).constant(),
    ),
    graph(
        "output to photo",
        "c = Clip(x, low, high) t = Transpose<perm=[0, 2, 3, 1]>(c) y = Cast<to=2>(t)",
        x=f32(1, 3, 480, 640).within(-9, 300).open(2, 3),
        low=0.0,
        high=255.0,
    ),
    graph(
        "channel shuffle",
        "s = Reshape(x, split) t = Transpose<perm=[0, 2, 1, 3, 4]>(s) y = Reshape(t, joined)",
        x=f32(4, 464, 7, 7),
        split=[4, 2, 232, 7, 7],
        joined=[4, 464, 7, 7],
    ),
    graph(
        "roll",
        "a, b = Split<axis=2>(x, sizes) y = Concat<axis=2>(b, a)",
        x=f32(1, 56, 56, 96),
        sizes=[3, 53],
    ),
    graph(
        "unfold",
        "r = Gather<axis=2>(x, at) c = Gather<axis=4>(r, at) y = Transpose<perm=[0,1,2,4,3,5]>(c)",
        x=f32(1, 16, 58, 58),
        at=np.arange(3)[:, None] + np.arange(56),
    ),
    graph(
        "overlaps of boxes",
        """low = Max(a, c) high = Min(b, d) gap = Sub(high, low) sides = Relu(gap)
        y = ReduceProd<keepdims=0>(sides, last)""",
        a=f32(300, 1, 2).open(0),
        b=f32(300, 1, 2).open(0),
        c=f32(1, 400, 2).open(1),
        d=f32(1, 400, 2).open(1),
        last=[2],
    ),
    graph(
        "nearest points",
        "d = Sub(a, b) q = Mul(d, d) s = ReduceSum<keepdims=0>(q, last) v, y = TopK(s, k)",
        a=f32(512, 1, 3),
        b=f32(1, 512, 3),
        last=[2],
        k=[16],
    ).within(0.01),
    graph(
        "peaks of a heat map",
        """p = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x) e = Equal(p, x)
        y = NonZero(e)""",
        x=f32(1, 1, 240, 320).open(2, 3),
    ),
    graph(
        "masked mean",
        """f = Cast<to=1>(mask) p = Mul(x, f) s = ReduceSum(p, one) n = ReduceSum(f, one)
        y = Div(s, n)""",
        x=f32(8, 128, 384).open(0, 1),
        mask=i64(8, 128, 1).within(0, 2).open(0, 1),
        one=[1],
    ),
    graph(
        "rows that pass",
        "at = NonZero(mask) rows = Transpose(at) y = GatherND(x, rows)",
        x=f32(25_200, 6).open(0),
        mask=boolean(25_200).open(),
    ),
    graph(
        "messages on edges",
        """m = Gather(x, sources) s = Shape(m) to = Expand(targets, s)
        y = ScatterElements<reduction="add">(x, to, m)""",
        x=f32(2000, 32).open(0),
        targets=i64(10_000, 1).within(0, 2000).open(0),
        sources=i64(10_000).within(0, 2000).open(),
    ),
    graph(
        "bags of embeddings",
        "rows = Gather(table, ids) y = ReduceSum<keepdims=0>(rows, one)",
        table=f32(20_000, 16).constant(),
        ids=i64(512, 26).within(0, 20_000).open(0),
        one=[1],
    ),
    graph(
        "power spectrum",
        "q = Mul(x, x) s = ReduceSum<keepdims=0>(q, last) y = Transpose<perm=[0, 2, 1]>(s)",
        x=f32(1, 500, 257, 2).open(1),
        last=[3],
    ),
    graph(
        "channels' norm",
        """m = ReduceMean(x, one) c = Sub(x, m) q = Mul(c, c) v = ReduceMean(q, one) d = Sqrt(v)
        y = Div(c, d)""",
        x=FEATURES.open(2, 3),
        one=[1],
    ),
    graph(
        "labels of pixels",
        'r = Resize<mode="linear">(x, "", scales) y = ArgMax<axis=1>(r)',
        x=f32(1, 19, 64, 64).open(2, 3),
        scales=[1.0, 1.0, 4.0, 4.0],
    ).within(0.01),
    graph(
        "half-precision block",
        "p = MatMul(x, w) g = Gelu(p) s = Add(g, x) y = LayerNormalization(s, gain)",
        x=f16(1, 128, 384).open(1),
        w=f16(384, 384).weights(384),
        gain=f16(384).constant(),
    ),
]
