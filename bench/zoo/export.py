"""Turns PyTorch modules into ONNX files and sets of inputs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

Cases = dict[str, dict[str, np.ndarray]]
Builder = Callable[[Path], Cases]


def export(
    module: nn.Module,
    path: Path,
    cases: dict[str, dict[str, Tensor]],
    dynamic: dict[str, dict[int, str]] | None = None,
    dynamo: bool = False,
) -> Cases:
    """Export with one of PyTorch's two exporters; users bring the output of both."""
    example = list(cases.values())[-1]
    options: dict[str, Any]
    if dynamo:
        axes = {"dynamic_shapes": [dynamic.get(n) for n in example]} if dynamic else {}
        options = {"opset_version": 20, "external_data": False, "verbose": False, **axes}
    else:
        options = {"opset_version": 17, "dynamic_axes": dynamic}
    torch.onnx.export(
        module.eval(),
        tuple(example.values()),
        str(path),
        input_names=list(example),
        dynamo=dynamo,
        **options,
    )
    return {case: {k: v.numpy() for k, v in feeds.items()} for case, feeds in cases.items()}


def image_model(name: str, dynamo: bool = False) -> Builder:
    def build(path: Path) -> Cases:
        net = timm.create_model(name)
        for norm in (m for m in net.modules() if isinstance(m, nn.BatchNorm2d)):
            nn.init.uniform_(norm.weight, 0.2, 0.6)  # the default zeroes whole residual branches
            nn.init.normal_(norm.bias, std=0.2)
            norm.momentum = 1.0
        for key, value in net.named_parameters():
            if key.endswith(".gamma"):
                nn.init.uniform_(value, 0.2, 0.6)  # so does the default layer scale
        with torch.no_grad():
            net.train()(
                torch.randn(4, 3, 224, 224)
            )  # running statistics that keep activations in range
        return export(net, path, {"b1": {"image": torch.randn(1, 3, 224, 224)}}, dynamo=dynamo)

    return build


class TextModel(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.net(input_ids=input_ids, attention_mask=attention_mask)[0]


def export_text(net: nn.Module, path: Path, lengths: tuple[int, ...]) -> Cases:
    cases = {
        f"s{n}": {
            "input_ids": torch.randint(5, 20_000, (1, n)),
            "attention_mask": (torch.arange(n) < n - 2).long()[None],
        }
        for n in lengths
    }
    cases["example"] = {k: v.repeat(2, 1) for k, v in cases[f"s{lengths[0]}"].items()}
    axes = {0: "batch", 1: "seq"}
    built = export(
        TextModel(net), path, cases, {"input_ids": axes, "attention_mask": axes}, dynamo=True
    )
    del built["example"]  # a batch of two only keeps the exporter from fixing that axis
    return built
