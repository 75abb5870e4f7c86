"""Where the standard is silent or ONNX Runtime parts from it, and exported files depend on it."""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np
import onnx
import pytest

import ingot
from support import ROOT, assert_close, check, make_model, node, reference, session

F32, I64 = np.float32, np.int64
ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
DOMAINS = {ML: 3, MICROSOFT: 1}
RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, F32)


def fails(model, feeds, message):
    for codegen in (False, True):
        with pytest.raises(ingot.Error, match=message):
            session(model, codegen).run(None, feeds)


@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_nan_is_no_category(dtype):
    lowest = np.iinfo(I64).min
    nodes = [
        node("OneHotEncoder", "x", "direct", domain=ML, cats_int64s=[0, 1]),
        node("Cast", "x", "long", to=onnx.TensorProto.INT64),
        node("Cast", "x", "short", to=onnx.TensorProto.INT32),
        node("OneHotEncoder", "long", "cast", domain=ML, cats_int64s=[0, 1]),
        node("OneHotEncoder", "long", "listed", domain=ML, cats_int64s=[0, lowest]),
        node("LabelEncoder", "long", "label", domain=ML, keys_int64s=[0], values_int64s=[5]),
        node("OneHot", "x two pair", "hot"),
    ]
    feeds, hot = {"x": dtype([np.nan, 0])}, F32([[0, 0], [1, 0]])
    outputs, constants = "direct short cast listed label hot", {"two": 2, "pair": F32([0, 1])}
    expected = [hot, np.int32([-(2**31), 0]), hot, F32([[0, 1], [1, 0]]), I64([-1, 5]), hot]
    check(make_model(nodes, feeds, outputs, constants, domains=DOMAINS), feeds, expected=expected)


def test_the_mean_of_an_empty_bag_is_0():
    model = make_model(
        [node("ReduceMean", "x axis", "y")], {"x": (F32, ["n", 3])}, "y", {"axis": [0]}
    )
    check(model, {"x": floats(0, 3)}, {"x": floats(2, 3)})


def test_the_length_of_a_range_of_floats():
    model = make_model([node("Range", "a b c", "y")], dict.fromkeys("abc", (F32, [])), "y")
    tenths = product((0, 1, 3), range(4, 12), (1, 2, 3))
    check(
        model, *({k: np.array(n / 10, F32) for k, n in zip("abc", t, strict=True)} for t in tenths)
    )


@pytest.mark.parametrize("operands", [(0, np.nan, 1), (1, 1, 0), (1, 0, 0), (0, -np.inf, 1)])
def test_a_range_of_no_finite_length_is_an_error(operands):
    feeds = {name: np.array(x, F32) for name, x in zip("abc", operands, strict=True)}
    fails(make_model([node("Range", "a b c", "y")], feeds, "y"), feeds, "endless or holds NaN")


@pytest.mark.parametrize("op", ["RandomUniformLike", "RandomNormalLike", "Bernoulli", "Dropout"])
def test_a_seeded_operator_goes_on_from_run_to_run(op):
    feeds = {"x": np.full(64, 0.5, F32)}
    dropout = op == "Dropout"
    draw = node(op, "x half yes" if dropout else "x", "y", seed=1 if dropout else 1.0)
    model = make_model([draw], feeds, "y", {"half": F32(0.5), "yes": True})
    first, second = (
        [compiled.run(None, feeds)[0] for _ in range(3)]
        for compiled in (session(model, False), session(model, True))
    )
    assert len({y.tobytes() for y in first}) == 3
    assert_close(first, second)


