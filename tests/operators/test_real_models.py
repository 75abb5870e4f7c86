"""Trained models, as their makers publish or export them, against ONNX Runtime.

Each test prints both engines' times on one thread; run pytest with -s to see them.
"""

import statistics
from time import perf_counter

import numpy as np
import onnx
import onnxruntime
import pytest
import skl2onnx
from sklearn import datasets, ensemble, linear_model, preprocessing, svm
from sklearn.pipeline import make_pipeline

import ingot
import trained
from support.node_cases import assert_near, integers, normal

pytestmark = pytest.mark.full


class Engines:
    def __init__(self, name, model):
        self.name = name
        self.ours, self.theirs = (self.open(engine, model) for engine in (ingot, onnxruntime))

    @staticmethod
    def open(engine, model):
        options = engine.SessionOptions()
        options.intra_op_num_threads = 1
        return engine.InferenceSession(model, options)

    def compare(self, feeds, tolerance=1e-4):
        results = self.ours.run(None, feeds)
        for actual, expected in zip(results, self.theirs.run(None, feeds), strict=True):
            assert_near(actual, expected, tolerance)
        return results

    def print_times(self, feeds, case=""):
        times = {self.ours: [], self.theirs: []}
        end = perf_counter() + 0.5
        while len(times[self.ours]) < 3 or perf_counter() < end:
            for session, seconds in times.items():
                start = perf_counter()
                session.run(None, feeds)
                seconds.append(perf_counter() - start)
        ours, theirs = (1000 * statistics.median(seconds) for seconds in times.values())
        ratio = theirs / ours
        print(f"\n{self.name} {case}: {ours:.3f} ms, ONNX Runtime {theirs:.3f} ms, {ratio:.2f}x")


def sentences(batch, length):
    mask = np.arange(length) < length - 3 * np.arange(batch)[:, None]
    tokens = integers(1000, 20_000, batch, length)
    return {
        "input_ids": tokens,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros_like(tokens),
    }


def photograph(height, width):
    from PIL import Image

    pixels = np.array(
        Image.fromarray(datasets.load_sample_image("china.jpg")).resize((width, height))
    )
    return ((pixels / 255 - 0.45) / 0.225).transpose(2, 0, 1)[None].astype(np.float32, order="C")


def minilm():
    return trained.downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def test_minilm():
    engines = Engines("MiniLM", minilm())
    for batch, length in [(1, 1), (3, 17), (1, 128)]:
        engines.compare(sentences(batch, length))
    engines.print_times(sentences(1, 128))


def test_minilm_in_float16():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    def convert(path):
        onnx.save(convert_float_to_float16(onnx.load(minilm())), path)

    engines = Engines("MiniLM in float16", trained.made_once("minilm_float16.onnx", convert))
    engines.compare(sentences(2, 33), tolerance=4e-3)
    engines.print_times(sentences(1, 128))


def test_resnet50():
    engines, image = Engines("ResNet-50", trained.exported("resnet50")), photograph(224, 224)
    engines.compare({"image": np.concatenate([image, image[..., ::-1]])})
    engines.print_times({"image": image})


@pytest.fixture(scope="module")
def silero():
    return Engines("Silero VAD", trained.silero_vad())


@pytest.mark.parametrize(("rate", "chunk"), [(16_000, 576), (8_000, 288)])
def test_silero_vad_streams(silero, rate, chunk):
    time = np.arange(40 * chunk) / rate
    pitch = 2 * np.pi * (120 * time + 2 * np.sin(9 * time))
    vowel = sum(np.sin(k * pitch) / (1 + abs(k - 5)) for k in range(1, 20))
    sound = (0.2 * vowel * (time > 0.4) + 0.002 * normal(len(time))).astype(np.float32)
    streams = []
    for session in (silero.ours, silero.theirs):
        feeds = {"sr": np.array(rate), "state": np.zeros((2, 1, 128), np.float32)}
        streams.append([])
        for feeds["input"] in sound.reshape(-1, 1, chunk):
            speech, feeds["state"] = session.run(None, feeds)
            streams[-1].append(speech)
    assert np.ptp(streams[1]) > 0.1
    assert_near(*map(np.array, streams), 1e-4)
    silero.compare(feeds | {"input": normal(3, chunk), "state": normal(2, 3, 128)})
    silero.print_times(feeds, f"{rate} Hz")


