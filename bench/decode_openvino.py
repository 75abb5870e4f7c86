"""The form of a language model that OpenVINO runs fastest, which Optimum Intel's exports have.

The cache is a variable that is reordered by `beam_idx`, extended, and given to
ScaledDotProductAttention. The CPU plugin fuses that into one operator, which appends in place.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import openvino as ov
from onnx import helper
from openvino import opset13 as op

from bench.decode_models import attributes, cache_shape


def cut_at_attention(path: Path) -> tuple[Any, list[onnx.NodeProto]]:
    """The model without its attention nodes, whose results become inputs, and those nodes."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    cut = [node for node in graph.node if node.op_type == "GroupQueryAttention"]
    width = attributes(cut[0])["num_heads"] * cache_shape(path)[1]
    del graph.input[2:], graph.output[1:], graph.value_info[:]
    for node in cut:
        graph.node.remove(node)
        result = helper.make_tensor_value_info(
            node.output[0], onnx.TensorProto.FLOAT, ["b", "n", width]
        )
        graph.input.append(result)
        graph.output.append(helper.make_empty_tensor_value_info(node.input[0]))
    graph.output.extend(map(helper.make_empty_tensor_value_info, cut[0].input[7:9]))
    onnx.save(model, variant := path.with_name("without_attention.onnx"))
    return ov.Core().read_model(variant), cut


def stateful_model(path: Path) -> Any:
    model, cut = cut_at_attention(path)
    shared, depth = cache_shape(path)
    heads = attributes(cut[0])["num_heads"]

    def value(name: str) -> Any:
        return model.output(name).get_node().input_value(0)

    def ints(*values: Any) -> Any:
        return op.concat(
            [op.constant(np.array([v])) if isinstance(v, int) else v for v in values], 0
        )

    def size(x: Any, axis: int) -> Any:
        return op.gather(op.shape_of(x), np.array([axis]), 0)

    ids = model.input("input_ids").get_node()
    positions = op.parameter([-1, -1], np.int64, name="position_ids")
    beams = op.parameter([-1], np.int32, name="beam_idx")
    batch = size(ids, 0)
    cos, sin = (op.unsqueeze(op.gather(value(name), positions, 0), 1) for name in cut[0].input[7:9])
    cos, sin = op.concat([cos, cos], -1), op.concat([sin, sin], -1)

    def rotated(x: Any) -> Any:
        low = op.slice(x, [0], [depth // 2], [1], [3])
        high = op.slice(x, [depth // 2], [2**63 - 1], [1], [3])
        return x * cos + op.concat([op.multiply(high, np.float32(-1)), low], -1) * sin

    sinks = []

    def with_history(x: Any, name: str) -> Any:
        info = ov.op.util.VariableInfo()
        info.data_shape = ov.PartialShape([-1, shared, -1, depth])
        info.data_type, info.variable_id = ov.Type.f32, name
        variable = ov.op.util.Variable(info)
        empty = op.broadcast(np.float32(0), ints(batch, shared, 0, depth))
        whole = op.concat([op.gather(op.read_value(empty, variable), beams, 0), x], 2)
        sinks.append(op.assign(whole, variable))
        copies = np.ones((1, 1, heads // shared, 1, 1), np.float32)
        return op.reshape(
            op.multiply(op.unsqueeze(whole, 2), copies), np.array([0, heads, -1, depth]), True
        )

    for node in cut:
        widths = np.array([heads, shared, shared]) * depth
        q, k, v = (
            op.transpose(op.reshape(x, np.array([0, 0, n // depth, depth]), True), [0, 2, 1, 3])
            for x, n in zip(
                op.variadic_split(value(node.input[0]), -1, widths).outputs(), widths, strict=True
            )
        )
        k, v = with_history(rotated(k), node.input[3]), with_history(v, node.input[4])
        y = op.scaled_dot_product_attention(rotated(q), k, v, causal=True)
        y = op.reshape(op.transpose(y, [0, 2, 1, 3]), np.array([0, 0, heads * depth]), True)
        for user in model.input(node.output[0]).get_target_inputs():
            user.replace_source_output(y.output(0))
    positions.output(0).set_names({"position_ids"})
    beams.output(0).set_names({"beam_idx"})
    return ov.Model([op.result(value("logits"))], sinks, [ids, positions, beams])
