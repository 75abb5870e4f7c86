"""--skip-padding: the model's own answers at real tokens, zeros at padding, or a refusal."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import ingot
from support import (
    assert_close,
    cli,
    make_graph,
    make_model,
    node,
    reference_session,
    session,
    steps,
)

f32, i64 = np.float32, np.int64
WIDTH, HEADS, WORDS = 32, 2, 50
LOWEST = np.finfo(f32).min


class Encoder:
    """Writes a small encoder. Its nodes are named by their results."""

    def __init__(self, shape=("batch", "length"), mask_type=i64):
        self.rng = np.random.default_rng(0)
        self.nodes, self.constants = [], {}
        self.inputs = {"ids": (i64, shape), "mask": (mask_type, shape)}

    def __call__(self, op, *inputs, name=None, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = name or f"t{len(self.nodes)}"
        self.nodes.append(node(op, names, [name], name=name, **attributes))
        return name

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = f32(value) if isinstance(value, float) else np.asarray(value)
        return name

    def weights(self, *shape):
        return (self.rng.standard_normal(shape) / np.sqrt(shape[0])).astype(f32)

    def model(self, *outputs):
        domains = {"com.microsoft": 1}
        return make_model(self.nodes, self.inputs, outputs, self.constants, 23, domains)

    def positions(self):
        return self("Range", 0, self("Gather", self("Shape", "ids"), 1), 1)

    def embed(self, positions=None):
        words = self("Gather", self.weights(WORDS, WIDTH) * 7, "ids")
        places = self("Gather", self.weights(80, WIDTH) * 7, positions or self.positions())
        return self("Add", words, places)

    def dense(self, x, width=WIDTH):
        return self("Add", self("MatMul", x, self.weights(WIDTH, width)), self.weights(width))

    def floats(self, *axes):
        return self("Cast", self("Unsqueeze", "mask", axes), to=TensorProto.FLOAT)

    def flags(self, *axes):
        return self("Cast", self("Unsqueeze", "mask", axes), to=TensorProto.BOOL)

    def additive(self, scores, penalty=-1e4):
        return self("Add", scores, self("Mul", self("Sub", 1.0, self.floats(1, 2)), penalty))

    def heads(self, x, order=(0, 2, 1, 3)):
        return self("Transpose", self("Reshape", x, [0, 0, HEADS, WIDTH // HEADS]), perm=order)

    def joined(self, x):
        return self("Reshape", self("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def attend(self, x, masking=additive, name=None):
        q, v = self.heads(self.dense(x)), self.heads(self.dense(x))
        scores = self("Mul", self("MatMul", q, self.heads(self.dense(x), (0, 2, 3, 1))), 0.25)
        return self.joined(self("MatMul", self("Softmax", masking(self, scores)), v, name=name))

    def layer(self, x, attend=attend, **options):
        x = self("Add", x, self.dense(attend(self, x, **options)))
        x = self("LayerNormalization", x, self.weights(WIDTH), self.weights(WIDTH))
        return self("Add", x, self.dense(self("Gelu", self.dense(x))))

    def hidden(self, **options):
        return self.layer(self.layer(self.embed(), **options), **options)


def padded(lengths, length):
    return np.arange(length) < np.array(lengths, i64).reshape(-1, 1)


RIGHT = [padded([70, 1, 33, 5], 70), padded([3], 3), padded([2, 0, 1], 2), padded([0, 0], 4)]
HOLES = np.random.default_rng(1).random((5, 32)) < 0.6
ANY = [*RIGHT, RIGHT[0][:, ::-1], HOLES]


def feeds_for(mask, mask_type=i64):
    ids = np.random.default_rng(2).integers(1, WORDS, mask.shape)
    return {"ids": ids * mask, "mask": mask.astype(mask_type)}


def check_skipping(model, masks=ANY, codegen=False, feeds_for=feeds_for, **options):
    """An output is of tokens if it starts with the mask's axes, and otherwise of sequences."""
    oracle, skipping = (
        reference_session(model),
        session(model, codegen, skip_padding="mask", **options),
    )
    for mask in masks:
        feeds = feeds_for(mask)
        for got, wanted in zip(skipping.run(None, feeds), oracle.run(None, feeds), strict=True):
            real = mask if got.shape[:2] == mask.shape and got.ndim == 3 else mask.any(1)
            assert got.shape == wanted.shape
            assert_close(got[real], wanted[real], atol=1e-4)
            assert real.ndim == 1 or not got[~real].any()
    return skipping


