"""An ONNX file is untrusted: its names stay text, its links stay home, its indices are checked."""

import json
import os

import numpy as np
import onnx
import pytest
from test_import import X, run, save_with_external

import ingot
from support import assert_close, cli, make_graph, make_model, node, session

F32, I64 = np.float32, np.int64
MARK = "Zq7"
HOSTILE = f'{MARK}*/"\\\n#error %n%s{{}}@$\x1b[2J\u202e\x9b'
ACTIVE = {"\x1b", "\u202e", "\x9b"}


def hostile_model():
    x, w, at, product, y = (HOSTILE + suffix for suffix in "xwapy")
    nodes = [
        node("MatMul", [x, w], [product], name=HOSTILE),
        node("Gather", [product, at], [y], name=HOSTILE + "g"),
    ]
    model = make_model(nodes, {x: (F32, [HOSTILE, 2]), at: (I64, [1])}, [y], {w: X})
    model.producer_name = model.graph.name = model.doc_string = HOSTILE
    model.metadata_props.add(key=HOSTILE, value=HOSTILE)
    return model


def test_no_name_reaches_the_c_source_and_dumps_and_traces_quote_them(tmp_path):
    onnx.save(hostile_model(), tmp_path / "m.onnx")
    flags = ["--require-codegen", "--emit-c", "c", "--dump-ir", "ir"]
    cli("compile", "m.onnx", "-o", "m.ingot", *flags, cwd=tmp_path)
    sources = [path.read_text() for path in (tmp_path / "c").rglob("*") if path.is_file()]
    assert any("ingot_generated" in text for text in sources)
    assert not any(MARK in text for text in sources)
    dumps = "".join(path.read_text() for path in (tmp_path / "ir").iterdir())
    assert MARK in dumps and not ACTIVE & set(dumps) and "\n#error" not in dumps

    np.save(tmp_path / "x.npy", X.T)
    quickly = ["--seconds", 0, "--input", "x.npy"]
    cli("profile", "m.ingot", "--trace", "trace.json", *quickly, cwd=tmp_path)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert MARK in events[0]["args"]["sources"][0]
    timing = json.loads(cli("bench", "m.ingot", "--json", *quickly, cwd=tmp_path).stdout)
    assert HOSTILE + "x" in timing["inputs"]
    for command in ["inspect"], ["bench", *quickly]:
        result = cli(*command, "m.ingot", cwd=tmp_path)
        assert not ACTIVE & set(result.stdout + result.stderr)
    np.save(tmp_path / "at.npy", [0])
    flags = ["--weights", "int8", "-i", "x.npy", "-i", "at.npy"]
    report = cli("verify", "m.onnx", *flags, cwd=tmp_path).stdout
    assert MARK in report and not ACTIVE & set(report)


def test_errors_escape_what_a_terminal_would_act_on():
    compiled = session(hostile_model(), codegen=False)
    feeds = {HOSTILE + "x": X.T, HOSTILE + "a": np.array([9])}
    unknown = make_model([node(HOSTILE, "x", "y")], {"x": X}, "y").SerializeToString()
    for fail in [
        lambda: compiled.run(None, feeds),
        lambda: compiled.run(None, {**feeds, HOSTILE + "x": X}),
        lambda: compiled.run(None, {**feeds, HOSTILE + "x": np.array(["text"])}),
        lambda: compiled.run(None, {}),
        lambda: run(unknown),
        lambda: run(unknown.replace(b"\xc2\x9b", b"\xff\x9b")),
    ]:
        with pytest.raises(ingot.Error, match=MARK) as raised:
            fail()
        assert not ACTIVE & set(str(raised.value))


def test_braces_in_a_name_do_not_take_the_values_of_a_message():
    inputs = {"a": (F32, ["n"]), "b": (F32, [3])}
    model = make_model([node("MatMul", "a b", "y", name="{}{}")], inputs, "y")
    with pytest.raises(ingot.InputError, match=r"node '\{ \}\{ \}'.* (5 and 3|3 and 5)"):
        run(model, {"a": np.ones(5, F32), "b": X[0]})


