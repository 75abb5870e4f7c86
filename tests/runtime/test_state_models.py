"""Trained models with state: language models, through the example, and a detector of speech."""

import os
import subprocess
import sys

import numpy as np
import pytest

import trained
from examples.generation.decoder import Decoder
from examples.generation.search import greedy_tokens
from support import ROOT, assert_close, reference_session, session

pytestmark = pytest.mark.full


def peer_tokens(path, prompt, count, source=None):
    """Feeds the caches by hand, as Optimum does."""
    peer = reference_session(str(path))
    ports = {port.name: port.shape for port in peer.get_inputs()}
    held = int("use_cache_branch" in ports)  # a merged decoder takes a stand-in at first
    caches = {
        name: np.zeros((1, shape[1], held, 64), np.float32)
        for name, shape in ports.items()
        if name.startswith("past")
    }
    wanted = ["logits"] + [name.replace("past_key_values", "present") for name in caches]
    tokens, new = [], prompt
    while len(tokens) < count:
        total = len(prompt) + len(tokens)
        feeds = (source or {}) | {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(total - len(new), total)[None],
            "use_cache_branch": np.array([bool(tokens)]),
        }
        logits, *presents = peer.run(
            wanted, {k: v for k, v in feeds.items() if k in ports} | caches
        )
        caches |= {name: x for name, x in zip(caches, presents, strict=True) if x.size}
        new = [int(logits[0, -1].argmax())]
        tokens += new
    return tokens


def run_example(*arguments, status=0):
    command = [sys.executable, ROOT / "examples/generate.py", *arguments]
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    shown = subprocess.run(command, env=env, capture_output=True, text=True)
    assert shown.returncode == status, shown.stderr
    return shown


def test_greedy_tokens_equal_onnx_runtimes():
    from bench.decode_drafts import PROMPTS
    from bench.decode_models import exported, with_all_logits
    from examples.generation.text import Vocabulary

    path = exported(ROOT / ".work" / "zoo", "fp32")
    vocabulary = Vocabulary(path.parent)
    decoder = Decoder(session(with_all_logits(path), state=Decoder.STATE))
    assert decoder.checks_drafts
    for words in PROMPTS.values():
        prompt = vocabulary.encode(words)
        wanted = peer_tokens(path, prompt, 64)
        assert len(set(wanted)) > 30
        assert list(greedy_tokens(decoder, prompt, 64)) == wanted

    shown = run_example(path.parent, words, words, "--tokens", "8")
    assert shown.stdout == 2 * (vocabulary.tokenizer.decode(wanted[:8]) + "\n")
    assert "cannot check drafts" in shown.stderr
    assert f"reused {len(prompt) - 1} tokens, read 1 " in shown.stderr
    assert "take <|im_end|> for a mark" in run_example(path.parent, "a<|im_end|>", status=1).stderr


def test_the_example_takes_optimums_decoder():
    from examples.generation.text import Vocabulary

    folder = trained.optimum_export("distilbert/distilgpt2", "text-generation-with-past")
    tokenizer = Vocabulary(folder).tokenizer
    shared, prompts = "Paris is in France. Rome is in Italy.", ["Paris is", "Café \N{SNOWMAN} is"]
    answers = [
        peer_tokens(folder / "model.onnx", list(tokenizer.encode(f"{shared}\n\n{each}").ids), 24)
        for each in prompts
    ]
    shown = run_example(folder, *prompts, "--shared", shared, "--tokens", "24")
    assert shown.stdout == "".join(tokenizer.decode(tokens) + "\n" for tokens in answers)
    assert "reused" in shown.stderr
    assert "not UTF-8" in run_example(folder, b"caf\xe9", status=1).stderr
    assert "cannot check drafts" not in shown.stderr


def test_the_example_takes_optimums_encoder_decoder():
    from bench.decode_drafts import PASSAGE
    from examples.generation.text import Vocabulary

    folder = trained.optimum_export("google-t5/t5-small", "text2text-generation-with-past")
    tokenizer, answers = Vocabulary(folder).tokenizer, ""
    encoder = reference_session(str(folder / "encoder_model.onnx"))
    prompts = [f"summarize: {PASSAGE}", "translate English to German: The house is wonderful."]
    for words in prompts:
        ids = np.array([tokenizer.encode(words).ids], np.int64)
        mask = np.ones_like(ids)
        (states,) = encoder.run(None, {"input_ids": ids, "attention_mask": mask})
        source = {"encoder_hidden_states": states, "encoder_attention_mask": mask}
        tokens = peer_tokens(folder / "decoder_model_merged.onnx", [0], 40, source=source)
        answers += tokenizer.decode(tokens[: [*tokens, 1].index(1)]) + "\n"
    shown = run_example(folder, *prompts, "--tokens", "40")
    assert shown.stdout == answers
    assert answers.endswith("\nDas Haus ist wunderbar.\n")
    assert "cannot check drafts" not in shown.stderr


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
