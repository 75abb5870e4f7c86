"""What goes over the wire: Triton's own client, and requests that no client should send."""

import gzip
import json
import struct

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from support import ROOT, assert_close, make_model, node, reference, session
from support.serving import first_output, serving, triton_inputs

INFER = "/v2/models/m/infer"
JSON_LENGTH = "Inference-Header-Content-Length"
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(f"f{size}") for size in (2, 4, 8)]
TEXTS = ["", "naïve 日本語 🙂", '"},{"\\', "<script>alert(1)</script>", "a\nb\x00c\x1b[2J", "007"]
ODD_NAME = 'x"\n<b>é'


def extremes(dtype):
    if dtype.kind != "f":
        return np.array([[np.iinfo(dtype).min, 1, np.iinfo(dtype).max]] * 2, dtype)
    limits = np.finfo(dtype)
    return np.array([[limits.max, limits.smallest_subnormal, 0.1], [np.nan, -np.inf, -0.0]], dtype)


EVERY_TYPE = {dtype.name: extremes(dtype) for dtype in INTEGERS + FLOATS} | {
    "bool": np.array([[True, False, True]]),
    "text": np.array(TEXTS, object).reshape(2, 3),
    "empty": np.zeros((0, 3), np.float32),
}


def mirror(inputs):
    nodes = [node("Identity", [name], [f"{name}'"]) for name in inputs]
    return session(make_model(nodes, inputs, [f"{name}'" for name in inputs]), False)


@pytest.fixture(scope="module")
def server():
    inputs = {"x": (np.float32, ["n", 2]), "i": (np.int8, ["k"]), "b": (bool, ["l"])}
    with serving(
        mirror(inputs | {ODD_NAME: (object, ["s"])}), max_body_mib=1, max_json_mib=0.5
    ) as s:
        yield s


@pytest.mark.parametrize("binary_out", [False, True])
@pytest.mark.parametrize("binary_in", [False, True])
def test_every_type_comes_back_exactly(binary_in, binary_out):
    model = mirror({name: (x.dtype, [None, 3]) for name, x in EVERY_TYPE.items()})
    wanted = [triton.InferRequestedOutput(f"{name}'", binary_out) for name in reversed(EVERY_TYPE)]
    with serving(model) as server, server.client() as client:
        inputs = triton_inputs(EVERY_TYPE, binary_in)
        result = client.infer("m", inputs, outputs=wanted, request_id=TEXTS[2])
    assert result.get_response()["id"] == TEXTS[2]
    for name, x in EVERY_TYPE.items():
        y = result.as_numpy(f"{name}'")
        assert y.shape == x.shape
        assert y.dtype == x.dtype or not x.size  # the client makes all empty arrays float64
        if name == "text":
            assert [text.decode() if binary_out else text for text in y.flat] == TEXTS
        else:
            assert y.tobytes() == x.tobytes(), name


def test_a_client_classifies_digits():
    path = ROOT / "examples/digits/digits.onnx"
    feeds = {"pixels": np.random.default_rng(0).integers(0, 17, (5, 64)).astype(np.float32)}
    with serving(session(path, False)) as server, server.client() as client:
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("m")
        assert not client.is_model_ready("other") and not client.is_model_ready("m", "2")
        assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
        metadata = client.get_model_metadata("m", "1")
        assert metadata["inputs"] == [{"name": "pixels", "datatype": "FP32", "shape": [-1, 64]}]
        for method in (None, "gzip", "deflate"):
            result = client.infer(
                "m", triton_inputs(feeds), "1", request_compression_algorithm=method
            )
            assert_close([result.as_numpy("probabilities")], reference(path, feeds))
        with pytest.raises(InferenceServerException, match="did you mean 'pixels'"):
            client.infer("m", triton_inputs({"pixel": feeds["pixels"]}))
        top = triton.InferRequestedOutput("probabilities", class_count=3)
        with pytest.raises(InferenceServerException, match="no classification"):
            client.infer("m", triton_inputs(feeds), outputs=[top])


@pytest.mark.parametrize("binary", [False, True])
def test_large_tensors_come_back_exactly(binary):
    x = np.random.default_rng(0).normal(size=300_000).astype(np.float32)
    wanted = [triton.InferRequestedOutput("x'", binary)]
    with serving(mirror({"x": x})) as server, server.client() as client:
        result = client.infer("m", triton_inputs({"x": x}, binary), outputs=wanted)
    np.testing.assert_array_equal(result.as_numpy("x'"), x)


