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
}
