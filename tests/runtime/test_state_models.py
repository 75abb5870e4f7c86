"""Trained models with state: a language model, through the example, and a detector of speech."""

import os
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

import trained
from support import ROOT, assert_close, reference_session, session

pytestmark = pytest.mark.full

QUESTION = "Write a long story about a lighthouse keeper."


def peer_tokens(path, prompt, count):
    peer = reference_session(str(path))
    pasts = [port.name for port in peer.get_inputs() if port.name.startswith("past")]
    wanted = ["logits"] + [name.replace("past_key_values", "present") for name in pasts]
    tokens, new, cache = [], prompt, [np.zeros((1, 3, 0, 64), np.float32)] * len(pasts)
    while len(tokens) < count:
        mask = np.ones((1, len(prompt) + len(tokens)), np.int64)
        feeds = {"input_ids": np.array([new]), "attention_mask": mask}
        logits, *cache = peer.run(wanted, feeds | dict(zip(pasts, cache, strict=True)))
        new = [int(logits.argmax())]
        tokens += new
    return tokens


def test_greedy_tokens_equal_onnx_runtimes():
    from bench.decode_models import exported
    from examples import generate

    path = exported(ROOT / ".work" / "zoo", "fp32")
    tokenizer = generate.load_tokenizer(path.with_name("tokenizer.json"))
    prompt = tokenizer.encode(generate.CHAT.format(QUESTION)).ids
    wanted = peer_tokens(path, prompt, 64)
    assert len(set(wanted)) > 30

    model = session(path, state="past_key_values.*=present.*")
    assert list(islice(generate.greedy_tokens(model, prompt), 64)) == wanted

    command = [sys.executable, generate.__file__, path.parent, QUESTION, "--tokens", "8"]
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    shown = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert shown.stdout == tokenizer.decode(wanted[:8]) + "\n"
    assert "tokens/s" in shown.stderr


def test_silero_vad_keeps_its_state():
    path = str(trained.silero_vad())
    ours, peer = session(path, state="state=stateN"), reference_session(path)
    time = np.arange(20 * 2 * 512) / 16000
    sound = (np.sin(900 * time) * np.sin(40 * time) ** 3).astype(np.float32)
    state = np.zeros((2, 2, 128), np.float32)
    for chunk in sound.reshape(-1, 2, 512):
        feeds = {"input": chunk, "sr": np.array(16000)}
        speech, state = peer.run(None, feeds | {"state": state})
        assert_close(ours.run(None, feeds), [speech], 1e-3, 1e-5)
