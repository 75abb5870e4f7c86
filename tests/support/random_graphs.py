"""Random ONNX graphs that are valid for several sizes of their symbolic inputs."""

import math
from dataclasses import replace

from onnx import helper

from .graph_builder import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    I64,
    MAX_ELEMENTS,
    ONE,
    SIZES,
    TYPES,
    U8,
    Graph,
    UnfitError,
    broadcast,
    each,
    edited,
    fixed,
    is_fixed,
    product,
    require,
)
from .random_control import counted_axes, edit_in_a_loop, squeeze_and_restore, squeezed_output


def unary(g, x):
    if x.dtype == BOOL:
        return g.node("Not", [x], x)
    require(x.dtype != U8)
    if x.dtype == F32 and g.chance(0.6):
        op = g.pick("Tanh", "Sigmoid", "Erf", "Sin", "HardSigmoid", "Softsign")
        require(x.exact or x.bound < 100)
        return g.node(op, [x], x, bound=1, exact=False)
    if x.dtype == F32 and g.chance(0.4):
        return g.node(g.pick("LeakyRelu", "HardSwish", "Gelu", "Elu"), [x], x, exact=False)
    return g.node(g.pick("Neg", "Abs", "Relu" if x.dtype.kind == "f" else "Sign"), [x], x)


def binary(g, x):
    y = g.partner(x)
    x, y = g.pick((x, y), (x, y), (y, x))
    common = {"shape": broadcast(x.shape, y.shape), "exact": x.exact and y.exact}
    if x.dtype == BOOL:
        return g.node(g.pick("And", "Or", "Xor"), [x, y], x, **common)
    op = g.pick("Add", "Add", "Mul", "Mul", "Min", "Max", "Add" if x.dtype == U8 else "Sub")
    bound = x.bound * y.bound if op == "Mul" else x.bound + y.bound
    return g.node(op, [x, y], x, bound=bound, **common)


def divide(g, x):
    require(x.dtype in (F32, F64, I32, I64))
    shape = [size[0] if is_fixed(size) and g.chance(0.3) else 1 for size in x.shape]
    divisor = g.constant(g.numbers.choice([-4, -3, 1, 2, 3, 7], shape), x.dtype)
    if x.dtype.kind == "f":
        return g.node("Div", [x, divisor], x, exact=False)
    return g.node(g.pick("Div", "Mod"), [x, divisor], x, bound=max(x.bound, 7))


def compare(g, x):
    y = g.partner(x)
    require(x.exact and y.exact and x.dtype in (F32, F64, I32, I64))
    op = g.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
    return g.node(op, [x, y], x, dtype=BOOL, bound=1, shape=broadcast(x.shape, y.shape))


def where(g, x):
    y, condition = g.partner(x), g.partner(x, BOOL)
    shape = broadcast(x.shape, y.shape)
    require(shape is not None and x.dtype != BOOL)
    return g.node(
        "Where",
        [condition, *g.pick((x, y), (y, x))],
        x,
        shape=broadcast(shape, condition.shape),
        bound=max(x.bound, y.bound),
        exact=x.exact and y.exact,
    )


def cast(g, x):
    dtype = g.pick(F32, F32, F32, F64, F16, I32, I64, BOOL)
    require(x.exact or dtype == F32)
    return g.node("Cast", [x], x, {"to": helper.np_dtype_to_tensor_dtype(dtype)}, dtype=dtype)


def transpose(g, x):
    require(x.rank > 1)
    order = g.random.sample(range(x.rank), x.rank)
    return g.node("Transpose", [x], x, {"perm": order}, shape=tuple(x.shape[a] for a in order))


