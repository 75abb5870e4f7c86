"""The limits of docs/limits.md: refusals past them, and even growth below them."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from bench import growth
from support import INGOT, assert_close, make_graph, make_model, node, reference, session
from support.graph_families import FAMILIES, blocks

F32 = np.float32
X = np.ones(3, F32)


def capped(*arguments, seconds=10, megabytes=1000, stack=512):
    """Runs the command with so much CPU time and address space, and `stack` kB of stack."""
    caps = [f"--cpu={seconds}", f"--as={megabytes << 20}", f"--stack={stack << 10}"]
    command = ["prlimit", *caps, INGOT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def field(number, payload):
    """A protobuf field, by hand, since the library refuses to nest deeply."""
    length = TensorProto(dims=[len(payload)]).SerializeToString()[1:]
    return bytes([number << 3 | 2]) + length + payload


def with_graph(graph):
    return b"\x08\x0a" + field(7, graph) + field(8, b"\x10\x15")


def high_rank():
    return make_model([node("Neg", "x", "y")], {"x": (F32, [1] * 17)}, "y")


def rank_that_grows():
    nodes = [node("Unsqueeze", f"v{i} axes", f"v{i + 1}") for i in range(16)]
    return make_model(nodes, {"v0": X}, "v16", {"axes": [0]})


def nested_graphs():
    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"If") + field(5, field(6, graph)))
    return with_graph(graph)


def nested_types():
    kind = b""
    for _ in range(5000):
        kind = field(4, field(1, kind))
    return with_graph(field(11, field(2, kind)))


def many_nodes():
    return with_graph(field(1, field(4, b"Neg")) * 2_000_001)


def many_elements():
    return make_model([node("Expand", "x n", "y")], {"x": X}, "y", {"n": [2**24, 2**24, 3]})


def sparse_tensors(size, dtype):
    nodes = [node("Gather", f"w{i} at", f"y{i}") for i in range(100)]
    model = make_model(nodes, {"at": np.array(0)}, [f"y{i}" for i in range(100)])
    for i in range(100):
        parts = (
            numpy_helper.from_array(np.ones(1, dtype), f"w{i}"),
            helper.make_tensor("", 7, [1], [i]),
        )
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [size]))
    return model


def huge_sparse_tensor():
    return sparse_tensors(2**30, np.float32)


def deep_size():
    nodes = [
        node("MaxPool", f"v{i}", f"v{i + 1}", kernel_shape=[2], strides=[2], ceil_mode=1)
        if i % 2
        else node("Concat", f"v{i} v{i} v{i}", f"v{i + 1}", axis=2)
        for i in range(4000)
    ]
    return make_model(nodes, {"v0": (np.float32, [1, 1, "n"])}, "v4000")


def much_memory():
    return sparse_tensors(2**27, np.float64)


def much_folding():
    return sparse_tensors(2**28, np.uint8)


@pytest.mark.parametrize(
    ("make", "message", "megabytes"),
    [
        (high_rank, "17 axes, and at most 16", 100),
        (rank_that_grows, "17 axes, and at most 16", 100),
        (nested_graphs, "nested more than 64 deep", 100),
        (nested_types, "nested more than 64 deep", 100),
        (many_nodes, "more than 2000000 nodes", 1000),
        (many_elements, "more than 2^48 elements", 100),
        (huge_sparse_tensor, "over 2 GB when made dense", 100),
        (deep_size, "1000", 200),
        (much_memory, "MB of memory, which is the limit", 2500),
        (much_memory, "out of memory", 100),
        (much_folding, "more work than the limit", 2500),
    ],
)
def test_a_model_past_a_limit_is_refused(make, message, megabytes, tmp_path):
    model, path = make(), tmp_path / "m.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    result = capped("compile", path, "-o", tmp_path / "out", "--no-codegen", megabytes=megabytes)
    assert result.returncode == 1 and message in result.stderr, result.stderr
    assert not (tmp_path / "out").exists()


def test_a_huge_constant_is_left_to_the_run_which_fails_cleanly(tmp_path):
    nodes = [node("Range", "zero end one", "steps"), node("CumSum", "steps zero", "y")]
    model = make_model(nodes, {}, "y", {"zero": 0, "end": 2**36, "one": 1})
    onnx.save(model, tmp_path / "m.onnx")
    output = tmp_path / "m.ingot"
    assert capped("compile", tmp_path / "m.onnx", "-o", output, "--no-codegen").returncode == 0
    assert output.stat().st_size < 10_000
    result = capped("run", output)
    assert result.returncode == 1 and "out of memory" in result.stderr


@pytest.mark.parametrize("count", [3000, pytest.param(50_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("family", FAMILIES)
def test_large_graphs_compile_in_proportionate_memory_and_a_small_stack(
    family, count, tmp_path, monkeypatch
):
    monkeypatch.setenv("CC", "false")  # so it is planned both ways, and no C compiler is measured
    onnx.save(family(count), tmp_path / "m.onnx")
    arguments = ["compile", tmp_path / "m.onnx", "-o", tmp_path / "m.ingot"]
    result = capped(*arguments, seconds=10 + count // 500, megabytes=30 + count // 45)
    assert result.returncode == 0, result.stderr


def test_stop_words_take_no_memory_for_each_pair(tmp_path):
    words = np.array([f"word{i}" for i in range(100_000)])
    normalizer = node("StringNormalizer", "x", "y", stopwords=words[:10_000].tolist())
    onnx.save(make_model([normalizer], {"x": words.astype(object)}, "y"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", words)
    files = ["--input", tmp_path / "x.npy", "--output-dir", tmp_path]
    result = capped("run", tmp_path / "m.onnx", "--no-codegen", "-j1", *files, megabytes=200)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), words[10_000:])


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def growth_over_many_shapes():
    nodes = [node("Transpose", "x", "t"), node("Not", "t", "n"), node("NonZero", "n", "y")]
    compiled = session(make_model(nodes, {"x": (bool, ["a", "b"])}, "y"), codegen=False)
    zeros = np.zeros(100 * 100, bool)
    for rows in range(100, 0, -1):
        for columns in range(100, 0, -1):
            (y,) = compiled.run(None, {"x": zeros[: rows * columns].reshape(rows, columns)})
            assert y.shape == (2, rows * columns)
        if rows == 100:
            first = resident_bytes()
    return resident_bytes() - first


def in_new_process(function):
    """An old one has other sessions' workers, and its heap grows to huge pages at any time."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function).result()


