"""The general suite: other families than the main one's, chosen before any of them was timed."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torchvision.ops import nms
from transformers import GPT2Config, GPT2LMHeadModel, Wav2Vec2Config, Wav2Vec2Model

from bench.zoo.export import Builder, Cases, export, export_text, image_model


class KeywordSpotter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(40, 72, num_layers=2, batch_first=True)
        self.attend = nn.Linear(72, 1)
        self.head = nn.Linear(72, 35)

    def forward(self, frames: Tensor) -> Tensor:
        y, _ = self.gru(frames)
        return torch.softmax(self.head((torch.softmax(self.attend(y), 1) * y).sum(1)), -1)


def keyword_gru(path: Path) -> Cases:
    """Two GRU layers and attentive pooling over one second of speech features."""
    return export(KeywordSpotter(), path, {"b1": {"frames": torch.randn(1, 49, 40)}})


class DetectionDecoder(nn.Module):
    def forward(self, *maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = []
        for stride, feature_map in zip((8, 16, 32), maps, strict=True):
            cells = torch.arange(640 // stride, dtype=torch.float32)
            grid = torch.cartesian_prod(cells, cells).flip(1).numpy()
            y = feature_map[0].flatten(1).T.sigmoid()
            centre = (y[:, :2] * 2 - 0.5 + torch.from_numpy(grid)) * stride
            half = (y[:, 2:4] * 2) ** 2 * (4 * stride)
            rows.append(torch.cat([centre - half, centre + half, y[:, 4:5] * y[:, 5:]], 1))
        candidates = torch.cat(rows)
        scores, labels = candidates[:, 4:].max(1)
        scores, best = scores.topk(300)
        boxes, labels = candidates[best, :4].clamp(0, 640), labels[best]
        kept = nms(boxes, scores, 0.45)
        return boxes[kept], scores[kept], labels[kept]


def detect_post(path: Path) -> Cases:
    """What follows a YOLO-style detector: box decoding, top-k and non-maximum suppression."""
    maps = {f"stride{s}": torch.randn(1, 85, 640 // s, 640 // s) for s in (8, 16, 32)}
    return export(DetectionDecoder(), path, {"b1": maps})


class DilatedStack(nn.Module):
    def __init__(self, width: int = 44, layers: int = 10) -> None:
        super().__init__()
        self.entry = nn.Conv1d(1, width, 1)
        self.dilated = nn.ModuleList(
            nn.Conv1d(width, 2 * width, 3, dilation=2**i, padding=2**i) for i in range(layers)
        )
        self.mixers = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(layers))
        self.exit = nn.Conv1d(width, 1, 1)

    def forward(self, audio: Tensor) -> Tensor:
        x = self.entry(audio)
        for dilated, mixer in zip(self.dilated, self.mixers, strict=True):
            signal, gate = dilated(x).chunk(2, 1)
            x = x + mixer(signal.tanh() * gate.sigmoid())
        return self.exit(x.relu())


def dilated_stack(path: Path) -> Cases:
    """WaveNet-style gated, dilated 1-D convolutions."""
    return export(DilatedStack(), path, {"b1": {"audio": torch.randn(1, 1, 4000)}})


def double_conv(inputs: int, outputs: int) -> nn.Module:
    first, second = (nn.Conv2d(n, outputs, 3, padding=1) for n in (inputs, outputs))
    for conv in (first, second):
        nn.init.kaiming_normal_(conv.weight)  # the default lets the deep path fade away
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (24, 48, 96, 192)) -> None:
        super().__init__()
        rising = list(pairwise(reversed(widths)))
        self.entry = double_conv(3, widths[0])
        self.down = nn.ModuleList(double_conv(a, b) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in rising)
        self.merge = nn.ModuleList(double_conv(a, b) for a, b in rising)
        self.exit = nn.Conv2d(widths[0], 5, 1)

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.entry(image), []
        for down in self.down:
            skips.append(x)
            x = down(nn.functional.max_pool2d(x, 2))
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.exit(x)


def unet(path: Path) -> Cases:
    """Segmentation with skip connections and transposed convolutions."""
    return export(UNet(), path, {"b1": {"image": torch.randn(1, 3, 160, 160)}})


def gpt2_mini(path: Path) -> Cases:
    """A causal decoder reading a prompt, with batch and sequence length left open."""
    config = GPT2Config(
        vocab_size=20_001,
        n_embd=320,
        n_layer=4,
        n_head=5,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
    )
    return export_text(GPT2LMHeadModel(config), path, (50,))


class SpeechEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = Wav2Vec2Config(
            hidden_size=256,
            num_hidden_layers=4,
            num_attention_heads=4,
            intermediate_size=1024,
            conv_dim=(192,) * 7,
        )
        self.net = Wav2Vec2Model(config)

    def forward(self, audio: Tensor) -> Tensor:
        return self.net(audio).last_hidden_state


def wav2vec2_mini(path: Path) -> Cases:
    """Strided convolutions over two seconds of raw audio, then a transformer."""
    return export(SpeechEncoder(), path, {"2s": {"audio": torch.randn(1, 32_000)}}, dynamo=True)


BUILDERS: dict[str, Builder] = {
    "keyword_gru": keyword_gru,
    "detect_post": detect_post,
    "dilated_stack": dilated_stack,
    "unet": unet,
    "efficientnet_b0": image_model("efficientnet_b0", dynamo=True),
    "regnety_004": image_model("regnety_004"),
    "convnext_pico": image_model("convnext_pico"),
    "swin_tiny": image_model("swin_tiny_patch4_window7_224", dynamo=True),
    "gpt2_mini": gpt2_mini,
    "wav2vec2_mini": wav2vec2_mini,
}
