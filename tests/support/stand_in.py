"""Models for the tests of both stand-ins."""

import onnx.parser


def parsed(text):
    imports = '"" : 21, "ai.onnx.ml" : 3, "com.microsoft" : 1'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> graph {text}")


TWO_OUTPUTS = parsed("""(float[n, 3] x, float[1] w) => (float[n, 3] y, float[n, 3] z)
    <float[1] w = {2}> { y = Mul(x, w) z = Neg(x) }""")

# Runs `count` rounds, which can be made to take for ever.
LOOP = parsed("""(int64 count, float[1] x) => (float[1] y) {
    y = Loop<body = body (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go) b = Cos(a)
    }>(count, , x)
}""")

# ONNX Runtime's example of an operator, which copies its input. Ingot has no reason to have it.
FOREIGN = parsed("(float[2, 2] x) => (float[2, 2] y) { y = com.microsoft.SampleOp(x) }")

# One branch takes the two sizes named n to be equal, which only a run of that branch can refute.
TIED_IN_A_BRANCH = parsed("""(bool c, float[n, 3] x, float[n, 3] w) => (float[?, 3] y) {
    y = If<
        then_branch = both () => (float[?, 3] a) { a = Add(x, w) },
        else_branch = one () => (float[?, 3] b) { b = Neg(x) }
    >(c)
}""")