def reshape(g, x):
    runs = []
    for size in x.shape:
        factors = [f for f in range(2, size[0]) if is_fixed(size) and size[0] % f == 0]
        factor = g.pick(*factors) if factors and g.chance(0.4) else None
        for part in [fixed(factor), fixed(size[0] // factor)] if factor else [size]:
            if runs and g.chance(0.35):
                runs[-1].append(part)
            else:
                runs.append([part])
    if g.chance(0.15):
        g.random.shuffle(runs)
    if not runs or g.chance(0.25):
        runs.insert(g.random.randint(0, len(runs)), [ONE])
    return g.reshape(x, runs)


def expand(g, x):
    axis = g.random.randint(0, x.rank)
    if axis == x.rank or x.shape[axis] != ONE:
        shape = (*x.shape[:axis], ONE, *x.shape[axis:])
        x = g.node("Unsqueeze", [x, g.constant([axis])], x, shape=shape)
    shape = edited(x.shape, axis, g.size())
    wanted = [size if a == axis or g.chance(0.5) else ONE for a, size in enumerate(shape)]
    return g.node("Expand", [x, g.shape_from([[size] for size in wanted])], x, shape=shape)


def tile(g, x):
    axis = g.axis(x)
    repeats = [g.pick(2, 3) if a == axis else 1 for a in range(x.rank)]
    shape = edited(x.shape, axis, product([x.shape[axis], fixed(repeats[axis])]))
    return g.node("Tile", [x, g.constant(repeats)], x, shape=shape)


def take_slice(g, x):
    axis = g.axis(x)
    step, middle = g.pick(1, 1, 1, 1, 2, 3, -1, -2), x.shape[axis][0] // 2
    if step > 0:
        start, end = g.pick(0, 0, 1, middle, -2), g.pick(2**63 - 1, 2**63 - 1, -1, middle + 1)
    else:
        start, end = g.pick(-1, middle, 2**62), g.pick(-(2**63), -(2**63), 0)
    length = each(lambda n: len(range(n)[start:end:step]), x.shape[axis])
    require(length[0] > 0 or g.chance(0.05))
    numbers = [start, end, g.spelled(axis, x.rank), step]
    sources = [g.constant([number]) for number in numbers]
    if step > 0 and g.chance(0.08):
        sources[0] = g.input(I64, [ONE], low=start, high=start)
    return g.node("Slice", [x, *sources], x, shape=edited(x.shape, axis, length))


def concat(g, x):
    axis = g.axis(x)
    parts = [x]
    for _ in range(g.pick(1, 1, 2, 3)):
        known = [
            t
            for t in g.tensors
            if t.dtype == x.dtype
            and t.rank == x.rank
            and edited(t.shape, axis) == edited(x.shape, axis)
        ]
        fresh = not known or g.chance(0.3)
        parts.append(
            g.source(x.dtype, edited(x.shape, axis, g.size())) if fresh else g.pick(*known)
        )
    g.random.shuffle(parts)
    return g.node(
        "Concat",
        parts,
        x,
        {"axis": g.spelled(axis, x.rank)},
        shape=edited(x.shape, axis, each(lambda *n: sum(n), *(t.shape[axis] for t in parts))),
        bound=max(t.bound for t in parts),
        exact=all(t.exact for t in parts),
    )


def gather(g, x):
    axis = g.axis(x)
    length = min(x.shape[axis])
    require(length > 0)
    shape = [g.size() for _ in range(g.pick(0, 1, 1, 2))]
    indices = g.source(g.pick(I64, I32), shape, low=-length, high=length - 1)
    attributes = {"axis": g.spelled(axis, x.rank)}
    return g.node("Gather", [x, indices], x, attributes, shape=edited(x.shape, axis, *shape))


def pad(g, x):
    require(x.rank > 0 and x.dtype in (F32, F64, I32, I64) and min(product(x.shape)) > 0)
    mode = g.pick("constant", "constant", "constant", "edge", "reflect")
    first = 2 if x.rank > 2 and g.chance(0.6) else 0
    pads = [g.pick(0, 0, 1, 2) if a >= first else 0 for _ in range(2) for a in range(x.rank)]
    require(mode != "reflect" or all(p < min(s) for p, s in zip(pads, x.shape * 2, strict=True)))
    shape = tuple(
        tuple(n + pads[a] + pads[a + x.rank] for n in size) for a, size in enumerate(x.shape)
    )
    inputs = [x, g.constant(pads), g.constant(g.pick(0, 0, 2), x.dtype)]
    return g.node("Pad", inputs, x, {"mode": mode}, shape=shape, bound=max(x.bound, 2))


def reduce(g, x):
    require(x.dtype in (F32, F64, I32, I64))
    axes = {g.axis(x) for _ in range(g.pick(1, 1, 2, 3))}
    count, keep = product([x.shape[a] for a in axes]), g.pick(1, 1, 0)
    op = g.pick("ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean")
    require(op == "ReduceSum" or min(count) > 0)
    require(op != "ReduceMean" or x.dtype.kind == "f")
    return g.node(
        op,
        [x, g.constant(sorted(axes))],
        x,
        {"keepdims": keep},
        shape=tuple(
            ONE if a in axes else s for a, s in enumerate(x.shape) if keep or a not in axes
        ),
        bound=x.bound * (max(count) if op == "ReduceSum" else 1),
        exact=x.exact and op != "ReduceMean",
    )


def normalise(g, x):
    axis = g.pick(g.axis(x), x.rank - 1)
    require(x.dtype == F32 and min(product(x.shape)) > 0 and (x.exact or x.bound < 100))
    op = g.pick("Softmax", "Softmax", "LayerNormalization", "InstanceNormalization")
    if op == "Softmax":
        return g.node(op, [x], x, {"axis": axis}, bound=1, exact=False)
    require(x.bound < 200 and (op == "LayerNormalization" or x.rank > 2))
    by_layer = op == "LayerNormalization"
    shape = x.shape[axis:] if by_layer else x.shape[1:2]
    attributes = {"epsilon": 0.5} | ({"axis": axis} if by_layer else {})
    inputs = [x, g.source(F32, shape), g.source(F32, shape)]
    return g.node(op, inputs, x, attributes, bound=20, exact=False)


def batch_norm(g, x):
    require(x.dtype == F32 and x.rank > 1 and is_fixed(x.shape[1]) and x.shape[1][0] > 0)
    numbers = [g.constant(g.data(F32, x.shape[1][0], low=low), F32) for low in (-3, -3, -3, 1)]
    return g.node("BatchNormalization", [x, *numbers], x, bound=3 * x.bound + 12, exact=False)


def sum_bound(x, y, terms):
    """What a sum of products of mixed signs stays near. Exactness has room to spare."""
    return x.bound * y.bound * math.sqrt(max(terms)) / 2 + 3


def matmul(g, x):
    require(x.dtype in (F32, F64) and x.rank > 0 and min(x.shape[-1]) > 0)
    depth = x.shape[-1]
    known = [t for t in g.tensors if t.dtype == x.dtype and t.rank > 1 and t.shape[-2] == depth]
    if known and g.chance(0.4):
        y = g.pick(*known)
    else:
        batch = [g.pick(size, size, ONE) for size in x.shape[:-2]] if g.chance(0.25) else []
        y = g.source(x.dtype, [*batch, depth, g.size(0.1)])
    batch = broadcast(x.shape[:-2], y.shape[:-2])
    require(batch is not None)
    shape = (*batch, *x.shape[-2:-1], y.shape[-1])
    require(min(product(shape)) > 0 or y.rank == 2)
    bound = sum_bound(x, y, depth)
    return g.node("MatMul", [x, y], x, shape=shape, bound=bound, exact=x.exact and y.exact)


def window(g, x, dilated):
    """Attributes for sliding over `x`, and the number of positions on each axis."""
    require(x.dtype == F32 and 3 <= x.rank <= 5 and min(product(x.shape[1:])) > 0)
    rank = x.rank - 2
    taps = g.pick([1] * rank, [3] * rank, [3] * rank, [g.pick(1, 2, 3, 5) for _ in range(rank)])
    strides = [g.pick(1, 1, 1, 2, 3) for _ in taps] if g.chance(0.4) else [1] * rank
    dilations = [g.pick(1, 1, 1, 1, 2) if dilated else 1 for _ in taps]
    pads = [g.pick(t // 2, t // 2, g.random.randrange(t)) for t in taps * 2]
    positions = []
    for a, size in enumerate(x.shape[2:]):
        spare = pads[a] + pads[a + rank] - (taps[a] - 1) * dilations[a] - 1
        require(min(size) + spare >= 0)
        positions.append(tuple((n + spare) // strides[a] + 1 for n in size))
    attributes = {"kernel_shape": taps, "strides": strides, "pads": pads, "dilations": dilations}
    return attributes, positions


def conv(g, x):
    attributes, positions = window(g, x, dilated=True)
    require(is_fixed(x.shape[1]))
    channels = x.shape[1][0]
    groups = g.pick(
        1, 1, channels, g.pick(*(n for n in range(1, channels + 1) if channels % n == 0))
    )
    features = fixed(groups * (g.pick(*SIZES) if groups == 1 else g.pick(1, 1, 2, 3)))
    weights = g.source(
        F32, [features, fixed(channels // groups), *map(fixed, attributes["kernel_shape"])]
    )
    return g.node(
        "Conv",
        [x, weights, *([g.source(F32, [features])] if g.chance(0.6) else [])],
        x,
        attributes | {"group": groups},
        shape=(x.shape[0], features, *positions),
        bound=sum_bound(x, weights, product(weights.shape[1:])),
        exact=False,  # Winograd's transforms round
    )


def pool(g, x):
    attributes, positions = window(g, x, dilated=False)
    shape = (*x.shape[:2], *positions)
    if g.chance(0.5):
        return g.node("MaxPool", [x], x, attributes, shape=shape)
    attributes["count_include_pad"] = g.pick(0, 1)
    return g.node("AveragePool", [x], x, attributes, shape=shape, exact=False)


def transposed_conv(g, x):
    require(x.dtype == F32 and x.rank in (3, 4) and is_fixed(x.shape[1]))
    require(min(product(x.shape)) > 0)
    channels = x.shape[1][0]
    groups, features = g.pick(1, 1, channels), g.pick(1, 3, 16)
    taps, strides = ([g.pick(1, 2, 2, 3, 4) for _ in x.shape[2:]] for _ in range(2))
    pads = [g.random.randint(0, (t - 1) // 2) for t in taps * 2]
    sizes = [
        tuple((n - 1) * strides[a] + taps[a] - pads[a] - pads[a + len(taps)] for n in size)
        for a, size in enumerate(x.shape[2:])
    ]
    weights = g.source(F32, [x.shape[1], fixed(features), *map(fixed, taps)])
    return g.node(
        "ConvTranspose",
        [x, weights, g.source(F32, [fixed(features * groups)])],
        x,
        {"strides": strides, "pads": pads, "group": groups},
        shape=(x.shape[0], fixed(features * groups), *sizes),
        bound=sum_bound(x, weights, product([x.shape[1], *weights.shape[2:]])),
        exact=False,
    )


def along_an_axis(g, x):
    """Operators whose kernels take a tensor as lanes."""
    axis = g.axis(x)
    require(x.exact and x.dtype in (F32, F64, I32, I64) and min(product(x.shape)) > 0)
    op, length = g.pick("CumSum", "ArgMax", "ArgMin", "TopK"), x.shape[axis]
    if op == "CumSum":
        flags = {"exclusive": g.pick(0, 1), "reverse": g.pick(0, 1)}
        return g.node(op, [x, g.constant(axis)], x, flags, bound=x.bound * max(length))
    if op == "TopK":
        k = g.random.randint(1, min(length))
        attributes = {"axis": axis, "largest": g.pick(0, 1)}
        y = g.node(op, [x, g.constant([k])], x, attributes, shape=edited(x.shape, axis, fixed(k)))
        g.nodes[-1].output.append(g.name())
        return y
    attributes = {"axis": axis, "select_last_index": g.pick(0, 1)}
    shape = edited(x.shape, axis, ONE)
    return g.node(op, [x], x, attributes, dtype=I64, shape=shape, bound=max(length))


def by_element(g, x):
    axis = g.axis(x)
    require(x.dtype in (F32, I32, I64) and min(product(x.shape)) > 0)
    length, shape = min(x.shape[axis]), edited(x.shape, axis, fixed(g.pick(1, 2, 5)))
    indices = g.source(I64, shape, low=-length, high=length - 1)
    if g.chance(0.5):
        return g.node("GatherElements", [x, indices], x, {"axis": axis}, shape=shape)
    attributes = {"axis": axis, "reduction": g.pick("none", "add", "max")}
    inputs = [x, indices, g.source(x.dtype, shape)]
    return g.node("ScatterElements", inputs, x, attributes, bound=x.bound + 15)


def compress(g, x):
    """Gives a size that is known only while running."""
    axis = g.axis(x)
    flags = g.input(BOOL, [x.shape[axis]])
    kept = tuple(int(feed[flags.name].sum()) for feed in g.feeds)
    return g.node("Compress", [x, flags], x, {"axis": axis}, shape=edited(x.shape, axis, kept))


def triangle(g, x):
    require(x.rank > 1 and x.dtype in (F32, F64, I64))
    return g.node("Trilu", [x, g.source(I64, [])], x, {"upper": g.pick(0, 1)})


def upsample(g, x):
    require(x.dtype == F32 and x.rank == 4 and min(product(x.shape)) > 0)
    mode = g.pick("nearest", "linear")
    shape = (*x.shape[:2], *(product([size, fixed(2)]) for size in x.shape[2:]))
    inputs = [x, "", g.constant([1, 1, 2, 2], F32)]
    return g.node(
        "Resize", inputs, x, {"mode": mode}, shape=shape, exact=x.exact and mode == "nearest"
    )


def attend(g, x):
    require(x.dtype == F32 and x.rank > 1 and min(product(x.shape)) > 0 and x.bound <= 10)
    require(is_fixed(x.shape[-1]) and x.shape[-1][0] <= 24)
    q, k, v = (g.raw("MatMul", x, g.source(F32, x.shape[-1:] * 2, low=-1, high=1)) for _ in "qkv")
    turned = g.raw("Transpose", k, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = g.raw("Div", g.raw("MatMul", q, turned), g.constant(50, F32))
    like = g.node("Identity", [scores], x, shape=edited(x.shape, x.rank - 1, x.shape[-2]), bound=20)
    if g.chance(0.5):
        like = g.pick(binary, where)(g, like)
        require(like.shape == edited(x.shape, x.rank - 1, x.shape[-2]) and like.bound < 100)
    return g.node("MatMul", [g.raw("Softmax", like), v], x, bound=5 * x.bound, exact=False)


def positions_along(g, x):
    """Adds each element's position on one axis, as position embeddings and masks do."""
    axis = g.axis(x)
    require(x.dtype in (F32, I32, I64))
    count = g.raw("Squeeze", g.size_of(x.shape[axis]))
    line = g.raw("Range", g.constant(0), count, g.constant(1))
    line = g.raw("Cast", line, to=helper.np_dtype_to_tensor_dtype(x.dtype))
    if axis < x.rank - 1:
        line = g.raw("Unsqueeze", line, g.constant(range(1, x.rank - axis)))
    return g.node("Add", [x, line], x, bound=x.bound + max(x.shape[axis]))


def body_from(g, x, inputs=(), leading=()):
    """A subgraph that takes `x` through a few operators and keeps its type and shape."""
    outer_nodes, outer_tensors = g.nodes, g.tensors
    g.nodes, g.tensors = list(leading), [*outer_tensors, x]
    try:
        y = g.node("Identity", [x], x)
        for _ in range(g.pick(1, 2, 3)):
            y = g.pick(unary, binary, where, divide)(g, y)
        require(y.shape == x.shape)
        outputs = [*(node.output[0] for node in leading), y.name]
        untyped = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(g.nodes, g.name(), inputs, untyped), y
    finally:
        g.nodes, g.tensors = outer_nodes, outer_tensors


def branch(g, x):
    (then_body, a), (else_body, b) = body_from(g, x), body_from(g, x)
    attributes = {"then_branch": then_body, "else_branch": else_body}
    bound = max(a.bound, b.bound)
    return g.node("If", [g.input(BOOL, [])], x, attributes, bound=bound, exact=a.exact and b.exact)


def loop(g, x):
    require(x.exact and x.bound <= 20 and x.dtype in (F32, I64))
    grows = x.rank > 0 and g.chance(0.4)
    carried, count, going = replace(x, name=g.name()), g.name(), g.name()
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
        for name, dtype, shape in [
            (count, I64, []),
            (going, BOOL, []),
            (carried.name, x.dtype, None),
        ]
    ]
    leading = [helper.make_node("Identity", [going], [g.name()])]
    body, y = body_from(g, x if grows else carried, inputs, leading)
    trips, shape = g.input(I64, [], low=0, high=2), x.shape
    if grows:
        axis, body.output[-1].name = g.pick(0, g.axis(x)), g.name()
        joined = [carried.name, y.name]
        body.node.append(helper.make_node("Concat", joined, [body.output[-1].name], axis=axis))
        copies = tuple(1 + int(feed[trips.name]) for feed in g.feeds)
        shape = edited(shape, axis, product([shape[axis], copies]))
    sources = [trips, g.constant(True, BOOL), x]
    bound = max(x.bound, y.bound) ** 2
    return g.node("Loop", sources, y, {"body": body}, shape=shape, bound=bound)


OPERATORS = {
    unary: 8, binary: 16, divide: 2, compare: 2, where: 3, cast: 2,
    transpose: 8, reshape: 8, expand: 2, tile: 1, take_slice: 6, concat: 5, gather: 4, pad: 4,
    reduce: 7, normalise: 4, batch_norm: 3, matmul: 8, conv: 14, pool: 6, upsample: 2,
    attend: 3, positions_along: 1, branch: 1, loop: 2,
    transposed_conv: 4, along_an_axis: 4, by_element: 3, compress: 2, triangle: 1,
    edit_in_a_loop: 10, squeeze_and_restore: 3, counted_axes: 2,
}  # fmt: skip


# What the rewrites look for, and would rarely meet by chance. None is any operator.
MOTIFS = [
    (pad, conv, batch_norm, None, conv),
    (conv, None, None, conv),
    (conv, reshape, None, reshape, conv),
    (conv, reshape, transpose, reshape, conv),
    (conv, unary, conv, unary, conv, binary),
    (matmul, binary, divide, binary),
    (matmul, binary, normalise, reshape, take_slice),
    (attend, matmul, binary, gather),
    (edit_in_a_loop, None),
    (transpose, reshape, normalise, reshape, transpose),
]


def random_graph(random, prefix):
    """Every name in it starts with `prefix`, so that graphs can share a model."""
    g = Graph(random, prefix)
    planned = list(g.pick(*MOTIFS)) if g.chance(0.35) else []
    while not g.tensors:
        rank = g.pick(3, 4, 4) if planned else g.pick(0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5)
        shape = [g.size(0.1 if planned else 0.25) for _ in range(rank)]
        if max(product(shape)) <= MAX_ELEMENTS // 3:
            g.tensors.append(g.input(F32 if planned else g.pick(*TYPES), shape))
    wanted = random.randint(len(planned) + 2, 14)
    while len(g.tensors) < wanted:
        x = g.tensors[-1] if planned or g.chance(0.75) else g.pick(*g.tensors)
        (operator,) = random.choices(list(OPERATORS), list(OPERATORS.values()))
        operator = (planned.pop(0) if planned else None) or operator
        lists = (g.nodes, g.initializers, g.inputs)
        lengths = list(map(len, lists))
        try:
            g.tensors.append(operator(g, x))
        except UnfitError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
    read = {name for node in g.nodes for name in node.input}
    g.outputs = [t for t in g.tensors[1:] if t.name not in read or g.chance(0.08)]
    if g.chance(0.15):
        g.tensors.append(squeezed_output(g, g.pick(*g.tensors)))
        g.outputs.append(g.tensors[-1])
    return g