def test_a_sessions_threads_and_compilations_share_one_seeded_sequence():
    nodes = [
        node("RandomUniform", "", "noise", seed=1.0, shape=[4]),
        node("MatMul", "x x", "slow"),
        node("ReduceSum", "slow axes", "sums"),
    ]
    x = np.zeros((300, 300), F32)
    model = make_model(nodes, {"x": x, "axes": (I64, [1])}, "noise sums")
    alone, shared = session(model, False), session(model, False)

    def draw(compiled, axis):
        return compiled.run(None, {"x": x, "axes": I64([axis])})[0].tobytes()

    with ThreadPoolExecutor(4) as threads:
        drawn = sorted(threads.map(partial(draw, shared), [0, 1] * 12))
    assert drawn == sorted({draw(alone, 0) for _ in range(24)})


@pytest.mark.parametrize(("op", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_dividing_integers_by_zero_is_an_error(op, attributes):
    divide, message = node(op, "a b", "y", name="ratio", **attributes), "'ratio'.*divided by zero"
    for dtype in (np.uint8, np.int16, np.int32, I64):
        feeds = {"a": np.full(40000, 7, dtype), "b": np.full(40000, 2, dtype)}
        model = make_model([divide], feeds, "y")
        check(model, feeds)
        feeds["b"][-1] = 0
        fails(model, feeds, message)
    fails(
        make_model([divide], {"a": feeds["a"]}, "y", {"b": feeds["b"]}), {"a": feeds["a"]}, message
    )
    fails(make_model([divide], {}, "y", {"a": 1, "b": 0}), {}, message)
    by_size = make_model([node("Shape", "x", "b"), divide], {"x": (F32, ["n"])}, "y", {"a": [6]})
    check(by_size, {"x": floats(4)})
    fails(by_size, {"x": floats(0)}, message)


def test_an_unknown_attribute_is_refused():
    def compiled(op, **attributes):
        return session(make_model([node(op, "x", "y", **attributes)], {"x": floats(2)}, "y"), False)

    with pytest.raises(ingot.Error, match=r"Softmax node 'y'.*attribute 'axes'.* takes 'axis'$"):
        compiled("Softmax", axes=0)
    with pytest.raises(ingot.Error, match=r"attribute 'ratio'.*opset 21 the operator takes 'seed'"):
        compiled("Dropout", ratio=0.5)
    with pytest.raises(ingot.Error, match=r"attribute 'alpha'.*takes none"):
        compiled("Relu", alpha=0.1)
    compiled("Relu", __note="a tool's own")


def test_a_repeated_attribute_is_refused():
    softmax = node("Softmax", "x", "y", axis=0)
    softmax.attribute.append(onnx.helper.make_attribute("axis", 1))
    feeds = {"x": floats(2, 2)}
    fails(make_model([softmax], feeds, "y"), feeds, "attribute 'axis' twice")


def test_the_attribute_table_has_what_the_schemas_have():
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    page = (ROOT / "docs/operators.md").read_text()
    source = (ROOT / "src/onnx/attribute_names.c").read_text()
    tables = dict(zip(["", ML, MICROSOFT], source.split("_names[] = {")[1:], strict=True))
    checked = 0
    for schema in [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]:
        section = page.partition(f"## {schema.domain or 'ai.onnx'}\n")[2].partition("\n## ")[0]
        if f"| {schema.name} |" not in section:
            continue
        row = tables[schema.domain].partition(f'{{"{schema.name}",')[2].partition("}")[0]
        known = set()
        for entry in "".join(row.split('"')[1::2]).split():
            entry, _, before = entry.partition("<")
            name, _, since = entry.partition(">=")
            if int(since or 0) <= schema.since_version < int(before or 1000):
                known.add(name)
        assert known >= set(schema.attributes), (schema.name, schema.since_version)
        checked += 1
    assert checked > 1000


def looked_up(ids):
    """Nodes and constants that index a table of 4 rows with `ids` [1, 2]."""
    tables = {"x": floats(1, 2, 16), "cos": floats(4, 8), "words": floats(4, 16)}
    tables |= {"gain": floats(16), "lengths": np.int32([2]), "total": np.int32(3)}
    tables |= {"past": floats(1, 1, 1, 16)}
    grouped = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1, "domain": MICROSOFT}
    embedded = ["ids", "", "words", "words", "", "gain", "gain"]
    for lookup in [
        node("ArrayFeatureExtractor", "x ids", "y", domain=ML),
        node("RotaryEmbedding", "x cos cos ids", "y", num_heads=1),
        node("RotaryEmbedding", "x ids cos cos", "y", domain=MICROSOFT),
        node("EmbedLayerNormalization", embedded, "y", domain=MICROSOFT),
        node("GroupQueryAttention", "x x x past past lengths total cos cos ids", "y", **grouped),
    ]:
        yield make_model([lookup], {"ids": ids}, "y", tables, 23, DOMAINS)


def test_only_some_indices_count_from_the_end():
    for model in looked_up(I64([[0, 0]])):
        session(model, False).run(None, {"ids": I64([[0, 3]])})
        fails(model, {"ids": I64([[0, -1]])}, f"{model.graph.node[0].op_type} node.*negative")


def test_a_first_prompt_counts_on_from_its_first_position():
    inputs = ["q", "q", "q", "", "", "lengths", "total", "cos", "sin", "ids"]
    heads = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1, "domain": MICROSOFT}
    feeds = {"q": floats(2, 3, 32), "ids": I64([[2, 0, 7], [5, 5, 1]])}
    constants = {"lengths": np.int32([2, 2]), "total": np.int32(3)}
    constants |= {"cos": floats(9, 8), "sin": floats(9, 8)}
    attention = node("GroupQueryAttention", inputs, "y k v", **heads)
    check(make_model([attention], feeds, "y k v", constants, domains=DOMAINS), feeds)


