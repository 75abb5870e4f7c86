"""Generated loops over every type and layout, against NumPy."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import ingot
from support import cli, make_model, node, session, steps
from support.kernels import check_build, every_build

FLOATS = [np.dtype(t) for t in ("f2", ml_dtypes.bfloat16, "f4", "f8")]
INTEGERS = [np.dtype(t) for t in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")]
BOOL = np.dtype(bool)
# One for each size of element, and those whose lanes differ from their bits.
MOVED = [np.dtype(t) for t in ("?", "i1", "f2", "i2", "f4", "f8")]
LENGTHS = [1, 7, 16, 45, 301]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def each(dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


def values(dtype, *shape, seed=0):
    """Of all sizes, with the type's extremes among them."""
    random = np.random.default_rng([seed, *shape])
    if dtype == BOOL:
        return random.random(shape) < 0.5
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        x = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        x >>= random.integers(0, limits.bits, shape, dtype)
        special = np.array([limits.min, limits.max, 0, 1], dtype)
    else:
        x = (random.standard_normal(shape) * 2.0 ** random.integers(-26, 66, shape)).astype(dtype)
        special = np.array([np.nan, np.inf, -np.inf, -0.0, 0.5, 2**31, 2**63, -(2**63)], "f8")
    return np.where(random.random(shape) < 0.2, random.choice(special, shape).astype(dtype), x)


def check_all(build, inputs, formulas, all_feeds, constants=None, rtol=0.0, atol=0.0):
    """`formulas` pairs each node, whose one output is returned, with its function in NumPy."""
    nodes = [n for n, _ in formulas]
    model = make_model(nodes, inputs, [n.output[0] for n in nodes], constants)
    cases = [(feeds, [np.asarray(f(**feeds)) for _, f in formulas]) for feeds in all_feeds]
    check_build(model, build, cases, rtol, atol)


def cast(x, to):
    """From float to integer saturates. NaN gives the lowest int32 or int64, and otherwise 0."""
    if x.dtype in FLOATS and to in INTEGERS:
        low, high = np.iinfo(to).min, np.iinfo(to).max
        nan = low if to in ("i4", "i8") else 0
        held = [nan if v != v else int(min(max(v, low), high)) for v in x.astype("f8").tolist()]
        return np.array(held, to)
    return x.astype(to)


@every_build
@each([BOOL, *INTEGERS, *FLOATS])
def test_casts_between_all_types(build, dtype):
    formulas = [
        (
            node("Cast", "x", f"y{i}", to=helper.np_dtype_to_tensor_dtype(to)),
            lambda x, to=to: cast(x, to),
        )
        for i, to in enumerate([BOOL, *INTEGERS, *FLOATS])
        if to != FLOATS[1] or dtype.itemsize <= 2 or dtype == "f4"  # else NumPy rounds twice
    ]
    feeds = [{"x": values(dtype, n)} for n in LENGTHS]
    check_all(build, {"x": (dtype, ["n"])}, formulas, feeds)


def truncated_quotient(a, b):
    pairs = zip(a.tolist(), b.tolist(), strict=True)
    exact = [(abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)) for x, y in pairs]
    return np.array([x % 2**64 for x in exact], "u8").astype(a.dtype)


