"""An output depends only on its own inputs: a NaN, an infinity or a no-data value in one element
changes no other output, although a kernel or a rewrite might multiply it by 0.

ONNX Runtime says which outputs depend on an element: those that change with finite values of it.
"""

import numpy as np
import pytest

from support import check, make_model, node, reference_session, session

F = np.float32
POISONS = [np.nan, np.inf, -np.inf, np.finfo(F).min]
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, F)


def layer(op, shape, *constants, **attributes):
    """The input's shape, nodes that give "y", and their constants; None omits one."""
    stored = {f"c{i}": c for i, c in enumerate(constants) if c is not None}
    names = ["" if c is None else f"c{i}" for i, c in enumerate(constants)]
    return shape, [node(op, ["x", *names], "y", **attributes)], stored


def padded(op, *constants, **attributes):
    shape, nodes, stored = layer(op, (1, 4, 6, 7), *constants, **attributes)
    nodes[0].input[0] = "padded"
    pads = np.array([0, 0, 1, 2, 0, 0, 2, 1])
    return shape, [node("Pad", "x pads", "padded"), *nodes], stored | {"pads": pads}


def attention(op, length, **attributes):
    """Queries, keys and values are three parts of the input. The first token is left out, since
    the weight of its one key is 1 for all finite inputs."""
    nodes = [
        node("Split", "x", "q k v", num_outputs=3),
        node(op, "q k v", "all", **attributes),
        node("Slice", "all one end one", "y"),
    ]
    return (3, length, 16), nodes, {"one": np.array([1]), "end": np.array([length])}


def grouped_attention(length, **attributes):
    shape, nodes, stored = attention(
        "GroupQueryAttention",
        length,
        domain="com.microsoft",
        num_heads=2,
        kv_num_heads=2,
        **attributes,
    )
    nodes[1].input.extend(["", "", "last", "total"])
    nodes[1].output.extend(["keys", "values"])
    return shape, nodes, stored | {"last": np.int32([length - 1]), "total": np.int32(length)}


def siblings():
    nodes = [node("MatMul", f"x w{i}", f"p{i}") for i in range(2)]
    nodes += [node("Transpose", "p1", "t"), node("MatMul", "p0 t", "y")]
    return (7, 9), nodes, {"w0": normal(9, 5), "w1": normal(9, 5)}


def resize(scale, mode, **attributes):
    scales = F([1, 1, scale, scale])
    return layer("Resize", (1, 2, 9, 9), None, scales, mode=mode, **attributes)


def recurrent(op, gates, **attributes):
    weights = normal(1, gates * 5, 3) / 4, normal(1, gates * 5, 5) / 4
    return layer(
        op, (3, 5, 3), *weights, None, np.int32([3, 1, 2, 3, 2]), hidden_size=5, **attributes
    )


