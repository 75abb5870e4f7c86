"""If, Loop, Scan, functions, sequences and optionals."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import ingot
from support import assert_close, check, make_graph, make_model, node, session

F32, I64 = np.float32, np.int64
RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape).astype(F32)


def ints(*values):
    return np.array(values, I64)


def branch(nodes, outputs, initializers=None):
    return make_graph(nodes, {}, outputs, initializers)


def if_node(condition, outputs, then_branch, else_branch):
    return node("If", condition, outputs, then_branch=then_branch, else_branch=else_branch)


def loop_body(nodes, carried, outputs, initializers=None):
    """Its first inputs are `i` and `going`."""
    return make_graph(
        nodes, {"i": (I64, []), "going": (bool, []), **carried}, outputs, initializers
    )


def squeeze_if_unit(x, y):
    """What PyTorch exports for x.squeeze(-1) on a symbolic size. Needs `last` and `one`."""
    return [
        node("Shape", x, f"{y}_n", start=-1),
        node("Equal", f"{y}_n one", f"{y}_unit"),
        if_node(
            f"{y}_unit",
            y,
            branch([node("Squeeze", f"{x} last", f"{y}_a")], f"{y}_a"),
            branch([node("Identity", x, f"{y}_b")], f"{y}_b"),
        ),
    ]


AXES = {"last": ints(-1), "one": ints(1)}


def test_nested_branches_read_outer_values_and_differ_in_size():
    inner = if_node(
        "d",
        "t",
        branch([node("Concat", "x r", "u", axis=0)], "u"),
        branch([node("Mul", "x r", "v")], "v"),
    )
    nodes = [
        node("Relu", "x", "r"),
        if_node("c", "z", branch([inner], "t"), branch([node("Neg", "r", "e")], "e")),
        node("Exp", "z", "y"),
    ]
    model = make_model(nodes, {"x": (F32, ["n", 3]), "c": (bool, []), "d": (bool, [])}, "y")
    cases = [(2, True, True), (5, True, False), (1, False, True), (0, True, True)]
    check(model, *({"x": floats(n, 3), "c": np.array(c), "d": np.array(d)} for n, c, d in cases))


def test_a_known_condition_leaves_the_other_branch_unread():
    choice = if_node(
        "c", "y", branch([node("Neg", "x", "a")], "a"), branch([node("Nonsense", "x", "b")], "b")
    )
    x = floats(3)
    check(make_model([choice], {"x": x}, "y", {"c": True}), {"x": x}, expected=[-x])


def test_what_follows_branches_of_different_rank_is_lowered_for_each():
    nodes = [
        *squeeze_if_unit("x", "s"),
        node("Softmax", "s", "p"),
        node("Shape", "p", "shape"),
        node("Reshape", "x shape", "q"),
        node("Mul", "p q", "m"),
        node("Flatten", "m", "y"),
    ]
    model = make_model(nodes, {"x": (F32, [2, 3, "n"])}, "y shape", AXES)
    check(model, {"x": floats(2, 3, 1)}, {"x": floats(2, 3, 4)})


def test_many_such_branches_in_a_row_do_not_multiply():
    nodes = []
    for i in range(30):
        nodes += squeeze_if_unit(f"x{i}", f"s{i}")
        nodes += [node("Softmax", f"s{i}", f"p{i}"), node("Reshape", f"p{i} shape", f"x{i + 1}")]
    model = make_model([node("Shape", "x0", "shape"), *nodes], {"x0": (F32, [2, "n"])}, "x30", AXES)
    compiled = session(model, codegen=False)
    for n, share in ((1, 1 / 2), (4, 1 / 4)):
        assert_close(compiled.run(None, {"x0": floats(2, n)}), [np.full((2, n), share, F32)])


def test_ranks_may_differ_across_a_function_and_an_outer_branch():
    constants = [node("Constant", [], k, value_ints=v.tolist()) for k, v in AXES.items()]
    body = constants + squeeze_if_unit("a", "b")
    call = node("Trim", "x", "t", domain="local")
    nodes = [
        if_node("c", "s", branch([call], "t"), branch([node("Abs", "x", "e")], "e")),
        node("Softmax", "s", "p"),
        node("Flatten", "p", "y"),
    ]
    model = make_model(nodes, {"x": (F32, [2, 3, "n"]), "c": (bool, [])}, "y", domains={"local": 1})
    model.functions.append(
        helper.make_function("local", "Trim", ["a"], ["b"], body, model.opset_import[:1])
    )
    check(model, *({"x": floats(2, 3, n), "c": np.array(c)} for n in (1, 2) for c in (True, False)))


def test_an_invalid_branch_is_an_error_only_when_taken():
    nodes = [*squeeze_if_unit("x", "s"), node("Gemm", "s w", "y", name="head")]
    model = make_model(nodes, {"x": (F32, [2, 3, "n"])}, "y", {"w": floats(3, 5), **AXES})
    check(model, {"x": floats(2, 3, 1)})
    with pytest.raises(ingot.Error, match=r"else branch, which is invalid: Gemm node 'head'"):
        session(model, codegen=False).run(None, {"x": floats(2, 3, 2)})


def test_squeeze_without_axes_on_a_size_from_data(tmp_path):
    nodes = [node("NonZero", "x", "z"), node("Squeeze", "z", "s"), node("Reshape", "s last", "y")]
    model = make_model(nodes, {"x": (F32, [4])}, "y", {"last": ints(-1)})
    ingot.compile(model, tmp_path / "m.ingot", no_codegen=True)
    check(model, {"x": np.array([0, 1, 0, 0], F32)}, {"x": np.array([1, 0, 2, 3], F32)})


def test_a_loop_grows_its_carried_value_and_stops_on_data():
    body = loop_body(
        [
            node("ReduceSum", "rows first", "sum"),
            node("Add", "sum x", "row"),
            node("Concat", "rows row", "more", axis=0),
            node("ReduceMax", "row", "peak", keepdims=0),
            node("Less", "peak limit", "again"),
        ],
        {"rows": (F32, ["r", "n"])},
        "again more peak",
        {"first": ints(0)},
    )
    nodes = [node("Loop", "count start x", "y peaks", body=body)]
    inputs = {"x": (F32, [1, "n"]), "count": (I64, []), "start": (bool, []), "limit": (F32, [])}
    cases = [(3, 4, True, 1e9), (2, 99, True, 50), (3, 0, True, 1), (3, 5, False, 1)]
    feeds = [
        {
            "x": np.abs(floats(1, n)) + 1,
            "count": np.array(count),
            "start": np.array(start),
            "limit": np.array(limit, F32),
        }
        for n, count, start, limit in cases
    ]
    check(make_model(nodes, inputs, "y peaks"), *feeds)


def test_nested_loops_swap_values_of_different_sizes():
    inner = make_graph(
        [node("Identity", "g", "h"), node("Neg", "q", "p2"), node("Identity", "p", "q2")],
        {"j": (I64, []), "g": (bool, []), "p": (F32, [None]), "q": (F32, [None])},
        "h p2 q2",
    )
    outer = loop_body(
        [node("Identity", "going", "again"), node("Loop", "i going a b", "a2 b2", body=inner)],
        {"a": (F32, [None]), "b": (F32, [None])},
        "again a2 b2",
    )
    nodes = [node("Loop", "count yes x z", "y w", body=outer)]
    inputs = {"x": (F32, [2]), "z": (F32, [5]), "count": (I64, [])}
    model = make_model(nodes, inputs, "y w", {"yes": True})
    check(model, *({"x": floats(2), "z": floats(5), "count": np.array(n)} for n in (1, 3, 4)))


def test_a_carried_value_may_start_as_a_dummy_of_another_rank():
    nodes = [node("Identity", "going", "again"), node("Cast", "i", "f", to=TensorProto.FLOAT)]
    body = loop_body([*nodes, node("Mul", "x f", "m")], {"last": (F32, None)}, "again m")
    loop = node("Loop", "count yes dummy", "y", body=body)
    inputs = {"x": (F32, ["n", 2]), "count": (I64, [])}
    model = make_model([loop], inputs, "y", {"yes": True, "dummy": F32(0)})
    x = floats(3, 2)
    check(model, {"x": x, "count": np.array(3)}, expected=[2 * x])
    assert_close(session(model, False).run(None, {"x": x, "count": np.array(0)}), [F32(0)])


def test_a_sum_may_start_from_a_scalar():
    nodes = [
        node("Less", "i three", "again"),
        node("Gather", "x i", "row"),
        node("Add", "sum row", "more"),
        node("Identity", "sum", "latest"),
        node("NonZero", "row", "places"),
    ]
    carried = dict.fromkeys(["sum", "late"], (F32, None))
    body = loop_body(nodes, carried, "again more latest places", {"three": np.array(3)})
    inputs = {"x": (F32, [6, "n"]), "count": (I64, [])}
    loop = node("Loop", "count yes zero zero", "y before all", body=body)
    model = make_model([loop], inputs, "y before all", {"yes": True, "zero": F32(0)})
    x = floats(6, 5)
    compiled = session(model)
    for count, ran in [(2, 2), (3, 3), (6, 4)]:
        expected = [x[:ran].sum(0), x[: ran - 1].sum(0), np.tile(np.arange(5), (ran, 1, 1))]
        assert_close(compiled.run(None, {"x": x, "count": np.array(count)}), expected)


def test_appending_to_a_sequence_twice_keeps_both_results():
    nodes = [
        node("SequenceConstruct", "a", "s"),
        node("SequenceInsert", "s b", "first"),
        node("SequenceInsert", "s c", "second"),
    ]
    a, b, c = floats(1), floats(2, 2), floats(3)
    feeds = {"a": a, "b": b, "c": c}
    check(make_model(nodes, feeds, "first second s"), feeds, expected=[[a, b], [a, c], [a]])


def test_scan_along_any_axis_in_either_direction():
    body = make_graph(
        [node("Mul", "a b", "m"), node("Add", "s m", "t"), node("Tanh", "t", "o")],
        {"s": (F32, [3]), "a": (F32, [3]), "b": (F32, [3])},
        "t o",
    )
    scan = node(
        "Scan",
        "first x z",
        "state y",
        body=body,
        num_scan_inputs=2,
        scan_input_axes=[-1, 0],
        scan_input_directions=[1, 0],
        scan_output_axes=[1],
        scan_output_directions=[1],
    )
    inputs = {"x": (F32, [3, "t"]), "z": (F32, ["t", 3])}
    model = make_model([scan], inputs, "state y", {"first": floats(3)})
    check(model, *({"x": floats(3, t), "z": floats(t, 3)} for t in (1, 6)))


def test_scan_of_opset_8_has_a_batch_with_lengths():
    body = make_graph(
        [node("Add", "s a", "t"), node("Neg", "t", "o")], {"s": (F32, [2]), "a": (F32, [2])}, "t o"
    )
    scan = node("Scan", "lengths first x", "state y", body=body, num_scan_inputs=1, directions=[0])
    feeds = {"lengths": ints(4, 1, 3), "first": floats(3, 2), "x": floats(3, 4, 2)}
    check(make_model([scan], feeds, "state y", opset=8), feeds)


def test_functions_take_attributes_defaults_and_absent_inputs():
    def referring(n, name, reference):
        n.attribute.append(helper.make_attribute_ref(name, 1, ref_attr_name=reference))
        return n

    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    inner_nodes = [referring(node("LeakyRelu", "a", "r"), "alpha", "s"), node("Clip", "r low", "b")]
    inner = helper.make_function("local", "Inner", ["a", "low"], ["b"], inner_nodes, opsets)
    inner.attribute_proto.append(helper.make_attribute("s", 0.5))
    outer_nodes = [referring(node("Inner", "a", "b", domain="local"), "s", "slope")]
    outer = helper.make_function("local", "Outer", ["a"], ["b"], outer_nodes, opsets, ["slope"])
    nodes = [
        node("Outer", "x", "given", domain="local", slope=0.25),
        node("Outer", "x", "default", domain="local"),
        node("Inner", "x floor", "clipped", domain="local"),
    ]
    x = np.array([-4, 2], F32)
    model = make_model(nodes, {"x": x}, "given default clipped", {"floor": F32(-0.5)}, 21)
    model.opset_import.append(opsets[1])
    model.functions.extend([inner, outer])
    check(model, {"x": x}, expected=[np.array([low, 2], F32) for low in (-1, -2, -0.5)])


def with_types(model, **types):
    for port in (*model.graph.input, *model.graph.output):
        if port.name in types:
            port.type.CopyFrom(types[port.name])
    return model


def sequence_type(shape=None):
    return helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, shape))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_collects_tensors_of_growing_size(axis):
    body = loop_body(
        [
            node("Identity", "going", "again"),
            node("Add", "i one", "end"),
            node("Slice", "x zero end axes", "piece"),
            node("SequenceInsert", "list piece", "longer"),
        ],
        {"list": None},
        "again longer",
        {"one": ints(1), "zero": ints(0), "axes": ints(axis)},
    )
    body.input[2].type.CopyFrom(sequence_type())
    nodes = [
        node("SequenceEmpty", [], "empty"),
        node("Loop", "count yes empty", "all", body=body),
        node("ConcatFromSequence", "all", "y", axis=axis),
        node("SequenceErase", "all at", "rest"),
        node("SequenceAt", "all at", "taken"),
    ]
    inputs = {"x": (F32, [4, 5]), "count": (I64, []), "at": (I64, [])}
    model = make_model(nodes, inputs, "y rest taken", {"yes": True})
    cases = [(1, 0), (4, -2), (3, 2)]
    check(model, *({"x": floats(4, 5), "count": np.array(n), "at": np.array(i)} for n, i in cases))


def test_a_loop_joins_what_it_carries_in_any_order():
    body = loop_body(
        [
            node("Identity", "going", "again"),
            node("Slice", "rows last end one", "latest"),
            node("Add", "latest x", "row"),
            node("Concat", "rows row", "once", axis=1),
            node("Concat", "once latest", "more_rows", axis=1),
            node("Concat", "doubled doubled", "more_doubled", axis=0),
            node("Concat", "row front", "more_front", axis=1),
            node("Concat", "inner row", "more_inner", axis=2),
            node("SequenceInsert", "list rows", "longer"),
        ],
        dict.fromkeys(["rows", "doubled", "front", "inner"], (F32, None)) | {"list": None},
        "again more_rows more_doubled more_front more_inner longer",
        {"one": ints(1), "last": ints(-1), "end": ints(2**62)},
    )
    body.input[-1].type.CopyFrom(sequence_type())
    nodes = [
        node("SequenceConstruct", "x", "first"),
        node("Loop", "count yes x x x x first", "a b c d e", body=body),
    ]
    inputs = {"x": (F32, [1, 1, 3]), "count": (I64, [])}
    model = make_model(nodes, inputs, "a b c d e", {"yes": True})
    feeds = [{"x": floats(1, 1, 3), "count": np.array(n)} for n in (2, 0, 9, 1)]
    check(model, *feeds)


def test_a_body_can_break_a_loop_that_has_no_condition_input():
    body = loop_body(
        [node("Less", "i three", "again"), node("Identity", "i", "seen")],
        {},
        "again seen",
        {"three": np.array(3)},
    )
    model = make_model([node("Loop", ["count", ""], "y", body=body)], {"count": (I64, [])}, "y")
    assert check(model, {"count": np.array(10)})[0].tolist() == [0, 1, 2, 3]


def test_seeded_numbers_differ_between_iterations_and_runs():
    def repeated(inner, output):
        body = loop_body([node("Identity", "going", "again"), inner], {}, ["again", *inner.output])
        return node("Loop", "three yes", output, body=body)

    loops = repeated(repeated(node("RandomUniform", [], "r", shape=[4], seed=1.0), "rs"), "y")
    compiled = session(make_model([loops], {}, "y", {"three": np.array(3), "yes": True}), False)
    (first,), (second,) = compiled.run(None, {}), compiled.run(None, {})
    assert len(np.unique([first, second])) == 2 * 3 * 3 * 4


@pytest.mark.parametrize("rows", [3, "n"])
def test_unbind_as_pytorch_writes_it(rows):
    nodes = [node("SplitToSequence", "x one", "y", keepdims=0)]
    model = make_model(nodes, {"x": (F32, [rows, 2])}, "y", {"one": np.array(1)})
    x = floats(3, 2)
    assert_close(session(model, False).run(None, {"x": x}), [list(x)])


def test_splitting_a_symbolic_axis_into_a_sequence_and_back():
    nodes = [
        node("SplitToSequence", "x", "rows", axis=1, keepdims=0),
        node("ConcatFromSequence", "rows", "stacked", axis=-1, new_axis=1),
        node("SplitToSequence", "x three", "chunks", axis=1),
        node("SequenceLength", "chunks", "count"),
    ]
    model = make_model(nodes, {"x": (F32, [2, "n", 3])}, "stacked chunks count", {"three": I64(3)})
    check(model, *({"x": floats(2, n, 3)} for n in (1, 6, 7)))


def test_sequence_inputs_are_checked():
    model = make_model([node("SequenceAt", "s at", "y")], {"s": None, "at": (I64, [])}, "y")
    compiled = session(with_types(model, s=sequence_type(["n", 2])), codegen=False)
    elements = [floats(3, 2), floats(0, 2), floats(4), floats(1, 3)]
    for at in (0, -3):
        assert_close(compiled.run(None, {"s": elements, "at": np.array(at)}), [elements[at]])
    for at, message in ((2, "rank 2"), (3, "2 and 3"), (4, "position 4 is out of range")):
        with pytest.raises(ingot.Error, match=message):
            compiled.run(None, {"s": elements, "at": np.array(at)})


def test_an_optional_input_may_be_absent():
    given = branch([node("OptionalGetElement", "o", "v"), node("Add", "x v", "a")], "a")
    nodes = [
        node("OptionalHasElement", "o", "has"),
        if_node("has", "y", given, branch([node("Neg", "x", "b")], "b")),
        node("Identity", "o", "same"),
    ]
    optional = helper.make_optional_type_proto(helper.make_tensor_type_proto(1, [3]))
    model = with_types(make_model(nodes, {"x": (F32, [3]), "o": None}, "y same"), o=optional)
    x, o = floats(3), floats(3)
    check(model, {"x": x, "o": o}, expected=[x + o, o])
    check(model, {"x": x}, {"x": x, "o": None}, expected=[-x, None])