@every_build
@each(INTEGERS)
def test_integer_arithmetic_wraps(build, dtype):
    binary = {
        "Add": np.add,
        "Sub": np.subtract,
        "Mul": np.multiply,
        "Div": truncated_quotient,
        "Mod": np.mod,
        "Min": np.minimum,
        "Max": np.maximum,
        "Less": np.less,
        "GreaterOrEqual": np.greater_equal,
        "Equal": np.equal,
        "BitwiseXor": np.bitwise_xor,
    }
    formulas = [(node(op, "a b", op), lambda a, b, f=f: f(a, b)) for op, f in binary.items()]
    formulas += [
        (node("Mod", "a b", "rem", fmod=1), lambda a, b: np.fmod(a, b)),
        (node("Abs", "a", "size"), lambda a, b: np.abs(a)),
        (node("BitwiseNot", "a", "not"), lambda a, b: ~a),
        (node("Less", "not Add", "wrapped"), lambda a, b: ~a < a + b),
        (node("Where", "Less a Mul", "chosen"), lambda a, b: np.where(a < b, a, a * b)),
    ]
    if dtype.kind == "u":
        formulas += [
            (node("BitShift", "a b", "left", direction="LEFT"), lambda a, b: a << b),
            (node("BitShift", "a b", "right", direction="RIGHT"), lambda a, b: a >> b),
        ]
    feeds = [{"a": values(dtype, n), "b": values(dtype, n, seed=1)} for n in LENGTHS]
    for feed in feeds:
        feed["b"][feed["b"] == 0] = 3
    check_all(build, dict.fromkeys("ab", (dtype, ["n"])), formulas, feeds)


@every_build
@each([BOOL, *INTEGERS[:2]])
def test_loops_of_nothing_but_bytes(build, dtype):
    binary = {"And": np.logical_and, "Xor": np.logical_xor}
    if dtype != BOOL:
        binary = {"Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Less": np.less}
    formulas = [(node(op, "a b", op), lambda a, b, f=f: f(a, b)) for op, f in binary.items()]
    formulas += [
        (node("Cast", "a", "true", to=onnx.TensorProto.BOOL), lambda a, b: a != 0),
        (node("Cast", "a", "byte", to=onnx.TensorProto.UINT8), lambda a, b: a.astype("u1")),
        (node("Where", "true b a", "chosen"), lambda a, b: np.where(a != 0, b, a)),
        (node("ReduceMax", "a one", "most"), lambda a, b: a.max(1, keepdims=True)),
        (node("ReduceMin", "a one", "least"), lambda a, b: a.min(1, keepdims=True)),
    ]
    if dtype != BOOL:
        formulas += [(node("Abs", "a", "size"), lambda a, b: np.abs(a))]
    feeds = [{"a": values(dtype, 70, n), "b": values(dtype, 70, 1)} for n in (7, 64, 70, 301)]
    feeds[2]["a"] = np.eye(70, dtype=dtype)  # so that each lane decides one row
    check_all(
        build, {"a": (dtype, [70, "n"]), "b": (dtype, [70, 1])}, formulas, feeds, {"one": [1]}
    )


@every_build
def test_doubles_round_once_to_float16(build):
    halves = np.arange(0x7C00, dtype="u2").view("f2").astype("f8")
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    formulas = [(node("Cast", "x", "y", to=onnx.TensorProto.FLOAT16), lambda x: x.astype("f2"))]
    check_all(build, {"x": ("f8", ["n"])}, formulas, [{"x": x}])


@every_build
@each(FLOATS[2:])
def test_remainders_of_floats_are_exact(build, dtype):
    formulas = [(node("Mod", "a b", "y", fmod=1), lambda a, b: np.fmod(a, b))]
    a, b = np.random.default_rng(0).standard_normal((2, 301), dtype)
    near_multiples = np.rint(a * 1e4) * b
    feeds = [{"a": x, "b": b} for x in (a, near_multiples, np.nextafter(near_multiples, 0))]
    feeds += [{"a": values(dtype, 301), "b": values(dtype, 301, seed=1)}]
    check_all(build, dict.fromkeys("ab", (dtype, ["n"])), formulas, feeds)


@every_build
@each(FLOATS)
def test_float_arithmetic_rounds_once(build, dtype):
    binary = {"Add": np.add, "Mul": np.multiply, "Div": np.divide, "Max": np.maximum}
    unary = {"Neg": np.negative, "Floor": np.floor, "Round": np.rint, "Sqrt": np.sqrt}
    formulas = [
        *((node(op, "a b", op), lambda a, b, f=f: f(a, b)) for op, f in binary.items()),
        *((node(op, "a", op), lambda a, b, f=f: f(a)) for op, f in unary.items()),
        (node("Less", "a b", "less"), lambda a, b: a < b),
        (node("Where", "less a b", "chosen"), lambda a, b: np.where(a < b, a, b)),
    ]
    feeds = [{"a": values(dtype, n), "b": values(dtype, n, seed=1)} for n in LENGTHS]
    check_all(build, dict.fromkeys("ab", (dtype, ["n"])), formulas, feeds)