IMAGE, SAME = (2, 4, 6, 7), {"pads": [1] * 4}
CORNERS = {"coordinate_transformation_mode": "align_corners"}
WHOLE_PIXELS = rng.integers(-3, 4, (1, 6, 6, 2)).astype(F) / 2
FAMILIES = {
    "transposed": [
        layer("ConvTranspose", IMAGE, normal(4, 3, 3, 3), strides=[2, 2]),
        layer("ConvTranspose", IMAGE, normal(4, 9, 3, 5), strides=[2, 3], **SAME),
        layer("ConvTranspose", IMAGE, normal(4, 9, 2, 1), strides=[2, 3], dilations=[4, 1]),
        layer("ConvTranspose", (1, 4, 9), normal(4, 1, 4), strides=[3], dilations=[2], group=4),
    ],
    "convolutions": [
        layer("Conv", IMAGE, normal(5, 4, 2, 2), strides=[3, 3], **SAME),
        layer("Conv", IMAGE, normal(20, 4, 2, 3), dilations=[2, 2], **SAME),
        layer("Conv", IMAGE, normal(6, 2, 3, 3), group=2, **SAME),
        layer("Conv", IMAGE, normal(12, 1, 3, 3), group=4, strides=[1, 2]),
        layer("Conv", (1, 24, 4, 5), normal(24, 4, 3, 3), group=6, **SAME),
        layer("Conv", (2, 19, 4, 5), normal(2, 19, 3, 2), **SAME),
        padded("Conv", normal(3, 4, 2, 4)),
    ],
    "pools": [
        layer("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[3, 3], **SAME),
        layer("MaxPool", (2, 2, 60), kernel_shape=[11], dilations=[2], pads=[5, 5]),
        layer("AveragePool", (2, 2, 4, 20), kernel_shape=[2, 3], strides=[1, 2], **SAME),
        layer("AveragePool", (1, 2, 90), kernel_shape=[21], strides=[30]),
        padded("AveragePool", kernel_shape=[3, 3]),
        layer("LRN", (1, 9, 2, 3), size=3, alpha=0.5),
    ],
    "sampling": [
        resize(2, "linear"),
        resize(2, "linear", coordinate_transformation_mode="asymmetric"),
        resize(1.9, "cubic", **CORNERS),
        resize(0.75, "linear", antialias=1),
        resize(0.4, "cubic", antialias=1, exclude_outside=1),
        layer("GridSample", (1, 2, 5, 5), WHOLE_PIXELS, align_corners=1),
        layer("GridSample", (1, 2, 5, 5), WHOLE_PIXELS, align_corners=1, padding_mode="border"),
    ],
    "moves": [
        layer("Col2Im", (1, 8, 9), np.array([6, 6]), np.array([2, 2]), strides=[2, 2]),
        layer("Trilu", (2, 6, 6)),
        layer("CumSum", (5, 19), np.array(1), exclusive=1),
        layer("Einsum", (2, 6, 6), equation="bii->bi"),
    ],
    "products": [layer("MatMul", (2, 5, 19), normal(19, 7)), siblings()],
    "attention": [
        attention("Attention", 3, q_num_heads=2, kv_num_heads=2, is_causal=1),
        attention("Attention", 70, q_num_heads=2, kv_num_heads=2, is_causal=1),
        attention("MultiHeadAttention", 20, domain="com.microsoft", num_heads=2, unidirectional=1),
        grouped_attention(40, local_window_size=5),
    ],
    "recurrent": [recurrent("LSTM", 4), recurrent("GRU", 3, direction="reverse")],
}


def joined(layers):
    """One model, and so one compilation, in which layer i takes x_i to y_i."""
    nodes, inputs, constants = [], {}, {}
    for i, (shape, own_nodes, stored) in enumerate(layers):
        inputs[f"x_{i}"] = normal(*shape)
        constants |= {f"{name}_{i}": c for name, c in stored.items()}
        for n in own_nodes:
            renamed = ([name and f"{name}_{i}" for name in names] for names in (n.input, n.output))
            nodes.append(node(n.op_type, *renamed, domain=n.domain))
            nodes[-1].attribute.extend(n.attribute)
    outputs = [f"y_{i}" for i in range(len(layers))]
    return make_model(nodes, inputs, outputs, constants, 23, {"com.microsoft": 1}), inputs


def with_value(feeds, places, value):
    changed = {name: x.copy() for name, x in feeds.items()}
    for x, place in zip(changed.values(), places, strict=True):
        x.flat[place] = value
    return changed


@pytest.mark.parametrize("codegen", [False, True], ids=["built-in", "generated"])
@pytest.mark.parametrize("family", FAMILIES)
def test_poison_reaches_only_what_depends_on_it(family, codegen):
    model, feeds = joined(FAMILIES[family])
    oracle, compiled = reference_session(model), session(model, codegen)
    clean, draws = oracle.run(None, feeds), np.random.default_rng(1)
    for trial in range(60):
        places = [draws.integers(x.size) for x in feeds.values()]
        moved = [oracle.run(None, with_value(feeds, places, value)) for value in (-3e4, 7, 3e4)]
        poison = POISONS[trial % len(POISONS)]
        for i, y in enumerate(compiled.run(None, with_value(feeds, places, poison))):
            apart = np.all([outputs[i] == clean[i] for outputs in moved], axis=0)
            context = f"layer {i}, {poison} at {places[i]}"
            assert apart.any(), context
            np.testing.assert_allclose(y[apart], clean[i][apart], 1e-4, 1e-4, err_msg=context)


@pytest.mark.parametrize("fed", [False, True], ids=["stored", "fed"])
def test_a_poisoned_weight_reaches_only_the_outputs_of_its_tap(fed):
    layers = [
        (IMAGE, (4, 3, 3, 3), {"strides": [2, 2]}),
        (IMAGE, (4, 16, 2, 2), {"strides": [2, 2], "output_padding": [1, 1]}),
        (IMAGE, (4, 5, 3, 4), {"strides": [1, 3], "pads": [2, 0, 1, 5], "group": 2}),
        ((1, 4, 9), (4, 1, 4), {"strides": [3], "dilations": [2], "group": 4}),
    ]
    nodes, feeds, constants = [], {}, {}
    for i, (shape, weights_shape, attributes) in enumerate(layers):
        weights = normal(*weights_shape)
        weights.flat[[0, -1]] = np.inf, np.nan
        (feeds if fed else constants)[f"w{i}"] = weights
        feeds[f"x{i}"] = normal(*shape)
        constants[f"b{i}"] = normal(weights_shape[1] * attributes.get("group", 1))
        nodes.append(node("ConvTranspose", f"x{i} w{i} b{i}", f"y{i}", **attributes))
    check(make_model(nodes, feeds, [n.output[0] for n in nodes], constants), feeds)
