"""Exports through either of PyTorch's exporters. See batch.py."""

import timm
import torch
import transformers
from torch.utils._pytree import tree_leaves

from . import torchvision_models
from .batch import export_all, save_feeds
from .torch_weights import randomise, small_config


class Plain(torch.nn.Module):
    """Takes tensors by position, and gives a tuple of tensors."""

    def __init__(self, model, keywords=None):
        super().__init__()
        self.model, self.keywords = model, keywords

    def forward(self, *inputs):
        if self.keywords:
            results = self.model(**dict(zip(self.keywords, inputs, strict=True)))
        else:
            results = self.model(*inputs)
        return tuple(x for x in tree_leaves(results) if isinstance(x, torch.Tensor))


def without_repeats(model):
    """Drops each block that is just like the one before it, but for the first two."""
    for blocks in [m for m in model.modules() if type(m) is torch.nn.Sequential]:
        for i in reversed(range(2, len(blocks))):
            if repr(blocks[i]) == repr(blocks[i - 1]):
                del blocks[i]
    return model


def make_model(name, architecture, keywords):
    if architecture.kind == "timm":
        return Plain(
            without_repeats(getattr(timm.models, name)(num_classes=7, **architecture.options))
        )
    if architecture.kind in ("torchvision", "video", "detector"):
        return Plain(getattr(torchvision_models, name)())
    config = small_config(name, architecture.options | {"use_cache": False})
    return Plain(transformers.AutoModel.from_config(config), keywords)


def make_inputs(architecture, batch, size):
    """Each input by name, with the names of its open axes."""
    kind, fixed = architecture.kind, len(set(architecture.sizes)) == 1
    if kind == "text":
        axes = {0: "batch", 1: "length"}
        mask = torch.arange(size) < size - 2 * torch.arange(batch)[:, None]
        ids = torch.randint(3, 99, (batch, size))
        return {"input_ids": (ids, axes), "attention_mask": (mask.long(), axes)}
    if kind == "sound":
        return {"input_values": (torch.randn(batch, size), {0: "batch", 1: "samples"})}
    if kind == "video":
        axes = {0: "batch", 2: "frames", 3: "height", 4: "width"}
        return {"video": (torch.randn(batch, 3, size // 4, size, size), axes)}
    if fixed:
        return {"pixel_values": (torch.randn(batch, 3, size, size), {0: "batch"})}
    image, axes = (
        torch.randn(batch, 3, size, 2 * architecture.sizes[1] - size),
        {2: "height", 3: "width"},
    )
    if kind == "detector":  # tracing fixes the number of its images
        return {"pixel_values": (image[:1], axes)}
    return {"pixel_values": (image, axes | {0: "batch"})}


def export(exporter, name, architecture, folder):
    torch.manual_seed(0)
    both = [
        make_inputs(architecture, *case) for case in zip((2, 3), architecture.sizes, strict=True)
    ]
    names = list(both[0])
    example, axes = zip(*both[0].values(), strict=True)
    model = randomise(make_model(name, architecture, names), example)
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": (axes,), "verbose": False}
    else:
        options = {"dynamo": False, "dynamic_axes": dict(zip(names, axes, strict=True))}
    torch.onnx.export(model, example, folder / "model.onnx", input_names=names, **options)
    feeds = [{key: x.numpy() for key, (x, _) in inputs.items()} for inputs in both]
    save_feeds(folder / "model.onnx", feeds)


if __name__ == "__main__":
    torch.set_num_threads(1)
    export_all(export)
