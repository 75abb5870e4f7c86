"""Custom operators, slices and `ingot args`, from ONNX to the answer."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import ingot
from support import ROOT, assert_close, check, cli, make_model, node, reference, session, steps

F = np.float32
EXAMPLES = ROOT / "examples" / "operators"
TEST_OPERATORS = ROOT / "tests" / "c" / "libraries" / "operators.c"
random = np.random.default_rng(0)


def build(source, folder, *flags):
    library = folder / f"{source.stem}.so"
    command = ["cc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{ROOT / 'include'}"]
    subprocess.run([*command, source, "-o", library, "-lm", *flags], check=True)
    return library


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    return [build(EXAMPLES / name, folder) for name in ("lookup.c", "soft_clip.c")]


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    return build(TEST_OPERATORS, tmp_path_factory.mktemp("operators"))


def custom(op_type, inputs, outputs, domain="test", **attributes):
    return node(op_type, inputs, outputs, domain=domain, **attributes)


def model_of(nodes, inputs, outputs, initializers=None):
    return make_model(nodes, inputs, outputs, initializers, domains={"test": 1, "example": 1})


def normal(*shape):
    return random.standard_normal(shape).astype(F)


def labels(model, *flags):
    return [step["label"] for step in steps(model, *flags)]


def test_the_examples_are_short():
    for source in EXAMPLES.glob("*.c"):
        assert len(source.read_text().splitlines()) < 80


@pytest.mark.parametrize("flags", [[], ["--no-codegen"]])
def test_a_model_carries_its_operators(examples, tmp_path, flags):
    model = model_of(
        [
            custom("Lookup", "codes", "a", "example", knots=[0.0, 4.0, -2.0]),
            custom("Lookup", "codes", "b", "example", knots=[1.0, 3.0]),
            custom("SoftClip", "a b", "y", "example"),
        ],
        {"codes": (np.uint8, ["n", 7])},
        "y",
    )
    onnx.save(model, tmp_path / "m.onnx")
    copies = [shutil.copy(library, tmp_path) for library in examples]
    options = [word for copy in copies for word in ("--ops", copy)]
    for name in ("m.ingot", "again.ingot"):
        cli("compile", "m.onnx", "-o", name, *options, *flags, cwd=tmp_path)
    assert (tmp_path / "m.ingot").read_bytes() == (tmp_path / "again.ingot").read_bytes()
    for library in tmp_path.glob("*.so"):
        library.unlink()
    codes = random.integers(0, 256, (30001, 7), np.uint8)
    np.save(tmp_path / "codes.npy", codes)
    cli(
        "run",
        "m.ingot",
        "--input",
        "codes=codes.npy",
        "--output-dir",
        ".",
        "--threads",
        3,
        cwd=tmp_path,
    )
    a, b = np.interp(codes, [0, 127.5, 255], [0, 4, -2]), np.interp(codes, [0, 255], [1, 3])
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), a / (1 + abs(a / b)), atol=1e-5)


def test_an_expression_is_fused_into_its_neighbours(examples):
    weights, limit = normal(19, 21), F(1.5)
    model = model_of(
        [
            node("MatMul", "x weights", "product"),
            custom("SoftClip", "product limit", "clipped", "example"),
            node("Relu", "clipped", "y"),
        ],
        {"x": (F, ["n", 19])},
        "y",
        {"weights": weights, "limit": limit},
    )
    x = normal(5, 19)
    product = x @ weights
    check(
        model,
        {"x": x},
        expected=[np.maximum(product / (1 + abs(product / limit)), 0)],
        ops=examples,
    )
    (only,) = steps(model, "--ops", examples[1])
    assert only["generated"]
    assert "SoftClip" in only["label"]


def test_an_expression_follows_when_a_pass_changes_its_shape(examples):
    """In turn: channels move last, an image is cut into bands, a pick moves up, a reshape sinks."""

    def graph(activation):
        return [
            node("Conv", "image widen", "wide"),
            activation("wide", "a"),
            node("Conv", "a narrow", "filtered"),
            node("MatMul", "rows weights", "product"),
            activation("product", "b"),
            node("Gather", "b first", "picked"),
            node("Unsqueeze", "rows first", "raised"),
            activation("raised", "c"),
        ]

    def as_custom(x, y):
        return custom("SoftClip", [x, "one"], y, "example")

    feeds = {"image": normal(1, 4, 64, 1040), "rows": normal(40, 5)}
    constants = {
        "widen": normal(64, 4, 1, 1),
        "narrow": normal(4, 64, 1, 1),
        "weights": normal(5, 6),
        "first": np.array([0]),
        "one": F(1),
    }
    model, standard = (
        model_of(graph(activation), feeds, "filtered picked c", constants)
        for activation in (as_custom, lambda x, y: node("Softsign", x, y))
    )
    check(model, feeds, expected=reference(standard, feeds), ops=examples, atol=1e-4)


def test_ports_and_symbolic_shapes(ops):
    names = [f"p{i}" for i in range(12)]
    model = model_of(
        [
            custom("Join", ["a", "", *names], "many"),
            custom("Join", "a bias", "few"),
            node("Shape", "many", "size"),
        ],
        {"a": (F, ["n"]), "bias": (F, [1]), **{name: (F, [name]) for name in names}},
        "many few size",
    )
    for n in (3, 0):
        feeds = {"a": normal(n), "bias": normal(1), **{p: normal(i) for i, p in enumerate(names)}}
        many = np.concatenate([feeds[name] for name in ["a", *names]])
        check(
            model, feeds, expected=[many, feeds["a"] + feeds["bias"], np.array([n + 66])], ops=ops
        )


def test_only_pure_operators_are_folded_or_merged(ops):
    model = model_of(
        [
            custom("Join", ["c", "", "c"], "folded"),
            custom("Join", "x", "a"),
            custom("Join", "x", "b"),
            custom("Count", "c", "first", step=1),
            custom("Count", "c", "second", step=1),
        ],
        {"x": (F, [2])},
        "folded a b first second",
        {"c": F([1, 2])},
    )
    found = labels(model, "--ops", ops)
    assert (found.count("Join"), found.count("test::Count")) == (1, 2)
    one, other = (session(model, ops=ops) for _ in range(2))
    for runs, compiled in [(1, one), (2, one), (1, other), (3, one)]:
        folded, _, _, first, second = compiled.run(None, {"x": F([0, 0])})
        assert folded.tolist() == [1, 2, 1, 2]
        assert first.tolist() == second.tolist() == [1 + runs, 2 + runs]


def test_models_hold_their_own_versions(ops, tmp_path):
    model = model_of([custom("Join", "x", "y")], {"x": (F, [1])}, "y")
    versions = [
        session(model, ops=path) for path in (ops, build(TEST_OPERATORS, tmp_path, "-DSCALE=7"))
    ]
    assert [version.run(None, {"x": F([2])})[0][0] for version in versions] == [2, 14]


def test_launches_share_a_workspace(ops):
    model = model_of([custom("Reverse", "x", "y")], {"x": (F, ["n"])}, "y")
    compiled = session(model, threads=3, ops=ops)
    for n in (5, 300_000, 0, 6):
        x = normal(n)
        np.testing.assert_array_equal(compiled.run(None, {"x": x})[0], x[::-1])


ROW_SUM = model_of(
    [
        node("Neg", "x", "negated"),
        custom("RowSum", "negated w", "sums notes"),
        node("Abs", "sums", "y"),
    ],
    {"x": (F, ["batch", "rows", 64]), "w": (F, [64])},
    "y notes",
)


@pytest.mark.parametrize("codegen", [False, True, "interpreted"])
def test_a_cut_operator_runs_in_slices_on_all_threads(ops, codegen):
    alone, together = (session(ROW_SUM, codegen, threads, ops=ops) for threads in (1, 3))
    for shape in [(1, 1), (3, 1001), (0, 5), (1, 128), (2, 20_000), (1, 129)]:
        feeds = {"x": normal(*shape, 64), "w": normal(64)}
        y, notes = together.run(None, feeds)
        np.testing.assert_allclose(y, abs(np.cumsum(-feeds["x"] * feeds["w"], -1)), atol=1e-4)
        np.testing.assert_array_equal(y, alone.run(None, feeds)[0])
        rows = shape[0] * shape[1]
        assert notes[..., 0].ravel().tolist() == [128] * (rows - rows % 128) + [rows % 128] * (
            rows % 128
        )
    feeds = {"x": normal(2, 20_000, 64), "w": normal(64)}
    assert any(len(np.unique(together.run(None, feeds)[1][..., 1])) > 1 for _ in range(200))

    feeds["x"][:, :, 0] = -np.arange(40_000).reshape(2, -1)
    feeds["x"][0, 300::131, 5] = np.nan
    for compiled in (alone, together):
        with pytest.raises(ingot.Error, match=r"RowSum node.*starts with 300 has a NaN"):
            compiled.run(None, feeds)


@pytest.mark.parametrize("loops", ["all", "none"])
def test_loops_share_the_slices_of_a_custom_operator(ops, loops):
    members = steps(ROW_SUM, "--ops", ops, f"--compile-loops={loops}")
    assert [member["outputs"][0]["windowed"] for member in members] == [True, True, False]


def test_slices_choose_their_tiling(ops):
    model = model_of([custom("SliceRows", "x", "y")], {"x": (F, ["n", 3])}, "y")
    compiled, each = session(model, ops=ops), 32768 // 12
    (y,) = compiled.run(None, {"x": normal(2 * each + 5, 3)})
    assert y.tolist() == [[each, each, 5]] * (2 * each) + [[5, each, 5]] * 5


def test_built_in_chains_keep_no_whole_intermediate(tmp_path):
    model = make_model(
        [node("Tanh", "x", "t"), node("Softmax", "t", "s"), node("Mul", "s bias", "y")],
        {"x": (F, [3, 1001, 100])},
        "y",
        {"bias": normal(100)},
    )
    check(model, {"x": normal(3, 1001, 100)}, threads=2)
    onnx.save(model, tmp_path / "m.onnx")
    (stage,) = json.loads(cli("inspect", tmp_path / "m.onnx", "--no-codegen", "--json").stdout)[
        "stages"
    ]
    (step,) = stage["steps"]
    assert step["slices"] == {"axis": 1, "rows": "3003", "slice_rows": "81"}
    windowed = [member["outputs"][0]["windowed"] for member in step["members"]]
    assert windowed == [True] * (len(windowed) - 1) + [False]
    text = cli("inspect", tmp_path / "m.onnx", "--no-codegen").stdout
    assert "3003 rows along axis 1, in 38 slices of 81" in text
    assert "args {tiling_context}" in text


@pytest.mark.parametrize("seed", range(12))
def test_random_chains_match_when_sliced(seed):
    """Views and reductions across rows must end a chain."""
    choose = np.random.default_rng(seed)
    nodes, names = [], ["x"]
    for i in range(10):
        a, b = choose.choice(names[-3:], 2)
        middle = [
            node("Tanh", a, f"m{i}"),
            node("Transpose", a, f"m{i}", perm=choose.permutation(3).tolist()),
            node("ReduceMax", [a, f"axis{choose.integers(3)}"], f"m{i}"),
            node("Slice", [a, "last", "first", f"axis{choose.integers(3)}", "last"], f"m{i}"),
        ][choose.choice(4, p=[0.5, 0.1, 0.3, 0.1])]
        nodes += [middle, node("Sub", [b, f"m{i}"], f"v{i}")]
        names.append(f"v{i}")
    constants = {"last": [-1], "first": [-1000], **{f"axis{i}": [i] for i in range(3)}}
    shape = ["n", "n", "n"] if seed % 2 else [61, 61, 61]
    model = make_model(nodes, {"x": (F, shape)}, [names[-1], names[4]], constants)
    feeds = {"x": normal(61, 61, 61)}
    assert_close(session(model, False, 3).run(None, feeds), reference(model, feeds), atol=1e-4)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (custom("Join", ["", "x"], "y"), "its input 'head' is required"),
        (custom("Count", "x x", "y"), "it has 2 inputs, but the operator has room for 1"),
        (custom("Count", "x", "y", "example"), "example.Count .* supply it with --ops"),
        (custom("Count", "x", "y"), "test::Count needs the attribute 'step'"),
        (custom("Reverse", "x", "y", format="{i1}"), "column 2 .* out of range"),
        (custom("Reverse", "x", "y", format="{ws1}"), "it added 1 workspaces"),
        (custom("Reverse", "x", "y", format="{ffts_addr}"), "{ffts_addr}, which is not set"),
        (custom("Lookup", "x", "y", "example"), "Lookup node.*'codes' must be uint8"),
    ],
)
def test_bad_nodes_are_explained(ops, examples, bad, message):
    model = model_of([bad], {"x": (F, [2])}, "y")
    with pytest.raises(ingot.Error, match=message):
        session(model, ops=[ops, *examples]).run(None, {"x": normal(2)})


def test_state_that_would_be_lost_is_refused(ops, examples):
    nodes = [
        custom("Lookup", "codes", "x", "example", knots=[0.0, 1.0]),
        custom("Count", "x", "y", step=1),
    ]
    with pytest.raises(ingot.UnsupportedError, match="cannot share a model"):
        session(model_of(nodes, {"codes": (np.uint8, [2])}, "y"), ops=[ops, *examples])
    with pytest.raises(ingot.UnsupportedError, match="gears would not share"):
        session(model_of(nodes[1:], {"x": (F, ["n"])}, "y"), ops=ops, dim="n=1,2")


def test_an_expression_can_hold_attributes(ops):
    nodes = [custom("Shift", "x", "a", by=0.5), custom("Shift", "x", "b", by=-3.0)]
    x = normal(37)
    check(model_of(nodes, {"x": x}, "a b"), {"x": x}, expected=[x + F(0.5), x - 3], ops=ops)


def test_bad_libraries_are_explained(ops, tmp_path):
    onnx.save(model_of([custom("Join", "x", "y")], {"x": (F, [1])}, "y"), tmp_path / "m.onnx")
    image = ops.read_bytes()
    for name, content, message in [
        ("twin.so", image, "operator 'Join' is defined twice"),
        ("foreign.so", image[:18] + b"\x02\x00" + image[20:], "ELF machine 2"),
        ("short.so", image[:3000], "truncated"),
        ("text.so", b"hello", "not a 64-bit little-endian ELF"),
    ]:
        (tmp_path / name).write_bytes(content)
        words = ["compile", "m.onnx", "-o", "m.ingot", "--ops", ops, "--ops", name]
        errors = cli(*words, status=1, cwd=tmp_path).stderr
        assert name in errors
        assert message in errors
        assert not (tmp_path / "m.ingot").exists()


def test_args_command(ops, tmp_path):
    assert cli("args", "{i01}{#007}").stdout == "{i1}{#7}\n"
    assert "    {i0}{zz}\n         ^" in cli("args", "{i0}{zz}", status=1).stderr
    lines = cli(
        "args", "{i*}{#.32b5}{o_desc0}", "--inputs", "4,-,[2,0]", "--outputs", "1"
    ).stdout.splitlines()
    assert lines[0] == "{i0*}{i1*}{i2}{#.32b5}{o_desc0}"
    assert " ".join(lines[4].split()) == "16 8 {i2} address of the address list at offset 36"
    assert lines[-1].split()[0] == "84"
    cli("args", "{i0}", "--inputs", "[2", status=2)

    onnx.save(model_of([custom("Reverse", "x", "y")], {"x": (F, [4])}, "y"), tmp_path / "m.onnx")
    cli("compile", "m.onnx", "-o", "m.ingot", "--ops", ops, cwd=tmp_path)
    text = cli("args", "--model", "m.ingot", "--step", 1, cwd=tmp_path).stdout
    assert text.startswith("{t}{ws0*}{o0*}{#0}\n")
    assert "address of workspace 0" in text
    assert (
        "no step 2" in cli("args", "--model", "m.ingot", "--step", 2, status=1, cwd=tmp_path).stderr
    )


def test_an_operand_of_several_launches_is_not_overwritten_early(ops):
    """`a` has three readers, and its first has two launches."""
    nodes = [
        custom("Reverse", "x", "a"),
        custom("Reverse", "a", "b"),
        node("Add", "a b", "c"),
        custom("Reverse", "c", "d"),
        node("Sub", "d a", "y"),
    ]
    x = normal(1000)
    check(model_of(nodes, {"x": x}, "y"), {"x": x}, expected=[x], ops=ops)


HELPED = """
#include <ingot/plugin.h>
#include <math.h>
#define LANES 3 /* generated code has a name like this too */
static float twice(float x) { return 2 * x; }
INGOT_ELEMENTWISE(helped, "test::Helped", 2, twice(x) + y);
INGOT_ELEMENTWISE(shifted, "test::Shifted", 1, x + LANES);
INGOT_ELEMENTWISE(plain, "test::Plain", 1, fabsf(x));
INGOT_PLUGIN(&helped, &shifted, &plain);
"""


def test_an_expression_that_needs_its_own_file_is_called_instead(tmp_path):
    (tmp_path / "helped.c").write_text(HELPED)
    library = build(tmp_path / "helped.c", tmp_path)
    nodes = [
        node("MatMul", "x w", "product"),
        custom("Plain", "product", "a"),
        custom("Helped", "a bias", "b"),
        custom("Helped", "b bias", "c"),
        custom("Shifted", "c", "y"),
    ]
    x, w, bias = normal(5, 19), normal(19, 21), normal(21)
    model = model_of(nodes, {"x": (F, ["n", 19])}, "y", {"w": w, "bias": bias})
    with pytest.warns(ingot.CompileWarning) as caught:
        compiled = session(model, ops=library)
    assert [str(warning.message).split("'")[1] for warning in caught] == [
        "test::Helped",
        "test::Shifted",
    ]
    assert "twice" in str(caught[0].message)
    assert_close(compiled.run(None, {"x": x}), [4 * abs(x @ w) + 3 * bias + 3])
    called = [label for label in labels(model, "--ops", library) if label.startswith("test::")]
    assert called == ["test::Helped", "test::Helped", "test::Shifted"]