FUNCTIONS = {
    op: getattr(np, op.lower())
    for op in [
        "Exp",
        "Log",
        "Tanh",
        "Sin",
        "Cos",
        "Tan",
        "Asin",
        "Acos",
        "Atan",
        "Sinh",
        "Cosh",
        "Asinh",
        "Acosh",
        "Atanh",
    ]
} | {"Sigmoid": lambda x: 1 / (1 + np.exp(-x))}


@every_build
@each(FLOATS[2:])
def test_elementary_functions(build, dtype):
    formulas = [
        (node(op, "x", op), lambda x, f=f: f(x.astype(np.longdouble)).astype(dtype))
        for op, f in FUNCTIONS.items()
    ]
    feeds = [{"x": values(dtype, 3001)}, {"x": np.linspace(-4, 4, 999, dtype=dtype)}]
    feeds += [{"x": (np.rint(1.1 ** np.arange(280)) * (np.longdouble(np.pi) / 2)).astype(dtype)}]
    limits = np.finfo(dtype)
    check_all(build, {"x": (dtype, ["n"])}, formulas, feeds, rtol=8 * limits.eps, atol=limits.tiny)


@every_build
@each(MOVED)
def test_transposes_and_strides(build, dtype):
    shapes = {"a": (37, 50), "b": (101, 3), "c": (3, 101), "d": (70, 8), "e": (5, 2), "f": (7, 45)}
    inputs = {name: (dtype, shape) for name, shape in shapes.items()}
    formulas = [(node("Transpose", x, x + "t"), lambda x=x, **feeds: feeds[x].T) for x in shapes]
    formulas += [
        (node("Slice", "a one end one two", "odd"), lambda a, **_: a[:, 1::2]),
        (node("Slice", "a end start one back", "reversed"), lambda a, **_: a[:, ::-1]),
    ]
    numbers = {"one": [1], "two": [2], "back": [-1], "end": [99], "start": [-99]}
    feeds = {name: values(dtype, *shape) for name, shape in shapes.items()}
    check_all(build, inputs, formulas, [feeds], numbers)


@every_build
@each(MOVED)
def test_transposes_of_open_sizes(build, dtype):
    formulas = [
        (node("Transpose", "x", name, perm=order), lambda x, order=order: x.transpose(order))
        for name, order in [("planes", (0, 2, 1)), ("runs", (1, 0, 2))]
    ]
    shapes = [(2, 37, n) for n in (0, 1, 2, 3, 4, 5, 17, 70)] + [(40, 3, 3), (19, 33, 4)]
    shapes += [(count, columns, rows) for count, rows, columns in shapes]
    feeds = [{"x": values(dtype, *shape)} for shape in shapes]
    check_all(build, {"x": (dtype, ["l", "m", "n"])}, formulas, feeds)


@every_build
@each(MOVED)
def test_transposes_of_short_runs(build, dtype):
    feeds = {f"x{run}": values(dtype, 20, 37, run) for run in (2, 3, 4, 8)}
    formulas = [
        (node("Transpose", x, x + "t", perm=(1, 0, 2)), lambda x=x, **f: f[x].swapaxes(0, 1))
        for x in feeds
    ]
    formulas += [
        (node("Slice", "x2 one end", "rest"), lambda x2, **_: x2[1:]),
        (node("Transpose", "rest", "y", perm=(1, 0, 2)), lambda x2, **_: x2[1:].swapaxes(0, 1)),
    ]
    check_all(build, feeds, formulas, [feeds], {"one": [1], "end": [99]})


