import numpy as np

from bench.operators.inputs import boolean, f16, f32, f64, i8, i32, i64, u8
from bench.operators.probe import single

# Shapes, and the axis that is reduced.
LAYOUTS = [
    ((512, 1000), 1),
    ((512, 1000), 0),
    ((100_000, 3), 1),
    ((100_000, 3), 0),
    ((20_000, 17), 1),
    ((1, 21, 128, 128), 1),
    ((4000, 30, 2), 1),
    ((400_000,), 0),
]
OTHERS = "L1 L2 LogSum LogSumExp Mean Min Prod SumSquare"


def axis(number: int) -> np.int64:
    return np.int64(number)


PROBES = [
    *(single(op, f32(*s), [a]) for op in ("ReduceSum", "ReduceMax") for s, a in LAYOUTS),
    *(single(op, f32(*s), axis=a) for op in ("ArgMax", "Softmax") for s, a in LAYOUTS),
    *(single("CumSum", f32(*s).within(0, 1), axis(a)) for s, a in LAYOUTS),
    *(single(f"Reduce{op}", f32(512, 1000).within(0.9, 1.1), [1]) for op in OTHERS.split()),
    *(single("ReduceMean", f32(8, 512, 7, 7), axes) for axes in ([2, 3], [0, 2, 3])),
    *(single("ReduceSum", f32(*s).open(), [a]) for s, a in LAYOUTS[:4]),
    *(single(op, f32(100_000, 3).open(), axis=1) for op in ("ArgMax", "Softmax")),
    *(single("ReduceSum", kind(512, 1000), [1]) for kind in (f16, f64, i32, i64)),
    *(single("ReduceMax", kind(512, 1000), [1]) for kind in (f64, i64, u8, boolean)),
    single("ReduceMin", i8(512, 1000), [0]),
    *(single("ArgMax", kind(512, 1000), axis=1) for kind in (f64, i32, u8)),
    single("ArgMax", f32(1, 150_000), axis=1, select_last_index=1),
    single("ArgMin", f32(8400, 80), axis=1),
    single("Hardmax", f32(2000, 100)),
    *(single("Softmax", kind(512, 1000)) for kind in (f16, f64)),
    single("Softmax", f32(1, 4, 16, 8400), axis=2),
    *(single("LogSoftmax", f32(*shape)) for shape in [(8, 50_000), (100_000, 2)]),
    *(single("CumSum", kind(64, 4096), axis(1)) for kind in (f64, i32, i64)),
    single("CumSum", f32(64, 4096).within(0, 1), axis(1), exclusive=1, reverse=1),
    single("CumProd", f32(512, 512).within(0.9, 1.1), axis(1), opset=26),
    *(single("TopK", f32(8400, 80), [k], results=2) for k in (1, 5, 80)),
    *(single("TopK", f32(1, 150_000), [k], results=2) for k in (50, 1000, 150_000)),
    single("TopK", f32(20_000, 8), [2], results=2),
    single("TopK", f32(1000, 256), [5], results=2, axis=0),
    single("TopK", f32(1024, 1024), [20], results=2, largest=0),
    *(single("TopK", kind(64, 4096), [10], results=2) for kind in (f64, i64)),
    single(
        "TopK", f32(100_000).drawn(lambda _, s: np.arange(s[0])).called("rising"), [100], results=2
    ),
    single("NegativeLogLikelihoodLoss", f32(4096, 100), i64(4096).within(0, 100)),
    single("SoftmaxCrossEntropyLoss", f32(512, 1000), i64(512).within(0, 1000)),
    single("ArgMax", f64(100_000, 3), axis=1),
    single("LogSoftmax", f32(20_000, 29)),
    single("CumSum", f32(8, 3000, 9).within(0, 1), axis(1)),
    single("ReduceMax", u8(2_000_000)),
    *(single(op, f32(5000, 80)) for op in ("Softmax", "LogSoftmax")),
    single("ArgMax", f64(15_000, 7), axis=1),
    single("TopK", f32(1, 20_000, 10), [2], results=2, axis=1),
]
