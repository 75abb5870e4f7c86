from typing import Any

from bench.operators.inputs import Input, f16, f32, f64, i32, i64
from bench.operators.probe import Probe, single

FED_PRODUCTS = [
    ((256, 256), (256, 256)),
    ((12, 197, 64), (12, 64, 197)),
    ((10_000, 3, 3), (10_000, 3, 3)),
    ((10_000, 4, 4), (10_000, 4, 1)),
    ((3, 64, 64), (256, 3, 64, 1)),
    ((64, 64), (32, 64, 49)),
    ((2000, 384), (384,)),
    ((1, 1000), (1000, 1000)),
    ((3, 50_000), (50_000, 3)),
    ((500, 1), (1, 500)),
    ((200_000,), (200_000,)),
]
STORED_PRODUCTS = [(1, 1024, 1000), (7, 333, 517), (128, 384, 384), (50_000, 3, 3), (5000, 64, 1)]
EQUATIONS = [
    ("bhqd,bhkd->bhqk", (1, 8, 128, 64), (1, 8, 128, 64)),
    ("bqc,bchw->bqhw", (1, 50, 64), (1, 64, 48, 48)),
    ("bhwc,hkc->bhwk", (12, 14, 14, 64), (14, 14, 64)),
    ("nd,nd->n", (5000, 64), (5000, 64)),
    ("i,j->ij", (2048,), (64,)),
    ("nctv,vw->nctw", (1, 64, 50, 25), (25, 25)),
    ("bii->b", (500, 32, 32)),
]


def conv(x: Input, filters: int, *taps: int, operator: str = "Conv", **attrs: Any) -> Probe:
    groups, channels = attrs.get("group", 1), x.shape[1]
    sizes = (channels, filters) if operator == "ConvTranspose" else (filters, channels)
    w = Input(x.dtype, (sizes[0], sizes[1] // groups, *taps), x.draw).weights(channels)
    return single(operator, x, w, pads=[(n - 1) // 2 for n in taps] * 2, **attrs)


def transposed(x: Input, filters: int, *taps: int, **attrs: Any) -> Probe:
    return conv(x, filters, *taps, operator="ConvTranspose", **attrs)


PROBES = [
    *(single("MatMul", f32(*a), f32(*b)) for a, b in FED_PRODUCTS),
    *(single("MatMul", f32(m, k).open(0), f32(k, n).weights(k)) for m, k, n in STORED_PRODUCTS),
    *(single("MatMul", kind(128, 256), kind(256, 128)) for kind in (f16, f64, i32, i64)),
    single("MatMul", f64(1000, 500), f64(500, 1)),
    single("MatMul", f32(256, 256).weights(256), f32(4, 256, 100)),
    *(single("Gemm", f32(200, 200), f32(200, 200), transA=a, transB=1 - a) for a in (0, 1)),
    single("Gemm", f32(1, 2048), f32(1000, 2048), f32(1000), transB=1),
    single("Gemm", f64(256, 256), f64(256, 256), transB=1),
    single("ms.FusedGemm", f32(64, 256), f32(256, 256).weights(256), activation="Relu"),
    single("ms.FusedMatMul", f32(8, 128, 64), f32(8, 128, 64), transB=1, alpha=0.125),
    single("ms.TransposeMatMul", f32(8, 64, 128), f32(8, 64, 128), transA=1),
    *(single("Einsum", *(f32(*s) for s in shapes), equation=e) for e, *shapes in EQUATIONS),
    *(single("ms.CDist", t(500, 64), t(200, 64).constant()) for t in (f32, f64)),
    *(single("Det", f32(*shape)).within(1e-3) for shape in [(5000, 3, 3), (20, 24, 24)]),
    *(single("ms.Inverse", f32(*shape)).within(1e-2) for shape in [(2000, 4, 4), (128, 128)]),
    conv(f32(1, 64, 28, 28), 64, 3, 3),
    conv(f16(1, 64, 28, 28), 64, 3, 3),
    conv(f32(1, 96, 28, 28).open(0, 2, 3), 24, 1, 1),
    conv(f32(1, 3, 224, 224), 32, 3, 3, strides=[2, 2]),
    conv(f32(1, 3, 224, 224), 96, 16, 16, strides=[16, 16]),
    conv(f32(1, 32, 96, 96), 3, 3, 3),
    conv(f32(1, 32, 96, 96), 1, 1, 1),
    conv(f32(1, 1, 256, 256), 1, 5, 5),
    conv(f32(1, 3, 256, 256), 3, 1, 11, group=3),
    conv(f32(1, 96, 56, 56), 96, 3, 3, group=96),
    conv(f32(1, 96, 28, 28), 96, 7, 7, group=96),
    conv(f32(1, 32, 56, 56), 64, 3, 3, group=32),
    conv(f32(1, 128, 28, 28), 128, 3, 3, group=32),
    conv(f32(1, 64, 33, 33), 64, 3, 3, dilations=[6, 6]),
    conv(f32(1, 1, 16_000).open(2), 64, 251, strides=[10]),
    conv(f32(1, 1, 50_000), 1, 63),
    conv(f32(1, 64, 1000).open(2), 64, 7),
    conv(f32(1, 256, 200), 256, 31, group=256),
    conv(f32(1, 1, 24, 32, 32), 1, 5, 5, 5),
    conv(f32(1, 16, 12, 16, 16), 16, 3, 3, 3),
    conv(f32(1, 32, 28, 28), 32, 3, 3, operator="ms.FusedConv", activation="Relu"),
    single("Conv", f32(1, 64, 26, 26), f32(64, 1, 5, 5), group=64),
    single("Conv", f32(1, 64, 20, 20), f32(64, 64, 3, 3)),
    transposed(f32(1, 64, 28, 28), 32, 2, 2, strides=[2, 2]),
    transposed(f32(1, 64, 28, 28), 32, 4, 4, strides=[2, 2]),
    transposed(f32(1, 32, 64, 64), 3, 7, 7),
    transposed(f32(1, 21, 32, 32), 21, 4, 4, strides=[2, 2], group=21),
    transposed(f32(1, 128, 100).open(2), 64, 16, strides=[8]),
    transposed(f32(1, 258, 100), 1, 256, strides=[64]),
    transposed(f32(1, 32, 8, 8, 8), 16, 2, 2, 2, strides=[2, 2, 2]),
    single(
        "ms.ConvTransposeWithDynamicPads",
        *(f32(1, 32, 28, 28), f32(32, 32, 3, 3).weights(288), [1] * 4),
        strides=[2, 2],
    ),
    single("MatMul", f32(20_000, 12).open(0), f32(12, 1).weights(12)),
]
