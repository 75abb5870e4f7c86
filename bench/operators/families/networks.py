"""Norms, embeddings, recurrent cells and experts."""

import numpy as np

from bench.operators.inputs import f16, f32, f64, i8, i32, u8
from bench.operators.probe import Probe, single

TOKENS, IMAGE, GAINS = f32(1, 256, 768), f32(1, 64, 56, 56), f32(768).constant()
CHANNELS = f32(64).within(0.5, 2).constant()
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
IDS = i32(2, 128).within(0, 2000), i32(2, 128).within(0, 2)
EMBEDDINGS = [(2000, 384), (128, 384), (2, 384), (384,), (384,)]


def recurrent(cell: str, steps: int, batch: int, width: int, directions: int = 1) -> Probe:
    w = f32(directions, GATES[cell] * width, width).weights(width)
    direction = "forward" if directions == 1 else "bidirectional"
    x = f32(steps, batch, width).open(0)
    return single(cell, x, w, w, hidden_size=width, direction=direction)


PROBES = [
    *(
        single("LayerNormalization", kind(rows, n), kind(n).constant(), kind(n).constant())
        for kind, rows, n in [
            *((kind, 256, 768) for kind in (f32, f16, f64)),
            *((f32, 30_000, 6), (f32, 2, 100_000)),
        ]
    ),
    single("RMSNormalization", TOKENS, GAINS, opset=23),
    single("SimplifiedLayerNormalization", TOKENS, GAINS, opset=16),
    single("ms.SkipLayerNormalization", TOKENS, TOKENS, GAINS, GAINS),
    single("ms.SkipSimplifiedLayerNormalization", TOKENS, TOKENS, GAINS),
    single("ms.GatedRMSNorm", TOKENS, f32(128).constant(), TOKENS),
    *(single("BatchNormalization", x, *[CHANNELS] * 4) for x in (IMAGE, f32(200, 64, 3, 3))),
    *(single("InstanceNormalization", x, CHANNELS, CHANNELS) for x in (IMAGE, IMAGE.open(2, 3))),
    single("GroupNormalization", IMAGE, CHANNELS, CHANNELS, num_groups=8),
    single("MeanVarianceNormalization", IMAGE),
    *(single("LpNormalization", IMAGE, axis=axis) for axis in (1, 3)),
    single("LRN", IMAGE, size=5),
    single(
        "ms.EmbedLayerNormalization", *IDS, *(f32(*s).constant() for s in EMBEDDINGS), results=2
    ),
    single(
        "ms.QEmbedLayerNormalization",
        *(*IDS, *(u8(*shape).constant() for shape in EMBEDDINGS), None),
        *[0.02] * 5,
        *[np.uint8(128)] * 5,
        results=2,
    ),
    *(recurrent(cell, 50, 1, 128) for cell in GATES),
    *(recurrent(cell, 20, 32, 64, directions=2) for cell in GATES),
    recurrent("LSTM", 1000, 1, 8),
    recurrent("LSTM", 1, 1, 512),
    recurrent("GRU", 10, 500, 10),
    single("LSTM", f32(20, 4, 64), *[f32(1, 256, 64).within(-0.1, 0.1)] * 2, hidden_size=64),
    single(
        "ms.DynamicQuantizeLSTM",
        *(f32(50, 1, 256), *[i8(1, 256, 1024).constant()] * 2, *[None] * 5),
        *([0.001], np.zeros(1, np.int8)) * 2,
        hidden_size=256,
    ).within(0.05),
    single("ms.CausalConvWithState", f32(1, 1024, 128), f32(1024, 1, 4).constant(), results=2),
    *(
        single(
            "ms.MoE",
            *(f32(rows, 256), f32(rows, 8), f32(8, 512, 256).weights(256), None),
            f32(8, 256, 512).weights(512),
            activation_type="silu",
            k=2,
        )
        for rows in (1, 64)
    ),
    single(
        "ms.QMoE",
        *(f32(4, 256), f32(4, 8), u8(8, 512, 128).constant(), f32(8, 512).weights(999), None),
        *(u8(8, 256, 128).constant(), f32(8, 256).weights(999)),
        **{"k": 2, "swiglu_fusion": 1, "normalize_routing_weights": 1},
        activation_type="swiglu",
    ).within(0.02),
]
