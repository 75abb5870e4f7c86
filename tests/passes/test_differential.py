"""Each back end against ONNX Runtime, on random graphs.

Many graphs share one model, since the C compiler takes most of the time. A graph that fails is
shrunk, and saved with its inputs. In the long mode, INGOT_TEST_GRAPHS and INGOT_TEST_SEED say how
many graphs to try and which.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

import hypothesis
import numpy as np
import onnx
import pytest
from hypothesis import strategies
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

import ingot
import support
from support.graph_builder import RUNS
from support.random_graphs import random_graph

GRAPHS_PER_MODEL = 20
ENGINES = {
    "built-in kernels without rewrites": {"no_codegen": True, "disable_pass": "all"},
    "built-in kernels": {"no_codegen": True},
    "interpreted loops": {"compile_loops": "none"},
    "generated code": {"compile_loops": "all", "require_codegen": True},
    "the default mix of both": {"require_codegen": True},
}


@dataclass
class Case:
    """A graph, with the inputs and the right value of each tensor for every run."""

    nodes: list
    initializers: list
    inputs: list
    outputs: list
    tensors: dict
    values: list


def names_read_by(node):
    bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return set(node.input).union(*(names_read_by(n) for body in bodies for n in body.node))


def declared(tensor, named=True):
    sizes = [s[0] if len(set(s)) == 1 else f"{tensor.name[:3]}{s}" for s in tensor.shape]
    element_type = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(tensor.name, element_type, sizes if named else None)


def part_of(case, outputs, cuts=()):
    """What `outputs` need, with the tensors in `cuts` turned into inputs."""
    needed, nodes = set(outputs), []
    for node in reversed(case.nodes):
        if node.output[0] in needed and node.output[0] not in cuts:
            nodes.insert(0, node)
            needed |= names_read_by(node)
    inputs = case.inputs + [declared(case.tensors[name]) for name in cuts]
    return Case(
        nodes,
        [item for item in case.initializers if item.name in needed],
        [item for item in inputs if item.name in needed],
        list(outputs),
        case.tensors,
        case.values,
    )


def model_of(cases):
    graph = helper.make_graph(
        [node for case in cases for node in case.nodes],
        "random",
        [item for case in cases for item in case.inputs],
        [declared(case.tensors[name], named=False) for case in cases for name in case.outputs],
        [item for case in cases for item in case.initializers],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def feed_of(cases, run):
    return {item.name: case.values[run][item.name] for case in cases for item in case.inputs}


def solved(graph):
    """The case with ONNX Runtime's answers, or None if it has none that fit the standard."""
    tensors = {tensor.name: tensor for tensor in graph.tensors[1:]}
    case = Case(graph.nodes, graph.initializers, graph.inputs, list(tensors), tensors, graph.feeds)
    try:
        session = support.reference_session(model_of([case]))
        for run, values in enumerate(case.values):
            values.update(zip(tensors, session.run(None, feed_of([case], run)), strict=True))
            if any(values[n].shape != t.shape_in(run) for n, t in tensors.items()):
                return None
    except (ort_errors.NotImplemented, ort_errors.Fail, ort_errors.RuntimeException):
        return None
    return part_of(case, [tensor.name for tensor in graph.outputs])


def difference(tensor, actual, expected):
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    error = np.abs(actual.astype(float) - expected.astype(float)).max(initial=0)
    scale = max(np.abs(expected.astype(float)).max(initial=0), 1)
    if not error <= (0 if tensor.exact else 5e-4 * scale):
        return f"is off by {error} among values up to {scale}"
    return None


def run_and_compare(cases, options):
    wanted = [(case, name) for case in cases for name in case.outputs]
    try:
        session = ingot.compile(model_of(cases).SerializeToString(), **options)
        for run in range(RUNS):
            results = session.run(None, feed_of(cases, run))
            for (case, name), result in zip(wanted, results, strict=True):
                if wrong := difference(case.tensors[name], result, case.values[run][name]):
                    return f"in run {run}, {name} {wrong}"
    except ingot.Error as error:
        return f"{type(error).__name__}: {error}"
    return None