def test_bfloat16_and_bytes_that_are_no_text():
    x = np.array([1.5, -3e38], ml_dtypes.bfloat16)
    blob = np.array([b"\xff\x00\xfe"], object)
    model = mirror({"x": (x.dtype, [2]), "blob": (object, [1])})
    with serving(model) as server, server.client() as client:
        inputs = [
            triton.InferInput("x", [2], "BF16").set_data_from_numpy(x.astype(np.float32)),
            *triton_inputs({"blob": blob}),
        ]
        result = client.infer("m", inputs)
        assert result.as_numpy("x'").tolist() == x.tolist()
        assert result.as_numpy("blob'").tolist() == blob.tolist()
        result = client.infer("m", inputs, outputs=[triton.InferRequestedOutput("x'", False)])
        assert result.get_output("x'")["data"] == x.tolist()
        with pytest.raises(InferenceServerException, match="not UTF-8; ask for it in binary"):
            client.infer("m", inputs, outputs=[triton.InferRequestedOutput("blob'", False)])


def request(name="x", **changes):
    """A good request, but for the changes to one input. None removes a field."""
    inputs = {
        "x": {"datatype": "FP32", "shape": [2, 2], "data": [[1, 2.5], [3, 4]]},
        "i": {"datatype": "INT8", "shape": [1], "data": [1]},
        "b": {"datatype": "BOOL", "shape": [1], "data": [True]},
        ODD_NAME: {"datatype": "BYTES", "shape": [1], "data": ["a"]},
    }
    inputs[name] = {
        k: v for k, v in (inputs.get(name, inputs["x"]) | changes).items() if v is not None
    }
    return {"inputs": [{"name": name, **fields} for name, fields in inputs.items()]}


def in_binary(name, data, size=None, **changes):
    size = len(data) if size is None else size
    fields = request(name, data=None, parameters={"binary_data_size": size}, **changes)
    text = json.dumps(fields).encode()
    return text + data, {JSON_LENGTH: len(text)}


GOOD = json.dumps(request()).encode()
GZIP = {"Content-Encoding": "gzip"}
REFUSED = [
    (b"", 400, "Invalid JSON"),
    (GOOD[:-9], 400, "EOF while parsing"),
    (GOOD + b"{}", 400, "trailing characters"),
    (GOOD.decode().encode("utf-16"), 400, "Invalid JSON"),
    (GOOD.replace(b'"a"', b'"\\ud800"'), 400, "Invalid JSON"),
    (GOOD.replace(b"[1]}", b"[" * 50_000), 400, "recursion limit"),
    (b"[]", 400, "should be an object"),
    ({}, 400, "inputs: Field required"),
    ({"inputs": request()["inputs"][1:]}, 400, "not given: ['x']"),
    ({"inputs": request()["inputs"] * 2}, 400, "input 'x' is listed twice"),
    (request() | {"id": 5}, 400, "id: Input should be a valid string"),
    (request() | {"outputs": [{"name": "y"}]}, 400, "no output 'y'"),
    (request("z\n<i>"), 400, r"no input 'z\n<i>'"),
    (request("z" * 100_000), 400, "at most 4096 characters"),
    (request(datatype="FP64"), 400, "'FP64', but the model takes FP32"),
    (request(shape=None), 400, "inputs.0.shape: Field required"),
    (request(shape=[-1, 2]), 400, "inputs.0.shape.0"),
    (request(shape=[2.0, 2]), 400, "valid integer"),
    (request(shape=[1] * 17), 400, "at most 16"),
    (request(shape=[2**40, 2**40], data=[1]), 400, "does not hold 1 elements"),
    (request(shape=[2**48, 2**48, 0], data=[]), 400, "input 'x'"),
    (request(shape=[1, 4], data=[1, 2, 3, 4]), 400, "'x'"),
    (request(shape=[4], data=[1, 2, 3, 4]), 400, "'x'"),
    (request(data=[[1, 2, 3], [4]]), 400, "not nested as its shape"),
    (request(data=None), 400, "either 'data' or"),
    (request(data=[1, 2, 3, "4"]), 400, "must be numbers, but holds '4'"),
    (request(data=[1, 2, 3, None]), 400, "must be numbers"),
    (request(data=[1, 2, 3, 1e39]), 400, "out of the range of float32"),
    (request(data=[1, 2, 3, 10**400]), 400, "out of the range of float32"),
    (request("i", data=[1.5]), 400, "must be whole numbers"),
    (request("i", data=[128]), 400, "out of the range of int8"),
    (request("b", data=[2]), 400, "true or false"),
    (request(ODD_NAME, data=[7]), 400, f"input {ODD_NAME!r}: its data must be strings"),
    (request(parameters={"shared_memory_region": "a"}), 400, "shared memory"),
    (in_binary("x", bytes(15), 16), 400, "truncated: 15 of its 16 bytes"),
    (in_binary("x", bytes(12)), 400, "takes 16 bytes"),
    (in_binary("x", bytes(17), 16), 400, "1 bytes that belong to no input"),
    (in_binary("x", b"", -1), 400, "binary_data_size"),
    (in_binary("b", b"\x02"), 400, "must be 0 or 1"),
    (in_binary(ODD_NAME, struct.pack("<I", 2**32 - 1) + b"a"), 400, "are not 1 strings"),
    (in_binary(ODD_NAME, bytes(4), shape=[2**48]), 400, "strings, each after its length"),
    ((GOOD, {JSON_LENGTH: len(GOOD) + 1}), 400, "truncated"),
    ((GOOD, {JSON_LENGTH: "-1"}), 400, "must be a count of bytes"),
    ((GOOD, GZIP), 400, "not gzip"),
    ((gzip.compress(GOOD)[:-4], GZIP), 400, "one whole stream"),
    ((GOOD, {"Content-Encoding": "br"}), 415, "gzip or deflate"),
    (GOOD + b" " * 600_000, 413, "JSON is over the limit of 0.5 MiB"),
    (in_binary("x", bytes(2 << 20)), 413, "body is over the limit of 1 MiB"),
    ((gzip.compress(bytes(8 << 20), 1), GZIP), 413, "body is over the limit"),
    (([bytes(65536)] * 20, {JSON_LENGTH: 5}), 413, "body is over the limit"),  # sent in chunks
    ((b"", {"Content-Length": 10**15}), 413, "body is over the limit"),  # and never sent
]


