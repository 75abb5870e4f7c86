"""The text example's search, on small random models, against ONNX Runtime with no cache kept."""

import json
from unittest.mock import Mock

import numpy as np
import pytest

import ingot
from examples.generation import decoder as decoding
from examples.generation.decoder import Decoder
from examples.generation.search import draft, greedy_tokens
from support import make_model, node, reference_session, session

F = np.float32
WORDS, WIDTH = 8, 16
PAST = "past_key_values.k past_key_values.v"
PROMPT = [3, 1, 4, 1, 5, 2, 6, 5, 3, 5]


def language_model(causal=True, pruned=False, copied=False):
    rng = np.random.default_rng(2)
    weights = {
        "table": rng.standard_normal((WORDS, WIDTH)).astype(F),
        "mix": rng.standard_normal((WIDTH, WIDTH)).astype(F) / 4,
        "head": rng.standard_normal((WIDTH, WORDS)).astype(F),
        "gain": F(12),
        "start": [-1 if pruned else 0],
        "end": [2**62],
        "one": [1],
        "window": [-1000 if copied else 0],
        "two": [2],
    }
    names = ["q", "x", "x", "", *PAST.split()]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "is_causal": int(causal)}
    nodes = [
        node("Gather", "table input_ids", "x"),
        node("MatMul", "x mix", "q"),
        node("Attention", names, "seen present.k values", **heads),
        node("Slice", "values window end two", "present.v"),
        node("Mul", "seen gain", "turns"),
        node("Sin", "turns", "waves"),  # so that the text hangs on all before it, and seldom loops
        node("Add", "waves q", "sum"),
        node("Slice", "sum start end one", "rows"),
        node("MatMul", "rows head", "logits"),
    ]
    inputs = {"input_ids": (np.int64, [1, "new"])}
    inputs |= {name: (F, [1, 2, "old", WIDTH // 2]) for name in PAST.split()}
    return make_model(nodes, inputs, "logits present.k present.v", weights, 23)


def peer_tokens(model, prompt, count):
    peer, text = reference_session(model), list(prompt)
    empty = {name: np.zeros((1, 2, 0, WIDTH // 2), F) for name in PAST.split()}
    for _ in range(count):
        (logits,) = peer.run(["logits"], {"input_ids": np.array([text])} | empty)
        text.append(int(logits[0, -1].argmax()))
    return text[len(prompt) :]


def open_decoder(model, **options):
    return Decoder(Mock(wraps=session(model, False, state=Decoder.STATE, **options)))


@pytest.mark.parametrize(
    ("text", "most", "wanted"),
    [
        ([1], 5, []),
        ([1, 2, 3], 5, []),
        ([1, 2, 3, 2], 5, [3]),
        ([1, 2, 3, 2], 0, []),
        ([1, 2, 3, 4, 5, 1, 2], 5, [3, 4]),
        ([1, 2, 3, 4, 5, 1, 2], 1, [3]),
        ([1, 2, 3, 1, 2, 4, 5, 1, 2], 5, [4, 5]),
        ([0, 1, 2, 3, 1, 2, 4, 0, 1, 2], 5, [3, 1, 2]),
    ],
)
def test_a_draft_follows_the_longest_and_then_the_latest_match(text, most, wanted):
    assert draft(text, most) == wanted


@pytest.mark.parametrize("longest", [0, 1, 11])
def test_drafts_save_runs_and_change_no_token(longest):
    model = language_model()
    decoder = open_decoder(model)
    assert decoder.checks_drafts
    decoder.model.reset_mock()
    assert list(greedy_tokens(decoder, PROMPT, 60, longest)) == peer_tokens(model, PROMPT, 60)
    if longest:
        assert decoder.model.run.call_count < 50
        assert decoder.model.truncate_state.called


def test_what_prompts_share_is_read_once(monkeypatch):
    monkeypatch.setattr(decoding, "PROMPT_CHUNK", 4)
    model = language_model()
    decoder = open_decoder(model)
    for prompt, reused in [(PROMPT, 0), ([*PROMPT[:6], 7, 7], 6), (PROMPT[:6], 5), ([0, 1], 0)]:
        assert list(greedy_tokens(decoder, prompt, 12)) == peer_tokens(model, prompt, 12)
        assert decoder.reused == reused


@pytest.mark.parametrize("kind", ["pruned", "copied"])
def test_an_export_that_cannot_check_drafts_goes_without(kind):
    model = language_model(**{kind: True})
    decoder = open_decoder(model)
    assert not decoder.checks_drafts
    for prompt in (PROMPT, PROMPT[:6]):
        assert list(greedy_tokens(decoder, prompt, 30)) == peer_tokens(model, prompt, 30)


def test_an_export_without_a_causal_mask_is_found_out():
    assert not open_decoder(language_model(causal=False)).checks_drafts


def test_drafts_do_not_fill_the_cache_sooner():
    model, tokens = language_model(), []
    with pytest.raises(ingot.InputError, match="is full"):
        tokens.extend(greedy_tokens(open_decoder(model, state_capacity=60), PROMPT, 100))
    assert tokens == peer_tokens(model, PROMPT, 60 - len(PROMPT) + 1)


def named(*names):
    return [{"name": name, "template": f"{name} {{{{ messages[0].content }}}}"} for name in names]


@pytest.mark.full  # for its packages
def test_each_form_of_a_chat_template(tmp_path):
    from examples.generation.text import Vocabulary

    words = {"hello": 0, "default": 1, "tool_use": 2}
    model = {"type": "WordLevel", "vocab": words, "unk_token": "hello"}
    tokenizer = {"version": "1.0", "added_tokens": [], "model": model}
    tokenizer["pre_tokenizer"] = {"type": "WhitespaceSplit"}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))

    def encoded(template):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
        return Vocabulary(tmp_path).encode("hello")

    assert encoded(None) == encoded([]) == [0]
    assert encoded("default {{ messages[0].content }}") == [1, 0]
    assert encoded(named("tool_use", "default")) == [1, 0]
    with pytest.raises(ValueError, match=r"tool_use but no default.*chat_template\.jinja"):
        encoded(named("tool_use"))
    (tmp_path / "chat_template.jinja").write_text("tool_use {{ messages[0].content }}")
    assert encoded(named("tool_use")) == [2, 0]
