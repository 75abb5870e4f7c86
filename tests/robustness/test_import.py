"""Reading ONNX files: encodings, external data, fixed inputs, and what users are told."""

import bz2
import gzip
import json
import lzma
import pickle
import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import ingot
from support import assert_close, cli, make_graph, make_model, node, session

F32, I64 = np.float32, np.int64
X = np.arange(6, dtype=F32).reshape(2, 3)


def run(model, feeds=None, **options):
    return session(model, codegen=False, **options).run(None, feeds or {})


def constant_model(*tensors):
    names = [f"y{i}" for i in range(len(tensors))]
    nodes = [node("Constant", [], y, value=t) for y, t in zip(names, tensors, strict=True)]
    return make_model(nodes, {}, names, opset=25)


@pytest.mark.parametrize("name", [n for n in TensorProto.DataType.keys()[1:] if n != "STRING"])
@pytest.mark.parametrize("count", [7, 5001])
def test_every_type_in_both_encodings(name, count):
    number = TensorProto.DataType.Value(name)
    dtype = helper.tensor_dtype_to_np_dtype(number)
    array = np.resize(np.array([1, 2, 1, -1, -2, 1, 4], np.int8), count)
    array = (abs(array) if name.startswith("U") or name == "FLOAT8E8M0" else array).astype(dtype)
    listed = helper.make_tensor("t", number, [count], array)
    for actual in run(constant_model(numpy_helper.from_array(array), listed)):
        assert actual.dtype == dtype
        assert actual.tolist() == array.tolist()