def test_piper_voice():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    engines = Engines("Piper", trained.downloaded("rhasspy/piper-voices", voice))
    for length in (3, 41):
        feeds = {
            "input": integers(3, 60, 1, length),
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], np.float32),  # noise, length, and noise of durations
        }
        engines.compare(feeds, tolerance=1e-3)
    engines.print_times(feeds)


def test_quantized_kokoro():
    """Its phases follow the least rounding, so the sounds are compared by their spectra.
    ONNX Runtime's own correlate by about 0.95 once the style moves by 0.001."""

    def spectrum(sound):
        bins = np.fft.rfft(sound.reshape(-1, 600) * np.hanning(600))
        return np.log(np.abs(bins) + sound.std() / 100).ravel()

    path = trained.downloaded("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
    engines = Engines("Kokoro in 8 bits", path)
    feeds = {"style": np.zeros((1, 256), np.float32), "speed": np.ones(1, np.float32)}
    for phonemes in ([50, 83, 54, 156, 57, 135], [65, 156, 87, 158, 54, 46, 16, 56, 156, 43, 135]):
        feeds["input_ids"] = np.array([[0, *phonemes, 0]])
        (ours,), (theirs,) = (s.run(None, feeds) for s in (engines.ours, engines.theirs))
        assert ours.shape == theirs.shape
        assert 0.5 < ours.std() / theirs.std() < 2
        assert np.corrcoef(spectrum(ours), spectrum(theirs))[0, 1] > 0.85
    engines.print_times(feeds)


def test_ddddocr():
    from PIL import Image, ImageDraw, ImageFont

    engines = Engines("ddddocr", trained.ddddocr())
    for text in ("7k3p", "ingot2468"):
        image = Image.new("L", (32 * len(text) + 20, 64), 255)
        ImageDraw.Draw(image).text((10, 4), text, font=ImageFont.load_default(48))
        feeds = {"input1": np.float32(image)[None, None] / 255}
        (scores,) = engines.compare(feeds, tolerance=2e-2)
        characters = scores.argmax(-1)
        assert np.count_nonzero(characters) == len(text)  # the others are blanks
        np.testing.assert_array_equal(characters, engines.theirs.run(None, feeds)[0].argmax(-1))
    engines.print_times(feeds)


def test_whisper():
    encoder = Engines("Whisper's encoder", trained.exported("whisper_encoder"))
    features = {"features": normal(1, 80, 3000) / 2}
    (audio,) = encoder.compare(features)
    encoder.print_times(features)
    decoder = Engines("Whisper's decoder", trained.exported("whisper_decoder"))
    tokens = np.array([[50258, 50259, 50359, 50363]])  # start, English, transcribe, no times
    for _ in range(4):
        (logits,) = decoder.compare({"tokens": tokens, "audio": audio})
        tokens = np.append(tokens, logits[:, -1:].argmax(-1), 1)
    decoder.print_times({"tokens": tokens, "audio": audio})


def test_detector():
    engines, feeds = Engines("DETR", trained.exported("detector")), {"image": photograph(320, 480)}
    boxes, _, _ = engines.compare(feeds, tolerance=1e-3)
    assert 0 < len(boxes) < 100
    engines.print_times(feeds)


PIPELINES = {
    "deep forest": [ensemble.RandomForestClassifier(100, random_state=0)],
    "small forest": [ensemble.RandomForestRegressor(10, max_depth=4, random_state=0)],
    "boosted trees": [ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0)],
    "logistic regression": [preprocessing.StandardScaler(), linear_model.LogisticRegression()],
    "support vectors": [preprocessing.MinMaxScaler(), svm.SVC()],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_scikit_learn_pipeline(name):
    digits, labels = datasets.load_digits(return_X_y=True)
    digits = digits.astype(np.float32)
    pipeline = make_pipeline(*PIPELINES[name]).fit(digits[::2], labels[::2])
    options = {"zipmap": False} if hasattr(pipeline, "classes_") else None
    engines = Engines(
        name, skl2onnx.to_onnx(pipeline, digits[:1], options=options).SerializeToString()
    )
    for rows in (digits[1:2], digits):
        engines.compare({"X": rows})
        engines.print_times({"X": rows}, f"on {len(rows)} rows")
