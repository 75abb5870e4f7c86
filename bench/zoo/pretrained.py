"""Exports a published PyTorch model, and prepares its input as its publisher does.

Usage: NAME SAMPLE.npz FILE.onnx. The sample is a photograph or speech, and its inputs replace it.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from bench.zoo.export import export


class HiddenStates(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x).last_hidden_state


def resnet50(photograph: np.ndarray) -> tuple[nn.Module, dict[str, Tensor]]:
    net = timm.create_model("resnet50.a1_in1k", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    return net, {"image": prepare(Image.fromarray(photograph))[None]}


def dinov2(photograph: np.ndarray) -> tuple[nn.Module, dict[str, Tensor]]:
    repository = "facebook/dinov2-small"
    prepare = transformers.AutoImageProcessor.from_pretrained(repository)
    image = prepare(Image.fromarray(photograph), return_tensors="pt").pixel_values
    return HiddenStates(transformers.AutoModel.from_pretrained(repository)), {"image": image}


def whisper(speech: np.ndarray) -> tuple[nn.Module, dict[str, Tensor]]:
    repository = "openai/whisper-tiny"
    prepare = transformers.AutoFeatureExtractor.from_pretrained(repository)
    mel = prepare(speech, sampling_rate=16_000, return_tensors="pt").input_features
    return HiddenStates(transformers.AutoModel.from_pretrained(repository).encoder), {"mel": mel}


if __name__ == "__main__":
    name, sample, path = sys.argv[1:]
    build = {each.__name__: each for each in (resnet50, dinov2, whisper)}[name]
    module, inputs = build(np.load(sample)["sample"])
    with torch.no_grad():
        feeds = export(module, Path(path), {"only": inputs})["only"]
    np.savez(sample, allow_pickle=False, **feeds)
