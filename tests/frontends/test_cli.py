"""The command line, as a user meets it."""

import json
import os
import pty
import re
import shutil
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import INGOT, cli, faulty_compiler, make_model, node

X = np.arange(6, dtype=np.float32).reshape(2, 3)
HOSTILE = 'a"b\\\x1b[2J\n\u202e</x>&lt;'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    nodes = [
        node("Mul", "pixels scale", "scaled", name="scale it"),
        node("Tanh", "scaled", "squashed", name="squash"),
        node("Add", "squashed pixels", "y", name="join"),
    ]
    model = make_model(nodes, {"pixels": (np.float32, ["batch", 3])}, "y", {"scale": X[1] / 8})
    onnx.save(model, folder / "m.onnx")
    np.save(folder / "x.npy", X)
    cli("compile", "m.onnx", "-o", "m.ingot", "--require-codegen", cwd=folder)
    return folder


@pytest.fixture(autouse=True)
def workplace(built, tmp_path, monkeypatch):
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_right(path="out/output_0.npy"):
    np.testing.assert_allclose(np.load(path), np.tanh(X * X[1] / 8) + X, rtol=1e-5)


def save_identity(dtype, shape, name="x"):
    onnx.save(make_model([node("Identity", [name], "y")], {name: (dtype, shape)}, "y"), "i.onnx")


def echo(*flags, status=0):
    return cli("run", "i.onnx", "--no-codegen", "-o", "out", *flags, status=status)


def inspect(*arguments):
    return json.loads(cli("inspect", "--json", *arguments).stdout)


def test_a_compiled_file_runs_with_no_compiler_home_or_temporary_folder():
    bare = {"PATH": "", "CC": None, "HOME": None, "INGOT_CACHE_DIR": None, "TMPDIR": "/missing"}
    result = cli("run", "m.ingot", "--input", "pixels=x.npy", "--output-dir", "out", env=bare)
    assert result.stderr == ""
    assert_right()


def test_either_kind_of_model_runs():
    os.rename("m.onnx", "source.ingot")
    os.rename("m.ingot", "compiled.ingot")
    for model in ("source.ingot", "compiled.ingot"):
        cli("run", model, "-i", "x.npy", "-o", f"{model}.out")
        assert_right(f"{model}.out/output_0.npy")


def test_inner_tensors_can_be_outputs():
    result = cli("run", "m.onnx", "-i", "x.npy", "--outputs", "scaled, y", "--no-codegen")
    assert result.stdout.startswith("scaled  float32 [2, 3]  0 0.5 1.25 1.125 2 3.125\ny ")


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("missing.onnx", ["missing.onnx", "No such file"]),
        ("truncated.onnx", ["truncated.onnx"]),
        ("text.onnx", ["text.onnx", "ONNX"]),
        ("empty.onnx", ["empty.onnx"]),
        ("unsupported.onnx", ["Frobnicate", "Quux"]),
        ("m.ingot", ["compiled already"]),
        (".", ["folder"]),
    ],
)
def test_a_bad_model_leaves_the_output_alone(model, words, tmp_path):
    (tmp_path / "truncated.onnx").write_bytes((tmp_path / "m.onnx").read_bytes()[:60])
    (tmp_path / "text.onnx").write_text("<html>Not found</html>")
    (tmp_path / "empty.onnx").touch()
    nodes = [node("Frobnicate", "x", "t"), node("Quux", "t", "y")]
    onnx.save(make_model(nodes, {"x": X}, "y"), "unsupported.onnx")
    (tmp_path / "kept").write_text("precious")
    before = sorted(os.listdir())
    result = cli("compile", model, "-o", "kept", status=1)
    assert all(word in result.stderr for word in words), result.stderr
    assert (result.stdout, (tmp_path / "kept").read_text()) == ("", "precious")
    assert sorted(os.listdir()) == before


def test_the_output_cannot_be_the_model_or_lie_nowhere():
    assert "replace the model" in cli("compile", "m.onnx", "-o", "./m.onnx", status=1).stderr
    assert "no/m.ingot" in cli("compile", "m.onnx", "-o", "no/m.ingot", status=1).stderr


