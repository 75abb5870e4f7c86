"""ONNX Runtime's tools. Each reads a model, and writes another with the same inputs and outputs."""

import shutil
from functools import partial

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from .batch import load_feeds

# With 7-bit weights, ONNX Runtime's products cannot saturate on a CPU without VNNI.
WEIGHTS = {"reduce_range": True, "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.feeds = iter(load_feeds(model))

    def get_next(self):
        return next(self.feeds, None)


def dynamic(source, target):
    quantization.quantize_dynamic(source, target, weight_type=QuantType.QUInt8, **WEIGHTS)


def dynamic_by_channel(source, target):
    quantization.quantize_dynamic(source, target, per_channel=True, **WEIGHTS)


def static(source, target, form, activations):
    options = {"quant_format": form, "activation_type": activations, "per_channel": True}
    quantization.quantize_static(source, target, Samples(source), **options, **WEIGHTS)


def four_bits(source, target):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    options = {"block_size": 16, "op_types_to_quantize": ("MatMul", "Gather")}
    quantizer = MatMulNBitsQuantizer(onnx.load(source), **options)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def bnb4(source, target):
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 16)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def float16(source, target):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def fused(source, target, model_type):
    from onnxruntime.transformers.optimizer import optimize_model

    # Other levels import PyTorch, and do what the tools "basic" and "extended" do.
    optimize_model(str(source), model_type, 4, 32, opt_level=0).save_model_to_file(str(target))


def saved(source, target, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    whole = onnx.load(source).SerializeToString()  # or the result names the source's external data
    onnxruntime.InferenceSession(whole, options, disabled_optimizers=["NchwcTransformer"])


# Those that round what the model computes, so that engines may round it differently.
ROUNDING = {
    "dynamic": dynamic,
    "dynamic_by_channel": dynamic_by_channel,
    "qdq": partial(static, form=QuantFormat.QDQ, activations=QuantType.QInt8),
    "qdq16": partial(static, form=QuantFormat.QDQ, activations=QuantType.QUInt16),
    "qoperator": partial(static, form=QuantFormat.QOperator, activations=QuantType.QUInt8),
    "float16": float16,
}
TOOLS = ROUNDING | {
    "four_bits": four_bits,
    "bnb4": bnb4,
    "basic": partial(saved, level="ORT_ENABLE_BASIC"),
    "extended": partial(saved, level="ORT_ENABLE_EXTENDED"),
    "all": partial(saved, level="ORT_ENABLE_ALL"),
    **{f"fused_{kind}": partial(fused, model_type=kind) for kind in ("bert", "gpt2", "vit")},
}


def apply_tools(source, tools, folder):
    """Applies each in turn, and returns the last model."""
    for tool in tools:
        target = folder / f"{tool}.onnx"
        TOOLS[tool](source, target)
        for feeds in source.parent.glob(f"{source.stem}.?.npz"):
            shutil.copy(feeds, target.with_suffix("".join(feeds.suffixes)))
        source = target
    return source
