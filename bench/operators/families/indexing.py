import numpy as np

from bench.operators.inputs import Input, boolean, f16, f32, i32, i64, u8
from bench.operators.probe import single


def below(limit: int, *shape: int) -> Input:
    return i64(*shape).within(0, limit)


def distinct(*shape: int) -> Input:
    """Each row is a permutation."""
    return i64(*shape).drawn(lambda random, shape: random.random(shape).argsort())


def rare(*shape: int) -> Input:
    return boolean(*shape).drawn(lambda random, shape: random.random(shape) < 0.01).called("rare")


def boxes(count: int) -> Input:
    """Centres and sizes."""
    return f32(1, count, 4).drawn(lambda random, shape: random.random(shape) * [640, 640, 90, 90])


ROWS = i64(500, 1).drawn(lambda random, shape: random.permutation(2000)[:500, None])

PROBES = [
    *(single("Gather", t(8000, 384).constant(), below(8000, 4, 128)) for t in (f32, f16, u8)),
    *(single("Gather", t(50_000), below(50_000, 100_000)) for t in (f32, i64)),
    single("Gather", u8(256).constant(), i32(480, 640).within(0, 256)),
    single("Gather", f32(20_000, 3), below(20_000, 50_000)),
    single("Gather", f32(20_000, 4).open(), below(20_000, 50_000).open()),
    single("Gather", f32(512, 1000), below(1000, 300), axis=1),
    single("Gather", f32(50_000, 6), np.int64(4), axis=1),
    single("Gather", u8(480, 640, 3), [2, 1, 0], axis=2),
    single("Gather", f32(1, 64, 56, 56), distinct(64).constant(), axis=1),
    *(single("GatherElements", f32(512, 512), below(512, 512, 512), axis=a) for a in (0, 1)),
    single("GatherElements", f32(1, 64, 20_000), below(20_000, 1, 64, 2000), axis=2),
    single("GatherElements", i64(20_000, 8), below(8, 20_000, 2), axis=1),
    single("GatherND", f32(300, 300), below(300, 50_000, 2)),
    single("GatherND", f32(8, 500, 256), below(500, 8, 100, 1), batch_dims=1),
    single("ms.GatherND", f32(64, 64, 32), below(64, 5000, 2)),
    single("ScatterElements", f32(256, 512), distinct(256, 512), f32(256, 512), axis=1),
    *(
        single("ScatterElements", f32(1000, 64), below(1000, 4000, 64), f32(4000, 64), reduction=r)
        for r in ("add", "max")
    ),
    single("ScatterElements", i64(256), below(256, 100_000), i64(100_000), reduction="add"),
    single("Scatter", f32(64, 4096), distinct(64, 32), f32(64, 32), axis=1, opset=10),
    single("ScatterND", f32(2000, 128), ROWS, f32(500, 128)),
    single("ScatterND", f32(300, 300), below(300, 50_000, 2), f32(50_000), reduction="add"),
    single("ScatterND", f32(2000, 64), below(2000, 8000, 1), f32(8000, 64), reduction="add"),
    single("TensorScatter", f32(1, 8, 512, 64), f32(1, 8, 1, 64), below(500, 1), opset=24),
    *(single("OneHot", below(n, rows), [n], [0.0, 1.0]) for rows, n in [(50_000, 5), (256, 1000)]),
    *(single("NonZero", x) for x in (boolean(200_000), rare(500, 500), f32(20, 100, 100))),
    *(single("Compress", f32(200_000), mask) for mask in (boolean(200_000), rare(200_000))),
    single("Compress", f32(8400, 84), boolean(8400), axis=0),
    single("Compress", f32(256, 1000), boolean(1000), axis=1),
    *(single("Unique", below(n, 50_000).called(f"below {n}"), results=4) for n in (20, 50_000)),
    single("Unique", f32(20_000), sorted=0),
    single("Unique", below(10, 5000, 3), axis=0),
    single("ms.Unique", f32(20_000), results=3),
    *(
        single("NonMaxSuppression", boxes(n), scores, [kept], [0.5], [least], center_point_box=1)
        for n, scores, kept, least in [
            (8400, f32(1, 80, 8400), 100, 3.0),
            (3000, f32(1, 1, 3000), 3000, -9.0),
            (20_000, f32(1, 1, 20_000), 100, -9.0),
        ]
    ),
]
