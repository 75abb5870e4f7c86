from onnx import TensorProto

from bench.operators.inputs import boolean, f16, f32, f64, i8, i16, i32, i64, u8, u32
from bench.operators.probe import graph, single

N = 200_003
ANYWHERE = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
    IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
    Softsign Tan Tanh ThresholdedRelu ms.FastGelu ms.Gelu ms.QuickGelu ms.ScaledSiLU"""
BELOW_ONE = "Acos Asin Atanh Log Sqrt"
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul PRelu Sub Sum"
BROADCASTS = [
    ((1, 64, 56, 56), (64, 1, 1)),
    ((70_000, 3), (3,)),
    ((70_000, 3), (70_000, 1)),
    ((500, 1), (1, 501)),
    ((300, 1, 2), (1, 300, 2)),
    ((8, 512, 7, 7), (8, 512, 1, 1)),
]
CASTS = [
    *((f32, to) for to in ("FLOAT16", "DOUBLE", "INT32", "INT64", "BOOL")),
    *((f16, "FLOAT"), (f64, "FLOAT"), (f64, "FLOAT16"), (i64, "FLOAT"), (i64, "INT32")),
    *((u8, "FLOAT"), (boolean, "FLOAT"), (boolean, "INT64"), (i32, "INT8"), (i64, "BOOL")),
]

PROBES = [
    *(single(op, f32(N)) for op in ANYWHERE.split()),
    *(single(op, f32(N).within(0.01, 0.99)) for op in BELOW_ONE.split()),
    single("Acosh", f32(N).within(1, 9)),
    single("Swish", f32(N), opset=24),
    *(single(op, f32(N), opset=9, alpha=2.0, beta=0.5) for op in ("Affine", "ScaledTanh")),
    single("ParametricSoftplus", f32(N), opset=9, alpha=2.0, beta=0.5),
    single("Scale", f32(N), opset=9, scale=2.0),
    single("ImageScaler", f32(1, 3, 224, 224), opset=9, scale=2.0, bias=[1.0, 2.0, 3.0]),
    *(single(op, f64(N)) for op in ("Exp", "Floor", "Sigmoid", "Sin", "Tanh")),
    *(single(op, f64(N).within(0.1, 9)) for op in ("Log", "Sqrt")),
    *(single(op, f16(N)) for op in ("Gelu", "Relu", "Sigmoid", "IsNaN")),
    *(single(op, kind(5 * N)) for op, kind in [("Abs", i8), ("Relu", i8), ("Neg", i32)]),
    single("Sign", i64(N)),
    single("Exp", f32(N).within(-110, -80).called("tiny")).within(1e-3),
    *(single(op, f32(N), f32(N)) for op in BINARY.split()),
    *(single("Add", f32(*a), f32(*b)) for a, b in BROADCASTS),
    *(single("Mul", f32(*a).open(), f32(*b).open()) for a, b in BROADCASTS),
    *(single("Add", kind(N), kind(N)) for kind in (f16, f64, i32, i64)),
    *(single(op, u8(5 * N), u8(5 * N)) for op in ("Add", "Max", "Greater", "BitwiseAnd")),
    *(single("Mul", kind(N), kind(N)) for kind in (i16, i64)),
    *(single("Equal", kind(N), kind(1)) for kind in (i32, i64)),
    single("Sum", *[f32(N)] * 8),
    *(
        single(op, kind(N), kind(N).within(1, 50))
        for op in ("Div", "Mod")
        for kind in (i32, i64, u8)
    ),
    *(single(op, i64(N), [7]) for op in ("Div", "Mod")),
    single("Mod", f32(N), f32(N).within(0.1, 2), fmod=1),
    *(single("Pow", f32(N).within(0.1, 9), power) for power in (2.0, 3.0, 0.5, 2.4)),
    *(single("Pow", kind(N).within(0.1, 9), kind(N)) for kind in (f32, f64)),
    single("Pow", i64(N), [2]),
    single("Pow", i32(N).within(0, 9), i32(N).within(0, 5)),
    single("Clip", f32(N), 0.0, 6.0),
    single("Clip", i8(5 * N), i8().within(-9, 0), i8().within(1, 9)),
    *(single(op, boolean(5 * N), boolean(5 * N)) for op in ("And", "Or", "Xor")),
    single("And", boolean(8, 1, 384), boolean(8, 384, 1)),
    single("Not", boolean(5 * N)),
    *(single(op, i32(N), i32(N)) for op in ("BitwiseOr", "BitwiseXor")),
    single("BitwiseNot", i64(N)),
    single("BitShift", u32(N), u32(N).within(0, 32), direction="LEFT"),
    single("BitShift", u8(5 * N), u8().within(4, 5).constant(), direction="RIGHT"),
    *(single("Where", boolean(N), kind(N), kind(N)) for kind in (f32, i64, u8)),
    single("Where", boolean(1, 1, 128, 128), f32(1, 12, 128, 128), -1e4),
    *(single("Cast", kind(N), to=getattr(TensorProto, to)) for kind, to in CASTS),
    single("Cast", f32(N).within(0, 255), to=TensorProto.UINT8),
    single("CastLike", f32(N), f64(1)),
    single("BitCast", f32(N), opset=26, to=TensorProto.INT32),
    *(
        graph(f"through {name}", f"t = Cast<to={to}>(x) y = Cast<to=1>(t)", x=f32(N))
        for name, to in [("bfloat16", TensorProto.BFLOAT16), ("float8", TensorProto.FLOAT8E4M3FN)]
    ),
    single("ms.BiasGelu", f32(128, 1536), f32(1536).constant()),
    single("ms.GatedAdd", f32(1, 256, 768), f32(1, 256, 768), f32(1, 256, 1)),
    single("ms.LinearAttentionGate", f32(1, 2048, 32), f32(32), f32(32)),
    single("Dropout", f32(N)),
    single("Dropout", f32(N), 0.5, boolean().within(1, 2).constant()).random(),
    single("Bernoulli", f32(N).within(0, 1)).random(),
    single("Multinomial", f32(16, 5000), sample_size=4).random(),
    *(single(op, shape=[N]).random() for op in ("RandomNormal", "RandomUniform")),
    *(single(op, f32(N)).random() for op in ("RandomNormalLike", "RandomUniformLike")),
    single("Mod", f64(N), f64(N), fmod=1),
    *(single("Cos", kind(N).within(-1e7, 1e7).called("large")) for kind in (f32, f64)),
]
