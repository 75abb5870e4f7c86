"""Names of sizes that are untrue, and the merged decoders that rely on that."""

import json

import numpy as np
import pytest
from onnx import numpy_helper

import ingot
from support import assert_close, cli, make_graph, make_model, node, reference, session, steps

F32 = np.float32
RNG = np.random.default_rng(0)
STATE = "past=present,cross=present_cross"


def floats(*shape):
    return RNG.standard_normal(shape).astype(F32)


def compiled_file(model, folder, **options):
    """Unlike a session of an ONNX model, it cannot compile again."""
    return ingot.compile(model, folder / "m.ingot", threads=1, require_codegen=True, **options)


def merged_decoder():
    """As Optimum writes one. The first call ignores both caches, and later ones give an empty
    constant in place of the second."""

    def branch(p, cached):
        def heads(x, y):
            return [
                node("MatMul", f"{x} w", f"{y}0"),
                node("Reshape", f"{y}0 split", f"{y}1"),
                node("Transpose", f"{y}1", y, perm=[0, 2, 1, 3]),
            ]

        def attend(q, k, y, *bias):
            return [
                node("Transpose", k, f"{y}0", perm=[0, 1, 3, 2]),
                node("MatMul", f"{q} {y}0", f"{y}1"),
                node("Sum", [f"{y}1", *bias], f"{y}2"),
                node("Softmax", f"{y}2", f"{y}3"),
                node("MatMul", f"{y}3 {k}", y),
            ]

        nodes = heads("x", p + "q")
        if cached:
            nothing = numpy_helper.from_array(np.zeros((0, 2, 1, 4), F32))
            nodes += [node("Concat", f"past {p}q", p + "k", axis=2)]
            nodes += [node("Constant", [], p + "c", value=nothing)]
        else:
            nodes += [node("Identity", p + "q", p + "k"), *heads("memory", p + "c")]
        nodes += attend(p + "q", p + "k", p + "a")
        nodes += attend(p + "a", "cross" if cached else p + "c", p + "y", "bias")
        return make_graph(nodes, {}, {p + name: (F32, None) for name in "ykc"})

    nodes = [
        node("Unsqueeze", "mask middle", "bias"),
        node(
            "If",
            "cached",
            "y present present_cross",
            then_branch=branch("t", True),
            else_branch=branch("e", False),
        ),
    ]
    inputs = {
        "past": (F32, ["batch", 2, "past", 4]),
        "cross": (F32, ["batch", 2, "source", 4]),
        "x": (F32, ["batch", "length", 8]),
        "memory": (F32, ["batch", "source", 8]),
        "mask": (F32, ["batch", "source"]),
        "cached": (bool, [1]),
    }
    weights = {"w": floats(8, 8) / 3, "split": [0, -1, 2, 4], "middle": [1, 2]}
    return make_model(nodes, inputs, "y present present_cross", weights)


def generation(model, batch, source, dummy=(1, 2, 1, 4)):
    """Each call's own inputs, its caches, and what ONNX Runtime gives."""
    feeds = {"memory": floats(batch, source, 8), "mask": floats(batch, source)}
    caches = {"past": floats(*dummy), "cross": floats(*dummy)}
    for step, length in enumerate([3, 1, 1, 2]):
        feeds = feeds | {"x": floats(batch, length, 8), "cached": np.array([step > 0])}
        outputs = reference(model, feeds | caches)
        yield feeds, caches, outputs
        caches = {"past": outputs[1], "cross": caches["cross"] if step else outputs[2]}


@pytest.mark.parametrize("no_codegen", [True, False])
def test_one_file_takes_both_calls_of_a_merged_decoder(tmp_path, no_codegen):
    model = merged_decoder()
    compiled = compiled_file(model, tmp_path, no_codegen=no_codegen)
    for sizes in [(2, 7), (3, 5, (3, 2, 0, 4))]:
        for feeds, caches, outputs in generation(model, *sizes):
            assert_close(compiled.run(None, feeds | caches), outputs)


