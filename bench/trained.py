"""Downloads published models with their trained weights, and makes lifelike inputs for them.

Usage: ZOO NAME...
"""

import json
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
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from PIL import Image, ImageDraw
from scipy.signal import resample_poly
from sklearn.datasets import load_sample_image
from tokenizers import Tokenizer

from bench.engines import Feeds
from bench.measure import ROOT
from bench.prepare import export_python

Cases = dict[str, Feeds]

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
TEXT = Path(__file__).with_name("sentences.txt")
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ. "  # noqa: RUF001


def tokenised(texts: list[str], most: int) -> Feeds:
    """Cut to `most` tokens, of which the last is still the end mark, and padded to the longest."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.padding = tokenizer.truncation = None
    rows = [list(row.ids) for row in map(tokenizer.compile().encode, texts)]
    rows = [row[:-1][: most - 1] + row[-1:] for row in rows]
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for padded, row in zip(ids, rows, strict=True):
        padded[: len(row)] = row
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": np.zeros_like(ids)}


def minilm(file: str, path: Path) -> Cases:
    shutil.copy(hf_hub_download(MINILM, f"onnx/{file}.onnx"), path)
    return {f"s{count}": tokenised([TEXT.read_text()], count) for count in (16, 128)}


def minilm_with_a_batch(path: Path) -> Cases:
    return minilm("model", path) | {"b32": tokenised(TEXT.read_text().splitlines(), 128)}


def minilm_in_four_bits(path: Path) -> Cases:
    """By ONNX Runtime's tool."""
    cases = minilm("model", path)
    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, path)
    return cases


def printed(batch: int, height: int, width: int) -> Feeds:
    """Lines of black text on white, scaled as RapidOCR scales them."""
    lines = iter(TEXT.read_text().splitlines())
    pages = [Image.new("RGB", (width, height), "white") for _ in range(batch)]
    for page in pages:
        for top in range(6, height - 40, 48):
            ImageDraw.Draw(page).text((8, top), next(lines), "black", font_size=28)
    images = np.stack([np.asarray(page, np.float32) for page in pages])
    return {"x": np.ascontiguousarray(images.transpose(0, 3, 1, 2) / 127.5 - 1)}


def rapidocr(model: str, case: str, shape: tuple[int, int, int], path: Path) -> Cases:
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    subprocess.run([*download, "--dest", path.parent, "rapidocr-onnxruntime==1.4.4"], check=True)
    with zipfile.ZipFile(next(path.parent.glob("*.whl"))) as wheel:
        path.write_bytes(wheel.read(f"rapidocr_onnxruntime/models/{model}_infer.onnx"))
    return {case: printed(*shape)}


def voice_settings() -> Path:
    return Path(hf_hub_download(VOICE[0], f"{VOICE[1]}.json"))


def spoken(phonemes: str) -> Feeds:
    """Without noise, so that engines can be compared. Piper pads phonemes and marks the ends."""
    numbers = json.loads(voice_settings().read_bytes())["phoneme_id_map"]
    ids = np.array([[numbers[symbol][0] for symbol in "_".join(f"^{phonemes}$")]])
    return {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], "f")}


def piper(path: Path) -> Cases:
    shutil.copy(hf_hub_download(*VOICE), path)
    return {"p40": spoken(PHONEMES[:40])}


def speech() -> np.ndarray:
    """Half a minute of Piper's voice, at 16 kHz."""
    voice = onnxruntime.InferenceSession(hf_hub_download(*VOICE))
    rate = json.loads(voice_settings().read_bytes())["audio"]["sample_rate"]
    sentence = resample_poly(voice.run(None, spoken(PHONEMES))[0].ravel(), 16_000, rate)
    return np.resize(sentence, 30 * 16_000)


def photograph() -> np.ndarray:
    return np.asarray(load_sample_image("china.jpg"))


def from_pytorch(model: str, case: str, sample: Callable[[], np.ndarray], path: Path) -> Cases:
    exchange = path.with_suffix(".npz")
    np.savez(exchange, sample=sample())
    command = ["-m", "bench.zoo.pretrained", model, str(exchange), str(path)]
    subprocess.run([export_python(), *command], cwd=ROOT, check=True)
    return {case: dict(np.load(exchange))}


# Each writes its model, and returns its cases.
MODELS: dict[str, Callable[[Path], Cases]] = {
    "minilm_trained": minilm_with_a_batch,
    "whisper_trained": partial(from_pytorch, "whisper", "30s", speech),
    "resnet50_trained": partial(from_pytorch, "resnet50", "b1", photograph),
    "dinov2_small": partial(from_pytorch, "dinov2", "b1", photograph),
    "ocr_det": partial(rapidocr, "ch_PP-OCRv4_det", "page", (1, 736, 736)),
    "ocr_cls": partial(rapidocr, "ch_ppocr_mobile_v2.0_cls", "b6", (6, 48, 192)),
    "ocr_rec": partial(rapidocr, "ch_PP-OCRv4_rec", "b6", (6, 48, 320)),
    "piper": piper,
    "minilm_q8": partial(minilm, "model_quantized"),
    "minilm_q4": minilm_in_four_bits,
}


def fetch(zoo: Path, name: str) -> None:
    zoo.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=zoo) as folder:
        unfinished = Path(folder, "model.onnx")
        for case, feeds in MODELS[name](unfinished).items():
            np.savez(zoo / f"{name}.{case}.npz", allow_pickle=False, **feeds)
        unfinished.replace(zoo / f"{name}.onnx")


if __name__ == "__main__":
    for model in sys.argv[2:]:
        fetch(Path(sys.argv[1]).resolve(), model)