def test_only_regular_files_within_the_folder_are_external_data(tmp_path):
    home, away = tmp_path / "home", tmp_path / "away"
    path = save_with_external(home / "m.onnx", "w")
    away.mkdir()
    for folder in home, away:
        (folder / "w").write_bytes(X.tobytes())
    (home / "folder").symlink_to(away)
    (home / "hop").symlink_to("folder/w")
    (home / "up").symlink_to("../away/w")
    (home / "circle").symlink_to("circle")
    (home / "near").symlink_to("w")
    os.mkfifo(home / "pipe")
    for location, entries, message in [
        ("folder/w", {}, "outside the model's folder"),
        ("hop", {}, "outside the model's folder"),
        ("up", {}, "outside the model's folder"),
        ("folder/../home/w", {}, r"no '\.\.'"),
        ("..", {}, r"no '\.\.'"),
        ("w\0", {}, "No such file"),
        ("circle", {}, "Too many levels"),
        ("pipe", {}, "not a regular file"),
        (".", {}, "a folder"),
        ("", {}, "no file is named"),
        ("w", {"offset": 2**63 - 1, "length": 2**63 - 1}, "truncated"),
        ("w", {"offset": 2**64}, "not a number of bytes"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            run(save_with_external(path, location, **entries), {"x": X})
    assert_close(run(save_with_external(path, "./near"), {"x": X}), [2 * X])


def test_the_cache_is_no_way_round_the_check_of_links(tmp_path):
    path = save_with_external(tmp_path / "home/m.onnx", "w")
    (path.parent / "w").write_bytes(X.tobytes())
    assert_close(run(path, {"x": X}), [2 * X])
    (path.parent / "w").rename(tmp_path / "w")
    (path.parent / "w").symlink_to(tmp_path / "w")
    with pytest.raises(ingot.InvalidModelError, match="outside the model's folder"):
        run(path, {"x": X})
    for weights in X, X + 1:
        (tmp_path / "w").write_bytes(weights.tobytes())
        assert_close(run(path, {"x": X}, data_root=tmp_path), [X + weights])


def test_data_is_sought_beside_the_path_as_given_and_may_lead_to_the_real_folder(tmp_path):
    real = save_with_external(tmp_path / "store/m.onnx", "w")
    (real.parent / "w").write_bytes(X.tobytes())
    (tmp_path / "view").mkdir()
    given = tmp_path / "view/m.onnx"
    given.symlink_to(real)
    with pytest.raises(ingot.FileError, match=r"view/w.*No such file"):
        run(given, {"x": X})
    (given.parent / "w").symlink_to(real.parent / "w")
    assert_close(run(given, {"x": X}), [2 * X])


def test_a_hugging_face_cache_opens_up_its_blobs_alone(tmp_path):
    cache = tmp_path / "models--old/hub"
    path = save_with_external(cache / "models--a--b/snapshots/main/m.onnx", "w")
    (cache / "models--a--b/blobs").symlink_to(cache / "private")

    def run_linked_to(target):
        (cache / target).parent.mkdir(parents=True, exist_ok=True)
        (cache / target).write_bytes(X.tobytes())
        (path.parent / "w").unlink(missing_ok=True)
        (path.parent / "w").symlink_to(cache / target)
        return run(path, {"x": X})

    for target in "token", "private/1", "blobs-2/1", "models--c--d/blobs/1":
        with pytest.raises(ingot.InvalidModelError, match="outside the model's folder"):
            run_linked_to(target)
    assert_close(run_linked_to("blobs/ab/12"), [2 * X])


@pytest.mark.parametrize(
    ("op", "operand", "attributes"),
    [
        ("Expand", [2**32, 2**32, 3], {}),
        ("Tile", [2**63 - 1, 2], {}),
        ("Tile", [2**62, 2**62], {}),
        ("Pad", [2**63 - 1, 0, 2**63 - 1, 0], {}),
        ("Reshape", [2**63 - 3, 2**63 - 2], {}),  # whose product wraps round to 6
    ],
)
def test_sizes_that_overflow_are_refused_whether_constant_or_fed(op, operand, attributes):
    nodes, operand = [node(op, "x n", "y", **attributes)], np.array(operand)
    with pytest.raises(ingot.InvalidModelError, match=f"{op} node"):
        run(make_model(nodes, {"x": X}, "y", {"n": operand}), {"x": X})
    compiled = session(make_model(nodes, {"x": X, "n": operand}, "y"), codegen=False)
    with pytest.raises((ingot.InputError, ingot.RunError)):
        compiled.run(None, {"x": X, "n": operand})


def test_a_cycle_through_a_subgraph_is_refused():
    branch = make_graph([node("Neg", "z", "inner")], {}, "inner")
    nodes = [node("If", "c", "y", then_branch=branch, else_branch=branch), node("Abs", "y", "z")]
    with pytest.raises(ingot.InvalidModelError, match="cycle"):
        run(make_model(nodes, {"c": (bool, [])}, "z"))


# Each operator's inputs, with `i` for the indices, and their shape.
INDEXED = {
    "Gather": ("x i", [9]),
    "GatherElements": ("x i", [2, 3]),
    "GatherND": ("x i", [4, 2]),
    "ScatterElements": ("x i x", [2, 3]),
    "ScatterND": ("x i x", [2, 1]),
    "NegativeLogLikelihoodLoss": ("x i", [2]),
    "SoftmaxCrossEntropyLoss": ("x i", [2]),
    "TensorScatter": ("cube cube i", [1]),
    "MaxUnpool": ("cube i", [1, 2, 3]),
    "RoiAlign": ("image box i", [1]),
    "RotaryEmbedding": ("pairs x x i", [1, 1]),
    "ReverseSequence": ("x i", [3]),
    "Attention": ("image image image _ _ _ i", [1]),
}
ATTRIBUTES = {"MaxUnpool": {"kernel_shape": [2]}}


@pytest.mark.parametrize("codegen", [False, True])
def test_a_bad_index_is_an_error_that_names_the_node(codegen):
    data = {"x": X, "cube": X[None], "image": X[None, None], "pairs": X.reshape(1, 1, 1, 6)}
    data["box"] = np.array([[0, 0, 1, 1]], F32)
    good = data | {op: np.zeros(shape, I64) for op, (_, shape) in INDEXED.items()}
    nodes = [
        node(
            op,
            [{"i": op, "_": ""}.get(name, name) for name in inputs.split()],
            f"{op}_y",
            name="it",
            **ATTRIBUTES.get(op, {}),
        )
        for op, (inputs, _) in INDEXED.items()
    ]
    compiled = session(make_model(nodes, good, [f"{op}_y" for op in INDEXED], opset=24), codegen)
    expected = compiled.run(None, good)
    for op in INDEXED:
        for index in 24, -25, 2**32, 2**61, 2**63 - 1, -(2**63):
            indices = good[op].copy()
            indices.flat[-1] = index
            with pytest.raises(ingot.RunError, match=f"^{op} node 'it'"):
                compiled.run(None, good | {op: indices})
    assert_close(compiled.run(None, good), expected)


def test_a_nest_whose_results_all_go_unread():
    inputs = {"x": (F32, [2, 0, "h", "w"]), "grid": (F32, [2, "rows", "columns", 2])}
    model = make_model([node("GridSample", "x grid", "y", mode="nearest")], inputs, "y")
    feeds = {"x": np.ones((2, 0, 3, 3), F32), "grid": np.zeros((2, 4, 5, 2), F32)}
    assert session(model).run(None, feeds)[0].shape == (2, 0, 4, 5)
