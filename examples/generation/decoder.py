"""A language model whose key-value cache stays in the session, and can be cut back."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ingot

PROMPT_CHUNK = 512  # tokens in a run, which bounds the memory that their logits take


def run(model: ingot.InferenceSession, names: list[str], output: str, feeds: dict[str, Any]) -> Any:
    return model.run([output], {name: feeds[name] for name in names if name in feeds})[0]


class Decoder:
    """`model` is compiled with `state=Decoder.STATE`. With an `encoder`, that reads the prompt, and
    the answer begins with the tokens `start`."""

    STATE = "past_key_values.*=present.*"

    def __init__(
        self,
        model: ingot.InferenceSession,
        encoder: ingot.InferenceSession | None = None,
        start: Sequence[int] = (),
    ) -> None:
        self.model, self.encoder, self.start = model, encoder, list(start)
        self.inputs = [port.name for port in model.get_inputs()]
        self.source: dict[str, Any] = {}  # what the encoder made of the prompt
        self.held: list[int] = []  # the tokens in the cache
        self.reused = 0  # how many of the last prompt were there already

    def read(self, tokens: list[int]) -> NDArray[Any]:
        """A row of logits for each token, or from some exports only for the last."""
        before, after = len(self.held), len(self.held) + len(tokens)
        feeds = self.source | {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, after), np.int64),
            "position_ids": np.arange(before, after)[None],
            "cache_position": np.arange(before, after),
            "use_cache_branch": np.array([before > 0]),
        }
        logits = run(self.model, self.inputs, "logits", feeds)
        self.held += tokens
        return np.asarray(logits[0])

    def cut(self, length: int) -> None:
        if length == 0:
            self.model.reset_state()
        elif length < len(self.held):
            self.model.truncate_state(length)
        del self.held[length:]

    def encode(self, encoder: ingot.InferenceSession, prompt: list[int]) -> None:
        mask = np.ones((1, len(prompt)), np.int64)
        feeds = {"input_ids": np.array([prompt]), "attention_mask": mask}
        names = [port.name for port in encoder.get_inputs()]
        states = run(encoder, names, "last_hidden_state", feeds)
        self.source = {"encoder_hidden_states": states, "encoder_attention_mask": mask}

    def begin(self, prompt: list[int]) -> NDArray[Any]:
        """The logits of the answer's first token. What the cache holds of the prompt is kept,
        except behind an encoder, where every token has seen the whole of the last prompt."""
        if self.encoder:
            self.encode(self.encoder, prompt)
            prompt, shared = self.start, 0
        else:
            same = [a == b for a, b in zip(self.held, prompt[:-1], strict=False)]
            shared = [*same, False].index(False)
        try:
            self.cut(shared)
        except ingot.ArgumentError:  # its cache does not grow in place
            self.cut(0)
        self.reused = len(self.held)
        while len(self.held) < len(prompt):
            logits = self.read(prompt[len(self.held) :][:PROMPT_CHUNK])
        return np.asarray(logits[-1])

    @cached_property
    def checks_drafts(self) -> bool:
        """Whether a run gives each token's logits, unmoved by the tokens after it, and can be
        undone. Not so where an export prunes the logits, was traced without a causal mask, or
        quantises all the tokens by one scale. Asking first empties the cache."""
        try:
            self.begin([0])
            length, trials = len(self.held), []
            for later in (2, 3):
                trials.append(self.read([1, later]))
                self.cut(length)
        except (ingot.ArgumentError, ingot.InputError):
            return False
        finally:
            self.cut(0)
        return len(trials[0]) == 2 and np.array_equal(trials[0][0], trials[1][0])
