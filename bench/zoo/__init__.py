"""The benchmark models: public architectures with seeded weights, and published models.

Only this package's submodules need PyTorch.
"""

SUITES = {
    "main": (
        "shape_chain",
        "policy",
        "stream_lstm",
        "deepfm",
        "pointwise",
        "mobilenetv3",
        "resnet50",
        "vit_small",
        "minilm",
        "whisper_encoder",
    ),
    "general": (
        "keyword_gru",
        "detect_post",
        "dilated_stack",
        "unet",
        "efficientnet_b0",
        "regnety_004",
        "convnext_pico",
        "swin_tiny",
        "gpt2_mini",
        "wav2vec2_mini",
    ),
    "quantised": ("minilm_dynamic", "resnet50_qdq", "mobilenetv3_qdq"),
    "trained": (
        "minilm_trained",
        "whisper_trained",
        "resnet50_trained",
        "dinov2_small",
        "ocr_det",
        "ocr_cls",
        "ocr_rec",
        "piper",
        "minilm_q8",
        "minilm_q4",
    ),
}
# Those for which `bench.samples` has inputs to calibrate on.
SAMPLED = ("minilm_trained", "resnet50_trained", "dinov2_small")


def float_original(model: str) -> str | None:
    """The model that this one is quantised from: by `bench.quantise`, if it is NAME_dynamic or
    NAME_qdq."""
    if model in ("minilm_q8", "minilm_q4"):
        return "minilm_trained"
    original, _, form = model.rpartition("_")
    return original if original and form in ("dynamic", "qdq") else None
