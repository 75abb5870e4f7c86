"""The architectures of the sweep. This is only data, so that every environment can read it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Architecture:
    """`kind` names its maker, and `options` are that maker's. `sizes` are the two sizes of image,
    text or sound that it runs on. If they are equal, only the batch is left open."""

    kind: str
    options: dict = field(default_factory=dict)
    sizes: tuple[int, int] = (64, 96)


def timm(fixed=None, **options):
    if fixed:
        return Architecture("timm", options | {"img_size": fixed}, (fixed, fixed))
    return Architecture("timm", options)


def text(**options):
    return Architecture("text", options, (9, 21))


def sound(**options):
    layers = {"conv_dim": (8, 8), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    places = {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    return Architecture("sound", layers | places | options, (200, 330))


def vision(sizes=(32, 48), **options):
    return Architecture("vision", options, sizes)


NARROW = {"channels": (8, 16, 16, 32)}
VIT = {"embed_dim": 32, "depth": 1, "num_heads": 2}
TWO_STAGES = {"embed_dim": 16, "depths": (2, 1), "num_heads": (1, 2), "window_size": 4}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}

# A name is that of a function or a class in timm.models.
TIMM = {
    "resnetblur18": timm(**NARROW),
    "seresnext26t_32x4d": timm(cardinality=2, base_width=32, **NARROW),
    "ecaresnet26t": timm(**NARROW),
    "resnest14d": timm(**NARROW),
    "res2net50_26w_4s": timm(**NARROW),
    "skresnet18": timm(channels=(16, 16, 32, 32)),
    "test_nfnet": timm(),
    "test_byobnet": timm(),
    "test_efficientnet_evos": timm(),
    "test_efficientnet_gn": timm(),
    "test_mambaout": timm(),
    "tf_mobilenetv3_small_075": timm(),
    "convnext_atto": timm(dims=(8, 16, 16, 32), depths=(1, 1, 1, 1)),
    "convnextv2_atto": timm(dims=(8, 16, 16, 32), depths=(1, 1, 1, 1)),
    "inception_next_atto": timm(dims=(16, 16, 32, 32), depths=(1, 1, 1, 1)),
    "regnety_002": timm(),
    "dla46_c": timm(),
    "MetaFormer": timm(dims=(8, 16), depths=(1, 1)),
    "FocalNet": timm(embed_dim=8, depths=(1, 1)),
    "edgenext_xx_small": timm(depths=(1, 2, 1, 1), global_block_counts=(0, 1, 0, 0)),
    "efficientvit_b0": timm(depths=(1, 1, 1, 1, 1), head_widths=(32, 32)),
    "pvt_v2_b0": timm(embed_dims=(8, 16, 20, 32), depths=(1, 1, 1, 1)),
    "xcit_nano_12_p16_224": timm(cls_attn_layers=1, **VIT),
    "vit_tiny_patch16_224": timm(32, **VIT),
    "eva02_tiny_patch14_224": timm(28, **VIT),
    "beit_base_patch16_224": timm(32, **VIT),
    "cait_xxs24_224": timm(32, depth_token_only=1, **VIT),
    "swin_tiny_patch4_window7_224": timm(32, **TWO_STAGES),
    "swinv2_tiny_window8_256": timm(32, **TWO_STAGES),
    "pit_ti_224": timm(48, base_dims=(8, 8), depth=(1, 1), heads=(1, 2)),
    "MlpMixer": timm(32, embed_dim=32, num_blocks=1),
    "gmlp_ti16_224": timm(32),
    "sequencer2d_s": timm(
        28, layers=(1,), patch_sizes=(7,), embed_dims=(16,), hidden_sizes=(8,), mlp_ratios=(2,)
    ),
    "VOLO": timm(32, layers=(1, 1, 1, 1), embed_dims=(12, 24, 24, 24), num_heads=(2,) * 4),
}

TORCHVISION = {
    "squeezenet": Architecture("torchvision"),
    "shufflenet": Architecture("torchvision"),
    "mobilenet_v2": Architecture("torchvision"),
    "densenet": Architecture("torchvision"),
    "r2plus1d": Architecture("video", sizes=(16, 24)),
    "fcn": Architecture("torchvision"),
    "deeplab": Architecture("torchvision"),
    "lraspp": Architecture("torchvision"),
    "faster_rcnn": Architecture("detector"),
    "mask_rcnn": Architecture("detector"),
    "keypoint_rcnn": Architecture("detector"),
    "retinanet": Architecture("detector"),
    "fcos": Architecture("detector"),
    "ssd": Architecture("detector"),
}

TRANSFORMERS = {
    "bert": text(),
    "roberta": text(),
    "distilbert": text(hidden_dim=64),
    "albert": text(embedding_size=16),
    "deberta-v2": text(relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]),
    "mpnet": text(),
    "modernbert": text(num_hidden_layers=2, local_attention=8, cls_token_id=1, sep_token_id=2),
    "convbert": text(embedding_size=32),
    "roformer": text(embedding_size=32),
    "mobilebert": text(embedding_size=16, intra_bottleneck_size=16, num_feedforward_networks=2),
    "squeezebert": text(embedding_size=32),
    "esm": text(position_embedding_type="rotary"),
    "gpt2": text(),
    "gpt_neo": text(attention_types=[[["local"], 1]], window_size=8),
    "gpt_bigcode": text(),
    "olmo2": text(),
    "gpt_neox": text(),
    "gptj": text(rotary_dim=4),
    "opt": text(ffn_dim=64, word_embed_proj_dim=16),
    "bloom": text(),
    "falcon": text(),
    "llama": text(**GROUPED),
    "mistral": text(sliding_window=8, **GROUPED),
    "qwen3": text(**GROUPED),
    "gemma2": text(num_hidden_layers=2, sliding_window=8, **GROUPED),
    "phi": text(),
    "mixtral": text(num_local_experts=3, experts_implementation="batched_mm", **GROUPED),
    "wav2vec2": sound(),
    "wavlm": sound(),
    "dinov2": vision(image_size=32, patch_size=8),
    "yolos": vision(image_size=(32, 32), patch_size=8, num_detection_tokens=4),
    "clip_vision_model": vision((32, 32), image_size=32, patch_size=8),
    "segformer": vision(
        (64, 96),
        depths=(1, 1, 1, 1),
        hidden_sizes=(8, 16, 16, 32),
        num_attention_heads=(1, 2, 2, 4),
    ),
}

PYTORCH = TIMM | TORCHVISION | TRANSFORMERS

SEQ2SEQ = {"d_model": 32, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "decoder_layers": 1}
SEQ2SEQ |= {"encoder_layers": 1, "encoder_attention_heads": 4, "decoder_attention_heads": 4}
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}

# The kind is Optimum's task.
OPTIMUM = {
    "t5": Architecture("text2text-generation", T5),
    "mt5": Architecture("text2text-generation", T5),
    "bart": Architecture("text2text-generation", SEQ2SEQ),
    "marian": Architecture("text2text-generation", SEQ2SEQ | {"decoder_vocab_size": 99}),
    "m2m_100": Architecture("text2text-generation", SEQ2SEQ),
    "whisper": Architecture(
        "automatic-speech-recognition", SEQ2SEQ | {"max_source_positions": 1500}
    ),
    "bert": Architecture("feature-extraction"),
    "gpt2": Architecture("text-generation"),
    "llama": Architecture("text-generation", GROUPED),
}

KERAS = {
    "mobilenet_v2": Architecture("image"),
    "separable_unet": Architecture("image", sizes=(16, 24)),
    "augmenter": Architecture("image", sizes=(16, 24)),
    "bidirectional_lstm": Architecture("tokens", sizes=(5, 12)),
    "masked_gru": Architecture("tokens", sizes=(5, 12)),
    "transformer": Architecture("tokens", sizes=(5, 12)),
    "causal_convolutions": Architecture("tokens", sizes=(8, 13)),
    "conv_lstm": Architecture("video", sizes=(3, 5)),
}

EXPORTERS = {"torchscript": PYTORCH, "dynamo": PYTORCH, "optimum": OPTIMUM, "tf2onnx": KERAS}