@pytest.mark.parametrize(
    ("dtype", "run"), [*(("u1", run) for run in range(2, 10)), ("f2", 3), ("f2", 4), ("f4", 2)]
)
@every_build
def test_runs_that_may_or_may_not_fill_a_word(build, dtype, run):
    """Each model has one node, since loops that share a kernel do not move words."""
    feeds = {"x": values(np.dtype(dtype), 45, 37, run)}
    for formula in [
        (node("Transpose", "x", "y", perm=(1, 0, 2)), lambda x: x.swapaxes(0, 1)),
        (node("Tile", "x times", "y"), lambda x: np.tile(x, 4)),
    ]:
        check_all(build, feeds, [formula], [feeds], {"times": [1, 1, 4]})


@every_build
@each(MOVED[1::2])
@pytest.mark.parametrize(
    "formula",
    [
        (node("Transpose", "x", "y", perm=(1, 0, 2)), lambda x: x.swapaxes(0, 1)),
        (node("Transpose", "x", "y", perm=(0, 2, 1)), lambda x: x.swapaxes(1, 2)),
        (node("Transpose", "x", "y", perm=(1, 2, 0)), lambda x: x.transpose(1, 2, 0)),
        (node("Slice", "x one end two", "y"), lambda x: x[..., 1:]),
        (node("ArgMax", "x", "y", axis=1, keepdims=0), lambda x: x.argmax(1)),
    ],
    ids=["runs", "planes", "rotated", "slice", "argmax"],
)
def test_last_axis_that_turns_out_short(build, dtype, formula):
    sizes = [
        (a, b, c)
        for a, b in [(1, 1), (1, 50), (45, 1), (45, 5), (3, 70), (300, 33)]
        for c in range(7)
    ]
    feeds = [{"x": values(dtype, *shape)} for shape in sizes]
    numbers = {"one": [1], "two": [2], "end": [99]}
    check_all(build, {"x": (dtype, ["a", "b", "c"])}, [formula], feeds, numbers)


def log_softmax(x):
    shifted = x.astype("f8") - x.max(1, keepdims=True)
    return (shifted - np.log(np.exp(shifted).sum(1, keepdims=True))).astype(x.dtype)


