"""Times a frame's way to MobileNetV3's scores: Ingot beside a library followed by ONNX Runtime.

All run on one thread of one process, in turns. Prints a table in Markdown.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import ingot
from bench.engines import engine_loader
from bench.measure import ROOT, TELEMETRY_OFF, disagreement
from bench.prepare import export_missing
from bench.worker import seconds_per_call

MODEL, INPUT = "mobilenetv3", "image"
FRAME_SIZE, MODEL_SIZE = (1920, 1080), (224, 224)
# blobFromImage has one scale for all channels, so ImageNet's three deviations are averaged.
MEAN, STD = (123.675, 116.28, 103.53), 57.63


def blob(frame: np.ndarray, swap: bool = True) -> np.ndarray:
    return cv2.dnn.blobFromImage(frame, 1 / STD, MODEL_SIZE, MEAN, swapRB=swap)


def blob_from_nv12(frame: np.ndarray) -> np.ndarray:
    return blob(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), swap=False)


def blob_by_pillow(frame: np.ndarray) -> np.ndarray:
    resized = Image.fromarray(frame).resize(MODEL_SIZE, Image.Resampling.BILINEAR)
    return blob(np.asarray(resized), swap=False)


def as_nv12(rgb: np.ndarray) -> np.ndarray:
    height, width, _ = rgb.shape
    planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    return np.vstack([planes[:height], planes[height:].reshape(2, -1).T.reshape(-1, width)])


@dataclass(frozen=True)
class Case:
    settings: str
    library: str
    prepare: Callable[[np.ndarray], np.ndarray]
    from_rgb: Callable[[np.ndarray], np.ndarray]


CASES = {
    "bgr": Case("format=bgr", "`blobFromImage`", blob, lambda rgb: rgb[..., ::-1].copy()),
    "nv12": Case("format=nv12", "`cvtColor`, `blobFromImage`", blob_from_nv12, as_nv12),
    "antialias": Case("format=rgb;antialias", "Pillow's `resize`", blob_by_pillow, np.copy),
}


def measure(case: Case, model: Path, rgb: np.ndarray, rounds: int) -> str:
    frame = case.from_rgb(rgb)
    feeds = {INPUT: frame[None]}
    settings = {INPUT: f"{case.settings};mean={MEAN};std={STD}"}
    ours = ingot.compile(model, threads=1, require_codegen=True, image_input=settings)
    peer = engine_loader("onnxruntime")[0](model, 1)

    # With the scores, so that its loops are those of `ours`, and half a level rounds the same way.
    outputs = [INPUT, *(port.name for port in ours.get_outputs())]
    seen = ingot.compile(model, image_input=settings, outputs=outputs).run(None, feeds)[0]
    if (levels := np.abs(seen - case.prepare(frame)).max() * STD) > 1.001:
        raise SystemExit(f"{case.settings}: the images differ by {levels:.2f} levels")
    if problem := disagreement(ours.run(None, feeds), peer.run({INPUT: seen})):
        raise SystemExit(f"{case.settings}: {problem}")

    calls: list[Callable[[], object]] = [
        lambda: ours.run(None, feeds),
        lambda: peer.run({INPUT: case.prepare(frame)}),
    ]
    times = [[seconds_per_call(call, 0.1) for call in calls] for _ in range(rounds)]
    our_time, their_time = map(statistics.median, zip(*times, strict=True))
    return (
        f"| `{case.settings}` | {our_time * 1e3:.2f} | {case.library} | {their_time * 1e3:.2f} "
        f"| {their_time / our_time:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="default: all")
    parser.add_argument("--zoo", type=Path, default=ROOT / ".work" / "zoo")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    os.environ.update(TELEMETRY_OFF)
    cv2.setNumThreads(1)
    export_missing(options.zoo, [MODEL])
    rgb = cv2.resize(load_sample_image("china.jpg"), FRAME_SIZE)
    print("| Settings | Ingot, ms | Before ONNX Runtime | Both, ms | Speed-up |\n|--|--|--|--|--|")
    for name in options.case or CASES:
        print(measure(CASES[name], options.zoo / f"{MODEL}.onnx", rgb, options.rounds), flush=True)


if __name__ == "__main__":
    main()
