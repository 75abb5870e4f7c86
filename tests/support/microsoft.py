"""Models of one com.microsoft node, and their comparison with ONNX Runtime."""

import numpy as np

from . import assert_close, check, make_model, node, reference, session

rng = np.random.default_rng(6)
f32, u8, i8, i32 = np.float32, np.uint8, np.int8, np.int32


def floats(*shape):
    return rng.standard_normal(shape).astype(f32)


def integers(dtype, *shape):
    """Signed ones have 7 bits, on which ONNX Runtime's products do not saturate."""
    return rng.integers(*((-64, 64) if dtype == i8 else (0, 256)), shape).astype(dtype)


def single(op, inputs, outputs="y", fed=(0,), domain="com.microsoft", **attributes):
    """A model of one node, and its feeds. The inputs that are not `fed` are constants."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    constants = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    feeds = {names[i]: constants.pop(names[i]) for i in fed if names[i]}
    outputs = outputs.split(",")
    nodes = [node(op, names, outputs, domain=domain, **attributes)]
    wanted = [name for name in outputs if name]
    return make_model(nodes, feeds, wanted, constants, domains={"com.microsoft": 1}), feeds


def agree(*arguments, **options):
    model, feeds = single(*arguments, **options)
    assert_close(session(model, codegen=False).run(None, feeds), reference(model, feeds), atol=1e-4)


def agree_within_a_step(*arguments, **options):
    """ONNX Runtime rounds some of these through tables or reciprocals."""
    model, feeds = single(*arguments, **options)
    (actual,), (expected,) = session(model, codegen=False).run(None, feeds), reference(model, feeds)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert len(np.unique(expected)) > 3
    steps = np.abs(actual.astype(int) - expected)
    assert steps.max() <= 1
    assert steps.mean() < 0.1


def agree_both_ways(*arguments, **options):
    """With generated code too."""
    check(*single(*arguments, **options), atol=1e-4)