@every_build
@pytest.mark.parametrize(
    ("dtype", "length"), [("f4", "n"), ("f2", "n"), ("f8", "n"), ("f4", 17), ("f4", 47)]
)
@pytest.mark.parametrize(
    "formula",
    [
        (node("ArgMax", "x", "y", axis=1, keepdims=0), lambda x: x.argmax(1)),
        (node("ReduceMax", "x last", "y", keepdims=0), lambda x: x.max(1)),
        (node("LogSoftmax", "x", "y"), log_softmax),
    ],
    ids=lambda formula: formula[0].op_type,
)
def test_rows_that_turn_out_short(build, dtype, length, formula):
    feeds = []
    for n in (1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 47, 48) if length == "n" else [length]:
        for rows in (0, 3, 16, 45, 3001):
            x = np.random.default_rng(n).integers(-8, 8, (rows, n)).astype(dtype)
            x[1::7, n // 2], x[2::9, 0] = np.nan, -np.inf
            feeds.append({"x": x})
    tolerance = 8 * np.finfo(dtype).eps
    inputs = {"x": (dtype, ["rows", length])}
    check_all(build, inputs, [formula], feeds, {"last": [1]}, tolerance, tolerance)


@every_build
@pytest.mark.parametrize(("dtype", "length"), [("f4", 50), ("f4", 197), ("f4", 512), ("f8", 80)])
def test_rows_in_blocks(build, dtype, length):
    """Rows and single numbers pass between the loops, and the last block is not full."""
    nodes = [
        node("Tanh", "x", "t"),
        node("LogSoftmax", "t", "y"),
        node("ReduceMax", "y last", "peak"),
        node("Mul", "peak gain", "z"),
    ]
    inputs = {"x": (dtype, ["a", "b", length]), "gain": (dtype, ["a", 1, 1])}
    cases = []
    for a, b in [(0, 3), (1, 1), (3, 5), (2, 16), (7, 43)]:
        x = np.random.default_rng(b).standard_normal((a, b, length), dtype)
        y = log_softmax(np.tanh(x).reshape(-1, length)).reshape(x.shape)
        gain = x[:, :1, :1].copy()
        cases.append(({"x": x, "gain": gain}, [y, y.max(2, keepdims=True) * gain]))
    check_build(make_model(nodes, inputs, "y z", {"last": [2]}), build, cases)


@every_build
def test_short_rows_pass_values_between_their_loops(build):
    """The exponentials are kept for each row, and one of them is picked by an index."""
    nodes = [
        node("Softmax", "x", "chances"),
        node("ArgMax", "chances", "best", axis=1),
        node("GatherElements", "chances best", "top", axis=1),
        node("Mul", "x weights", "weighted"),
        node("ReduceSum", "weighted last", "score"),
    ]
    inputs = {"x": ("f4", ["rows", "n"]), "weights": ("f4", ["m"])}
    cases = []
    for n in (2, 5, 19, 50):
        x = np.random.default_rng(n).standard_normal((45, n), "f4")
        top = np.exp(log_softmax(x).max(1, keepdims=True))
        cases += [
            ({"x": x, "weights": w}, [top, x @ np.resize(w, (n, 1))]) for w in (x[0], x[0, :1])
        ]
    check_build(make_model(nodes, inputs, "top score", {"last": [1]}), build, cases)


@every_build
def test_open_axes_that_are_broadcast_alike(build):
    pairs = [((7, 7), (1, 1)), ((7, 7), (7, 7)), ((5, 7), (5, 1)), ((5, 7), (1, 7))]
    pairs += [((7, 1), (1, 1)), ((1, 1), (70, 90)), ((7, 1), (1, 7)), ((0, 3), (1, 1))]
    feeds = [{"a": values("f4", 9, *a), "b": values("f4", 9, *b, seed=1)} for a, b in pairs]
    inputs = {"a": ("f4", ["c", "h", "w"]), "b": ("f4", ["c", "i", "j"])}
    check_all(build, inputs, [(node("Sub", "a b", "y"), lambda a, b: a - b)], feeds)


@every_build
@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (37, 50), ("m", "n")], ids=str)
def test_any_byte_but_zero_is_true(build, shape):
    formulas = [
        (node("Xor", "a b", "differ"), lambda a, b, **_: a ^ b),
        (node("Equal", "a b", "same"), lambda a, b, **_: a == b),
        (node("Cast", "a", "numbers", to=onnx.TensorProto.FLOAT), lambda a, **_: a.astype("f4")),
        (node("Transpose", "a", "turned"), lambda a, **_: a.T),
        (node("Gather", "b zero", "column", axis=1), lambda b, **_: b[:, [0]]),
        (node("Identity", "c", "copy"), lambda c, **_: c),
        (node("BitCast", "d", "bytes", to=onnx.TensorProto.UINT8), lambda d, **_: d.astype("u1")),
    ]
    nodes = [n for n, _ in formulas]
    inputs = dict.fromkeys("abcd", (BOOL, shape))
    model = make_model(nodes, inputs, [n.output[0] for n in nodes], {"zero": [0]}, opset=26)
    sizes = (21, 70) if "m" in shape else shape
    raw = {x: np.random.default_rng(ord(x)).choice(np.uint8([0, 1, 2, 255]), sizes) for x in inputs}
    options = {key: value for key, value in build.items() if key != "cc"}
    results = session(model, **options).run(None, {x: raw[x].view(bool) for x in raw})
    for result, (_, formula) in zip(results, formulas, strict=True):
        assert result.tobytes() == formula(**{x: raw[x] != 0 for x in raw}).tobytes()


