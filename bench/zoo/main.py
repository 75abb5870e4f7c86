"""The main suite: from two dozen integer operators to a speech encoder."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from transformers import BertConfig, BertModel, WhisperConfig
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from bench.zoo.export import Builder, Cases, export, export_text, image_model


def shape_chain(path: Path) -> Cases:
    """24 tiny integer operators, as found between the layers of a dynamic-shape model."""
    constants = {"one": [1], "three": [3], "eight": [8], "cap": [4096], "order": [0, 2, 1, 3]}
    nodes, value = [], "dims"
    for i in range(4):
        for op, other in [
            ("Add", "three"),
            ("Mul", "eight"),
            ("Min", "cap"),
            ("Div", "three"),
            ("Gather", "order"),
            ("Sub", "one"),
        ]:
            nodes.append(helper.make_node(op, [value, other], [f"{op}{i}"]))
            value = f"{op}{i}"
    graph = helper.make_graph(
        nodes,
        "shape_chain",
        [helper.make_tensor_value_info("dims", TensorProto.INT64, [4])],
        [helper.make_tensor_value_info(value, TensorProto.INT64, [4])],
        [numpy_helper.from_array(np.array(v, np.int64), k) for k, v in constants.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    return {"b1": {"dims": np.array([2, 3, 5, 7], np.int64)}}


def policy(path: Path) -> Cases:
    """A control policy: the kind of network called a thousand times a second."""
    net = nn.Sequential(
        nn.LayerNorm(48),
        nn.Linear(48, 128),
        nn.ELU(),
        nn.Linear(128, 64),
        nn.ELU(),
        nn.Linear(64, 12),
        nn.Tanh(),
    )
    return export(net, path, {"b1": {"state": torch.randn(1, 48)}})


class VoiceDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(40, 64, 3, padding=1),
            nn.ReLU(),
            nn.Conv1d(64, 64, 3, stride=2, padding=1),
            nn.ReLU(),
        )
        self.lstm = nn.LSTM(64, 64)
        self.head = nn.Linear(64, 1)

    def forward(self, frames: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        y, (h, c) = self.lstm(self.front(frames).permute(2, 0, 1), (h, c))
        return torch.sigmoid(self.head(y)).mean(0), h, c


def stream_lstm(path: Path) -> Cases:
    """One 32 ms step of a streaming voice detector, with its state passed in and out."""
    feeds = {
        "frames": torch.randn(1, 40, 4),
        "h": torch.randn(1, 1, 64),
        "c": torch.randn(1, 1, 64),
    }
    return export(VoiceDetector(), path, {"b1": feeds})


class DeepFM(nn.Module):
    def __init__(self, fields: int = 26, width: int = 16, rows: int = 10_000) -> None:
        super().__init__()
        self.rows = rows
        self.tables = nn.ModuleList(nn.Embedding(rows, width) for _ in range(fields))
        self.deep = nn.Sequential(
            nn.Linear(fields * width + 13, 128),
            nn.ReLU(),
            nn.Linear(128, 32),
            nn.ReLU(),
            nn.Linear(32, 1),
        )

    def forward(self, ids: Tensor, dense: Tensor) -> Tensor:
        e = 0.1 * torch.stack([t(ids[:, i] % self.rows) for i, t in enumerate(self.tables)], 1)
        pairs = 0.5 * (e.sum(1) ** 2 - (e * e).sum(1)).sum(1, keepdim=True)
        return torch.sigmoid(
            pairs + self.deep(torch.cat([e.flatten(1), torch.log(1 + dense.abs())], 1))
        )


def deepfm(path: Path) -> Cases:
    """A click-through ranker: a hundred small operators around a small dense network."""
    cases = {
        f"b{n}": {"ids": torch.randint(0, 1 << 30, (n, 26)), "dense": torch.randn(n, 13)}
        for n in (1, 64)
    }
    return export(DeepFM(), path, cases, {"ids": {0: "batch"}, "dense": {0: "batch"}})


class GateAndNorm(nn.Module):
    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        y = x + x * gate * torch.sigmoid(gate)
        y = y * torch.rsqrt((y * y).mean(-1, keepdim=True) + 1e-6)
        return torch.softmax(30 * torch.tanh(y / 30), -1)


def pointwise(path: Path) -> Cases:
    """Gating, RMS norm, soft cap and softmax over 16 MB tensors: bound by memory unless fused."""
    return export(
        GateAndNorm(), path, {"4m": {"x": torch.randn(4096, 1024), "gate": torch.randn(4096, 1024)}}
    )


def minilm(path: Path) -> Cases:
    """The all-MiniLM-L6-v2 sentence encoder, with batch and sequence length left open."""
    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    return export_text(BertModel(config, add_pooling_layer=False), path, (16, 128))


def whisper_encoder(path: Path) -> Cases:
    """The whisper-tiny encoder on 30 s of audio: attention over 1,500 positions."""

    class Encoder(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = WhisperEncoder(
                WhisperConfig(d_model=384, encoder_layers=4, encoder_attention_heads=6)
            )

        def forward(self, mel: Tensor) -> Tensor:
            return self.net(mel).last_hidden_state

    return export(Encoder(), path, {"30s": {"mel": torch.randn(1, 80, 3000)}}, dynamo=True)


BUILDERS: dict[str, Builder] = {
    "shape_chain": shape_chain,
    "policy": policy,
    "stream_lstm": stream_lstm,
    "deepfm": deepfm,
    "pointwise": pointwise,
    "mobilenetv3": image_model("mobilenetv3_large_100"),
    "resnet50": image_model("resnet50"),
    "vit_small": image_model("vit_small_patch16_224", dynamo=True),
    "minilm": minilm,
    "whisper_encoder": whisper_encoder,
}
