"""What describes a kept file. Once one is released, its description must not change either."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

F = np.float32


def wave(*shape, phase=0):
    """Unlike random numbers, these are the same under every NumPy."""
    return np.sin(np.arange(np.prod(shape)) ** 1.5 + phase).reshape(shape).astype(F)


class Kept(NamedTuple):
    make: Callable
    runs: Callable  # gives the inputs and outputs of one session's runs, in order
    has_code: bool  # for x86-64