@pytest.mark.parametrize("mapping", ["half_pixel", "asymmetric", "align_corners"])
def test_nearest_pixels_are_exact_between_given_sizes(mapping):
    half = Fraction(1, 2)
    modes = {
        "round_prefer_floor": lambda place: math.ceil(place - half),
        "round_prefer_ceil": lambda place: math.floor(place + half),
        "floor": math.floor,
        "ceil": math.ceil,
    }
    place = {
        "half_pixel": lambda i, old, new: (i + half) * old / new - half,
        "asymmetric": lambda i, old, new: Fraction(i * old, new),
        "align_corners": lambda i, old, new: Fraction(i * (old - 1), max(new - 1, 1)),
    }[mapping]
    operands, how = ["x", "", "", "size"], {"coordinate_transformation_mode": mapping}
    nodes = [node("Resize", operands, mode, nearest_mode=mode, **how) for mode in modes]
    compiled = session(make_model(nodes, {"x": (F32, ["n"]), "size": (I64, [1])}, list(modes)))
    for old, new in product((7, 14, 22, 36, 40), range(1, 44)):
        x, places = np.arange(old, dtype=F32), [place(i, old, new) for i in range(new)]
        expected = [x.take(list(map(pick, places)), mode="clip") for pick in modes.values()]
        assert_close(
            compiled.run(None, {"x": x, "size": I64([new])}), expected, 0, 0, f"{old} {new}"
        )


def reshaped(dims, target):
    """Each size of `target` is one of n, m, n*m, n/7, m/7 and rest, which is -1."""
    nodes = [
        node("Shape", "x", "n", end=1),
        node("Shape", "x", "m", start=1, end=2),
        node("Mul", "n m", "n*m"),
        node("Div", "n seven", "n/7"),
        node("Div", "m seven", "m/7"),
        node("Concat", target, "shape", axis=0),
        node("Reshape", "x shape", "r"),
        node("Neg", "r", "y"),
    ]
    return make_model(nodes, {"x": (F32, dims)}, "y", {"seven": [7], "rest": [-1]})


