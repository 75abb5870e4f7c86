"""What the operator of a server may choose. The command's flags are made from these fields."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from .._errors import ArgumentError

MIB = 1 << 20


def _setting(default: float, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True, kw_only=True)
class Settings:
    max_batch: int = _setting(32, "the most rows that requests are joined into; 1 joins none")
    runs: int = _setting(2, "how many runs may be under way at once")
    max_requests: int = _setting(256, "how many requests may be arriving, waiting or running")
    max_body_mib: float = _setting(64.0, "the largest body of a request, in MiB")
    max_json_mib: float = _setting(8.0, "the most JSON in a request, in MiB")
    timeout: float = _setting(30.0, "the seconds that a request may take to arrive, wait and run")

    def __post_init__(self) -> None:
        for setting in fields(self):
            if not 0 < (value := getattr(self, setting.name)) < math.inf:
                raise ArgumentError(f"{setting.name} is {value}; give a positive number")
