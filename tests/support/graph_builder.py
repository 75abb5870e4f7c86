"""What random graphs are built with.

A size is a tuple with one number for each run. Floats carry a bound on their magnitude, and
whether they are exact whole numbers: only those may meet an operator that jumps, so that rounding
cannot make two right answers differ.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from onnx import helper, numpy_helper

RUNS = 3
MAX_ELEMENTS = 20_000
MAX_BOUND = 2_000
F16, F32, F64, I32, I64, U8, BOOL = map(np.dtype, ["f2", "f4", "f8", "i4", "i8", "u1", "?"])
TYPES = [F32] * 14 + [F64, F16, I32, I64, U8, BOOL]
SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 12, 16, 17, 24, 33, 48, 70]


def fixed(number):
    return (number,) * RUNS


ONE = fixed(1)


def is_fixed(size):
    return len(set(size)) == 1


def each(function, *sizes):
    return tuple(function(*numbers) for numbers in zip(*sizes, strict=True))


def product(sizes):
    return each(lambda *numbers: math.prod(numbers), ONE, *sizes)


def broadcast(a, b):
    """The joint shape, or None."""
    rank = max(len(a), len(b))
    pairs = list(zip((ONE,) * (rank - len(a)) + a, (ONE,) * (rank - len(b)) + b, strict=True))
    if any(1 not in (x, y) and x != y for p, q in pairs for x, y in zip(p, q, strict=True)):
        return None
    return tuple(each(lambda x, y: y if x == 1 else x, p, q) for p, q in pairs)


def edited(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype
    shape: tuple
    bound: float = 3
    exact: bool = True
    squeezed: bool = False  # it lacks the axes that have length 1 in a run

    @property
    def rank(self):
        return len(self.shape)

    def shape_in(self, run):
        return tuple(size[run] for size in self.shape if size[run] != 1 or not self.squeezed)


class UnfitError(Exception):
    """The operator that was drawn does not suit its operand."""


def require(condition):
    if not condition:
        raise UnfitError


class Graph:
    def __init__(self, random, prefix):
        self.random, self.prefix = random, prefix
        self.numbers = np.random.default_rng(random.getrandbits(32))
        self.nodes, self.initializers, self.inputs, self.outputs = [], [], [], []
        self.tensors, self.symbols = [], {}
        self.feeds = [{} for _ in range(RUNS)]
        self.names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def name(self):
        self.names += 1
        return f"{self.prefix}v{self.names}"

    def size(self, symbolic=0.25):
        if not self.chance(symbolic):
            return fixed(0 if self.chance(0.004) else self.pick(*SIZES))
        if self.symbols and self.chance(0.4):
            return self.pick(*self.symbols)
        return (self.pick(*SIZES), self.pick(*SIZES), self.pick(0, 1, 1, 1, 2, 19))

    def axis(self, x):
        require(x.rank > 0)
        return self.random.randrange(x.rank)

    def spelled(self, axis, rank):
        return self.pick(axis, axis - rank)

    def data(self, dtype, shape, low=-3, high=3):
        if dtype == BOOL:
            return np.asarray(self.numbers.random(shape) < 0.5)
        return np.asarray(
            self.numbers.integers(max(low, 0) if dtype == U8 else low, high + 1, shape), dtype
        )

    def input(self, dtype, shape, **limits):
        require(max(product(shape)) <= MAX_ELEMENTS)
        x = Tensor(self.name(), dtype, tuple(shape))
        declared = [
            size[0] if is_fixed(size) else self.symbols.setdefault(size, self.name())
            for size in shape
        ]
        element_type = helper.np_dtype_to_tensor_dtype(dtype)
        self.inputs.append(helper.make_tensor_value_info(x.name, element_type, declared))
        for run, feed in enumerate(self.feeds):
            feed[x.name] = self.data(dtype, [size[run] for size in shape], **limits)
        return x

    def constant(self, values, dtype=I64):
        array = np.asarray(values, dtype)
        self.initializers.append(numpy_helper.from_array(array, self.name()))
        return Tensor(self.initializers[-1].name, array.dtype, tuple(map(fixed, array.shape)))

    def source(self, dtype, shape, **limits):
        """A constant or an input."""
        require(max(product(shape)) <= MAX_ELEMENTS)
        if all(map(is_fixed, shape)) and self.chance(0.75):
            return self.constant(self.data(dtype, [size[0] for size in shape], **limits), dtype)
        return self.input(dtype, shape, **limits)

    def partner(self, x, dtype=None):
        """Something to broadcast with `x`, by preference a value that is already there."""
        dtype = dtype or x.dtype
        known = [t for t in self.tensors if t.dtype == dtype and broadcast(t.shape, x.shape)]
        if known and self.chance(0.55):
            return self.pick(*known)
        kept = self.pick(0, 0.3, 0.6, 1)
        shape = [size if self.chance(kept) else ONE for size in x.shape]
        shape = [
            self.size() if s == ONE and self.chance(0.3) else t
            for s, t in zip(x.shape, shape, strict=True)
        ]
        return self.source(dtype, shape[self.pick(0, 0, self.random.randint(0, x.rank)) :])

    def raw(self, op, *inputs, **attributes):
        """Adds a node, and returns its output's name."""
        names = [x if isinstance(x, str) else x.name for x in inputs]
        name = self.name()
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def node(self, op, inputs, like, attributes=None, **changes):
        y = replace(like, name=self.raw(op, *inputs, **(attributes or {})), **changes)
        require(y.shape is not None and y.rank <= 6 and max(product(y.shape)) <= MAX_ELEMENTS)
        require(y.bound <= (255 if y.dtype == U8 else MAX_BOUND))
        return y

    def size_of(self, size):
        """A one-element list that holds `size`, read from a shape as exporters do."""
        if is_fixed(size):
            return self.constant([size[0]]).name
        holders = [(t, a) for t in self.tensors for a in range(t.rank) if t.shape[a] == size]
        require(holders)
        holder, axis = self.pick(*holders)
        return self.raw("Gather", self.raw("Shape", holder), self.constant([axis]))

    def shape_from(self, runs):
        """A shape whose sizes are the products of `runs` of known sizes."""
        if all(is_fixed(product(run)) for run in runs):
            return self.constant([product(run)[0] for run in runs]).name
        parts = []
        for first, *rest in runs:
            parts.append(self.size_of(first))
            for size in rest:
                parts[-1] = self.raw("Mul", parts[-1], self.size_of(size))
        return self.raw("Concat", *parts, axis=0)

    def reshape(self, x, runs):
        shape = tuple(map(product, runs))
        return self.node("Reshape", [x, self.shape_from(runs)], x, {"allowzero": 1}, shape=shape)