@pytest.mark.parametrize("model", ["m.ingot", "m.onnx"])
@pytest.mark.parametrize(
    ("inputs", "array", "words"),
    [
        (["pixles=bad.npy"], X, ["pixles", "did you mean 'pixels'"]),
        (["pixels=bad.npy"], X.astype(np.int64), ["pixels", "float32", "int64"]),
        (["pixels=bad.npy"], X.T, ["pixels", "3, 2"]),
        (["pixels=bad.npy"], X.ravel(), ["pixels", "6"]),
        (["pixels=bad.npy"], X * np.float64(1e300), ["pixels", "does not fit"]),
        (["pixels=bad.npy"], X.astype(object), ["bad.npy", "pickled"]),
        (["pixels=bad.npy", "pixels=x.npy"], X, ["twice"]),
        (["x.npy", "bad.npy"], X, ["no input left"]),
        (["pixels=none.npy"], X, ["none.npy"]),
        ([], X, ["missing", "pixels"]),
    ],
)
def test_a_bad_input_leaves_the_output_alone(model, inputs, array, words, tmp_path):
    np.save("bad.npy", array)
    (tmp_path / "output_0.npy").write_text("precious")
    result = cli("run", model, "-o", ".", *[f"--input={text}" for text in inputs], status=1)
    assert all(word in result.stderr for word in words), result.stderr
    assert (tmp_path / "output_0.npy").read_text() == "precious"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("", "usage"),
        ("compiel m.onnx", "did you mean 'compile'"),
        ("compile m.onnx", "-o FILE"),
        ("compile -o f", "too few"),
        ("compile m.onnx -o f --no-codgen", "did you mean '--no-codegen'"),
        ("compile m.onnx -o f --no-codegen=1", "takes no value"),
        ("compile m.onnx -o f --shape pixels=2xx3", "1x3x224x224"),
        ("compile m.onnx -o f --dim batch=-4", "batch=1"),
        ("compile m.onnx -o f --dim batch=1,024", "batch=1"),
        ("compile m.onnx -o f --target pentium", "x86-64-v3"),
        ("run m.ingot --thread 2", "did you mean '--threads'"),
        ("run m.ingot -i x.npy --threads two", "whole number"),
        ("run m.ingot --input", "needs a value"),
        ("run m.ingot x.npy", "did not expect 'x.npy'"),
        ("inspect m.ingot --json --dot", "one of"),
    ],
)
def test_wrong_usage_has_status_2(line, advice):
    result = cli(*line.split(), status=2)
    assert advice in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("tail", ["\r", " ", " \r\n\t"])
def test_white_space_after_a_word_is_ignored(tail):
    words = ["run", "m.ingot", "-i", "pixels=x.npy", "--threads", "1", "-o", "out"]
    cli(*(word + tail for word in words), "\r")
    assert_right()
    os.rename("x.npy", f"x.npy{tail}")
    cli("run", "m.ingot", "-i", f"x.npy{tail}")


def test_every_command_has_help_with_examples():
    commands = re.findall(r"^  (\w+) ", cli("--help").stdout, re.MULTILINE)
    assert {"compile", "run", "bench", "inspect", "profile", "verify", "cache"} <= set(commands)
    for command in commands:
        assert f"ingot {command}" in cli(command, "--help").stdout.split("Examples:")[1]


def test_options_for_onnx_are_refused_for_a_compiled_file():
    assert "compiled already" in cli("inspect", "m.ingot", "--no-codegen", status=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "a/b:0=2x3;c=4",
        "a/b:0=2,3,c=4",
        "a/b:0 = [2, 3] c=[4]",
        "a/b:0=(2, 3); c=(4,);",
        "a/b:0:2,3;c:4",
        "a/b:0=2 \u00d7 3;c=4",
        "a/b:0=2X3;c=9;c=4",
    ],
)
def test_shapes_are_taken_as_people_type_them(text):
    inputs = {"a/b:0": (np.float32, ["p", "q"]), "c": (np.float32, ["r"])}
    nodes = [node("Neg", ["a/b:0"], "y"), node("Neg", "c", "z")]
    onnx.save(make_model(nodes, inputs, "y z"), "two.onnx")
    report = inspect("two.onnx", "--no_codegen", "--shape", text)
    assert [port["shape"] for port in report["inputs"]] == [[2, 3], [4]]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i8", ">f2", "?"])