def masked_fill(g, scores):
    return g("Where", g("Equal", g.floats(1, 2), 0.0), LOWEST, scores)


def both_tokens(g, scores):
    pairs = g("And", g.flags(1, 2), g.flags(1, 3))
    return g("Add", scores, g("Where", pairs, 0.0, LOWEST))


def by_distance(g, scores):
    position = g.positions()
    distance = g("Sub", position, g("Unsqueeze", position, [1]))
    bias = g("Gather", g.weights(HEADS, 160) * 3, distance, axis=1)
    return g.additive(g("Add", scores, bias))


def by_key(g, scores):
    slopes = g("Mul", g("Cast", g.positions(), to=TensorProto.FLOAT), g.weights(HEADS, 1, 1) / 9)
    return g.additive(g("Add", scores, slopes), LOWEST)


def standard(g, x, **attributes):
    q, k, v = (g.heads(g.dense(x)) for _ in "qkv")
    pairs = g("And", g.flags(1, 2), g("Or", g.flags(1, 3), True))
    pairs = g("Expand", pairs, g("Shape", g("And", g.flags(1, 2), g.flags(1, 3))))
    return g.joined(g("Attention", q, k, v, pairs, **attributes))


def fused(g, x, mask=None):
    mask = mask or g("Cast", "mask", to=TensorProto.INT32)
    weights = g.weights(WIDTH, 3 * WIDTH), g.weights(3 * WIDTH)
    return g("Attention", x, *weights, mask, num_heads=HEADS, domain="com.microsoft")