@pytest.mark.parametrize(
    ("dims", "target", "shapes"),
    [
        (["n", "m", "n"], "n n*m", [(0, 2, 0), (3, 2, 3)]),
        (["n", "m"], "n n*m", [(0, 2), (1, 2)]),
        (["n", 2], "n n*m", [(0, 2), (1, 2)]),
        (["n", "m"], "n/7 m", [(2, 3), (0, 3)]),
        (["n", "m"], "n/7 m/7", [(2, 3)]),
        (["n", "m"], "n/7 rest", [(2, 3), (14, 3)]),
        (["n", "m", 4], "n*m rest", [(3, 0, 4), (3, 2, 4)]),
    ],
)
def test_a_regrouped_size_of_0_copies(dims, target, shapes):
    check(reshaped(dims, target), *({"x": floats(*shape)} for shape in shapes))


def test_a_regrouped_size_that_should_have_copied_is_never_a_wrong_shape():
    model, feeds = reshaped(["n", "m", 4], "n*m rest"), {"x": floats(3, 0, 4)}
    assert reference(model, feeds)[0].shape == (3, 0)
    model.graph.node[-1].CopyFrom(node("Gemm", "r r", "y", transB=1))
    fails(model, feeds, "a computed size is 0")


def exported_atan2():
    return [
        node("Div", "y x", "slope"),
        node("Atan", "slope", "a"),
        node("Greater", "y zero", "above"),
        node("Add", "a pi", "up"),
        node("Sub", "a pi", "down"),
        node("Where", "above up down", "turned"),
        node("Less", "x zero", "left"),
        node("Where", "left turned a", "angle"),
    ]


def test_the_phase_of_a_negative_mean_is_pi():
    """Kokoro's vocoder was trained on that, and is far too loud with -pi."""
    nodes = [
        node("STFT", "sound four window", "bins"),
        node("Transpose", "bins", "parts", perm=[0, 2, 1, 3]),
    ]
    nodes += [node("Gather", f"parts at_{part}", part, axis=3) for part in "xy"]
    constants = {
        "zero": F32(0),
        "pi": F32(np.pi),
        "four": 4,
        "window": np.ones(4, F32),
        "at_x": 0,
        "at_y": 1,
    }
    feeds = {"sound": F32([[-1, -2, -4, -0.5, 3, 1, 2, 0.5]])}
    phases = np.angle(np.fft.rfft(feeds["sound"].reshape(2, 4))).T[None]
    assert phases[0, 0, 0] > 3
    check(make_model(nodes + exported_atan2(), feeds, "angle", constants), feeds, expected=[phases])


def test_exported_atan2_is_0_at_the_origin():
    nodes = exported_atan2()
    feeds = {"y": F32([0, 1, -1, 1, 0, np.nan]), "x": F32([0, 0, -2, -2, 3, 0])}
    model = make_model(nodes, feeds, "angle a", {"zero": F32(0), "pi": F32(np.pi)})
    with np.errstate(all="ignore"):
        expected = [np.arctan2(feeds["y"], feeds["x"]), np.arctan(feeds["y"] / feeds["x"])]
    check(model, feeds, expected=expected)


@pytest.mark.parametrize(("op", "length"), [("Slice", 1), ("Pad", 4), ("Tile", 2)])
def test_a_list_whose_length_shows_only_while_running(op, length):
    """tf2onnx cuts such lists out of others, at places that it computes."""
    inputs = "x list end axis" if op == "Slice" else "x list"
    nodes = [node("Slice", "numbers zero count", "list"), node(op, inputs, "y")]
    constants = {"numbers": [1, 2, 0, 3, 1], "zero": [0], "end": [3], "axis": [1]}
    feeds = {"x": np.arange(8, dtype=np.float32).reshape(2, 4), "count": np.array([length])}
    model = make_model(nodes, feeds, "y", constants)
    compiled = session(model, codegen=False)
    assert_close(compiled.run(None, feeds), reference(model, feeds))
    with pytest.raises(ingot.RunError, match=f"has size {length + 1}, but needs {length}"):
        compiled.run(None, feeds | {"count": np.array([length + 1])})
