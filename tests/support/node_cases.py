"""Checks single nodes against an oracle. Many share one model, and so one compilation."""

from dataclasses import dataclass

import numpy as np
import pytest
from onnx import helper, numpy_helper

from support import reference_session, session


@dataclass
class Fixed:
    """An input that is compiled in."""

    array: np.ndarray


def ints(*values):
    return Fixed(np.array(values, np.int64))


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(dtype)


def uniform(low, high, *shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).uniform(low, high, shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng([len(shape), *shape]).integers(low, high, shape).astype(dtype)


def weights(*shape):
    return Fixed(normal(*shape))


def strings(*texts):
    return np.array(texts, object)


class Case:
    """A node and its inputs. `expect` lists its outputs, or else the oracle gives them."""

    def __init__(self, op, *inputs, outputs=1, expect=None, **attributes):
        self.op, self.inputs, self.attributes, self.expect = op, inputs, attributes, expect
        self.outputs = len(expect) if expect else outputs

    def __str__(self):
        shapes = [getattr(getattr(x, "array", x), "shape", None) for x in self.inputs]
        return f"{self.op} {shapes} {self.attributes}"[:400]


def build(cases, opset, symbolic=False, domain=""):
    nodes, inputs, constants, outputs, feeds = [], [], [], [], {}
    for i, case in enumerate(cases):
        names = ["" if x is None else f"in{i}_{j}" for j, x in enumerate(case.inputs)]
        for name, x in zip(names, case.inputs, strict=True):
            if isinstance(x, Fixed):
                constants.append(numpy_helper.from_array(x.array, name))
            elif x is not None:
                feeds[name] = x
                # Short axes often decide structure, so they stay static.
                shape = [f"{name}_{k}" if symbolic and n > 4 else n for k, n in enumerate(x.shape)]
                element = helper.np_dtype_to_tensor_dtype(x.dtype)
                inputs.append(helper.make_tensor_value_info(name, element, shape))
        results = [f"out{i}_{j}" for j in range(case.outputs)]
        nodes.append(helper.make_node(case.op, names, results, domain=domain, **case.attributes))
        outputs += map(helper.make_empty_tensor_value_info, results)
    graph = helper.make_graph(nodes, "cases", inputs, outputs, constants)
    opsets = [helper.make_opsetid(*pair) for pair in {"": 21, domain: opset}.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def run(case, opset, domain=""):
    model, feeds = build([case], opset, domain=domain)
    return session(model, codegen=False).run(None, feeds)


def assert_near(actual, expected, tolerance):
    """Floats may differ by this share of the largest, plus ten times that share of themselves."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=10 * tolerance, atol=tolerance * largest)


@dataclass
class Checker:
    generated: bool
    symbolic: bool

    def __call__(self, cases, opset, oracle=reference_session, domain="", tolerance=1e-5):
        cases = list(cases)
        model, feeds = build(cases, opset, self.symbolic, domain)
        results = iter(session(model, self.generated).run(None, feeds))
        failures = []
        for case in cases:
            alone, its_feeds = build([case], opset, domain=domain)
            for expected in case.expect or oracle(alone).run(None, its_feeds):
                try:
                    assert_near(next(results), expected, tolerance)
                except AssertionError as error:
                    failures.append(f"{case}: {error}")
        assert not failures, f"{len(failures)} outputs differ\n" + "\n".join(failures[:10])


# The standard's own node tests cover generated code in the quick suite.
each_way = pytest.mark.parametrize(
    "check",
    [
        pytest.param(Checker(False, False), id="static"),
        pytest.param(Checker(False, True), id="symbolic"),
        pytest.param(Checker(True, False), id="static-generated", marks=pytest.mark.full),
        pytest.param(Checker(True, True), id="symbolic-generated", marks=pytest.mark.full),
    ],
)
