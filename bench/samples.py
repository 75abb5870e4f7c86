"""Writes the samples on which --max-error calibrates. No benchmark case is among them.

Usage: ZOO NAME..., which writes the folders ZOO/NAME.samples.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image
from sklearn.datasets import load_sample_image

from bench.engines import Feeds
from bench.trained import tokenised

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
SIDE, CROPS = 224, 8


def sentences() -> Iterator[Feeds]:
    """Single ones, padded batches and paragraphs."""
    lines = Path(__file__).with_name("calibration.txt").read_text().splitlines()
    yield from (tokenised([line], 128) for line in lines[:8])
    groups = [lines[start : start + 4] for start in range(8, len(lines), 4)]
    yield from (tokenised(group, 128) for group in groups)
    yield from (tokenised([" ".join(group)], 128) for group in groups)


def photographs() -> Iterator[Feeds]:
    """Seeded square crops of two."""
    rng = np.random.default_rng(0)
    portrait = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))
    for photograph in Image.fromarray(load_sample_image("flower.jpg")), portrait:
        for _ in range(CROPS):
            side = rng.uniform(0.4, 1) * min(photograph.size)
            left, top = (rng.uniform(0, length - side) for length in photograph.size)
            crop = photograph.resize((SIDE, SIDE), box=(left, top, left + side, top + side))
            pixels = (np.asarray(crop) - IMAGENET_MEAN) / IMAGENET_STD
            yield {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


SAMPLES: dict[str, Callable[[], Iterator[Feeds]]] = {
    "minilm_trained": sentences,
    "resnet50_trained": photographs,
    "dinov2_small": photographs,
}


def write(zoo: Path, name: str) -> None:
    with tempfile.TemporaryDirectory(dir=zoo) as folder:
        unfinished = Path(folder, "samples")
        unfinished.mkdir()
        for number, feeds in enumerate(SAMPLES[name]()):
            np.savez(unfinished / f"{number:02}.npz", allow_pickle=False, **feeds)
        unfinished.replace(zoo / f"{name}.samples")


if __name__ == "__main__":
    for model in sys.argv[2:]:
        write(Path(sys.argv[1]).resolve(), model)