@every_build
@each(MOVED)
def test_open_sizes_may_be_broadcast(build, dtype):
    inputs = {"c": (BOOL, ["l"]), "a": (dtype, ["m"]), "b": (dtype, ["n"])}
    formulas = [(node("Where", "c a b", "y"), lambda c, a, b: np.where(c, a, b))]
    feeds = [
        {"c": values(BOOL, k), "a": values(dtype, m), "b": values(dtype, n, seed=1)}
        for k, m, n in [(45, 45, 45), (45, 1, 45), (1, 45, 1)]
    ]
    check_all(build, inputs, formulas, feeds)


@every_build
@each([*MOVED[1:], np.dtype("i8")])
def test_gathers_amid_arithmetic(build, dtype):
    nodes = [
        node("GatherElements", "x i", "picked", axis=1),
        node("Cast", "picked", "wide", to=onnx.TensorProto.DOUBLE),
        node("Tanh", "wide", "y"),
    ]
    model = make_model(nodes, {"x": (dtype, [3, 20]), "i": ("i8", [3, "n"])}, "y")
    x, cases = values(dtype, 3, 20), []
    for n in LENGTHS:
        i = np.random.default_rng(n).integers(-20, 20, (3, n))
        cases.append(({"x": x, "i": i}, [np.tanh(np.take_along_axis(x, i, 1).astype("f8"))]))
    check_build(model, build, cases, 1e-14, 0)


@every_build
@each([np.dtype(t) for t in ("u1", "i4", "i8", "f4", "f8")])
def test_reductions_of_rows_of_any_length(build, dtype):
    feeds, formulas = {}, []
    for length in (3, 7, 10, 13, 150):
        x = f"x{length}"
        feeds[x] = np.random.default_rng(length).integers(-99, 99, (53, length)).astype(dtype)
        formulas.append(
            (node("ReduceMax", [x, "last"], x + "max"), lambda x=x, **f: f[x].max(1, keepdims=True))
        )
        if dtype != "u1":
            formulas += [
                (
                    node("ReduceSum", [x, axis], x + axis),
                    lambda x=x, a=a, **f: f[x].sum(a, dtype, keepdims=True),
                )
                for a, axis in enumerate(["first", "last"])
            ]
    check_all(build, feeds, formulas, [feeds], {"first": [0], "last": [1]})


@every_build
@each([np.dtype(t) for t in ("i4", "f4", "f8")])
def test_reductions_down_wide_columns(build, dtype):
    formulas = [
        (node("ReduceSum", "x axes", "sums"), lambda x: x.sum((0, 2), dtype, keepdims=True)),
        (node("ArgMin", "x", "least", axis=2), lambda x: x.argmin(2, keepdims=True)),
    ]
    random = np.random.default_rng(0)
    feeds = [{"x": random.integers(-99, 99, (2, 3, 37, n)).astype(dtype)} for n in LENGTHS]
    check_all(build, {"x": (dtype, [2, 3, 37, "n"])}, formulas, feeds, {"axes": [0, 2]})


@every_build
def test_a_matrix_of_halves_times_a_vector(build):
    random = np.random.default_rng(0)
    feeds = {"a": random.integers(-5, 5, (3, 21, 40)), "b": random.integers(-5, 5, (3, 40, 1))}
    feeds = {name: x.astype("f2") for name, x in feeds.items()}
    check_all(build, feeds, [(node("MatMul", "a b", "y"), lambda a, b: a @ b)], [feeds])


@every_build
@pytest.mark.parametrize("length", [8192, 8300])
def test_the_first_and_last_extremes_of_long_rows(build, length):
    places = [0, 511, 512, length - 513, length - 512, 8191, length - 1]
    pairs = [(i, j, peak) for i in places for j in places for peak in (9, np.nan)]
    x = np.random.default_rng(0).random((len(pairs), length), "f4")
    for row, (i, j, peak) in zip(x, pairs, strict=True):
        row[i], row[j] = 9, peak
    formulas = [
        (node("ArgMax", "x", "first", axis=1, keepdims=0), lambda x: x.argmax(1)),
        (
            node("ArgMax", "x", "last", axis=1, keepdims=0, select_last_index=1),
            lambda x: length - 1 - x[:, ::-1].argmax(1),
        ),
        (node("ArgMin", "x", "least", axis=1, keepdims=0), lambda x: x.argmin(1)),
    ]
    check_all(build, {"x": ("f4", ["n", length])}, formulas, [{"x": x}])