def test_large_packed_weights_are_unpacked_in_order():
    weights = np.random.default_rng(0).integers(-8, 8, (101, 99)).astype(ml_dtypes.int4)
    model = make_model([node("Cast", "w", "y", to=TensorProto.FLOAT)], {}, "y", {"w": weights})
    assert_close(run(model), [weights.astype(F32)])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model = make_model([node("Add", "x w", "y")], {"x": X}, "y")
    values = numpy_helper.from_array(np.array([10, 20], F32), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    assert_close(run(model, {"x": X}), [X + np.array([[0, 10, 0], [0, 0, 20]], F32)])
    model.graph.sparse_initializer[0].dims[0] = 1
    with pytest.raises(ingot.InvalidModelError, match=r"initializer 'w'.*out of range"):
        run(model, {"x": X})


def save_with_external(path, location, **entries):
    model = make_model([node("Add", "x w", "y")], {"x": X}, "y", {"w": X})
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_at_an_odd_offset(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(b"abc" + X.tobytes() + b"more")
    path = save_with_external(tmp_path / "m.onnx", "data/w.bin", offset=3, length=X.nbytes)
    assert_close(run(path, {"x": X}), [2 * X])
    with pytest.raises(ingot.ArgumentError, match="open the model by its path"):
        run(path.read_bytes(), {"x": X})


def test_external_data_stays_within_the_models_folder(tmp_path):
    outside = tmp_path / "model-other/w.bin"
    outside.parent.mkdir()
    outside.write_bytes(X.tobytes())
    path = save_with_external(tmp_path / "model/m.onnx", "link")
    (path.parent / "link").symlink_to(outside)
    (path.parent / "short").write_bytes(b"1234")
    for location, entries, message in [
        (outside, {}, "no absolute path"),
        ("../model-other/w.bin", {}, r"no '\.\.'"),
        ("link", {}, "outside the model's folder"),
        ("missing", {}, "missing.: No such file"),
        ("short", {}, "truncated"),
        ("short", {"offset": -1}, "not a number of bytes"),
        ("short", {"length": 4}, "holds 4 bytes"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            run(save_with_external(path, location, **entries), {"x": X})
    save_with_external(path, "link")
    cli("compile", path, "-o", tmp_path / "m.ingot", "--no-codegen", "--data-root", outside.parent)


@pytest.mark.parametrize("blob", ["models--a--b/blobs/12", "blobs/ab/cd12"])
def test_external_data_in_a_hugging_face_cache(tmp_path, blob):
    snapshot = tmp_path / "models--a--b/snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "m.onnx").symlink_to(save_with_external(tmp_path / "models--a--b/blobs/34", "w"))
    (tmp_path / blob).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / blob).write_bytes(X.tobytes())
    (snapshot / "w").symlink_to(tmp_path / blob)
    assert_close(run(snapshot / "m.onnx", {"x": X}), [2 * X])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (b"PK\3\4", "zip archive"),
        (b"some notes", "text, such as CSV, not an ONNX model"),
        (b"\0\1\2", "not an ONNX model"),
        (b"\x1c\0\0\0TFL3\x14\0", "TensorFlow Lite model.*tf2onnx.convert --tflite"),
        (
            b'\x08\1\x12\x7f\n\x70\x12\x60\n\x20\n\4Relu"\x09\n\1T\x12\4type',
            "SavedModel.*--saved-model",
        ),
        (
            b"\n\x1d\n\1x\x12\x0bPlaceholder*\x0b\n\5dtype\x12\2\x30\1",
            "TensorFlow graph.*--graphdef",
        ),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5 file.*model.export"),
        (b'\x40\0\0\0\0\0\0\0{"weight":', "safetensors file.*optimum-cli"),
        (b'\x08\1\0\0\0\0\0\0{"weight":', "safetensors file"),
        (b'<?xml version="1.0"?>\n<net name="m" version="11">', "OpenVINO model"),
        (b'\xef\xbb\xbf\n{"model_type": "bert"}', "JSON text.*optimum-cli"),
        (pickle.dumps({"weight": [1]}), "pickle.*skl2onnx"),
        (gzip.compress(b"\x08", mtime=0), "gzip.*gunzip"),
        (lzma.compress(b"\x08"), "xz.*unxz"),
        (bz2.compress(b"\x08"), "bzip2.*bunzip2"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, contents, message):
    (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(ingot.InvalidModelError, match=f"m.onnx.*{message}"):
        run(tmp_path / "m.onnx")


def test_a_file_in_ort_format_is_named(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "m.ort"), 3
    model = make_model([node("Relu", "x", "y")], {"x": X}, "y")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    with pytest.raises(ingot.InvalidModelError, match=r"\.ort format.*use the \.onnx file"):
        run(tmp_path / "m.ort")


def test_a_model_is_not_taken_for_what_it_holds():
    model = make_model([node("Relu", "x", "y")], {"x": X}, "y")
    model.producer_name = "TFL3WAVE"
    assert model.SerializeToString()[4:12] == b"TFL3WAVE"
    assert_close(run(model, {"x": X}), [np.maximum(X, 0)])


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("x.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a PNG image.*Pillow.*numpy.save"),
        ("x.npy", b"\xff\xd8\xff\xe0\0\x10JFIF", "a JPEG image"),
        ("x.wav", b"RIFF\x24\0\0\0WAVEfmt ", "a WAV sound"),
        ("x.csv", b"1,2,3\r\n4,5,6\r\n", "CSV.*numpy.loadtxt"),
        ("x.csv", b"0.5\n", "CSV"),
        ("x.csv", "größe;höhe\n1;2\n".encode("utf-8-sig"), "CSV"),
        ("x.csv", "1,2\n".encode("utf-16"), "CSV"),
        ("x.json", b"[[1, 2]]", "JSON"),
    ],
)
def test_other_inputs_are_named_for_what_they_are(tmp_path, name, contents, message):
    onnx.save(make_model([node("Relu", "x", "y")], {"x": X}, "y"), tmp_path / "m.onnx")
    (tmp_path / name).write_bytes(contents)
    result = cli("run", "m.onnx", "--no-codegen", "--input", f"x={name}", status=1, cwd=tmp_path)
    assert re.search(f"'{name}' is .*{message}", result.stderr), result.stderr


def test_every_truncation_is_refused():
    whole = make_model([node("Add", "x w", "y")], {"x": X}, "y", {"w": X}).SerializeToString()
    for length in range(1, len(whole)):
        with pytest.raises(ingot.InvalidModelError, match="truncated"):
            run(whole[:length])


def test_all_problems_are_listed_at_once():
    hidden = make_graph([node("Hidden", "bad", "h")], {}, "h")
    nodes = [
        node("Add", "x v", "bad", name="mismatch"),
        node("Relu", "bad", "after", name="downstream"),
        node("Fancy", "after", "f", name="first", domain="acme"),
        node("Fancy", "f", "g", domain="acme"),
        node("If", "c", "i", then_branch=hidden, else_branch=hidden),
        node("Concat", "x x", "joined", name="axis", axis=7),
        node("Neg", "nowhere", "n"),
        node("Gelu", "x", "early"),
    ]
    inputs = {"x": (F32, ["batch", 3]), "v": (F32, [4]), "c": (bool, [])}
    model = make_model(nodes, inputs, "g i joined n early", opset=17, domains={"acme": 1})
    with pytest.raises(ingot.UnsupportedError) as raised:
        run(model)
    message = str(raised.value)
    for expected in [
        "6 problems",
        "operator acme.Fancy (node 'first' and 1 more) is not supported",
        "operator Hidden",
        "operator Gelu (node 'early') is not supported in opset 17",
        "Add node 'mismatch' (given float32 [batch, 3], float32 [4])",
        "axis 7 is out of range for rank 2",
        "gives the tensor 'nowhere'",
    ]:
        assert expected in message
    assert "downstream" not in message


def test_nodes_may_come_in_any_order_but_not_in_a_cycle():
    nodes = [node("Neg", f"t{i}", f"t{i + 1}") for i in range(2001)]
    assert_close(run(make_model(nodes[::-1], {"t0": X}, "t2001"), {"t0": X}), [-X])
    with pytest.raises(ingot.InvalidModelError, match="cycle"):
        run(make_model([node("Add", "x b", "a"), node("Neg", "a", "b")], {"x": X}, "b"))
    with pytest.raises(ingot.InvalidModelError, match="'y' is written by both"):
        run(make_model([node("Abs", "x", "y"), node("Neg", "x", "y")], {"x": X}, "y"))


@pytest.mark.parametrize(("callee", "message"), [(0, "calls itself"), (1, "too many nodes")])
def test_functions_cannot_expand_without_end(callee, message):
    model = make_model([node("F0", "x", "y", domain="f")], {"x": X}, "y", domains={"f": 1})
    for i in range(41):
        op, domain = (f"F{i + callee}", "f") if i < 40 else ("Identity", "")
        body = [node(op, "a", "t", domain=domain), node(op, "t", "b", domain=domain)]
        model.functions.append(
            helper.make_function("f", f"F{i}", ["a"], ["b"], body, model.opset_import)
        )
    with pytest.raises(ingot.UnsupportedError, match=message):
        run(model)


def test_a_newer_opset_is_refused():
    model = make_model([node("Neg", "x", "y")], {"x": X}, "y")
    model.opset_import[0].version = onnx.defs.onnx_opset_version() + 100
    with pytest.raises(ingot.UnsupportedError, match="knows opsets up to"):
        run(model)


def test_an_input_that_decides_structure(tmp_path):
    nodes = [node("Neg", "a", "axes"), node("ReduceSum", "x axes", "y", keepdims=0)]
    model = make_model(nodes, {"x": X, "a": (I64, [1])}, "y")
    with pytest.raises(ingot.ArgumentError, match="value of input 'a' with --const"):
        ingot.compile(model, tmp_path / "m.ingot")
    opened = session(model, codegen=False)
    for a in (1, 2, 1):
        assert_close(opened.run(None, {"x": X, "a": np.array([a])}), [X.sum(-a)])
    fixed = ingot.compile(model, tmp_path / "m.ingot", const={"a": [1]}, no_codegen=True)
    assert_close(fixed.run(None, {"x": X}), [X.sum(-1)])
    with pytest.raises(ingot.InputError, match="'a'"):
        fixed.run(None, {"x": X, "a": np.array([2])})


def test_open_ranks_and_shape_lengths_are_taken_from_the_feed():
    model = make_model([node("Reshape", "x s", "y")], {"x": (F32, None), "s": (I64, ["n"])}, "y")
    opened = session(model, codegen=False)
    for x, shape in [(X, [6]), (X, [3, 1, 2]), (X[0], [1, 3]), (X, [1, 2, 3])]:
        assert_close(opened.run(None, {"x": x, "s": np.array(shape)}), [x.reshape(shape)])


def test_an_initializer_that_is_also_an_input_can_be_fed():
    opened = session(make_model([node("Mul", "x w", "y")], {"x": X, "w": X}, "y", {"w": X}), False)
    assert [port.name for port in opened.get_inputs()] == ["x"]
    assert_close(opened.run(None, {"x": X, "w": X + 1}), [X * (X + 1)])
    assert_close(opened.run(None, {"x": X}), [X * X])


def test_an_initializer_that_is_also_an_input_is_stored_once(tmp_path):
    w = np.random.default_rng(0).standard_normal((4096, 256), F32)
    x = np.ones((1, 256), F32)
    model = make_model([node("Gemm", "x w", "y", transB=1)], {"x": x, "w": w}, "y", {"w": w})
    compiled = ingot.compile(model, tmp_path / "m.ingot")
    sizes = json.loads(cli("inspect", tmp_path / "m.ingot", "--json").stdout)["bytes"]
    assert sizes["file"] - sizes["code"] < 1.3 * w.nbytes
    assert_close(compiled.run(None, {"x": x, "w": w}), [x @ w.T])
    w[-1, -1] += 1
    with pytest.raises(ingot.InputError, match="fixed to another value"):
        compiled.run(None, {"x": x, "w": w})


def test_named_sizes_are_shared_where_they_meet_and_output_names_are_hints(tmp_path):
    inputs = {name: (F32, [size]) for name, size in zip("abcde", "nnn??", strict=True)}
    nodes = [node("Add", "a b", "s"), node("Concat", "s c d e", "y", axis=0)]
    model, path = make_model(nodes, inputs, {"y": (F32, ["n"])}), tmp_path / "m.ingot"
    feeds = {name: np.ones(n, F32) for name, n in zip("abcde", (2, 2, 4, 1, 3), strict=True)}
    usual, unequal = ingot.compile(model, path, no_codegen=True), {**feeds, "b": np.ones(1, F32)}
    assert usual.run(None, feeds)[0].shape == (10,)
    with pytest.raises(ingot.InputError, match=r"calls both 'n'.*--separate-dims"):
        usual.run(None, unequal)
    assert run(model, unequal)[0].shape == (10,)
    separate = ingot.compile(model, path, no_codegen=True, separate_dims=True)
    assert separate.run(None, unequal)[0].shape == (10,)
    with pytest.raises(ingot.ArgumentError, match="no dimension 'm'; they have 'n'"):
        run(model, feeds, dim={"m": 1})


def test_a_scalar_input_takes_a_list_of_one():
    model = make_model([node("Mul", "x k", "y")], {"x": X, "k": (F32, [])}, "y")
    assert_close(run(model, {"x": X, "k": F32([2])}), [2 * X])
    with pytest.raises(ingot.InputError, match="rank"):
        run(model, {"x": X, "k": F32([2, 2])})


def test_any_tensor_can_be_an_output_and_what_it_does_not_need_is_ignored():
    model = make_model([node("Neg", "x", "t"), node("Nonsense", "t", "y")], {"x": X}, "y")
    assert_close(run(model, {"x": X}, outputs=["t"]), [-X])
    with pytest.raises(ingot.ArgumentError, match="no tensor 'u'"):
        run(model, {"x": X}, outputs=["u"])


def test_metadata():
    model = make_model([node("Neg", "x", "y")], {"x": X}, "y")
    model.producer_name, model.model_version, model.doc_string = "maker", 7, "negates"
    helper.set_model_props(model, {"labels": "a,b"})
    meta = session(model, codegen=False).get_modelmeta()
    assert (meta.producer_name, meta.version, meta.description) == ("maker", 7, "negates")
    assert (meta.graph_name, meta.custom_metadata_map) == ("test", {"labels": "a,b"})
