"""SmolLM2-135M-Instruct, as each engine likes it best.

ONNX Runtime GenAI's builder writes the model with GroupQueryAttention. Ingot runs that file too.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from bench.prepare import EXPORT_ENVIRONMENT, export_python

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILDER_PACKAGES = ["onnxruntime-genai==0.18.*", "onnxruntime", "onnx_ir"]


def exported(zoo: Path, precision: str) -> Path:
    """The model in fp32 or int4, made on first use. It gives only the last token's logits."""
    folder = zoo / f"smollm2_{precision}"
    if folder.exists():
        return folder / "model.onnx"
    from huggingface_hub import snapshot_download

    weights = snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    packages = EXPORT_ENVIRONMENT.with_name("builder-packages")
    if not packages.exists():
        install = [str(export_python()), "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*install, packages, *BUILDER_PACKAGES], check=True)
    zoo.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=zoo) as scratch:
        builder = [str(export_python()), str(packages / "onnxruntime_genai/models/builder.py")]
        choices = ["prune_lm_head=true", "shared_embeddings=false", "hf_token=false"]
        flags = ["-i", weights, "-o", "done", "-p", precision, "-e", "cpu", "--extra_options"]
        subprocess.run(
            [*builder, *flags, *choices],
            cwd=scratch,
            env=os.environ | {"PYTHONPATH": str(packages), "ORT_DISABLE_TELEMETRY": "1"},
            stdout=sys.stderr,
            check=True,
        )
        Path(scratch, "done").rename(folder)
    return folder / "model.onnx"


def attributes(node: onnx.NodeProto) -> dict[str, int]:
    return {a.name: helper.get_attribute_value(a) for a in node.attribute}


def cache_shape(path: Path) -> tuple[int, int]:
    """The heads of keys or values in a layer, and the size of each."""
    graph = onnx.load(path, load_external_data=False).graph
    attention = next(node for node in graph.node if node.op_type == "GroupQueryAttention")
    cosines = next(tensor for tensor in graph.initializer if tensor.name == attention.input[7])
    return attributes(attention)["kv_num_heads"], 2 * cosines.dims[1]


def bytes_per_token(path: Path, context: int) -> int:
    """What a step of decoding has to read: the matrices and the cache."""
    graph = onnx.load(path, load_external_data=False).graph
    used = {name for node in graph.node if node.op_type.startswith("MatMul") for name in node.input}
    weights = sum(
        int(np.prod(tensor.dims)) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in graph.initializer
        if tensor.name in used
    )
    heads, depth = cache_shape(path)
    caches = sum(port.name.startswith("past") for port in graph.input)
    return weights + caches * heads * context * depth * 4


def with_all_logits(path: Path) -> Path:
    """As without `prune_lm_head`: checking a draft takes the logits of each of its tokens."""
    model = onnx.load(path, load_external_data=False)
    pick, restore = (node for node in model.graph.node if node.name.startswith("/lm_head/prune/"))
    restore.CopyFrom(helper.make_node("Identity", pick.input[:1], restore.output))
    model.graph.node.remove(pick)
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "sequence_length"
    onnx.save(model, variant := path.with_name("all_logits.onnx"))
    return variant


def with_float_activations(path: Path) -> Path:
    """The builder asks for 8-bit activations, which are less exact and not always faster."""
    model = onnx.load(path, load_external_data=False)
    for attribute in (a for node in model.graph.node for a in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    onnx.save(model, variant := path.with_name("float_activations.onnx"))
    return variant
