from typing import Any

import numpy as np

from bench.operators.inputs import Input, boolean, f32, i8, i16, i32, u8
from bench.operators.probe import Operand, Probe, graph, qdq, single

BYTES, ROWS, MATRIX = u8(1, 64, 56, 56), u8(128, 384), i8(384, 384).constant()
# A scale and a zero point.
UNSIGNED, SIGNED, COARSE = (0.02, np.uint8(128)), (0.02, np.int8(0)), (0.5, np.uint8(128))
FILTERS = i8(64, 64, 3, 3).constant()


def scales(*shape: int) -> Input:
    return f32(*shape).within(0.01, 0.02).constant()


def rounded(operator: str, *operands: Operand, **attrs: Any) -> Probe:
    return single(operator, *operands, **attrs).within(0.02)


def n_bits(rows: int, bits: int, level: int) -> Probe:
    weights = u8(1024, 32, 4 * bits).constant(), scales(1024, 32)
    sizes = {"K": 1024, "N": 1024, "bits": bits, "block_size": 32}
    return rounded("ms.MatMulNBits", f32(rows, 1024), *weights, accuracy_level=level, **sizes)


PROBES = [
    *(rounded(op, f32(1, 64, 56, 56), *UNSIGNED) for op in ("QuantizeLinear", "ms.QuantizeLinear")),
    rounded("QuantizeLinear", f32(1, 64, 56, 56), scales(64), i8(64).constant()),
    rounded("QuantizeLinear", f32(512, 512), scales(512, 16), block_size=32),
    rounded("QuantizeLinear", f32(200_000), 0.001, np.int16(0)),
    *(single(op, BYTES, *UNSIGNED) for op in ("DequantizeLinear", "ms.DequantizeLinear")),
    single("DequantizeLinear", i8(512, 512), scales(512), axis=1),
    single("DequantizeLinear", i8(512, 512), scales(512, 16), block_size=32),
    single("DynamicQuantizeLinear", f32(128, 1536), results=3).within(0.01),
    single("MatMulInteger", ROWS, MATRIX, np.uint8(3)),
    single("MatMulInteger", u8(1, 1024), i8(1024, 1024).constant()),
    single("MatMulInteger", u8(4, 128, 128), u8(4, 128, 64), np.uint8(3), np.uint8(128)),
    single("ms.MatMulInteger16", i16(64, 128), i16(128, 64)),
    single("ms.MatMulIntegerToFloat", ROWS, MATRIX, 0.02, scales(384), np.uint8(128)),
    rounded("ms.DynamicQuantizeMatMul", f32(128, 384), MATRIX, 0.02),
    rounded("QLinearMatMul", ROWS, *UNSIGNED, MATRIX, *SIGNED, *COARSE),
    rounded("ms.QGemm", ROWS, *UNSIGNED, MATRIX, *SIGNED, i32(384).constant(), *COARSE),
    single("ConvInteger", u8(1, 64, 28, 28), u8(64, 64, 3, 3).constant(), np.uint8(128)),
    *(
        rounded(op, u8(1, 64, 28, 28), *UNSIGNED, FILTERS, *SIGNED, *COARSE)
        for op in ("QLinearConv", "ms.QLinearConv")
    ),
    *(n_bits(*case) for case in [(1, 4, 0), (1, 4, 4), (32, 4, 4), (1, 8, 4), (32, 8, 0)]),
    single(
        "ms.MatMulBnb4",
        *(f32(1, 512), u8(512 * 256).constant(), scales(512 * 8)),
        **{"K": 512, "N": 512, "block_size": 64, "quant_type": 1},
    ),
    single(
        "ms.GatherBlockQuantized",
        *(u8(4000, 256).constant(), i32(512).within(0, 4000), scales(4000, 16)),
        block_size=32,
    ),
    *(
        rounded(f"ms.QLinear{op}", BYTES, *UNSIGNED, BYTES, *UNSIGNED, 0.05, np.uint8(128))
        for op in ("Add", "Mul")
    ),
    *(
        rounded(f"ms.QLinear{op}", u8(1, 64, 112, 112), *UNSIGNED, 0.01, np.uint8(100))
        for op in ("Sigmoid", "LeakyRelu", "GlobalAveragePool")
    ),
    rounded("ms.QLinearAveragePool", BYTES, *UNSIGNED, *UNSIGNED, kernel_shape=[3, 3]),
    rounded("ms.QLinearConcat", *UNSIGNED, BYTES, *UNSIGNED, BYTES, 0.01, np.uint8(9), axis=1),
    graph(
        "ms.QLinearSoftmax",
        "y = com.microsoft.QLinearSoftmax<opset=13>(x, scale, zero, step, zero)",
        x=u8(4000, 50),
        scale=0.02,
        step=1 / 256,
        zero=np.uint8(0),
    ).within(0.05),
    rounded("ms.QLinearWhere", boolean(128, 384), *(ROWS, *UNSIGNED) * 2, *COARSE),
    qdq("Conv", BYTES, FILTERS, step=0.5, pads=[1] * 4),
    qdq("Conv", BYTES, i8(64, 1, 3, 3).constant(), step=0.1, pads=[1] * 4, group=64),
    qdq("Conv", u8(1, 3, 224, 224), i8(32, 3, 3, 3).constant(), step=0.1, strides=[2, 2]),
    qdq("MatMul", u8(4, 128, 64), u8(4, 64, 128), step=0.5),
    qdq("Add", BYTES, BYTES, step=0.05),
    qdq("Mul", BYTES, u8(1, 64, 1, 1), step=0.05),
    qdq("Concat", BYTES, BYTES, axis=1),
    qdq("MaxPool", u8(1, 64, 112, 112), kernel_shape=[3, 3], strides=[2, 2]),
    qdq("Transpose", BYTES, perm=[0, 2, 3, 1]),
    qdq("Softmax", u8(4000, 50), step=1 / 256),
    *(qdq(op, BYTES, step=0.01) for op in ("Sigmoid", "Tanh", "HardSwish")),
    *(
        qdq("Resize", u8(1, 128, 40, 40), None, [1.0, 1.0, 2.0, 2.0], mode=mode)
        for mode in ("nearest", "linear")
    ),
]
