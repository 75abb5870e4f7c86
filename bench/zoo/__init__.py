"""The benchmark models: public architectures with seeded weights, so nothing is downloaded.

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
}


def float_original(model: str) -> str | None:
    """The model that NAME_dynamic or NAME_qdq is quantised from, by `bench.quantise`."""
    original, _, form = model.rpartition("_")
    return original if original and form in ("dynamic", "qdq") else None
