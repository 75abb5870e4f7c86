"""Graphs of any number of nodes, each large in its own way."""

import numpy as np

from support import make_graph, make_model, node

F32 = np.float32
ROWS = (F32, ["rows", 16])


def blocks(count):
    """A deep network, five nodes to a block."""
    random = np.random.default_rng(1)
    nodes, weights = [], {}
    for i in range(count // 5):
        weights[f"w{i}"] = random.standard_normal((16, 16), F32)
        weights[f"b{i}"] = random.standard_normal(16, F32)
        nodes += [
            node("MatMul", f"v{i} w{i}", f"m{i}"),
            node("Add", f"m{i} b{i}", f"a{i}"),
            node("Tanh", f"a{i}", f"t{i}"),
            node("Add", f"t{i} v{i}", f"r{i}"),
            node("Softmax", f"r{i}", f"v{i + 1}"),
        ]
    return make_model(nodes, {"v0": ROWS}, f"v{count // 5}", weights)


def repeated(count, link, constants=None):
    """`link(i, x, y)` gives the nodes from one tensor to the next."""
    links = count // len(link(0, "x", "y"))
    nodes = [each for i in range(links) for each in link(i, f"v{i}", f"v{i + 1}")]
    return make_model(nodes, {"v0": ROWS}, f"v{links}", constants)


def elementwise(count):
    return repeated(count, lambda i, x, y: [node(["Sin", "Abs"][i % 2], x, y)])


def views(count):
    """Of which no two neighbours merge."""

    def link(_, x, y):
        return [
            node("Reshape", f"{x} cube", f"{x}c"),
            node("Transpose", f"{x}c", f"{x}t", perm=[0, 2, 1]),
            node("Reshape", f"{x}t flat", y),
        ]

    return repeated(count, link, {"cube": [0, 2, 8], "flat": [0, 16]})


def growing_concat(count):
    def link(_, x, y):
        return [node("Concat", f"{x} v0", y, axis=0)]

    return repeated(count, link)


def sizes_from_data(count):
    """Every other node ends a stage."""

    def link(_, x, y):
        return [
            node("ReduceMax", f"{x} one", f"{x}m", keepdims=0),
            node("Cast", f"{x}m", f"{x}b", to=9),
            node("Compress", f"{x} {x}b", y, axis=0),
        ]

    return repeated(count, link, {"one": [1]})


def branches(count):
    def link(_, x, y):
        sides = {
            f"{side}_branch": make_graph([node(op, x, f"{x}{op}")], {}, f"{x}{op}")
            for side, op in [("then", "Sin"), ("else", "Cos")]
        }
        return [
            node("ReduceMax", x, f"{x}m", keepdims=0),
            node("Less", f"{x}m half", f"{x}b"),
            node("If", f"{x}b", y, **sides),
        ]

    return repeated(count * 3 // 5, link, {"half": F32(0.5)})


def fan(count, op="Mul", shape=()):
    nodes = [node(op, f"v0 c{i}", f"p{i}") for i in range(count)]
    constants = {f"c{i}": np.full(shape, i + 2, F32) for i in range(count)}
    return nodes, [f"p{i}" for i in range(count)], constants


def many_outputs(count):
    nodes, names, constants = fan(count)
    return make_model(nodes, {"v0": ROWS}, names, constants)


def wide_concat(count):
    nodes, names, constants = fan(count)
    return make_model([*nodes, node("Concat", names, "y", axis=1)], {"v0": ROWS}, "y", constants)


def wide_sum(count):
    nodes, names, constants = fan(count, "MatMul", (16, 4))
    return make_model([*nodes, node("Sum", names, "y")], {"v0": ROWS}, "y", constants)


FAMILIES = [
    blocks, elementwise, views, growing_concat, sizes_from_data, branches, many_outputs,
    wide_concat, wide_sum,
]  # fmt: skip
