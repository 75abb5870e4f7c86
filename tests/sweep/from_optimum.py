"""Exports as `optimum-cli export onnx` does by default, so with caches. See batch.py."""

import tempfile

import numpy as np
import onnx
import torch
import transformers
from optimum.exporters.onnx import main_export

from .batch import export_all, save_feeds
from .torch_weights import randomise, small_config

CLASSES = {
    "feature-extraction": transformers.AutoModel,
    "text-generation": transformers.AutoModelForCausalLM,
    "text2text-generation": transformers.AutoModelForSeq2SeqLM,
    "automatic-speech-recognition": transformers.AutoModelForSpeechSeq2Seq,
}


def make_feeds(path, batch, source, past):
    """The first call of a generation if there is no past, and else a later one."""
    ports = onnx.load(path).graph.input
    names, rng = [port.name for port in ports], np.random.default_rng(past)
    merged, takes_one = "use_cache_branch" in names, path.stem == "decoder_with_past_model"
    past = max(past, int(takes_one))
    new = 1 if takes_one or (merged and past) else 3 + batch

    def size(port, dim):
        if dim.dim_value:
            return dim.dim_value
        if "batch" in dim.dim_param:
            return batch
        if port.name.startswith("past_key_values"):
            if merged and not past:
                return 1  # Optimum's stand-in for a cache
            return source if ".encoder." in port.name else past
        if "encoder" in port.name or path.stem == "encoder_model":
            return source
        return past + new if "+" in dim.dim_param or "total" in dim.dim_param else new

    feeds = {}
    for port in ports:
        shape = [size(port, dim) for dim in port.type.tensor_type.shape.dim]
        if port.name == "use_cache_branch":
            x = np.array([past > 0])
        elif port.name == "input_features":
            x = rng.standard_normal((batch, 80, 3000))
        elif port.name.endswith("mask"):
            x = np.ones(shape)
            x[0, 1] = 0
        elif port.name in ("position_ids", "cache_position"):
            x = np.broadcast_to(past + np.arange(new), shape)
        elif port.name.endswith("_ids"):
            x = rng.integers(0, 2 if port.name == "token_type_ids" else 99, shape)
        else:
            x = rng.standard_normal(shape)
        feeds[port.name] = x.astype(
            onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        )
    return feeds


def export(exporter, name, architecture, folder):
    torch.manual_seed(0)
    task = architecture.kind
    model = randomise(CLASSES[task].from_config(small_config(name, architecture.options)))
    task += "" if task == "feature-extraction" else "-with-past"
    with tempfile.TemporaryDirectory() as saved:
        model.save_pretrained(saved)
        main_export(saved, folder, task, do_validation=False)
    for path in folder.glob("*.onnx"):
        save_feeds(path, [make_feeds(path, 2, 7, 0), make_feeds(path, 3, 12, 5)])


if __name__ == "__main__":
    torch.set_num_threads(1)
    export_all(export)
