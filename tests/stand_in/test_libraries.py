"""Libraries that call ONNX Runtime, unmodified, give the same results on Ingot."""

import os
import subprocess
import sys

import numpy as np
import pytest

import trained
from bench import libraries
from bench.prepare import export_python
from support import ROOT

pytestmark = pytest.mark.full

STAND_IN = "import ingot; ingot.stand_in_for_onnxruntime()\n"
PIPER = """
import sys, numpy, piper
voice = piper.PiperVoice.load(sys.argv[1])
steady = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)
result = [part.audio_float_array for part in voice.synthesize("Hello. How are you?", steady)]
numpy.save(sys.argv[2], numpy.concatenate(result))
"""
SILERO = """
import sys, numpy, torch, silero_vad
speech = torch.from_numpy(numpy.interp(numpy.arange(0, 26000, 22050 / 16000), range(26000),
                                       numpy.resize(numpy.load(sys.argv[1]), 26000))).float()
model = silero_vad.load_silero_vad(onnx=True)
assert silero_vad.get_speech_timestamps(speech, model)
numpy.save(sys.argv[2], model.audio_forward(speech, 16000).numpy())
"""


def compare_engines(python, script, argument, folder, paths=()):
    """Returns the file of ONNX Runtime's result."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT / "python", *paths]))}
    theirs, ours = folder / "theirs.npy", folder / "ours.npy"
    for prelude, result in (("", theirs), (STAND_IN, ours)):
        subprocess.run(
            [python, "-c", prelude + script, argument, result], env=environment, check=True
        )
    np.testing.assert_allclose(np.load(ours), np.load(theirs), atol=2e-3, strict=True)
    assert np.ptp(np.load(ours)) > 0.5
    return theirs


def test_piper_speaks_and_silero_vad_hears_it(tmp_path):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    trained.downloaded("rhasspy/piper-voices", voice + ".json")
    voice_path = trained.downloaded("rhasspy/piper-voices", voice)
    speech = compare_engines(sys.executable, PIPER, voice_path, tmp_path).rename(tmp_path / "s.npy")

    # Silero's wrapper needs PyTorch, which only the exporters' environment has.
    extra = tmp_path / "packages"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", extra]
    subprocess.run([*install, "silero-vad", "onnxruntime"], check=True)
    compare_engines(export_python(), SILERO, speech, tmp_path, [extra])


@pytest.mark.parametrize("name", libraries.TOLERANCES)
def test_a_library_gives_onnx_runtimes_answers(name, tmp_path):
    theirs, ours = libraries.run(name, None), libraries.run(name, tmp_path / "cache")
    assert libraries.relative_error(ours, theirs) <= libraries.TOLERANCES[name]
