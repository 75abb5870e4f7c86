"""Batches, limits and cancelling. A run is held back, so that what queues behind it is known."""

import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import assert_close, make_graph, make_model, node, reference, session
from support.serving import eventually, first_output, serving

TABLE = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
IDS = {"ids": (np.int64, ["n", "length"])}
LOOK_UP = node("Gather", "table ids", "x")
BY_ROW = make_model([LOOK_UP, node("Softmax", "x", "y", axis=1)], IDS, "y", {"table": TABLE})
ACROSS_ROWS = make_model([LOOK_UP, node("Softmax", "x", "y", axis=0)], IDS, "y", {"table": TABLE})


def ids(first, rows=1, length=2):
    return {"ids": first + np.arange(rows * length).reshape(rows, length)}


@contextlib.contextmanager
def queued(server, requests):
    """Yields the futures of requests that wait in this order, until the block ends."""
    model, batcher = server.application.model, server.application._batcher
    run, entered, gate = model.run, threading.Event(), threading.Event()

    def held(feeds, options):
        model.run = run
        entered.set()
        gate.wait()
        return run(feeds, options)

    model.run = held
    with ThreadPoolExecutor(len(requests) + 1) as clients:
        try:
            clients.submit(server.infer, requests[0])
            entered.wait()
            answers = []
            for feeds in requests:
                answers.append(clients.submit(server.infer, feeds))
                eventually(lambda: len(batcher._waiting) == len(answers))
            yield answers
        finally:
            gate.set()


def answers_and_runs(model, requests, **settings):
    with serving(session(model, False), runs=1, **settings) as server:
        with queued(server, requests) as answers:
            pass
        return [a.result() for a in answers], server.metric("ingot_run_seconds_count") - 1


def assert_right(model, requests, answers):
    for feeds, (status, answer) in zip(requests, answers, strict=True):
        assert status == 200, answer
        assert_close([first_output(answer).astype(np.float32)], reference(model, feeds))


@pytest.mark.parametrize(
    ("model", "max_batch", "runs"),
    [(BY_ROW, 32, 3), (BY_ROW, 4, 4), (BY_ROW, 1, 7), (ACROSS_ROWS, 32, 7)],
)
def test_requests_are_joined_only_where_that_is_proven_harmless(model, max_batch, runs):
    requests = [ids(0), ids(1, 3), ids(2, 1, 3), ids(3, 2), ids(4, 2, 3), ids(5), ids(6, 1, 4)]
    answers, counted = answers_and_runs(model, requests, max_batch=max_batch)
    assert_right(model, requests, answers)
    assert counted == runs


def test_a_bad_request_fails_alone():
    requests = [ids(first) for first in (0, 1, 2, 49, 4, 5, 6, 7)]
    answers, runs = answers_and_runs(BY_ROW, requests)
    status, answer = answers.pop(3)
    assert status == 400
    assert "Gather" in answer["error"]
    assert_right(BY_ROW, requests[:3] + requests[4:], answers)
    assert runs == 7


def test_what_the_proof_does_not_cover_runs_alone():
    inputs = {"x": (np.float32, ["n"]), "z": (np.float32, ["m"]), "k": (np.float32, [1])}
    nodes = [node("Add", "x z", "a"), node("Mul", "a k", "y")]
    model = make_model(nodes, inputs, "y", {"k": np.ones(1, np.float32)})
    one, two, three = (np.arange(1, n + 1, dtype=np.float32) for n in (1, 2, 3))
    requests = [
        {"x": two, "z": two},
        {"x": one, "z": three},  # joined with the next, the rows would pair up wrongly
        {"x": three, "z": one},
        {"x": two, "z": two, "k": one * 5},
        {"x": three, "z": three},
    ]
    answers, runs = answers_and_runs(model, requests)
    assert_right(model, requests, answers)
    assert runs == 4


def test_a_full_queue_refuses_at_once():
    with serving(session(BY_ROW, False), runs=1, max_requests=3) as server:
        with queued(server, [ids(0), ids(1)]) as answers:
            status, answer = server.infer(ids(2))
            assert (status, "limit of 3 requests" in answer["error"]) == (503, True)
            assert server.metric("ingot_requests_in_flight") == 3
        assert [answer.result()[0] for answer in answers] == [200, 200]
        assert server.infer(ids(2))[0] == 200
        assert server.metric("ingot_requests_total", status="503") == 1


def test_a_request_that_times_out_leaves_the_queue():
    with serving(session(BY_ROW, False), runs=1) as server:
        with queued(server, [ids(0)]):
            assert server.infer(ids(1), parameters={"timeout": 1000})[0] == 504
        assert server.metric("ingot_batch_requests_sum") == 2


def test_a_batch_goes_on_for_those_that_still_wait():
    with serving(session(BY_ROW, False), runs=1) as server:
        model, batcher = server.application.model, server.application._batcher
        run_batch = model.run_batch

        def after_one_has_left(feeds, options):
            leaving.cancel()
            return run_batch(feeds, options)

        model.run_batch = after_one_has_left
        with queued(server, [ids(0)]) as answers:
            leaving = batcher.submit(model, ids(1))
        assert leaving.cancelled()
        assert_right(BY_ROW, [ids(0)], [answers[0].result()])
        assert server.metric("ingot_run_seconds_count") == 2


def counting_loop():
    inputs = {"i": (np.int64, []), "on": (bool, []), "a": (np.float32, [1])}
    nodes = [node("Identity", "on", "still"), node("Cos", "a", "b")]
    body = make_graph(nodes, inputs, {"still": (bool, []), "b": (np.float32, [1])})
    loop = node("Loop", ["turns", "", "x"], "y", body=body)
    model = make_model([loop], {"turns": (np.int64, [1])}, "y", {"x": np.ones(1, np.float32)})
    return session(model, False)


def test_a_run_that_times_out_is_cancelled():
    with serving(counting_loop(), runs=1, timeout=0.2) as server:
        status, answer = server.infer({"turns": np.array([2**62])})
        assert (status, answer) == (
            504,
            {"error": "the request was cancelled at the limit of 0.2 s"},
        )
        eventually(lambda: server.infer({"turns": np.array([1])})[0] == 200)


def test_a_run_is_cancelled_when_its_client_leaves():
    endless = {"inputs": [{"name": "turns", "shape": [1], "datatype": "INT64", "data": [2**62]}]}
    with serving(counting_loop(), runs=1, timeout=1000) as server:
        with server.connect() as connection:
            connection.request("POST", "/v2/models/m/infer", json.dumps(endless))
            eventually(lambda: server.metric("ingot_batch_requests_count"))
        assert server.infer({"turns": np.array([1])})[0] == 200
        assert server.metric("ingot_requests_total", status="499") == 1
