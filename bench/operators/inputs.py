"""Describes a probe's inputs. Their values are seeded, and made only when the probe runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


@dataclass(frozen=True)
class Input:
    dtype: np.dtype
    shape: tuple[int, ...]
    draw: Draw
    open_axes: tuple[int, ...] = ()
    is_constant: bool = False
    remark: str = ""

    def open(self, *axes: int) -> Self:
        """The model leaves these sizes open, or all of them."""
        return replace(self, open_axes=axes or tuple(range(len(self.shape))))

    def constant(self) -> Self:
        return replace(self, is_constant=True)

    def drawn(self, draw: Draw) -> Self:
        return replace(self, draw=draw)

    def called(self, remark: str) -> Self:
        """Says in the probe's name what is special about the values."""
        return replace(self, remark=f" {remark}")

    def within(self, low: float, high: float) -> Self:
        """Even over [low, high)."""
        if self.dtype.kind == "f":
            return self.drawn(lambda random, shape: random.uniform(low, high, shape))
        return self.drawn(lambda random, shape: random.integers(int(low), int(high), shape))

    def weights(self, depth: int) -> Self:
        """Constants that keep a sum of `depth` products near 1."""
        return self.within(-(depth**-0.5), depth**-0.5).constant()

    def values(self, seed: int) -> np.ndarray:
        return np.asarray(self.draw(np.random.default_rng(seed), self.shape)).astype(self.dtype)

    def __str__(self) -> str:
        sizes = (f"{'?' * (axis in self.open_axes)}{n}" for axis, n in enumerate(self.shape))
        kind = {"b": "bool", "O": "text"}.get(self.dtype.kind)
        name = kind or f"{self.dtype.kind}{8 * self.dtype.itemsize}"
        return f"{'=' * self.is_constant}{name}[{','.join(sizes)}]{self.remark}"


@dataclass(frozen=True)
class Type:
    dtype: type
    draw: Draw

    def __call__(self, *shape: int) -> Input:
        return Input(np.dtype(self.dtype), shape, self.draw)


def _normal(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def _integers(low: int, high: int) -> Draw:
    return lambda random, shape: random.integers(low, high, shape)


def words(count: int) -> list[str]:
    return [f"word{i}" for i in range(count)]


f16, f32, f64 = (Type(dtype, _normal) for dtype in (np.float16, np.float32, np.float64))
i16, i32, i64 = (Type(dtype, _integers(-99, 100)) for dtype in (np.int16, np.int32, np.int64))
i8 = Type(np.int8, _integers(-64, 64))  # ONNX Runtime's products saturate on the eighth bit
u8, u32 = Type(np.uint8, _integers(0, 256)), Type(np.uint32, _integers(0, 1 << 32))
boolean = Type(np.bool_, _integers(0, 2))
text = Type(object, lambda random, shape: random.choice(words(2000), shape))


def fed(*numbers: int) -> Input:
    """Sizes or positions that the model learns only while running."""
    return i64(len(numbers)).drawn(lambda *_: np.array(numbers)).called("fed")
