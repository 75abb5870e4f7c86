"""T5 and Whisper as Optimum exports them, from files compiled with no flags and with state."""

import numpy as np
import pytest

import ingot
import trained
from support import assert_close, cli, reference_session

pytestmark = pytest.mark.full

# "translate English to German: The house is wonderful, and the garden behind it is large."
TEXT = [13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 6, 11, 8, 2004, 1187, 34, 19, 508, 5, 1]
STEPS = 12


def t5():
    folder = trained.optimum_export("google-t5/t5-small", "text2text-generation-with-past")
    ids = np.array([TEXT])
    mask = np.ones_like(ids)
    return folder, {"input_ids": ids, "attention_mask": mask}, {"encoder_attention_mask": mask}, [0]


def whisper():
    """It hears noise, and goes on from the start of an English transcript."""
    folder = trained.optimum_export("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    features = np.random.default_rng(0).standard_normal((1, 80, 3000)).astype(np.float32) / 3
    prompt = [50258, 50259, 50359, 50363, 4938, 3564, 257, 565, 11, 456, 390, 257]
    return folder, {"input_features": features}, {}, prompt


def generate(decoder, feeds, prompt):
    """The greedy tokens and their logits. Any caches are fed as Optimum feeds them."""
    pasts = [port for port in decoder.get_inputs() if port.name.startswith("past")]
    caches = {p.name: np.zeros((1, p.shape[1], 1, p.shape[3]), np.float32) for p in pasts}
    wanted = ["logits"] + [name.replace("past_key_values", "present") for name in caches]
    tokens, all_logits = [], []
    for step in range(STEPS):
        own = {
            "input_ids": np.array([tokens[-1:] or prompt]),
            "use_cache_branch": np.array([step > 0]),
        }
        logits, *presents = decoder.run(wanted, feeds | own | caches)
        caches |= {name: new for name, new in zip(caches, presents, strict=True) if new.size}
        tokens.append(int(logits[0, -1].argmax()))
        all_logits.append(logits[0, -1])
    return tokens, all_logits


@pytest.mark.parametrize("flags", [[], ["--state", "past_key_values.*=present.*"]], ids=str)
@pytest.mark.parametrize("model", [t5, whisper])
def test_greedy_tokens_equal_onnx_runtimes(tmp_path, model, flags):
    folder, source, feeds, prompt = model()
    encoder = reference_session(str(folder / "encoder_model.onnx"))
    feeds["encoder_hidden_states"] = encoder.run(None, source)[0]
    path = folder / "decoder_model_merged.onnx"
    tokens, logits = generate(reference_session(str(path)), feeds, prompt)
    assert len(set(tokens)) > 3

    cli("compile", path, "-o", tmp_path / "m.ingot", *flags)
    assert (tmp_path / "m.ingot").stat().st_size < 1.5 * path.stat().st_size
    decoder = ingot.load(tmp_path / "m.ingot")
    for _ in range(2):
        actual_tokens, actual_logits = generate(decoder, feeds, prompt)
        assert actual_tokens == tokens
        assert_close(actual_logits, logits, 1e-3, 2e-3)
