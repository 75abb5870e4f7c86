"""Answers prompts with a language model that ONNX Runtime GenAI's builder or Optimum has exported.

docs/state.md says how to export one. The work is done in the folder `generation`.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from generation.decoder import Decoder
from generation.search import LONGEST_DRAFT, greedy_tokens
from generation.text import Vocabulary
from jinja2 import TemplateError

import ingot

DECODERS = ["decoder_model_merged.onnx", "model.onnx"]
ENCODER = "encoder_model.onnx"


def open_model(folder: Path, threads: int) -> tuple[Decoder, Vocabulary]:
    paths = [folder / name for name in DECODERS if (folder / name).is_file()]
    if not paths or not (folder / "tokenizer.json").is_file():
        lacking = "tokenizer.json" if paths else " or ".join(DECODERS)
        raise ValueError(f"{folder} has no {lacking}; see docs/state.md")
    vocabulary, encoder = Vocabulary(folder), None
    if (folder / ENCODER).is_file():
        encoder = ingot.load(folder / ENCODER, threads=threads)
        if (source := encoder.get_inputs()[0].name) != "input_ids":
            raise ValueError(f"{folder / ENCODER} takes {source}, not text")
        if not vocabulary.start:
            raise ValueError(f"{folder / 'config.json'} has no decoder_start_token_id")
    model = ingot.compile(paths[0], threads=threads, state=Decoder.STATE)
    return Decoder(model, encoder, vocabulary.start), vocabulary


def answer(decoder: Decoder, vocabulary: Vocabulary, text: str, count: int, draft: int) -> None:
    if not (prompt := vocabulary.encode(text)):
        raise ValueError("the prompt is empty")
    times = [perf_counter()]

    def timed_tokens() -> Iterator[int]:
        for token in greedy_tokens(decoder, prompt, count, draft):
            times.append(perf_counter())
            if token in vocabulary.ends:
                return
            yield token

    for piece in vocabulary.pieces(timed_tokens()):
        print(piece, end="", flush=True)
    print(flush=True)

    read = len(prompt) - decoder.reused
    speeds = f"reused {decoder.reused} tokens, " if decoder.reused else ""
    speeds += f"read {read} tokens at {read / (times[1] - times[0]):.0f} tokens/s"
    if later := len(times) - 2:
        speeds += f", wrote {later + 1} at {later / (times[-1] - times[1]):.1f} tokens/s"
    print(speeds, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="holds the model and tokenizer.json")
    add("prompt", nargs="+", help="each gets an answer of its own")
    add("--shared", metavar="TEXT", help="goes before every prompt, and is read once")
    add("--tokens", type=int, default=200, help="the most to generate")
    add("--draft", type=int, default=LONGEST_DRAFT, help="the most tokens to guess at once, or 0")
    add("--threads", type=int, default=0, help="default: the cores of one NUMA node")
    options = parser.parse_args()

    decoder, vocabulary = open_model(options.folder, options.threads)
    if options.draft > 0 and not decoder.checks_drafts:
        print("this export cannot check drafts; see docs/state.md", file=sys.stderr)
    for prompt in options.prompt:
        text = f"{options.shared}\n\n{prompt}" if options.shared else prompt
        answer(decoder, vocabulary, text, max(options.tokens, 1), max(options.draft, 0))


if __name__ == "__main__":
    try:
        main()
    except (ingot.Error, TemplateError, ValueError) as error:
        sys.exit(f"\n{error}")
