"""Says what a photograph shows. Its bytes go to the model as they are decoded, at any size.

docs/images.md says how to export a model.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import ingot

# How classifiers of ImageNet are usually shown a photograph.
SETTINGS = {
    "format": "rgb",
    "resize": "crop",
    "short_side": 256,
    "size": 224,
    "antialias": True,
    "mean": (123.675, 116.28, 103.53),
    "std": (58.395, 57.12, 57.375),
}


def read_photograph(path: Path) -> np.ndarray:
    """Upright, as a viewer shows it: a camera that is turned only notes that in the file."""
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds model.onnx and config.json")
    parser.add_argument("photographs", type=Path, nargs="+")
    options = parser.parse_args()
    for name in ("model.onnx", "config.json"):
        if not (options.folder / name).is_file():
            parser.error(f"{options.folder / name} does not exist; see docs/images.md")

    labels = json.loads((options.folder / "config.json").read_bytes())["id2label"]
    model = ingot.compile(options.folder / "model.onnx", image_input={"pixel_values": SETTINGS})
    for path in options.photographs:
        try:
            frame = read_photograph(path)
        except OSError as error:
            parser.error(f"cannot read {path}: {error}")
        (logits,) = model.run(["logits"], {"pixel_values": frame[None]})
        weights = np.exp(logits[0] - logits.max())
        print(path)
        for index in np.argsort(-weights)[:3]:
            print(f"{weights[index] / weights.sum():7.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
