"""Shared by the tests of vector kernels: every way to build a model."""

import os
import platform
import shutil
from pathlib import Path
from unittest import mock

import pytest

from support import assert_close, session
from support.fences import fenced


def runnable_targets():
    """The widest comes first."""
    if platform.machine() != "x86_64":
        return ["native"]
    flags = Path("/proc/cpuinfo").read_text().split()
    needs = {"x86-64-v4": "avx512vl", "x86-64-v3": "avx2", "x86-64": "sse2"}
    return [target for target, flag in needs.items() if flag in flags]


def _builds():
    yield pytest.param({"codegen": False}, id="built-in")
    for i, target in enumerate(runnable_targets()):
        options = {"codegen": "interpreted", "target": target}
        yield pytest.param(options, id=f"interpreted-{target}", marks=[pytest.mark.full] * (i > 0))
    for cc in filter(shutil.which, ["cc", "clang"]):
        for i, target in enumerate(runnable_targets()):
            marks = [pytest.mark.full] if i or cc != "cc" else []
            yield pytest.param({"target": target, "cc": cc}, id=f"{cc}-{target}", marks=marks)


every_build = pytest.mark.parametrize("build", list(_builds()))


def check_build(model, build, cases, rtol=1e-4, atol=1e-5):
    """`cases` gives pairs of inputs and expected outputs. More threads must change no bit."""
    options = dict(build)
    with mock.patch.dict(os.environ, CC=options.pop("cc", "cc")):
        alone, shared = (session(model, threads=threads, **options) for threads in (1, 3))
    for feeds, expected in cases:
        context = str({name: x.shape for name, x in feeds.items()})
        first = alone.run(None, {name: fenced(x, True) for name, x in feeds.items()})
        assert_close(first, list(expected), rtol, atol, context)
        second = shared.run(None, {name: fenced(x, False) for name, x in feeds.items()})
        assert [y.tobytes() for y in first] == [y.tobytes() for y in second], context
