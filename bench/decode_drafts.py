"""The part of bench.decode that times the text example with drafts and without, in turns."""

import statistics
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any

import ingot
from bench.decode_models import exported, with_all_logits

# By name, since mypy knows these as the example itself imports them.
decoding, search, text = (
    import_module(f"examples.generation.{name}") for name in ("decoder", "search", "text")
)

TOKENS = 128
PASSAGE = (
    "The lighthouse stands on a rock at the mouth of the harbour. Every evening Thomas climbs the "
    "ninety steps to the lamp, cleans the glass and writes the weather in his book. In winter the "
    "supply boat comes only once a month, so Thomas grows potatoes behind the wall and keeps three "
    "hens. He has never seen a ship run aground, and he hopes that he never will."
)
PROMPTS = {
    "an edited copy": f"{PASSAGE}\n\nCopy the passage above, but change the name Thomas to Peter.",
    "an explanation": "Why is the sky blue?",
}


def write(decoder: Any, prompt: list[int], ends: list[int], draft: int) -> tuple[list[int], float]:
    """The answer, and its tokens per second after the first."""
    decoder.cut(0)
    stream = search.greedy_tokens(decoder, prompt, TOKENS, draft)
    tokens, start = [next(stream)], perf_counter()
    for token in stream:
        tokens.append(token)
        if token in ends:
            break
    return tokens, (len(tokens) - 1) / (perf_counter() - start)


def report(precision: str, model: Path, threads: int, rounds: int) -> bool:
    """Prints a row for each prompt, and says whether drafting kept the tokens."""
    vocabulary = text.Vocabulary(model.parent)
    decoder = decoding.Decoder(
        ingot.compile(model, threads=threads, require_codegen=True, state=decoding.Decoder.STATE)
    )
    kept = True
    for name, words in PROMPTS.items():
        prompt = vocabulary.encode(words)
        plain, drafted = zip(
            *(
                [write(decoder, prompt, vocabulary.ends, n) for n in (0, search.LONGEST_DRAFT)]
                for _ in range(rounds)
            ),
            strict=True,
        )
        slow, fast = (statistics.median(speed for _, speed in runs) for runs in (plain, drafted))
        same = all(tokens == plain[0][0] for tokens, _ in plain + drafted)
        kept &= same
        print(
            f"| {precision} | {threads} | {name} | {len(plain[0][0])} | {slow:.1f} "
            f"| {fast:.1f} (**{fast / slow:.2f}x**) | {'yes' if same else 'NO'} |",
            flush=True,
        )
    return kept


def report_drafts(zoo: Path, precisions: list[str], threads: list[int], rounds: int) -> bool:
    print(
        "| Weights | Threads | Asked for | Tokens | Without drafts, tokens/s | With drafts "
        "| Same tokens |\n|--|--:|--|--:|--:|--:|--|"
    )
    kept = True
    for precision in precisions:
        model = with_all_logits(exported(zoo, precision))
        for count in threads:
            kept &= report(precision, model, count, rounds)
    return kept
