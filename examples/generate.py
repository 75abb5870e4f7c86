"""Answers a prompt with a language model whose key-value cache stays in the session.

docs/state.md says how to export one.
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import ingot

END = "<|im_end|>"
CHAT = "<|im_start|>user\n{}" + END + "\n<|im_start|>assistant\n"


def load_tokenizer(path: Path) -> Any:
    tokenizer: Any = Tokenizer.from_file(str(path))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1


def greedy_tokens(model: ingot.InferenceSession, prompt: list[int]) -> Iterator[int]:
    """The first run reads the whole prompt, and each later one only the last token."""
    names = [port.name for port in model.get_inputs()]
    model.reset_state()
    new, total = prompt, 0
    while True:
        total += len(new)
        feeds = {
            "input_ids": np.array([new], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(total - len(new), total)[None],
        }
        (logits,) = model.run(["logits"], {name: feeds[name] for name in names})
        new = [int(logits[0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds model.onnx and tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=200, help="the most to generate")
    parser.add_argument(
        "--threads", type=int, default=0, help="default: the cores of one NUMA node"
    )
    options = parser.parse_args()
    for name in ("model.onnx", "tokenizer.json"):
        if not (options.folder / name).is_file():
            parser.error(f"{options.folder / name} does not exist; see docs/state.md")

    tokenizer = load_tokenizer(options.folder / "tokenizer.json")
    model = ingot.compile(
        options.folder / "model.onnx", threads=options.threads, state="past_key_values.*=present.*"
    )
    prompt = tokenizer.encode(CHAT.format(options.prompt)).ids
    pending: list[int] = []
    times = [perf_counter()]
    for token in islice(greedy_tokens(model, prompt), max(options.tokens, 1)):
        times.append(perf_counter())
        if token == tokenizer.token_to_id(END):
            break
        pending.append(token)
        if not (text := tokenizer.decode(pending)).endswith("\ufffd"):  # half a character waits
            print(text, end="", flush=True)
            pending.clear()
    print(flush=True)

    speeds = f"read {len(prompt)} tokens at {len(prompt) / (times[1] - times[0]):.0f} tokens/s"
    if later := len(times) - 2:
        speeds += f", wrote {later + 1} at {later / (times[-1] - times[1]):.1f} tokens/s"
    print(speeds, file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except ingot.Error as error:
        sys.exit(f"\n{error}")