@pytest.mark.parametrize(
    "options", [{"no_codegen": True}, {}, {"no_codegen": True, "dim": "batch=1,2"}], ids=str
)
def test_a_merged_decoder_keeps_both_caches(tmp_path, options):
    model = merged_decoder()
    compiled = compiled_file(model, tmp_path, state=STATE, state_capacity=7, **options)
    for sizes, reset in [((2, 7), False), ((2, 4), False), ((3, 9), True), ((1, 2), False)]:
        for feeds, _, outputs in generation(model, *sizes):
            too_long = feeds | {"x": floats(sizes[0], 8, 8)}
            with pytest.raises(ingot.Error, match="state 'past' is full"):
                compiled.run(None, too_long)
            assert_close(compiled.run(None, feeds), outputs[:1])
        if reset:
            compiled.reset_state()
    states = json.loads(cli("inspect", tmp_path / "m.ingot", "--json").stdout)["state"]
    assert [state["in_place"] for state in states] == [True, False]


def test_a_cache_that_is_also_returned_is_still_kept():
    model = merged_decoder()
    compiled = session(model, False, state=STATE, outputs=["y", "present", "present_cross"])
    for feeds, caches, (y, present, cross) in generation(model, 2, 5):
        kept = cross if cross.size else caches["cross"]
        assert_close(compiled.run(None, feeds), [y, present, kept])


def test_a_branch_computes_its_results_in_the_callers_memory():
    def branch(op_type):
        return make_graph([node(op_type, "x", op_type)], {}, op_type)

    choice = node("If", "c", "y", then_branch=branch("Neg"), else_branch=branch("Abs"))
    model = make_model([choice], {"x": (F32, ["n"]), "c": (bool, [])}, "y")
    assert not [step for step in steps(model, "--no-codegen") if "copy" in step["label"]]


def test_a_session_binds_a_first_call_without_compiling(tmp_path):
    model = merged_decoder()
    compiled = session(model, False, dump_ir=tmp_path / "ir")
    (tmp_path / "ir").rename(tmp_path / "first")
    for feeds, caches, outputs in generation(model, 2, 7):
        assert_close(compiled.bind(feeds | caches)(), outputs)
    assert not (tmp_path / "ir").exists()


def test_sizes_that_a_branch_ties_are_checked_there(tmp_path):
    model = merged_decoder()
    feeds, caches, _ = list(generation(model, 2, 7))[1]
    stretched = feeds | caches | {"mask": floats(2, 1)}
    with pytest.raises(ingot.InputError, match=r"calls both 'source'.*--separate-dims"):
        compiled_file(model, tmp_path, no_codegen=True).run(None, stretched)
    assert_close(session(model, False).run(None, stretched), reference(model, stretched))


def test_a_mask_may_be_longer_than_the_input_whose_name_it_has(tmp_path):
    nodes = [node("Concat", "past x", "all", axis=1), node("Mul", "all mask", "y")]
    inputs = {"x": (F32, ["b", "n"]), "mask": (F32, ["b", "n"]), "past": (F32, ["b", "p"])}
    model = make_model(nodes, inputs, "y")
    feeds = {"x": floats(2, 3), "mask": floats(2, 8), "past": floats(2, 5)}
    compiled = compiled_file(model, tmp_path, no_codegen=True)
    assert_close(compiled.run(None, feeds), reference(model, feeds))


def test_sizes_of_one_name_that_meet_are_one_symbol(tmp_path):
    """Also past a short table or a long stride, and where one counts indices into the other."""
    nodes = [
        node("Shape", "x", "n"),
        node("Slice", "table zero n", "places"),
        node("Sum", "x places mask", "y"),
        node("Slice", "a zero end zero stride", "few_a"),
        node("Slice", "b zero end zero stride", "few_b"),
        node("Add", "few_a few_b", "z"),
        node("Size", "c", "k"),
        node("Range", "first k step", "counted"),
        node("GatherElements", "d counted", "picked"),
    ]
    sizes = {"x": "n", "mask": "n", "a": "m", "b": "m", "c": "k", "d": "k"}
    inputs = {name: (F32, [size]) for name, size in sizes.items()}
    weights = {"table": floats(77), "zero": [0], "end": [2**62], "stride": [32]}
    model = make_model(nodes, inputs, "y z picked", weights | {"first": 0, "step": 1})
    compiled = compiled_file(model, tmp_path, no_codegen=True)
    for odd in ("mask", "b", "c"):
        with pytest.raises(ingot.InputError, match=f"calls both '{sizes[odd]}'"):
            compiled.run(None, {key: floats(1 if key == odd else 5) for key in inputs})
