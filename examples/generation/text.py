"""From text to tokens and back, as the files beside an exported model say."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer


def read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def make_tokenizer(description: dict[str, Any]) -> Any:
    """It neither pads nor truncates, whatever the description says."""
    whole = description | {"padding": None, "truncation": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(whole))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from version 1


def token_list(*settings: int | list[int] | None) -> list[int]:
    lists = [[each] if isinstance(each, int) else each or [] for each in settings]
    return [token for each in lists for token in each]


def chat_template(folder: Path, setting: str | list[dict[str, str]] | None) -> str | None:
    """A file of its own comes before the tokenizer's setting, which may list several by name."""
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text("utf-8")
    if not setting:
        return None
    if isinstance(setting, str):
        return setting
    templates = {each["name"]: each["template"] for each in setting}
    if "default" not in templates:
        raise ValueError(
            f"tokenizer_config.json has the chat templates {', '.join(templates)} but no default; "
            f"save the one to use as {path}"
        )
    return templates["default"]


class Vocabulary:
    """`start` is what an encoder-decoder's answer begins with, and any of `ends` ends one."""

    def __init__(self, folder: Path) -> None:
        description = read_json(folder / "tokenizer.json")
        self.tokenizer = make_tokenizer(description)
        self.marks = [each["content"] for each in description["added_tokens"] if each["special"]]
        self.settings: dict[str, Any] = {
            name: value.get("content") if isinstance(value, dict) else value  # as a token may be
            for name, value in read_json(folder / "tokenizer_config.json").items()
        }
        self.template = chat_template(folder, self.settings.get("chat_template"))
        config = (
            read_json(folder / "config.json")
            | read_json(folder / "generation_config.json")
            | read_json(folder / "genai_config.json").get("model", {})
        )
        self.start = token_list(*map(config.get, ["decoder_start_token_id", "forced_bos_token_id"]))
        self.ends = token_list(config.get("eos_token_id"))

    def encode(self, prompt: str) -> list[int]:
        """For a model that was trained to chat, the prompt becomes a user's turn."""
        if re.search("[\ud800-\udfff]", prompt):  # as Python keeps bytes that it cannot decode
            raise ValueError("the prompt is not UTF-8; convert it with iconv")
        if self.template is None:
            return list(self.tokenizer.encode(prompt).ids)
        for mark in self.marks:
            if mark in prompt:
                raise ValueError(f"the model would take {mark} for a mark, not for text")
        environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        chat = environment.from_string(self.template).render(
            self.settings,
            messages=[{"role": "user", "content": prompt}],
            add_generation_prompt=True,
        )
        return list(self.tokenizer.encode(chat, add_special_tokens=False).ids)

    def pieces(self, tokens: Iterable[int]) -> Iterator[str]:
        """The text as it comes. Tokens are decoded after the ones before them, on which their
        spaces depend, and half a character waits for the rest."""
        shown: list[int] = []
        pending: list[int] = []
        for token in tokens:
            pending.append(token)
            before, text = map(self.tokenizer.decode, (shown, shown + pending))
            if len(text) > len(before) and not text.endswith("\ufffd"):
                yield text[len(before) :]
                shown, pending = pending, []
        yield self.tokenizer.decode(shown + pending)[len(self.tokenizer.decode(shown)) :]