def test_memory_does_not_grow_with_the_number_of_shapes_seen():
    assert in_new_process(growth_over_many_shapes) < 1 << 20


@pytest.mark.parametrize("job", ["sequence_at", "sequence_insert", "table_rows"])
def test_a_long_loop_takes_memory_in_proportion_to_its_items(job):
    items, item_bytes = 20_000, 64
    assert growth.cost(job, items, rounds=1).bytes < 8 * items * item_bytes + (4 << 20)


def test_the_check_of_growth_passes_a_line_and_fails_a_steeper_curve():
    small = growth.Cost(1, 4 << 20)
    assert not list(growth.excesses("stop_words", small, growth.Cost(12, 48 << 20)))
    time, memory = growth.excesses("stop_words", small, growth.Cost(25, 100 << 20))
    assert "time of stop_words grows 25 times" in time
    assert "memory of stop_words" in memory


def outer_sum(threads=1):
    """Its workspace grows with the square of the input."""
    nodes = [
        node("Transpose", "x", "t"),
        node("Add", "x t", "square"),
        node("CumSum", "square axis", "sums"),
        node("ReduceMax", "sums", "y"),
    ]
    model = make_model(nodes, {"x": (F32, ["n", 1])}, "y", {"axis": np.array(0)})
    compiled = session(model, codegen=False, threads=threads)
    return lambda n: compiled.run(None, {"x": np.ones((n, 1), F32)})[0].item()


def memory_after_each_size():
    run, resident = outer_sum(), []
    for n in 10, 4000, 10, 4000:
        assert run(n) == 2 * n
        resident.append(resident_bytes())
    return resident


def test_a_small_run_gives_back_the_workspace_of_a_huge_one():
    before, huge, after, _ = in_new_process(memory_after_each_size)
    assert huge - before > 60 << 20
    assert after - before < 8 << 20


def workers_after_many_callers():
    with ThreadPoolExecutor(16) as callers:
        run = outer_sum(threads=4)
        assert set(callers.map(run, [600] * 64)) == {1200}
        assert run(600) == 1200
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    return names.count("ingot\n")


def test_the_callers_of_a_session_share_its_threads():
    assert in_new_process(workers_after_many_callers) == 3


def test_a_much_larger_batch_runs_on_the_same_session():
    model = blocks(20)
    compiled = session(model, codegen=False)
    for rows in 64, 640, 6400:
        feeds = {"v0": np.random.default_rng(rows).standard_normal((rows, 16), F32)}
        assert_close(compiled.run(None, feeds), reference(model, feeds))


RUN_UNTIL_INTERRUPTED = """
import os, signal, sys, threading, numpy, ingot
signal.signal(signal.SIGINT, signal.default_int_handler)
session = ingot.compile(sys.argv[1], no_codegen=True)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
session.run(None, {"x": numpy.ones(3, "f")})
"""


@pytest.mark.parametrize("op", ["Neg", "Identity"])
def test_ctrl_c_ends_an_endless_loop_even_if_it_has_no_steps(op, tmp_path):
    count, flag = np.array(0), np.array(True)
    body = make_graph(
        [node("Identity", "yes", "again"), node(op, "before", "after")],
        {"i": count, "go": flag, "before": X},
        {"again": flag, "after": X},
    )
    nodes = [node("Loop", ["", "", "x"], "y", body=body)]
    onnx.save(make_model(nodes, {"x": X}, "y", {"yes": flag}), tmp_path / "m.onnx")
    command = ["prlimit", "--cpu=10", sys.executable, "-c", RUN_UNTIL_INTERRUPTED, "m.onnx"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, check=False
    )
    assert result.returncode == -signal.SIGINT, result.stderr
