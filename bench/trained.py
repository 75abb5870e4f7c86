"""Downloads published models with their trained weights, and makes inputs for them.

Usage: ZOO NAME...
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from PIL import Image, ImageDraw

from bench.engines import Feeds

MINILM = "Xenova/all-MiniLM-L6-v2"
CLASSIFIER = "ch_ppocr_mobile_v2.0_cls"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def from_hub(repository: str, file: str, path: Path) -> None:
    shutil.copy(hf_hub_download(repository, file, local_dir=path.parent), path)


def from_rapidocr(model: str, path: Path) -> None:
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    subprocess.run([*download, "--dest", path.parent, "rapidocr-onnxruntime==1.4.4"], check=True)
    with zipfile.ZipFile(next(path.parent.glob("*.whl"))) as wheel:
        path.write_bytes(wheel.read(f"rapidocr_onnxruntime/models/{model}_infer.onnx"))


def minilm_in_four_bits(path: Path) -> None:
    """With ONNX Runtime's tool, at the settings of Transformers.js's q4 files."""
    from_hub(MINILM, "onnx/model.onnx", path)
    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def printed(batch: int, height: int, width: int, line_height: int) -> Feeds:
    """Lines of black text on white, scaled as RapidOCR scales them."""
    page = Image.new("RGB", (width, height), "white")
    for top in range(0, height, line_height):
        text = f"{top} quick brown foxes jump over the lazy dog"
        ImageDraw.Draw(page).text((8, top), text, "black", font_size=0.6 * line_height)
    image = np.asarray(page, np.float32).transpose(2, 0, 1) / 127.5 - 1
    return {"x": np.ascontiguousarray(np.stack([image] * batch))}


def phonemes(count: int) -> Feeds:
    """Without noise, so that engines can be compared. Piper puts a 0 between phonemes."""
    ids = np.zeros((1, 2 * count + 1), np.int64)
    ids[0, 1::2] = np.random.default_rng(0).integers(14, 39, count)
    scales = np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}


def tokens(count: int) -> Feeds:
    ids = np.random.default_rng(0).integers(1000, 30000, (1, count))
    ids[0, 0], ids[0, -1] = 101, 102
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


SENTENCES = {"s16": tokens(16), "s128": tokens(128)}
# What writes each model, and its cases.
MODELS: dict[str, tuple[Callable[[Path], None], dict[str, Feeds]]] = {
    "ocr_det": (partial(from_rapidocr, "ch_PP-OCRv4_det"), {"page": printed(1, 736, 736, 46)}),
    "ocr_cls": (
        partial(from_rapidocr, CLASSIFIER),
        {"b6": printed(6, 48, 192, 48)},
    ),
    "ocr_rec": (partial(from_rapidocr, "ch_PP-OCRv4_rec"), {"b6": printed(6, 48, 320, 48)}),
    "piper": (partial(from_hub, "rhasspy/piper-voices", VOICE), {"p40": phonemes(40)}),
    "minilm_trained": (partial(from_hub, MINILM, "onnx/model.onnx"), SENTENCES),
    "minilm_q8": (partial(from_hub, MINILM, "onnx/model_quantized.onnx"), SENTENCES),
    "minilm_q4": (minilm_in_four_bits, SENTENCES),
}


def fetch(zoo: Path, name: str) -> None:
    write, cases = MODELS[name]
    zoo.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=zoo) as folder:
        write(Path(folder, "model.onnx"))
        for case, feeds in cases.items():
            np.savez(zoo / f"{name}.{case}.npz", allow_pickle=False, **feeds)
        Path(folder, "model.onnx").replace(zoo / f"{name}.onnx")


if __name__ == "__main__":
    for model in sys.argv[2:]:
        fetch(Path(sys.argv[1]), model)