@every_build
@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_of_pixels(build, mode):
    widths = [(2, 3), (4, 1), (0, 0)]
    formulas = [(node("Pad", "x pads", "y", mode=mode), lambda x: np.pad(x, widths, mode))]
    feeds = [{"x": values(INTEGERS[1], 5, n, 3)} for n in LENGTHS]
    constants = {"pads": np.transpose(widths).ravel()}
    check_all(build, {"x": ("u1", [5, "n", 3])}, formulas, feeds, constants)


@every_build
@each(MOVED)
def test_repeats_and_interleaved_stores(build, dtype):
    def resize(name, *scales):
        formula = node("Resize", ["x", "", name + "s"], name)
        return formula, lambda x: x.repeat(scales[0], 1).repeat(scales[1], 2)

    scales = {"a": (2, 2), "b": (1, 3), "c": (4, 4), "d": (3, 9)}
    formulas = [resize(name, *pair) for name, pair in scales.items()]
    formulas += [(node("Transpose", "x", "pixels", perm=[1, 2, 0]), lambda x: x.transpose(1, 2, 0))]
    constants = {name + "s": np.float32([1, *pair]) for name, pair in scales.items()}
    feeds = [{"x": values(dtype, 3, 2, n)} for n in LENGTHS]
    check_all(build, {"x": (dtype, [3, 2, "n"])}, formulas, feeds, constants)


@every_build
@each(MOVED[:5])
def test_gathers_from_near_and_far_in_a_row(build, dtype):
    formulas = [(node("Gather", "x i", "y", axis=1), lambda x, i: x[:, i])]
    feeds = [
        {"x": values(dtype, 11, n), "i": order * np.linspace(0, n - 1, count).astype("i8")}
        for n in (1, 9, 16, 31, 33, 47, 301, 500)
        for count in (5, 141, 160)
        for order in (1, -1)
    ]
    check_all(build, {"x": (dtype, [11, "n"]), "i": ("i8", ["k"])}, formulas, feeds)