def merged_heads(g, x):
    """As torch.nn.MultiheadAttention has it: sequences second, and in one axis with the heads."""
    batch, length = (g("Shape", "ids", start=i, end=i + 1) for i in (0, 1))
    rows = g("Mul", batch, [HEADS])
    x = g("Transpose", x, perm=[1, 0, 2])
    split = g("Concat", length, rows, [WIDTH // HEADS], axis=0)
    q, k, v = (
        g("Transpose", g("Reshape", g.dense(x), split), perm=order)
        for order in ([1, 0, 2], [1, 2, 0], [1, 0, 2])
    )
    bias = g("Expand", g("Where", g.flags(1, 2), 0.0, LOWEST), [1, HEADS, 1, 1])
    bias = g("Reshape", bias, g("Concat", rows, [1], length, axis=0))
    y = g("MatMul", g("Softmax", g("Add", g("MatMul", q, k), bias)), v)
    y = g("Reshape", g("Transpose", y, perm=[1, 0, 2]), g("Concat", length, batch, [WIDTH], axis=0))
    return g("Transpose", y, perm=[1, 0, 2])


SPELLINGS = {
    "additive": {},
    "masked_fill": {"masking": masked_fill},
    "both_tokens": {"masking": both_tokens},
    "by_distance": {"masking": by_distance},
    "by_key": {"masking": by_key},
    "standard": {"attend": standard},
    "causal": {"attend": standard, "is_causal": 1},
    "fused": {"attend": fused},
    "merged_heads": {"attend": merged_heads},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention_however_it_is_masked(spelling):
    g = Encoder()
    model = g.model(g.hidden(**SPELLINGS[spelling]))
    check_skipping(model, codegen=spelling in ("additive", "by_distance"))


def test_products_have_only_the_real_rows():
    g = Encoder()
    listed = steps(g.model(g.hidden()), "--skip-padding", "mask")
    heavy = [step for step in listed if "matmul" in step["label"] or "attention" in step["label"]]
    assert len(heavy) >= 10
    shapes = str([step["outputs"][0]["shape"] for step in heavy])
    assert "batch" not in shapes and "length" not in shapes


@pytest.mark.parametrize("shape", [(4, WIDTH), (WIDTH, WIDTH), (1, 9), (3, 1), (1, 1)])
def test_fixed_sizes_that_could_be_taken_for_others(shape):
    g = Encoder(shape)
    mask = np.random.default_rng(3).random(shape) < 0.7
    check_skipping(g.model(g.hidden()), [mask, mask | True, mask & False])


def test_gears_and_an_empty_batch():
    g = Encoder()
    skipping = check_skipping(g.model(g.hidden()), dim={"batch": [1, 4]})
    for shape in (0, 5), (2, 0):
        assert skipping.run(None, feeds_for(np.ones(shape, bool)))[0].shape == (*shape, WIDTH)


@pytest.mark.parametrize("names", [(None, None), ("rows", "columns")])
def test_inputs_whose_sizes_have_other_names(names):
    g = Encoder()
    g.inputs["mask"] = (i64, names)
    check_skipping(g.model(g.hidden()))


@pytest.mark.parametrize("mask_type", [np.bool_, f32, np.int32])
def test_float_tokens_and_other_types_of_mask(mask_type):
    def feeds(mask):
        x = np.random.default_rng(4).standard_normal((*mask.shape, WIDTH)).astype(f32)
        return {"x": x, "mask": mask.astype(mask_type)}

    g = Encoder(mask_type=mask_type)
    g.inputs = {"x": (f32, ["batch", "length", WIDTH]), "mask": g.inputs["mask"]}
    skipping = check_skipping(g.model(g.layer("x")), feeds_for=feeds)

    clean, spoilt = feeds(HOLES), feeds(HOLES)
    spoilt["x"][~HOLES] = spoilt["x"][2] = np.nan
    (wanted,), (got,) = skipping.run(None, clean), skipping.run(None, spoilt)
    assert_close(np.delete(got, 2, 0), np.delete(wanted, 2, 0))


def test_positions_that_are_counted_from_the_ids():
    g = Encoder()
    counted = g("CumSum", g("Cast", g("Greater", "ids", 0), to=TensorProto.INT64), 1)
    check_skipping(g.model(g.layer(g.embed(counted))))


def test_fused_embeddings():
    g = Encoder()
    ids = g("Cast", "ids", to=TensorProto.INT32)
    tables = g.weights(WORDS, WIDTH), g.weights(80, WIDTH), "", g.weights(WIDTH), g.weights(WIDTH)
    x = g("EmbedLayerNormalization", ids, "", *tables, domain="com.microsoft")
    g.nodes[-1].output.append("lengths")
    check_skipping(g.model(g.layer(x, attend=fused)))


def convolve(g, x, taps, name=None):
    x = g("Transpose", x, perm=[0, 2, 1])
    x = g("Conv", x, g.weights(WIDTH, WIDTH, taps), pads=[taps // 2] * 2, name=name)
    return g("Transpose", x, perm=[0, 2, 1])


def test_what_may_follow_the_layers():
    g = Encoder()
    h = g.layer(g.embed())
    kept, weights = g("Mul", h, g.floats(2)), g.floats(1)
    scores = g("Where", g.flags(2), g.dense(h, 1), LOWEST)
    outputs = [
        g(
            "Div",
            g("ReduceSum", kept, [1], keepdims=0),
            g("ReduceSum", g.floats(2), [1], keepdims=0),
        ),
        g("ReduceMax", g("Where", g.flags(2), h, -1e9), [1], keepdims=0),
        g("Squeeze", g("MatMul", weights, h), [1]),
        g("ReduceSum", g("Mul", g("Softmax", scores, axis=1), kept), [1], keepdims=0),
        g("ArgMax", g.dense(h, 5), axis=2),
        g("Concat", g("Gather", h, [7, 1, 2], axis=2), g("Slice", h, [3], [9], [2]), axis=2),
        g.layer(convolve(g, kept, 3)),
        convolve(g, h, 1),
        g("MatMul", h, g("MatMul", g("Transpose", kept, perm=[0, 2, 1]), kept)),
    ]
    check_skipping(g.model(*outputs), codegen=True)


@pytest.mark.parametrize("with_tokens", [False, True])
def test_the_first_token_must_be_real_to_be_read(with_tokens):
    g = Encoder()
    h = g.hidden()
    pooled = g.dense(g("Gather", h, 0, axis=1, name="first"))
    skipping = check_skipping(g.model(pooled, *[h] * with_tokens), RIGHT)
    with pytest.raises(ingot.Error, match=r"Gather node 'first'.*marks as padding"):
        skipping.run(None, feeds_for(RIGHT[0][:, ::-1]))


def test_the_last_real_token_can_be_read():
    g = Encoder()
    last = g("Sub", g("ReduceSum", "mask", [1]), 1)
    check_skipping(g.model(g("GatherND", g.hidden(), last, batch_dims=1)), RIGHT[:2])


def test_a_mask_of_lengths_is_checked_while_running():
    g = Encoder()
    lengths = g("Cast", g("ReduceSum", "mask", [1], keepdims=0), to=TensorProto.INT32)
    skipping = check_skipping(g.model(g.hidden(attend=fused, mask=lengths)), RIGHT)
    with pytest.raises(ingot.Error, match=r"Attention node.*attends to padded positions"):
        skipping.run(None, feeds_for(HOLES))


def test_a_mask_holds_only_ones_and_zeros():
    g = Encoder()
    skipping = session(g.model(g.hidden()), False, skip_padding="mask")
    with pytest.raises(ingot.Error, match=r"mask 'mask'.*only 1"):
        skipping.run(None, feeds_for(HOLES) | {"mask": HOLES * 2})


def test_control_flow_can_read_only_what_is_masked():
    def branching(masked):
        g = Encoder()
        h = g.layer(g.embed())
        h = g("Mul", h, g.floats(2)) if masked else h
        axes = g.constant([1])
        sides = {
            f"{side}_branch": make_graph([node(op, [h, axes], side, keepdims=0)], {}, side)
            for side, op in [("then", "ReduceMax"), ("else", "ReduceMin")]
        }
        odd = g("Cast", g("Mod", g("ReduceSum", "mask", keepdims=0), 2), to=TensorProto.BOOL)
        return g.model(g("If", odd, name="branch", **sides))

    check_skipping(branching(True))
    with pytest.raises(ingot.UnsupportedError, match="If node 'branch'"):
        session(branching(False), False, skip_padding="mask")


def test_narrow_products_keep_their_kernels():
    g = Encoder()
    x = g("MatMul", g.embed(), g.weights(WIDTH, 256))
    x = g("MatMul", x, g.weights(256, 256))
    x = g("DequantizeLinear", g("QuantizeLinear", x, 0.05), 0.05)
    codes = g.rng.integers(-9, 9, (256, 64), np.int8)
    model = g.model(g("MatMul", x, g("DequantizeLinear", codes, 0.01)))
    plain, skipping = (
        [step["label"] for step in steps(model, "--weights", "int4", *flags)]
        for flags in ([], ["--skip-padding", "mask"])
    )
    kernels = [label.split(" + ")[0] for label in plain if "matmul" in label]
    assert len(set(kernels)) > 1
    assert [label.split(" + ")[0] for label in skipping if "matmul" in label] == kernels


def attending(masking):
    return lambda g, h: g.attend(h, masking, name="leak")


LEAKS = {
    "no mask": attending(lambda g, s: s),
    "weak mask": attending(lambda g, s: g.additive(s, -10.0)),
    "inverted mask": attending(lambda g, s: g("Where", g.flags(1, 2), LOWEST, s)),
    "mask of queries": attending(lambda g, s: g("Mul", s, g.floats(1, 3))),
    "mask from the ids": attending(
        lambda g, s: g("Where", g("Unsqueeze", g("Greater", "ids", 0), [1, 2]), s, LOWEST)
    ),
    "mean": lambda g, h: g("ReduceMean", h, [1], name="leak"),
    "mean over the batch": lambda g, h: g("ReduceMean", h, [0], name="leak"),
    "masked too early": lambda g, h: g(
        "ReduceSum", g("Add", g("Mul", h, g.floats(2)), h), [1], name="leak"
    ),
    "convolution": lambda g, h: convolve(g, h, 3, name="leak"),
    "running sum": lambda g, h: g("CumSum", h, 1, name="leak"),
    "shift": lambda g, h: g("Slice", h, [1], [1000], [1], name="leak"),
    "join": lambda g, h: g("Concat", h, h, axis=1, name="leak"),
    "pairs": lambda g, h: g("Add", g("Unsqueeze", h, [1]), g("Unsqueeze", h, [2]), name="leak"),
    "recurrence": lambda g, h: g(
        "RNN",
        g("Transpose", h, perm=[1, 0, 2]),
        *(g.weights(1, 4, size) for size in (WIDTH, 4)),
        hidden_size=4,
        name="leak",
    ),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_model_whose_padding_reaches_real_tokens_is_refused(leak):
    g = Encoder()
    model = g.model(LEAKS[leak](g, g.layer(g.embed())))
    with pytest.raises(ingot.UnsupportedError, match=r"node 'leak'.*can reach real ones"):
        session(model, False, skip_padding="mask")


@pytest.mark.parametrize(
    ("inputs", "name", "words"),
    [
        ({}, "Mask", "inputs are 'ids' 'mask'"),
        ({"mask": (i64, ["batch", 1, "length"])}, "mask", r"must be \[batch, length\]"),
        ({"ids": (i64, ["batch", 7])}, "mask", "no other input"),
        ({}, "mask", "nothing to skip"),
    ],
)
def test_what_cannot_be_the_mask(inputs, name, words):
    g = Encoder()
    g.inputs |= inputs
    with pytest.raises(ingot.ArgumentError, match=words):
        session(g.model(g("Neg", "ids")), False, skip_padding=name)


def test_verify_compares_the_real_tokens(tmp_path):
    g = Encoder()
    onnx.save(g.model(g.layer(g.embed())), tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", **feeds_for(HOLES))
    report = cli("verify", "m.onnx", "-i", "x.npz", "--skip-padding", "mask", cwd=tmp_path).stdout
    assert f"besides {WIDTH * (~HOLES).sum()} zeros" in report
    assert "unchanged" in report or float(report.split("RMS error ")[1].split(",")[0]) < 1e-5


def random_chain(rng, mask):
    """Moves, mixes and masks the axes of x at random. Sizes coincide, to invite confusion."""
    g = Encoder(mask.shape)
    shape = [*mask.shape, int(rng.choice([2, 4, 6]))]
    g.inputs = {"x": (f32, list(shape)), "mask": g.inputs["mask"]}
    x = g("Exp", "x")
    x = g("Mul", x, g.floats(2)) if rng.random() < 0.3 else x
    for _ in range(rng.integers(1, 7)):
        axis = int(rng.integers(len(shape)))
        size = shape[axis]
        match rng.integers(10):
            case 0 | 1:
                order = rng.permutation(len(shape)).tolist()
                x, shape = g("Transpose", x, perm=order), [shape[i] for i in order]
            case 2:
                shape[axis : axis + 2] = [int(np.prod(shape[axis : axis + 2]))]
                x = g("Reshape", x, shape)
            case 3 if size % 2 == 0:
                shape[axis : axis + 1] = rng.permutation([2, size // 2]).tolist()
                x = g("Reshape", x, shape)
            case 4:
                x, shape[axis] = g("ReduceSum", x, [axis]), 1
            case 5:
                x, shape[axis] = g("Slice", x, [0], [1], [axis]), 1
            case 6:
                x, shape[axis] = g("Gather", x, [0, 0, size - 1], axis=axis), 3
            case 7:
                x, shape[axis] = g("Concat", x, g("Sin", x), axis=axis), 2 * size
            case 8 if len(shape) > 1:
                batch = [n if rng.random() < 0.5 else 1 for n in shape[:-2]]
                x, shape[-1] = g("MatMul", x, g.weights(*batch, shape[-1], 4)), 4
            case _:
                x = g("Add", x, g.weights(*[n if rng.random() < 0.5 else 1 for n in shape]))
    return g.model(x), g.inputs["x"][1]


def test_a_random_model_is_refused_or_right():
    """What changes with the padding must be zero, and what changes with the tokens alone, right."""
    rng, accepted = np.random.default_rng(5), 0
    for _ in range(300):
        mask = rng.random(rng.choice([1, 2, 4], 2)) < 0.6
        mask[:, [0, -1]] = True
        model, shape = random_chain(rng, mask)
        x, other = rng.standard_normal((2, *shape)).astype(f32)
        feeds = {"x": x, "mask": mask.astype(i64)}
        try:
            (got,) = session(model, False, skip_padding="mask").run(None, feeds)
        except ingot.Error as error:
            assert re.search("can reach real ones|marks as padding|nothing to skip", str(error))
            continue
        accepted += 1
        oracle = reference_session(model)
        wanted, new_padding, new_tokens = (
            oracle.run(None, feeds | {"x": np.where(kept[..., None], x, other)})[0]
            for kept in (mask | True, mask, ~mask)
        )
        assert not got[new_padding != wanted].any()
        assert np.all((new_padding == wanted) | (new_tokens == wanted))
        assert_close(got[new_tokens != wanted], wanted[new_tokens != wanted], atol=1e-4)
    assert accepted > 150
