"""What the builder simplifies, beside its look-alikes, on the values at which they would differ."""

import random
from itertools import product

import numpy as np
import pytest
from onnx import helper

from support import make_model, node, session

TYPES = [np.dtype(code) for code in "?bBhHiIlLefd"]


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        numbers = [0, 1, 0.5, 3, 1 / 3, 200, 2049, np.inf, limits.max, limits.smallest_subnormal]
        return np.array([*numbers, *np.negative(numbers), np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0, 1, 2, 7, high, high - 1, high // 2 + 2, low, low + 1, max(low, -1)], dtype)


def run_all(nodes, feeds, constants=None, inputs=None):
    """Every node's result, by name."""
    names = [each.output[0] for each in nodes]
    compiled = session(make_model(nodes, inputs or feeds, names, constants), codegen=False)
    return dict(zip(names, compiled.run(None, feeds), strict=True))


def assert_same(actual, expected, context):
    np.testing.assert_array_equal(actual, expected, context, strict=True)
    zeros = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), context)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8"])
def test_a_constant_operand_gives_what_a_fed_one_does(dtype):
    dtype = np.dtype(dtype)
    operators = {
        "b": "And Or Xor Equal",
        "f": "Add Sub Mul Div Min Max Equal Less LessOrEqual",
    }.get(dtype.kind, "Add Sub Mul Div Mod Min Max Less BitwiseAnd BitwiseOr BitwiseXor")
    x = edge_values(dtype)
    numbers = {f"c{i}": np.asarray(number) for i, number in enumerate(x)}
    nodes = [
        node(op, operands, f"{op}{operands}".replace(" ", ""))
        for op, name in product(operators.split(), numbers)
        for operands in (["x", name], [name, "x"])
    ]
    feeds = {"x": x, "divisors": x[x != 0]}
    if dtype.kind in "iu":  # integers cannot be divided by 0
        divisions = [each for each in nodes if each.op_type in ("Div", "Mod")]
        for each in divisions:
            if each.input[1] == "x" or numbers[each.input[1]] == 0:
                each.input[:] = each.input[0].replace("x", "divisors"), "divisors"
    simplified, plain = run_all(nodes, feeds, numbers), run_all(nodes, feeds | numbers)
    for name, expected in plain.items():
        assert_same(simplified[name], expected, name)


def test_constant_powers_keep_their_edge_cases():
    x = edge_values(np.dtype("f4"))
    exponents = {f"e{e}": np.float32(e) for e in (0, 1, 2, 3, -1, 0.5, -0.5, -2)}
    results = run_all([node("Pow", ["x", e], f"y{e}") for e in exponents], {"x": x}, exponents)
    for name, exponent in exponents.items():
        with np.errstate(all="ignore"):  # with one exponent, NumPy would take square roots
            expected = np.power(x, np.full_like(x, exponent))
        np.testing.assert_allclose(results[f"y{name}"], expected, 1e-6, err_msg=name)
        assert_same(results[f"y{name}"][expected == 0], expected[expected == 0], name)


def casts_of(names):
    return [
        node("Cast", name, f"{name}>{to}", to=helper.np_dtype_to_tensor_dtype(to))
        for name, to in product(names, TYPES)
    ]


def test_two_casts_in_a_row_give_what_they_do_apart():
    feeds = {str(dtype): edge_values(dtype) for dtype in TYPES}
    middle = run_all(casts_of(feeds), feeds)
    together = run_all(casts_of(feeds) + casts_of(middle), feeds)
    for name, expected in run_all(casts_of(middle), middle).items():
        assert_same(together[name], expected, name)


@pytest.mark.parametrize("length", [6, "n"])
def test_only_evenly_spaced_indices_are_a_slice(length):
    x = np.arange(6, dtype=np.float32)
    lists = [[1, 2, 3], [1, 2, 4], [4, 2, 0], [-1, 0, 1], [-2, -1], [0, -1], [1, 0, -1], [2, 2]]
    lists += [[[0, 1], [2, 3]], [[0, 2], [1, 3]], [[-3], [3]]]
    indices = {f"i{k}": np.array(entry) for k, entry in enumerate(lists)}
    nodes = [node("Gather", ["x", name], f"y{name}") for name in indices]
    results = run_all(nodes, {"x": x}, indices, {"x": (x.dtype, [length])})
    for name, index in indices.items():
        assert_same(results[f"y{name}"], x[index], str(index))


@pytest.mark.parametrize("lengths", [(3, 4), (3, "m"), ("n", 4), ("n", "m")])
def test_a_slice_finds_its_part_of_a_concatenation(lengths):
    feeds = {"a": np.arange(3.0), "b": np.arange(3.0, 7.0)}
    numbers = {str(number): np.array([number]) for number in range(-5, 6)}
    cuts = list(product((-5, -4, -1, 0, 2, 3), (-5, -4, 0, 3, 4), (-2, -1, 1, 2)))
    nodes = [node("Concat", "a b", "ab", axis=0)]
    nodes += [node("Slice", f"ab {c[0]} {c[1]} 0 {c[2]}", [str(c)]) for c in cuts]
    inputs = {name: (np.float64, [length]) for name, length in zip("ab", lengths, strict=True)}
    results = run_all(nodes, feeds, numbers, inputs)
    for cut in cuts:
        assert_same(results[str(cut)], np.arange(7.0)[slice(*cut)], str(cut))


@pytest.mark.parametrize("seed", range(10))
def test_arithmetic_on_sizes_is_that_on_tensors(seed):
    draw = random.Random(seed)
    numbers = {str(number): np.array([number]) for number in (-7, -2, -1, 1, 2, 3, 8)}
    names, nodes = ["n", "m"], []
    for i in range(14):
        op = draw.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "fmod"])
        first = draw.choice(names[-4:])
        second = draw.choice([*numbers] if op in ("Div", "Mod", "fmod") else [*numbers, *names[:4]])
        attributes = {"fmod": 1} if op == "fmod" else {}
        nodes.append(node(op.replace("fm", "M"), [first, second], f"v{i}", **attributes))
        names.append(f"v{i}")
    shapes = [node("Shape", "x", "n", end=1), node("Shape", "x", "m", start=1)]
    folded, plain = (
        session(make_model(front + nodes, inputs, names[2:], numbers), codegen=False)
        for front, inputs in [
            (shapes, {"x": (bool, ["a", "b"])}),
            ([], dict.fromkeys("nm", numbers["1"])),
        ]
    )
    for n, m in product((0, 1, 2, 7, 16), (0, 1, 5)):
        expected = plain.run(None, {"n": np.array([n]), "m": np.array([m])})
        assert folded.run(None, {"x": np.zeros((n, m), bool)}) == expected, (n, m)