def test_npy_files_are_read_as_numpy_writes_them(version, order, dtype):
    array = (np.arange(24).reshape(2, 3, 4) % 7).astype(dtype, order=order)
    native = array.dtype.newbyteorder("=")
    save_identity(native, array.shape)
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    echo("-i", "in.npy")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), array.astype(native), strict=True)


@pytest.mark.parametrize(
    "array",
    [
        np.array(7, np.int64),
        np.zeros((0, 3), np.float32),
        np.array([["", "na\u00efve"], ["\u65e5\u672c", "\U0001f600"]]),
        np.array([1.5, -3], ml_dtypes.bfloat16),
    ],
    ids=["scalar", "empty", "text", "bfloat16"],
)
def test_unusual_tensors_pass_through_npy_and_pb(array, tmp_path):
    is_text = array.dtype.kind == "U"
    save_identity(object if is_text else array.dtype, array.shape)
    np.save("in.npy", array)
    proto = numpy_helper.from_array(array.astype(object) if is_text else array)
    (tmp_path / "in.pb").write_bytes(proto.SerializeToString())
    for name in ("in.npy", "in.pb"):
        echo("-i", name)
        result = np.load("out/output_0.npy")
        np.testing.assert_array_equal(result if is_text else result.view(array.dtype), array)
        assert result.shape == array.shape


def test_every_truncation_of_an_npy_file_is_refused(tmp_path):
    whole = (tmp_path / "x.npy").read_bytes()
    for length in range(0, len(whole), 5):
        (tmp_path / "cut.npy").write_bytes(whole[:length])
        assert "cut.npy" in cli("run", "m.ingot", "-i", "cut.npy", status=1).stderr


def test_inputs_of_another_width_are_converted_with_a_note():
    np.save("wide.npy", X.astype(np.float64))
    assert "note" in cli("run", "m.ingot", "-i", "wide.npy", "-o", "out").stderr
    assert_right()
    save_identity(np.int64, [2])
    np.save("narrow.npy", np.array([-5, 2**31 - 1], np.int32))
    assert "note" in echo("-i", "narrow.npy").stderr
    assert np.load("out/output_0.npy").tolist() == [-5, 2**31 - 1]
    save_identity(np.int32, [1])
    np.save("large.npy", np.array([2**40]))
    assert "does not fit" in echo("-i", "large.npy", status=1).stderr


def test_an_input_that_decides_structure_is_compiled_in():
    axes = np.array([1])
    model = make_model([node("ReduceSum", "x axes", "y", keepdims=0)], {"x": X, "axes": axes}, "y")
    onnx.save(model, "i.onnx")
    np.save("1.npy", axes)
    np.save("0.npy", axes - 1)
    echo("-i", "x=x.npy", "-i", "axes=0.npy")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), X.sum(0))
    assert "--const" in cli("compile", "i.onnx", "-o", "f.ingot", status=1).stderr
    cli("compile", "i.onnx", "-o", "f.ingot", "--const", "axes=1.npy", "--no-codegen")
    assert cli("run", "f.ingot", "-i", "x.npy").stdout.split()[-2:] == ["3", "12"]
    assert "axes" in cli("run", "f.ingot", "-i", "x.npy", "-i", "axes=0.npy", status=1).stderr


def test_bench_sizes_its_own_inputs():
    report = json.loads(
        cli("bench", "m.ingot", "--dim", "batch=5", "--seconds", "0", "-j1", "--json").stdout
    )
    assert (report["inputs"], report["threads"]) == ({"pixels": [5, 3]}, 1)
    assert 0 < report["min_us"] <= report["median_us"] <= report["p90_us"]
    assert "did you mean 'batch'" in cli("bench", "m.ingot", "--dim", "bacth=5", status=1).stderr


def test_profile_names_the_nodes_and_writes_a_trace(tmp_path):
    assert "100.0%" in cli("profile", "m.ingot", "--seconds", 0, "--trace", "t.json").stdout
    (event,) = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert event["ph"] == "X"
    assert "Tanh node 'squash'" in event["args"]["sources"]


