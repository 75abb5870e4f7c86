"""`python -m ingot.serve`: starting, reloading and stopping, and a load from many clients."""

import itertools
import json
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ingot
from ingot.serve._model import Model
from support import assert_close, make_model, node, reference, session
from support.serving import COMMAND, command, environment, eventually, first_output, triton_inputs

ROWS = {"x": (np.float32, ["n", 1])}
ONE = {"x": np.ones((1, 1), np.float32)}


def times(factor, width=1):
    """The width can make it large enough to be mapped."""
    weights = {"w": np.full((1, width), factor, np.float32)}
    return make_model(
        [node("MatMul", "x w", "a"), node("ReduceMax", "a", "y", axes=[1])], ROWS, "y", weights, 17
    )


def test_a_replaced_file_is_reloaded_and_no_request_is_dropped(tmp_path):
    path, spare = tmp_path / "m.ingot", tmp_path / "spare.ingot"
    ingot.compile(times(1, 9_000_000), path, no_codegen=True)
    ingot.compile(times(2), spare, no_codegen=True)
    done, seen = threading.Event(), []

    with command(tmp_path, path) as server, ThreadPoolExecutor(1) as pool:

        def keep_asking():
            while not done.wait(0.01):
                status, answer = server.infer(ONE)
                assert status == 200, answer
                seen.append(first_output(answer).item())

        def serves(factor):
            return seen[-1:] == [factor] or asking.done()

        asking = pool.submit(keep_asking)
        try:
            eventually(lambda: serves(1))
            path.write_bytes(spare.read_bytes()[:100])
            eventually(lambda: server.metric("ingot_loads_total", result="failed"))
            assert f"{path}'" in server.log.read_text()
            assert "is truncated" in server.log.read_text()
            shutil.copyfile(spare, path)
            eventually(lambda: serves(2))
            path.unlink()
            ingot.compile(times(3), path, no_codegen=True)
            eventually(lambda: serves(3))
        finally:
            done.set()
        asking.result()
    assert [factor for factor, _ in itertools.groupby(seen)] == [1, 2, 3]


def test_names_stay_text_in_logs_and_metrics(tmp_path):
    name = 'é "m"\\{x} 1'
    mixing = node("Softmax", "x", "y", axis=0, name="a\nERROR forged\x1b[2J")
    onnx.save(make_model([mixing], ROWS, "y"), tmp_path / f"{name}.onnx")
    with command(tmp_path, tmp_path / f"{name}.onnx") as server, server.client() as client:
        assert client.infer(name, triton_inputs(ONE)).get_response()["model_name"] == name
        assert server.metric("ingot_requests_total", model=name, status="200") == 1
    _, ready = server.log.read_text().splitlines()
    assert r"not batched: Softmax node 'a\nERROR forged\x1b[2J'" in ready


@pytest.mark.parametrize(("sign", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_a_request_in_flight_outlasts_the_signal_to_stop(tmp_path, sign, status):
    ingot.compile(times(2), tmp_path / "m.ingot", no_codegen=True)
    body = b'{"inputs": [{"name": "x", "shape": [1, 1], "datatype": "FP32", "data": [3]}]}'
    with command(tmp_path, tmp_path / "m.ingot") as server:
        with server.connect() as slow, server.connect() as idle:
            slow.request("POST", "/v2/models/m/infer", body[:9], {"Content-Length": len(body)})
            idle.connect()
            eventually(lambda: server.metric("ingot_requests_in_flight"))
            server.process.send_signal(sign)
            assert idle.sock.recv(1) == b""
            slow.send(body[9:])
            assert first_output(json.load(slow.getresponse())).item() == 6
        assert server.process.wait() == status
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["absent.ingot"], 1, "cannot read 'absent.ingot'"),
        (["m.ingot", "--warm-up=wide.npz", "--timeout=1e18"], 1, "the warm-up failed"),
        (["m.ingot", "--warm-up=m.ingot"], 2, "not a zip file"),
        (["m.ingot", "--timeout=nan"], 2, "timeout is nan; give a positive number"),
        (["disguised.onnx"], 1, "compiled"),
    ],
)
def test_a_server_that_cannot_start_says_why(tmp_path, arguments, status, cause):
    ingot.compile(times(1), tmp_path / "m.ingot", no_codegen=True)
    shutil.copyfile(tmp_path / "m.ingot", tmp_path / "disguised.onnx")
    np.savez(tmp_path / "wide.npz", x=np.ones((1, 2), np.float32))
    line = [*COMMAND, "--port=0", *arguments]
    result = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path, env=environment())
    assert result.returncode == status
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_models_that_cannot_be_served_are_refused():
    row = np.zeros(1, np.float32)
    step = make_model([node("Add", "x h", "y"), node("Neg", "y", "g")], {"x": row, "h": row}, "y g")
    with pytest.raises(ingot.UnsupportedError, match="from one client to the next"):
        Model(session(step, False, state={"h": "g"}))
    with pytest.raises(ingot.UnsupportedError, match=r"'y' is a seq.*--outputs"):
        Model(session(make_model([node("SequenceConstruct", "x", "y")], ROWS, "y"), False))


def test_the_warm_up_finds_sizes_that_the_model_takes(caplog):
    image = {"x": (np.float32, ["n", 1, "width"])}
    for taps in (9, 300):
        weights = {"w": np.ones((1, 1, taps), np.float32)}
        model = make_model([node("Conv", "x w", "y")], image, "y", weights)
        Model(session(model, False)).warm_up(None, 300)
        assert ("give it --warm-up" in caplog.text) == (taps == 300)


@pytest.mark.full
def test_32_clients_get_their_own_answers_and_memory_stays_flat(tmp_path):
    rng = np.random.default_rng(0)
    weights = {"table": rng.normal(size=(1000, 256)), "w": rng.normal(size=(256, 256)) / 16}
    model = make_model(
        [node("Gather", "table ids", "a"), node("MatMul", "a w", "b"), node("Tanh", "b", "y")],
        {"ids": (np.int64, ["n", "length"])},
        "y",
        {name: value.astype(np.float32) for name, value in weights.items()},
    )
    onnx.save(model, tmp_path / "m.onnx")
    expected = reference(model, {"ids": np.arange(1000)[None]})[0][0]

    def ask(seed, count=60):
        rng = np.random.default_rng(seed)
        with server.client() as client:
            for number in range(count):
                ids = rng.integers(1000, size=(rng.integers(1, 3), rng.choice([8, 24])))
                if number % 20 == 7:
                    with pytest.raises(Exception, match="out of range"):
                        client.infer("m", triton_inputs({"ids": ids + 1000}))
                    continue
                inputs, label = triton_inputs({"ids": ids}, bool(number % 2)), f"{seed}.{number}"
                result = client.infer("m", inputs, request_id=label)
                assert result.get_response()["id"] == label
                assert_close(result.as_numpy("y"), expected[ids])

    with command(tmp_path, tmp_path / "m.onnx") as server, ThreadPoolExecutor(32) as clients:
        memory = []
        for turn in range(4):
            list(clients.map(ask, range(32 * turn, 32 * turn + 32)))
            memory.append(server.metric("process_resident_memory_bytes"))
        assert server.metric("ingot_requests_total", status="200") == 4 * 32 * 57
        assert server.metric("ingot_requests_total", status="400") == 4 * 32 * 3
        assert server.metric("ingot_batch_requests_sum") > server.metric("ingot_run_seconds_count")
        assert server.metric("ingot_requests_in_flight") == 0
    assert memory[-1] - memory[1] < 8 << 20  # the answers in between come to 90 MB
