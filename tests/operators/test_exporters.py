"""What the usual exporters and ONNX Runtime's tools write compiles with no flags, and the one file
gives ONNX Runtime's answers on two shapes."""

import os

import numpy as np
import pytest

import ingot
from support import cli, reference_session
from support.node_cases import assert_near
from sweep.batch import load_feeds
from sweep.catalogue import EXPORTERS, PYTORCH
from sweep.exports import exported
from sweep.tools import ROUNDING, apply_tools

pytestmark = pytest.mark.full

# An exporter, an architecture, and the tools that then take their turns.
REWRITTEN = """
    torchscript bert dynamic
    torchscript bert qdq
    torchscript bert qoperator
    torchscript bert float16
    torchscript bert extended
    torchscript bert dynamic extended
    torchscript deberta-v2 dynamic_by_channel
    torchscript deberta-v2 float16
    torchscript llama four_bits
    torchscript llama bnb4
    torchscript llama extended
    torchscript wav2vec2 float16
    torchscript wav2vec2 extended
    torchscript mobilenet_v2 dynamic
    torchscript mobilenet_v2 qdq
    torchscript mobilenet_v2 qdq16
    torchscript mobilenet_v2 qoperator
    torchscript mobilenet_v2 qdq extended
    torchscript mobilenet_v2 extended
    torchscript squeezenet qoperator all
    torchscript seresnext26t_32x4d qoperator
    torchscript seresnext26t_32x4d qdq all
    torchscript seresnext26t_32x4d float16
    torchscript deeplab qoperator all
    torchscript deeplab float16
    torchscript faster_rcnn extended
    torchscript sequencer2d_s dynamic
    torchscript sequencer2d_s dynamic_by_channel
    torchscript swin_tiny_patch4_window7_224 dynamic
    torchscript clip_vision_model fused_vit
    dynamo convnext_atto qdq
    dynamo convnext_atto extended
    dynamo vit_tiny_patch16_224 float16
    dynamo gpt2 fused_gpt2
    dynamo qwen3 four_bits extended
    dynamo qwen3 float16
    optimum bert basic fused_bert
    optimum bert basic fused_bert dynamic
    optimum bert basic fused_bert float16
    optimum bert four_bits
    optimum gpt2 fused_gpt2
    optimum gpt2 dynamic
    optimum llama fused_gpt2
    optimum llama four_bits float16
    optimum t5 dynamic
    torchscript distilbert fused_bert
    torchscript gpt2 fused_gpt2
    optimum bart extended
    tf2onnx mobilenet_v2 qdq
    tf2onnx bidirectional_lstm dynamic
    tf2onnx transformer extended
"""


def models_of(exporter, name):
    folder = exported(exporter, name)
    if (folder / "failure.txt").exists():
        pytest.skip(f"the exporter fails: see {folder / 'failure.txt'}")
    return sorted(folder.glob("*.onnx"))


def reference_answers(model):
    """ONNX Runtime's outputs for each of the model's inputs, or None if it fails."""
    try:
        session = reference_session(str(model))
        return [session.run(None, feeds) for feeds in load_feeds(model)]
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        return None


def pairs_of_outputs(model, folder):
    """Ingot's and ONNX Runtime's, for one input after the other."""
    if (answers := reference_answers(model)) is None:
        pytest.skip("ONNX Runtime does not run it")
    assert len(answers) == 2
    flags = os.environ.get("INGOT_TEST_SWEEP_FLAGS", "").split()
    assert "warning" not in cli("compile", model, "-o", folder / "model.ingot", *flags).stderr
    session = ingot.load(folder / "model.ingot")
    for feeds, expected in zip(load_feeds(model), answers, strict=True):
        yield from zip(session.run(None, feeds), expected, strict=True)


def assert_same_answers(model, folder):
    for actual, expected in pairs_of_outputs(model, folder):
        assert_near(actual, expected, 1e-4)


@pytest.mark.parametrize(("exporter", "name"), [(e, n) for e in EXPORTERS for n in EXPORTERS[e]])
def test_exported(exporter, name, tmp_path):
    for model in models_of(exporter, name):
        assert_same_answers(model, tmp_path)


@pytest.mark.parametrize("case", [line.strip() for line in REWRITTEN.strip().splitlines()])
def test_rewritten(case, tmp_path):
    exporter, name, *tools = case.split()
    for original in models_of(exporter, name):
        model = apply_tools(original, tools, tmp_path)
        if not ROUNDING.keys() & tools:
            assert_same_answers(model, tmp_path)
            continue
        # A value that rounds the other way changes all that follow, so two engines may differ by
        # as much as two roundings of the original do.
        exact = [y for outputs in reference_answers(original) for y in outputs]
        for (actual, expected), y in zip(pairs_of_outputs(model, tmp_path), exact, strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            allowed = 2 * np.linalg.norm(expected - y) + 1e-4 * np.linalg.norm(y)
            assert np.linalg.norm(actual - expected) <= allowed


def test_few_are_skipped():
    def usable(exporter, name):
        folder = exported(exporter, name)
        failed = (folder / "failure.txt").exists()
        return not failed and all(reference_answers(model) for model in folder.glob("*.onnx"))

    assert sum(usable("torchscript", name) and usable("dynamo", name) for name in PYTORCH) >= 60
    for exporter in ("optimum", "tf2onnx"):
        assert sum(not usable(exporter, name) for name in EXPORTERS[exporter]) <= 2
