"""The probes, a table to a family."""

from bench.operators.families import (
    attention,
    classical,
    control,
    elementwise,
    idioms,
    images,
    indexing,
    movement,
    networks,
    products,
    quantised,
    reductions,
    signals,
    strings,
    trees,
)

FAMILIES = {
    module.__name__.rpartition(".")[2]: module.PROBES
    for module in (
        *(elementwise, reductions, movement, indexing, images, products, quantised),
        *(networks, attention, signals, classical, trees, strings, control, idioms),
    )
}

_NO_WORK = "Constant Optional OptionalGetElement OptionalHasElement Shape Size"
_NO_PEER = """CausalConvWithState DequantizePacked Expm1 GeGLU GroupedMatMul LinearAttention Log1p
    LogCumSumExp Pack SwiGLU Unpack com.microsoft.SimplifiedLayerNormalization"""
_MAPS = "ai.onnx.ml.CastMap ai.onnx.ml.DictVectorizer"
# Why an operator has no probe.
EXEMPT = {
    "their time does not depend on a tensor's size": _NO_WORK.split(),
    "ONNX Runtime lacks them": _NO_PEER.split(),
    "ONNX Runtime needs its caches bound in place": ["com.microsoft.SparseAttention"],
    "they take a map, whose conversion from Python is all their time": _MAPS.split(),
}
