"""Prints the coefficients of src/kernels/simd/vector_math.h and vector_math_tables.h."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
erf = np.vectorize(math.erf)


def nodes(low: float, high: float) -> Array:
    return (low + high) / 2 - (high - low) / 2 * np.cos((np.arange(600) + 0.5) * np.pi / 600)


def minimax(basis: Array, target: Array) -> Array:
    """Minimises the largest of |basis @ c - target| by Lawson's reweighting."""
    scale = np.abs(basis).max(axis=0)
    weights = np.ones(len(target))
    for _ in range(60):
        root = np.sqrt(weights)
        c: Array = np.linalg.lstsq(basis / scale * root[:, None], target * root)[0] / scale
        weights *= np.abs(basis @ c - target) + 1e-30
        weights /= weights.max()
    return c


def rounded_minimax(basis: Array, target: Array, order: list[int]) -> Array:
    """Rounds one coefficient at a time to float32, and lets the others make up for it."""
    result = np.zeros(len(order))
    for done, index in enumerate(order):
        result[index] = np.float32(minimax(basis[:, order[done:]], target - basis @ result)[0])
    return result


def polynomial(x: Array, y: Array, known: Array, powers: range) -> Array:
    """y = known + the sum of c * x^power, with the least relative error."""
    basis = np.stack([x**p / y for p in powers], axis=1)
    return rounded_minimax(basis, 1 - known / y, list(range(len(powers))))


def odd_rational(f: Callable[[Array], Array], end: float, slope: float, degree: int) -> list[Array]:
    """f(x) = x P(x^2) / Q(x^2), with P(0) = slope and Q(0) = 1."""
    x = nodes(0, end)
    y = f(x) / x
    powers = np.stack([x ** (2 * p) for p in range(1, degree + 1)], axis=1)
    q = np.ones(len(x))
    for _ in range(8):
        basis = np.hstack([powers / y[:, None], -powers]) / q[:, None]
        c = rounded_minimax(basis, (1 - slope / y) / q, list(np.argsort([*range(degree)] * 2)))
        q = 1 + powers @ c[degree:]
    return [np.r_[slope, c[:degree]], np.r_[1, c[degree:]]]


def pieces(f: Callable[[Array], Array], per_unit: float, degree: int) -> Array:
    """Column i is a polynomial for the x nearest to i / per_unit. The last is the limit, 1."""
    table = np.zeros((degree + 1, 32))
    table[0, 31] = 1
    for i in range(31):
        x = nodes(max(i - 0.5, 0) / per_unit, (i + 0.5) / per_unit)
        first = 0 if i else 1
        table[first:, i] = polynomial(x, f(x), 0 * x, range(first, degree + 1))
    return table


def show(name: str, rows: list[Array] | Array) -> None:
    print(name)
    for row in rows:
        print("{" + ", ".join(str(np.float32(c)) + "f" for c in row) + "},")


def main() -> None:
    r = nodes(-0.3467, 0.3467)
    show("exp", [polynomial(r, np.exp(r), r**0, range(1, 6))])
    show("expm1", [polynomial(r, np.expm1(r), r, range(2, 7))])
    r = nodes(-0.0109, 0.0109)
    show("exp between steps", [polynomial(r, np.exp(r), r**0, range(1, 3))])
    show("octave steps", [2 ** (np.arange(32) / 32)])
    r = nodes(-0.5, 0.5)
    show("exp2", [polynomial(r, 2**r, r**0, range(1, 6))])
    r = nodes(0, 1)
    show("exp2 from the floor", [polynomial(r, 2**r, r**0, range(1, 6))])
    r = nodes(-0.25, 0.5)
    show("log", [polynomial(r, np.log1p(r), r, range(2, 10))])
    r = nodes(0, 1.59)
    show("sin", [polynomial(r, np.sin(r), r, range(3, 11, 2))])
    r = nodes(0, 1)
    show("atan", [polynomial(r, np.arctan(r), r, range(3, 19, 2))])
    show("tanh", odd_rational(np.tanh, 8.7, 1, 4))
    show("erf", odd_rational(erf, 3.9, float(np.float32(2 / math.sqrt(math.pi))), 5))
    show("tanh pieces", pieces(np.tanh, 3.5, 5))
    show("erf pieces", pieces(erf, 7.75, 4))


if __name__ == "__main__":
    main()
