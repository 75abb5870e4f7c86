"""The attention kernel against NumPy, and the pass that finds it against ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest

from support import assert_close, cli, make_model, node, reference, session, steps
from support.kernels import check_build, every_build

F32 = np.float32
LOWEST = np.finfo(F32).min
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, F32)


def program(text):
    """Nodes from statements such as "y = Transpose x perm=1,0", between semicolons."""
    nodes = []
    for statement in text.split(";"):
        output, _, op, *words = statement.split()
        attributes = {}
        for key, value in (word.split("=") for word in words if "=" in word):
            numbers = [int(n) for n in value.split(",") if n]
            attributes[key] = numbers if "," in value else numbers[0]
        nodes.append(node(op, [w for w in words if "=" not in w], output, **attributes))
    return nodes


def attention_steps(model):
    return sum("attention" in step["label"] for step in steps(model, "--no-codegen"))


# The kernel. Operands have their heads inside, as a projection leaves them.

HEADS = (
    "qh = Transpose q perm=0,2,1,3; kh = Transpose k perm=0,2,3,1; vh = Transpose v perm=0,2,1,3;"
    "p = MatMul qh kh; s = Mul p scale;"
)
SIZES = [(1, 1), (1, 70), (3, 17), (5, 1), (16, 16), (17, 65), (49, 7), (66, 30), (100, 203)]
SIZES += [(0, 4), (6, 0)]


def kernel_model(depth, width, masks, fill, guard):
    inputs = {
        "q": (F32, ["b", "l", 3, depth]),
        "k": (F32, ["b", "s", 3, depth]),
        "v": (F32, ["b", "s", 3, width]),
    }
    text, scores = HEADS, "s"
    for name, shape in masks.items():
        inputs[name] = (F32 if name == "bias" else np.bool_, shape)
        step = f"Add {scores} bias" if name == "bias" else f"Where keep {scores} fill"
        text, scores = f"{text} with_{name} = {step};", f"with_{name}"
    text += f"w = Softmax {scores};"
    text += "n = IsNaN w; g = Where n zero w; o = MatMul g vh;" if guard else "o = MatMul w vh;"
    text += "y = Transpose o perm=0,2,1,3"
    constants = {"scale": F32(0.3), "fill": F32(fill), "zero": F32(0)}
    return make_model(program(text), inputs, "y", constants)


@np.errstate(all="ignore")
def expected(feeds, fill, guard):
    q, k, v = (feeds[name].astype(np.float64).transpose(0, 2, 1, 3) for name in "qkv")
    scores = (q @ k.swapaxes(2, 3) * 0.3).astype(F32)
    for name in list(feeds)[3:]:
        mask = feeds[name]
        scores = scores + mask if name == "bias" else np.where(mask, scores, F32(fill))
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf), dtype=np.float64)
    weights /= weights.sum(-1, keepdims=True)
    if guard:
        weights[np.isnan(weights)] = 0
    return (weights @ v).astype(F32).transpose(0, 2, 1, 3)


def visible(shape, pattern):
    rows, keys = np.arange(shape[-2])[:, None], np.arange(shape[-1])
    mask = {
        "random": lambda: rng.random(shape) < 0.7,
        "causal": lambda: keys <= rows,
        "late": lambda: (keys > 130) & (rows != 2),
        "none": lambda: False,
    }[pattern]()
    return np.broadcast_to(mask, shape).copy()


def kernel_cases(depth, width, masks, fill, guard):
    for queries, keys in SIZES:
        for pattern in ["random", "causal", "late", "none"] if masks else ["random"]:
            feeds = {
                "q": normal(2, queries, 3, depth),
                "k": normal(2, keys, 3, depth),
                "v": normal(2, keys, 3, width),
            }
            for name, dims in masks.items():
                shape = [{"b": 2, "l": queries, "s": keys}.get(d, d) for d in dims]
                seen = visible(shape, pattern)
                feeds[name] = seen if name == "keep" else np.where(seen, normal(*shape), F32(fill))
            if keys > 200 or (
                guard and keys > 16
            ):  # a mask does not hide these, even in a skipped block
                feeds["k"][0, -1, 0, 0] = feeds["v"][1, -1, 1, 0] = np.nan
                feeds["v"][0, 0, 0, 1] = (
                    np.nan if guard else 0
                )  # nor do weights that the guard zeroes
            yield feeds, [expected(feeds, fill, guard)]


KERNELS = {
    "plain": (64, 32, {}, 0, False),
    "padding": (5, 150, {"bias": ["b", 1, 1, "s"]}, LOWEST, False),
    "guarded": (24, 7, {"bias": [3, "l", "s"]}, -np.inf, True),
    "keep-then-bias": (16, 16, {"keep": ["l", "s"], "bias": ["b", 1, 1, "s"]}, LOWEST, False),
    "bias-then-keep": (9, 20, {"bias": ["l", 1], "keep": ["b", 1, 1, "s"]}, -np.inf, False),
}


@every_build
@pytest.mark.parametrize("name", KERNELS)
def test_kernel(build, name):
    model = kernel_model(*KERNELS[name])
    assert attention_steps(model) == 1
    check_build(model, build, kernel_cases(*KERNELS[name]))


@every_build
def test_grouped_heads_with_dense_keys(build):
    """Such keys and values are read in place, and once for a group of heads."""
    text = "kh = Transpose k perm=0,1,3,2; p = MatMul q kh; s = Mul p scale; m = Add s bias;"
    shapes = {"q": [2, 6, "l", 32], "k": [2, 1, "s", 32], "v": [2, 1, "s", 48], "bias": ["l", "s"]}
    nodes = program(text + "w = Softmax m; y = MatMul w v")
    model = make_model(nodes, {x: (F32, s) for x, s in shapes.items()}, "y", {"scale": F32(0.3)})
    assert attention_steps(model) == 1

    def case(queries, keys):
        sizes = {"l": queries, "s": keys}
        feeds = {x: normal(*(sizes.get(d, d) for d in shape)) for x, shape in shapes.items()}
        feeds["bias"][~visible((queries, keys), "causal")] = LOWEST if queries > 4 else -1
        by_token = {x: a.swapaxes(1, 2) if a.ndim == 4 else a for x, a in feeds.items()}
        return feeds, [expected(by_token, 0, False).swapaxes(1, 2)]

    check_build(model, build, (case(*sizes) for sizes in [*SIZES, (1, 3000), (2, 2000)]))


def test_peak_that_rises_from_block_to_block():
    feeds = {
        "q": np.abs(normal(1, 20, 3, 64)),
        "k": normal(1, 400, 3, 64),
        "v": normal(1, 400, 3, 32),
    }
    feeds["k"] += np.linspace(-8, 8, 400, dtype=F32)[:, None, None]
    actual = session(kernel_model(*KERNELS["plain"])).run(None, feeds)
    assert_close(actual, [expected(feeds, 0, False)], atol=2e-4)


@every_build
@pytest.mark.parametrize("window", [-1, 70])
def test_causal_ranges(build, window):
    """The queries are the last of each sequence's valid keys, and what follows those is NaN."""
    inputs = {"q": (F32, [2, 4, "l", 24]), "k": (F32, [2, 2, "s", 24]), "v": (F32, [2, 2, "s", 16])}
    names = ["q", "k", "v", "", "", "", "lengths"]
    attend = node("Attention", names, "y", is_causal=1, scale=0.3, left_window_size=window)
    model = make_model([attend], inputs | {"lengths": (np.int64, [2])}, "y", opset=25)

    def case(queries, keys):
        q, k, v = normal(2, 4, queries, 24), normal(2, 2, keys, 24), normal(2, 2, keys, 16)
        lengths = np.array([keys, keys * 2 // 3])
        own = (lengths - queries)[:, None, None, None] + np.arange(queries)[:, None]
        behind = own - np.arange(keys)
        keep = (behind >= 0) & ((behind <= window) | (window < 0))
        heads = {"q": q, "k": k.repeat(2, 1), "v": v.repeat(2, 1)}
        y = expected(
            {x: a.swapaxes(1, 2) for x, a in heads.items()} | {"keep": keep}, -np.inf, True
        )
        k[1, :, lengths[1] :] = v[1, :, lengths[1] :] = np.nan
        return {"q": q, "k": k, "v": v, "lengths": lengths}, [y.swapaxes(1, 2)]

    check_build(model, build, (case(*sizes) for sizes in [*SIZES, (200, 200)]))


TOKENS = 32768
MICROSOFT = {"domain": "com.microsoft", "num_heads": 1}
CAUSAL = [
    node("Attention", "x x x", "y", q_num_heads=1, kv_num_heads=1, is_causal=1),
    node("MultiHeadAttention", "x x x", "y", unidirectional=1, **MICROSOFT),
    node(
        "GroupQueryAttention",
        ["x", "x", "x", "", "", "last", "total"],
        "y k v",
        kv_num_heads=1,
        local_window_size=99,
        **MICROSOFT,
    ),
]


@pytest.mark.parametrize("attend", CAUSAL, ids=lambda attend: attend.op_type)
def test_causal_attention_stores_no_mask(attend, tmp_path):
    constants = {"last": np.int32([TOKENS - 1]), "total": np.int32(TOKENS)}
    model = make_model(
        [attend], {"x": (F32, [1, TOKENS, 8])}, "y", constants, 23, {"com.microsoft": 1}
    )
    onnx.save(model, path := tmp_path / "model.onnx")
    report = json.loads(cli("inspect", path, "--json").stdout)
    assert (
        report["bytes"]["weights"] + sum(s["peak_bytes"] for s in report["stages"]) < 300 * TOKENS
    )


# The pass. Queries and keys are equally many, so that a wrong axis would still run.

PRODUCT = "kt = Transpose k perm=0,1,3,2; p = MatMul q kt;"
FINISH = "w = Softmax s; y = MatMul w v"
BY_HAND = "c = Sub p m; e = Exp c; t = ReduceSum e last; w = Div e t; y = MatMul w v"
SPELLINGS = {
    "scaled-scores": PRODUCT + "s = Div p three;" + FINISH,
    "scaled-operands": "a = Mul three q; t = Transpose k perm=0,1,3,2; b = Div t three;"
    "s = MatMul a b;" + FINISH,
    "scale-per-head": PRODUCT + "s = Mul p per_head;" + FINISH,
    "scale-after-masks": PRODUCT
    + "a = Add p bias; b = Where keep a small; s = Div b three;"
    + FINISH,
    "several-biases": PRODUCT + "a = Add bias p; s = Sub a per_key;" + FINISH,
    "masked-fill": PRODUCT + "s = Where keep small p;" + FINISH,
    "two-masks": PRODUCT + "a = Where keep p small; t = Transpose keep perm=1,0;"
    "s = Where t a small;" + FINISH,
    "cast-and-dropout": PRODUCT + "c = Cast p to=1; w = Softmax c; d = Dropout w; y = MatMul d v",
    "rank-3": "a = Reshape q flat; b = Reshape k flat; c = Reshape v flat;"
    "t = Transpose b perm=0,2,1; p = MatMul a t; r = Reshape p square; m = Add r bias;"
    "s = Reshape m flat_square; w = Softmax s; y = MatMul w c",
    "repeated-heads": "e = Expand grouped groups; r = Reshape e heads;"
    "t = Transpose r perm=0,1,3,2;"
    "s = MatMul q t; w = Softmax s; y = MatMul w r",
    "shared-keys": "t = Transpose shared perm=1,0; p = MatMul q t; s = Add p bias;" + FINISH,
    "mask-with-more-axes": PRODUCT + "s = Add p stacked;" + FINISH,
    "by-hand": PRODUCT + "m = ReduceMax p last;" + BY_HAND,
    "centred-twice": PRODUCT + "m = ReduceMax p last; s = Sub p m;" + FINISH,
    "channels-first": PRODUCT + "w = Softmax p; a = Transpose w perm=0,1,3,2;"
    "b = Transpose v perm=0,1,3,2; y = MatMul b a",
}
LOOK_ALIKES = {
    "other-axis": PRODUCT + "w = Softmax p axis=2; y = MatMul w v",
    "weights-used": PRODUCT + "w = Softmax p; y = MatMul w v; z = Neg w",
    "scores-used": PRODUCT + "s = Div p three; z = Neg p;" + FINISH,
    "weights-on-the-right": PRODUCT + "w = Softmax p; b = Transpose v perm=0,1,3,2; y = MatMul b w",
    "scale-per-key": PRODUCT + "s = Mul p per_key;" + FINISH,
    "scores-as-divisor": PRODUCT + "s = Div three p;" + FINISH,
    "scores-subtracted": PRODUCT + "s = Sub bias p;" + FINISH,
    "soft-cap": PRODUCT + "s = Tanh p;" + FINISH,
    "varying-fill": PRODUCT + "s = Where keep p bias;" + FINISH,
    "two-fills": PRODUCT + "a = Where keep p small; t = Transpose keep perm=1,0;"
    "s = Where t a three;" + FINISH,
    "bias-on-both-sides": PRODUCT
    + "a = Add p bias; b = Where keep a small; s = Add b per_key;"
    + FINISH,
    "masked-weights": PRODUCT + "w = Softmax p; m = Where keep w three; y = MatMul m v",
    "lossy-cast": PRODUCT + "h = Cast p to=6; s = Cast h to=1;" + FINISH,
    "rows-regrouped": PRODUCT + "r = Reshape p long_rows; w = Softmax r; b = Reshape w square;"
    "y = MatMul b v",
    "sum-over-queries": PRODUCT + "m = ReduceMax p last;" + BY_HAND.replace("e last", "e second"),
    "peak-over-queries": PRODUCT + "m = ReduceMax p second;" + BY_HAND,
}


def spelled(text):
    feeds = {name: normal(2, 4, 6, 8) for name in "qkv"}
    feeds |= {"bias": normal(2, 1, 6, 6), "keep": visible((6, 6), "random"), "per_key": normal(6)}
    feeds |= {
        "grouped": normal(2, 2, 1, 6, 8),
        "shared": normal(6, 8),
        "stacked": normal(3, 1, 1, 6, 6),
    }
    constants = {
        "three": F32(3),
        "small": F32(-2),
        "per_head": normal(4, 1, 1),
        "last": [-1],
        "second": [-2],
        "flat": [8, 6, 8],
        "heads": [2, 4, 6, 8],
        "groups": [2, 2, 2, 6, 8],
        "square": [2, 4, 6, 6],
        "flat_square": [8, 6, 6],
        "long_rows": [2, 4, 3, 12],
    }
    return make_model(program(text), feeds, "y z" if "z =" in text else "y", constants), feeds


@pytest.mark.parametrize("name", SPELLINGS | LOOK_ALIKES)
def test_pass(name):
    model, feeds = spelled((SPELLINGS | LOOK_ALIKES)[name])
    assert attention_steps(model) == (name in SPELLINGS)
    assert_close(session(model, codegen=False).run(None, feeds), reference(model, feeds))