@pytest.mark.parametrize("bad", [40, -41, 2**32 + 1, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize("place", [3, 34])
def test_a_bad_index_is_found_in_any_lane(bad, place):
    inputs = {"x": np.zeros(40, "f4"), "i": np.arange(35)}
    inputs["i"][place] = bad
    with pytest.raises(ingot.RunError, match=f"index {bad} "):
        session(make_model([node("Gather", "x i", "y")], inputs, "y")).run(None, inputs)


@every_build
@pytest.mark.parametrize("length", [45, "n"])
def test_padding_that_repeats_elements(build, length):
    widths = {"both": [(2, 1), (3, 5)], "one": [(0, 0), (0, 7)], "long": [(0, 0), (100, 50)]}
    formulas = [
        (node("Pad", ["x", name], name + mode, mode=mode), lambda x, w=w, m=mode: np.pad(x, w, m))
        for mode in ("reflect", "edge", "wrap")
        for name, w in widths.items()
    ]
    constants = {name: np.transpose(w).ravel() for name, w in widths.items()}
    feeds = [{"x": values(FLOATS[2], 3, n)} for n in (LENGTHS if length == "n" else [length])]
    check_all(build, {"x": ("f4", [3, length])}, formulas, feeds, constants)


@each([np.dtype(t) for t in ("i4", "i8", "f4", "f8")])
@pytest.mark.parametrize("shape", [(2100, 3, 1), (2100, 1, 1), (2, 5, 7), (1, 3, 2055)], ids=str)
def test_running_sums_along_any_axis(dtype, shape):
    formulas = [
        (node("CumSum", "x one", "sums"), lambda x: x.cumsum(1, dtype)),
        (
            node("CumSum", "x one", "later", exclusive=1, reverse=1),
            lambda x: x.sum(1, dtype, keepdims=True) - x.cumsum(1, dtype),
        ),
    ]
    feeds = {"x": np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)}
    check_all({"codegen": False}, feeds, formulas, [feeds], {"one": 1})


@each([np.dtype(t) for t in ("u1", "i8", "f4", "f8")])
@pytest.mark.parametrize("stride", [1, 2, 4])
def test_overlapping_blocks_are_added(dtype, stride):
    positions = (38 + 3 - 5) // stride + 1
    x = np.random.default_rng(0).integers(0, 99, (2, 3, 2, 3, 4, positions)).astype(dtype)
    padded = np.zeros((2, 3, 5, 41), dtype)
    for i, j in np.ndindex(2, 3):
        padded[:, :, i : i + 4, 2 * j :: stride][..., :positions] += x[:, :, i, j]
    window = {"strides": [1, stride], "dilations": [1, 2], "pads": [1, 2, 0, 1]}
    formulas = [(node("Col2Im", "x image block", "y", **window), lambda x: padded[..., 1:, 2:40])]
    feeds = {"x": x.reshape(2, 18, -1)}
    check_all({"codegen": False}, feeds, formulas, [feeds], {"image": [4, 38], "block": [2, 3]})


@pytest.mark.parametrize(
    ("nodes", "x", "reason"),
    [
        ([node("Add", "x x", "y")], ("f2", [9000]), ""),
        ([node("Tanh", "x", "y")], ("f8", [9000]), ""),
        ([node("Less", "x x", "t"), node("Not", "t", "y")], ("i8", [9000]), ""),
        ([node("Transpose", "x", "y")], ("u1", [9000, 2]), ""),
        ([node("Transpose", "x", "y")], ("f2", [90, 100]), ""),
        ([node("Softmax", "x", "y")], ("f4", [9000, 40]), ""),
        ([node("Atan", "x", "y")], ("f8", [9000]), "atan of float64"),
        ([node("Transpose", "x", "y")], ("f8", [90, 100]), ""),
        ([node("DepthToSpace", "x", "y", blocksize=5)], ("f8", [1, 25, 100, 100]), "scattered"),
    ],
)
def test_a_scalar_path_is_marked(nodes, x, reason):
    (step,) = steps(make_model(nodes, {"x": x}, "y"))
    assert reason in step["slow_path"] if reason else not step["slow_path"]


def test_the_loops_are_dumped(tmp_path):
    onnx.save(
        make_model([node("Softmax", "x", "y")], {"x": ("f4", ["n", 40])}, "y"), tmp_path / "m"
    )
    cli("compile", "m", "-o", "f", "--dump-ir", "ir", cwd=tmp_path)
    text = (tmp_path / "ir/nests.ir").read_text()
    assert "region of n rows" in text
    assert "nest row i0 < n, reduced i1 < 40" in text
    assert "= reduce max e0" in text


@every_build
def test_parts_of_a_concatenation_whose_sizes_divide_by_chance(build):
    feeds = [{"a": values("f4", n, 13, 50), "b": values("f4", n, 1, 50)} for n in (1, 9)]
    inputs = {"a": ("f4", ["n", 13, "m"]), "b": ("f4", ["n", 1, "m"])}
    joined = (node("Concat", "a b", "y", axis=1), lambda a, b: np.concatenate([a, b], 1))
    check_all(build, inputs, [joined], feeds)


@every_build
@pytest.mark.parametrize("columns", [4, 17])
def test_blocks_of_rows_that_reduce_down_columns(build, columns):
    feeds = [
        {"x": np.random.default_rng(n).standard_normal((n, 7, columns), "f4")} for n in (1, 45)
    ]
    formula = (node("LogSoftmax", "x", "y", axis=1), log_softmax)
    check_all(build, {"x": ("f4", ["n", 7, columns])}, [formula], feeds, rtol=1e-5, atol=1e-6)