@pytest.mark.parametrize(("sent", "status", "cause"), REFUSED, ids=[c for *_, c in REFUSED])
def test_a_bad_request_is_told_why(server, sent, status, cause):
    answer = server.ask(INFER, *(sent if isinstance(sent, tuple) else [sent]))
    assert answer[0] == status
    assert cause in answer[1]["error"]
    status, answer = server.ask(INFER, b"\xef\xbb\xbf" + GOOD)
    assert (status, first_output(answer).tolist()) == (200, [[1, 2.5], [3, 4]])


def test_integers_may_be_written_with_a_point_while_that_is_exact():
    def ask(server, data):
        x = {"name": "x", "datatype": "INT64", "shape": [len(data)], "data": data}
        return server.ask(INFER, {"inputs": [x]})

    with serving(mirror({"x": (np.int64, ["n"])})) as server:
        _, answer = ask(server, [7.0, -1e3, 2**62 + 1])
        assert answer["outputs"][0]["data"] == [7, -1000, 2**62 + 1]
        assert ask(server, [2.0**53])[0] == 400


def test_unknown_paths_get_the_protocols_errors(server):
    assert server.ask("/v3") == (404, {"error": "Not Found"})
    assert server.ask(INFER) == (405, {"error": "Method Not Allowed"})
    status, answer = server.ask("/v2/models/%0A%22%FF/infer", GOOD)
    assert (status, answer) == (404, {"error": "there is no model '\\n\"\ufffd'; this is 'm'"})
    assert {sample.labels.get("model", "m") for sample in server.samples()} == {"m"}


def test_headers_are_bounded(server):
    with server.connect() as connection:
        connection.connect()
        connection.sock.sendall(b"GET /v2 HTTP/1.1\r\nHost: a\r\nX: " + b"a" * 70_000)
        assert connection.sock.recv(12) in (b"HTTP/1.1 400", b"HTTP/1.1 431")


def test_a_body_that_stops_coming_is_refused():
    with serving(mirror({"x": (np.float32, [1])}), timeout=0.05) as server:
        status, answer = server.ask(INFER, GOOD[:20], {"Content-Length": len(GOOD)})
        assert (status, answer) == (
            408,
            {"error": "the body is incomplete after the limit of 0.05 s"},
        )


def test_a_server_without_its_model_is_live_but_not_ready():
    with serving(None) as server:
        assert server.ask("/v2/health/live") == (200, {"live": True})
        for path, body in [("/v2/health/ready", None), ("/v2/models/m/ready", None), (INFER, GOOD)]:
            assert server.ask(path, body) == (503, {"error": "the model is not ready yet"})