def test_profile_sums_by_label_and_marks_generic_paths():
    nodes = [node("CumSum", [x, "axis"], y) for x, y in ("xa", "ab", "bc")]
    nodes += [node("Cast", "c", "y", to=onnx.TensorProto.FLOAT8E4M3FN)]
    onnx.save(make_model(nodes, {"x": ("f4", [9000])}, "y", {"axis": 0}), "sums.onnx")
    report = cli("profile", "sums.onnx", "--seconds", 0, "--by-label", "--json").stdout
    rows = {row["label"]: row for row in json.loads(report)["steps"]}
    assert {label: row["calls"] for label, row in rows.items()} == {"cumulate": 3, "cast": 1}
    assert "generic" in rows["cast"]["slow_path"]
    assert not rows["cumulate"]["slow_path"]


def test_inspect_shows_fusion_and_finds_damaged_weights(tmp_path):
    report = inspect("m.ingot")
    assert report["bytes"]["file"] == os.path.getsize("m.ingot")
    assert report["outputs"][0]["shape"] == ["batch", 3]
    assert [len(step["sources"]) for step in report["stages"][0]["steps"]] == [3]

    weights = np.linspace(1, 2, 999, dtype=np.float32)
    onnx.save(make_model([node("Add", "x w", "y")], {"x": weights}, "y", {"w": weights}), "w.onnx")
    cli("compile", "w.onnx", "-o", "w.ingot", "--no-codegen")
    path = tmp_path / "w.ingot"
    path.write_bytes(path.read_bytes().replace(weights[500:502].tobytes(), bytes(8)))
    assert "damaged" in cli("inspect", path, status=1).stderr


def test_inspect_shows_the_memory_plan_and_draws_regions():
    assert re.search(r"workspace: \d+ tensors", cli("inspect", "m.onnx", "--no-codegen").stdout)
    drawing = cli("inspect", "m.ingot", "--dot").stdout
    (region,) = [line for line in drawing.splitlines() if "'squash'" in line]
    assert "'scale it'" in region
    assert drawing.count(" -> ") == 2


def test_hostile_names_stay_text():
    nodes = [node("Neg", [HOSTILE], [HOSTILE + "!"], name=HOSTILE)]
    onnx.save(make_model(nodes, {HOSTILE: (np.float32, [HOSTILE, 3])}, [HOSTILE + "!"]), "h.onnx")
    cli("compile", "h.onnx", "-o", "h.ingot", "--no-codegen")
    assert inspect("h.ingot")["inputs"][0]["name"] == HOSTILE
    profile = json.loads(cli("profile", "h.ingot", "--json", "--seconds", 0).stdout)
    assert HOSTILE[:4] in profile["steps"][0]["sources"][0]

    drawing = cli("inspect", "h.ingot", "--dot").stdout
    outside_quotes = re.sub(r'"(\\.|[^"\\\n])*"', "", drawing)
    assert re.fullmatch(r"[\w\s\[\]{};,=>-]*", outside_quotes)
    assert "&amp;lt;" in drawing
    for result in (
        cli("inspect", "h.ingot"),
        cli("run", "h.ingot", "-i", "x.npy"),
        cli("profile", "h.ingot", "--seconds", 0),
        cli("run", "h.ingot", status=1),
    ):
        assert not {"\x1b", "\u202e"} & set(result.stdout + result.stderr + drawing)


def test_emitted_c_compiles_and_every_pass_is_dumped(tmp_path):
    cli("compile", "m.onnx", "-o", "f.ingot", "--emit-c", "c", "--dump-ir", "ir")
    subprocess.run(["cc", "@compile_flags.txt", "-fsyntax-only", "unit0.c"], cwd="c", check=True)
    passes = [path.stem[3:] for path in sorted((tmp_path / "ir").glob("[0-9]*"))]
    cli(
        "compile",
        "m.onnx",
        "-o",
        "f.ingot",
        "--no-codegen",
        "--dump-ir",
        "less",
        "--disable-pass",
        passes[2],
    )
    assert passes[2] not in [path.stem[3:] for path in (tmp_path / "less").iterdir()]
    assert (
        passes[2]
        in cli("compile", "m.onnx", "-o", "f.ingot", "--disable-pass", "x", status=1).stderr
    )


def test_a_long_compilation_shows_progress_on_a_terminal(tmp_path):
    slow = {**os.environ, **faulty_compiler(tmp_path, "sleep 0.8; exit 1")}
    screen, terminal = pty.openpty()
    subprocess.run(
        [INGOT, "compile", "m.onnx", "-o", "f.ingot"], stderr=terminal, env=slow, check=True
    )
    assert b"compiling C" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