def fault_in(cases, options):
    """What goes wrong, or None. A process of its own lets a crash be shrunk like any fault."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        try:
            return process.submit(run_and_compare, cases, options).result()
        except BrokenProcessPool:
            return "the process crashed"


def shrunk(cases, options):
    while len(cases) > 1:
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        failing = next((half for half in halves if fault_in(half, options)), None)
        if failing is None:
            return cases
        cases = failing
    (case,) = cases
    prefixes = (part_of(case, [name]) for name in case.tensors if computes(case, name))
    case = next((part for part in prefixes if fault_in([part], options)), case)
    for name in reversed(case.tensors):
        if computes(case, name) and name not in case.outputs:
            smaller = part_of(case, case.outputs, [name])
            case = smaller if fault_in([smaller], options) else case
    return [case]


def computes(case, name):
    return any(node.output[0] == name for node in case.nodes)


def report(cases, engine, folder):
    cases = shrunk(cases, ENGINES[engine])
    model, path = model_of(cases), folder / f"{len(list(folder.glob('*.onnx')))}.onnx"
    onnx.save(model, path)
    for run in range(RUNS):
        np.savez(path.with_suffix(f".{run}.npz"), **feed_of(cases, run))
    operators = " ".join(node.op_type for node in model.graph.node)
    return f"{path} ({operators}) with {engine}: {fault_in(cases, ENGINES[engine])}"


def random_cases(count, seed):
    cases = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.randoms(use_true_random=True))
    def collect(random):
        cases.append(solved(random_graph(random, f"g{len(cases):02}_")))

    collect()
    usable = [case for case in cases if case]
    assert len(usable) >= count / 2
    return usable


def faults_among(count, seed, folder, engines=tuple(ENGINES)):
    assert count > 0
    for batch, first in enumerate(range(0, count, GRAPHS_PER_MODEL)):
        cases = random_cases(min(GRAPHS_PER_MODEL, count - first), seed * 1_000_000 + batch)
        engine = next((name for name in engines if fault_in(cases, ENGINES[name])), None)
        if engine:
            yield report(cases, engine, folder)


def test_built_in_kernels_on_random_graphs(tmp_path):
    assert not list(faults_among(120, 0, tmp_path, list(ENGINES)[:2]))


def test_interpreted_loops_on_random_graphs(tmp_path):
    assert not list(faults_among(120, 0, tmp_path, ["interpreted loops"]))


def test_generated_code_on_random_graphs(tmp_path):
    assert not list(faults_among(20, 0, tmp_path, ["generated code"]))


@pytest.mark.parametrize("count", [10, 25])
def test_every_graph_that_is_asked_for_is_tried(count, tmp_path, monkeypatch):
    tried = []
    monkeypatch.setitem(globals(), "random_cases", lambda size, seed: [seed] * size)
    monkeypatch.setitem(globals(), "fault_in", lambda cases, options: tried.extend(cases))
    assert not list(faults_among(count, 0, tmp_path, ["generated code"]))
    assert len(tried) == count


@pytest.mark.full
def test_many_random_graphs(tmp_path):
    count = int(os.environ.get("INGOT_TEST_GRAPHS", "200"))
    assert not list(faults_among(count, int(os.environ.get("INGOT_TEST_SEED", "1")), tmp_path))


def test_a_branch_result_is_read_at_an_offset():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 20]>
        g (float[N, 2, 3] x, bool c) => (float[N, 3] y) <int64 one = {1}> {
            r = If(c) <then_branch = t () => (float[N, 2, 3] a) { a = Neg(x) },
                       else_branch = e () => (float[N, 2, 3] b) { b = Abs(x) }>
            y = Gather<axis = 1>(r, one)
        }""")
    support.check(model, {"x": np.arange(12, dtype="f").reshape(2, 2, 3), "c": np.array(True)})


def test_slices_that_are_empty_at_either_end():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 20]>
        g (float[N] x, float[M] w) => (float[?] y, float[?] z)
        <int64[1] zero = {0}, int64[1] four = {4}, int64[1] back = {-1},
         int64[1] end = {1000}, int64[1] start = {-1000}> {
            tail = Slice(x, four, end) head = Slice(x, zero, four)
            rolled = Concat<axis = 0>(tail, head) y = Neg(rolled)
            turned = Slice(w, back, start, zero, back) n = Neg(turned) z = Concat<axis = 0>(n, x)
        }""")
    numbers = np.arange(1, 7, dtype="f")
    sizes = [(6, 2), (4, 2), (3, 0), (0, 0)]
    support.check(model, *({"x": numbers[:n], "w": numbers[:m]} for n, m in sizes))
