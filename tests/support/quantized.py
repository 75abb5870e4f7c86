"""Shared by the tests of quantised models."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from support import make_model, node, session, steps

rng = np.random.default_rng(8)
f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32
MICROSOFT = {"com.microsoft": 1}


def integers(dtype, *shape):
    """Half of them lie at the ends of the range, where a 16-bit sum of two products overflows."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = rng.choice([low, high], shape)
    return np.where(rng.random(shape) < 0.5, ends, rng.integers(low, high + 1, shape)).astype(dtype)


def labels(model):
    return [step["label"] for step in steps(model)]


def compile_for(model, target, **options):
    if target != "native" and " avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this CPU may not run {target}")
    return session(model, threads=2, target=target, **options)


class Qdq:
    """Builds a graph in which every tensor is quantised and dequantised."""

    numbers = itertools.count()

    def __init__(self):
        self.nodes, self.constants = [], {}

    def add(self, op, inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(op, names, f"t{next(self.numbers)}", **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        self.constants[name := f"c{next(self.numbers)}"] = value
        return name

    def rounded(self, x, scale, zero):
        quantised = self.add("QuantizeLinear", [x, f32(scale), zero])
        return self.add("DequantizeLinear", [quantised, f32(scale), zero])

    def weights(self, shape, axis):
        scales = rng.uniform(0.5, 1, shape[axis]).astype(f32) / 2000
        inputs = [integers(i8, *shape), scales, np.zeros(shape[axis], i8)]
        return self.add("DequantizeLinear", inputs, axis=axis)

    def model(self, inputs, outputs):
        return make_model(self.nodes, inputs, outputs, self.constants, domains=MICROSOFT)


def random_nbits(g, x, depth, columns, bits=4, zero_points=False, block=32, **attributes):
    """Adds a MatMulNBits, and returns its output and its float weights."""
    codes = rng.integers(0, 2**bits, (columns, -(-depth // block), block)).astype(u8)
    scales = rng.standard_normal((*codes.shape[:2], 1)).astype(f32) / 2**bits
    scales = scales.astype(attributes.pop("scale_type", f32)).astype(f32)
    zeros = rng.integers(0, 2**bits, scales.shape).astype(f32)
    real = (codes - (zeros if zero_points else f32(2 ** (bits - 1)))) * scales
    packed = codes if bits == 8 else codes[..., ::2] | codes[..., 1::2] << 4
    attributes |= {"K": depth, "N": columns, "bits": bits, "block_size": block}
    inputs = [x, packed, scales, *[zeros] * zero_points]
    y = g.add("MatMulNBits", inputs, domain="com.microsoft", **attributes)
    return y, real.reshape(columns, -1)[:, :depth].T


def rounded_in_groups(x):
    """As `accuracy_level` 4 has it: to 8 bits, in groups of 32 along the last axis."""
    groups = x.reshape(*x.shape[:-1], x.shape[-1] // 32, 32)
    step = np.abs(groups).max(-1, keepdims=True) * f32(1 / 127)
    factor = np.divide(1, step, out=np.zeros_like(step), where=step > 0)
    return (np.rint(groups * factor) * step.astype(float)).reshape(x.shape)
