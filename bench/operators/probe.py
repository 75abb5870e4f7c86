"""A probe is a small model and its feeds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.engines import Feeds
from bench.operators.inputs import Input

DOMAINS = {"ms": "com.microsoft", "ml": "ai.onnx.ml"}
OPSET = 21
# An input, None for an omitted one, or a constant's values. Python's floats mean float32.
Operand = Input | None | np.ndarray | np.generic | float | list[int] | list[float]


@dataclass(frozen=True)
class Probe:
    name: str
    operators: frozenset[str]  # with their domains, such as ai.onnx.ml.Scaler
    build: Callable[[], tuple[onnx.ModelProto, Feeds]]
    max_error: float | None = None  # relative RMS, where the two engines may round differently

    def within(self, max_error: float) -> Self:
        return replace(self, max_error=max_error)

    def random(self) -> Self:
        return self.within(np.inf)


def _operators(nodes: Iterable[onnx.NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield f"{node.domain}.{node.op_type}".lstrip(".")
        for attribute in node.attribute:
            yield from _operators(attribute.g.node)


def _constant(operand: Operand) -> np.ndarray:
    values = np.asarray(operand)
    is_plain = not isinstance(operand, np.ndarray | np.generic)
    return values.astype(np.float32) if is_plain and values.dtype.kind == "f" else values


def _build(
    nodes: list[onnx.NodeProto], operands: dict[str, Operand], outputs: list[str], opset: int
) -> tuple[onnx.ModelProto, Feeds]:
    feeds, ports, constants = {}, [], []
    for seed, (name, operand) in enumerate(operands.items()):
        values = operand.values(seed) if isinstance(operand, Input) else _constant(operand)
        if not isinstance(operand, Input) or operand.is_constant:
            constants.append(numpy_helper.from_array(values, name))
            continue
        feeds[name] = values
        shape = [f"n{n}" if i in operand.open_axes else n for i, n in enumerate(values.shape)]
        element = helper.np_dtype_to_tensor_dtype(values.dtype)
        ports.append(helper.make_tensor_value_info(name, element, shape))
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    versions = {"": opset, DOMAINS["ms"]: 1, DOMAINS["ml"]: 5 if opset > OPSET else 3}
    model = helper.make_model(
        helper.make_graph(nodes, "probe", ports, results, constants),
        opset_imports=[helper.make_opsetid(*entry) for entry in versions.items()],
        ir_version=10,
    )
    return onnx.shape_inference.infer_shapes(model), feeds


def _probe(
    name: str,
    nodes: list[onnx.NodeProto],
    operands: dict[str, Operand],
    outputs: list[str],
    opset: int,
) -> Probe:
    halves = any(isinstance(x, Input) and x.dtype == np.float16 for x in operands.values())
    build = partial(_build, nodes, operands, outputs, opset)
    return Probe(name, frozenset(_operators(nodes)), build, 3e-3 if halves else None)


def _shown(value: object) -> str:
    plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    text = f"{plain:.3g}" if isinstance(plain, float) else str(plain).replace(", ", ",")
    return text if len(text) <= 32 else ".."


def _node(operator: str, inputs: list[str], outputs: list[str], **attrs: Any) -> onnx.NodeProto:
    prefix, _, op_type = operator.rpartition(".")
    return helper.make_node(op_type, inputs, outputs, domain=DOMAINS.get(prefix), **attrs)


def _title(operator: str, operands: Iterable[Operand], attrs: dict[str, Any]) -> str:
    settings = (f"{key}={shown}" for key in attrs if (shown := _shown(attrs[key])) != "..")
    return " ".join([operator, *(_shown(x) for x in operands if x is not None), *settings])


def _named(operands: Iterable[Operand]) -> tuple[list[str], dict[str, Operand]]:
    """A node's list of inputs, and what each name stands for."""
    pairs = [("" if x is None else f"x{i}", x) for i, x in enumerate(operands)]
    return [name for name, _ in pairs], {name: x for name, x in pairs if name}


def single(
    operator: str, *operands: Operand, results: int = 1, opset: int = OPSET, **attrs: Any
) -> Probe:
    """One node. The operator may start with a key of DOMAINS and a dot."""
    inputs, named = _named(operands)
    outputs = [f"y{i}" for i in range(results)]
    nodes = [_node(operator, inputs, outputs, **attrs)]
    name = _title(operator, operands, attrs | ({"results": results} if results > 1 else {}))
    return _probe(name, nodes, named, outputs, opset)


def qdq(operator: str, *operands: Operand, step: float = 0.02, **attrs: Any) -> Probe:
    """One float node whose bytes are dequantised, and whose result is quantised to `step`."""
    inputs, named = _named(operands)
    nodes = []
    for i, (name, x) in enumerate(zip(inputs.copy(), operands, strict=True)):
        if isinstance(x, Input) and x.dtype in (np.uint8, np.int8):
            inputs[i] = f"{name}_float"
            nodes.append(_node("DequantizeLinear", [name, "scale", x.dtype.name], [inputs[i]]))
    nodes.append(_node(operator, inputs, ["y_float"], **attrs))
    nodes.append(_node("QuantizeLinear", ["y_float", "step", "uint8"], ["y"]))
    named |= {"scale": 0.02, "step": step, "uint8": np.uint8(128), "int8": np.int8(0)}
    name = _title(f"QDQ {operator}", operands, attrs)
    return _probe(name, nodes, named, ["y"], OPSET).within(0.01)


def graph(name: str, source: str, opset: int = OPSET, **operands: Operand) -> Probe:
    """Nodes in ONNX's textual syntax. The outputs are the last node's."""
    nodes = list(onnx.parser.parse_graph(f"probe () => () {{ {source} }}").node)
    fed = (x for x in operands.values() if isinstance(x, Input))
    return _probe(_title(name, fed, {}), nodes, operands, list(nodes[-1].output), opset)
