"""Greedy search that drafts tokens from earlier text, and checks a whole draft in one run.

A run of one token waits for the weights to come from memory, so a run of several costs little more.
"""

from collections.abc import Iterator

import numpy as np

import ingot

from .decoder import Decoder

LONGEST_DRAFT = 11  # in a run of up to 12 tokens, attention gives each the bits that it gets alone


def draft(text: list[int], most: int) -> list[int]:
    """What followed the longest n-gram that ends `text`, when that last occurred. The longer the
    match, the likelier it is to go on, so the draft is as long as the match."""
    tokens = np.array(text)
    ends, matched = np.arange(len(text) - 1), 0
    while matched < most:
        longer = ends[ends >= matched]
        longer = longer[tokens[longer - matched] == tokens[-1 - matched]]
        if not longer.size:
            break
        ends, matched = longer, matched + 1
    return text[ends[-1] + 1 :][:matched] if matched else []


def check(decoder: Decoder, last: int, guesses: list[int]) -> list[int]:
    """The tokens after `last`: the guesses as far as they are right, and one more."""
    try:
        chosen: list[int] = decoder.read([last, *guesses]).argmax(axis=-1).tolist()
    except ingot.Error:  # they may not fit, and a run that fails leaves the cache as it was
        if not guesses:
            raise
        return check(decoder, last, [])
    right = [*(a == b for a, b in zip(guesses, chosen, strict=False)), False].index(False)
    decoder.cut(len(decoder.held) - len(guesses) + right)
    return chosen[: right + 1]


def greedy_tokens(
    decoder: Decoder, prompt: list[int], count: int, longest_draft: int = LONGEST_DRAFT
) -> Iterator[int]:
    """The likeliest token, `count` times over. The caller stops at the one that ends an answer."""
    longest_draft = longest_draft if longest_draft and decoder.checks_drafts else 0
    text, new = list(prompt), [int(decoder.begin(prompt).argmax())]
    while True:
        yield from new
        text += new
        left = len(prompt) + count - len(text)
        if left <= 0:
            return
        new = check(decoder, text[-1], draft(text, min(longest_draft, left - 1)))
