"""Exports Keras models through tf2onnx. See batch.py."""

import keras
import numpy as np
from keras import layers

from .batch import export_all, save_feeds

SHAPES = {"image": (None, None, 3), "tokens": (None,), "video": (None, 6, 6, 2)}
VOCABULARY = 20


def chain(x, *steps):
    for step in steps:
        x = step(x)
    return x


def mobilenet_v2(x):
    whole = keras.applications.MobileNetV2(
        alpha=0.35, include_top=False, weights=None, input_tensor=x
    )
    return layers.GlobalAveragePooling2D()(whole.get_layer("block_4_add").output)


def separable_unet(x):
    near = layers.SeparableConv2D(8, 3, padding="same", activation="swish")(x)
    far = chain(
        near,
        layers.MaxPooling2D(3, 2, "same"),
        layers.Conv2D(8, 3, padding="same", dilation_rate=2, activation="elu"),
        layers.GroupNormalization(2),
        layers.Conv2DTranspose(4, 3, 2, "same"),
    )
    smooth = chain(near, layers.AveragePooling2D(2), layers.UpSampling2D(interpolation="bilinear"))
    return layers.Conv2D(3, 1, activation="softmax")(layers.Concatenate()([smooth, far]))


def augmenter(x):
    return chain(
        x,
        layers.Resizing(14, 14),
        layers.Rescaling(0.5, -1),
        layers.CenterCrop(10, 10),
        layers.ZeroPadding2D(),
        layers.DepthwiseConv2D(3, depth_multiplier=2),
        layers.PReLU(shared_axes=[1, 2]),
        layers.Flatten(),
        layers.Dense(4),
    )


def bidirectional_lstm(x):
    both_ways = layers.Bidirectional(layers.LSTM(8, return_sequences=True))
    return chain(x, layers.Embedding(VOCABULARY, 8), both_ways, layers.SimpleRNN(4))


def masked_gru(x):
    return chain(x, layers.Embedding(VOCABULARY, 8, mask_zero=True), layers.GRU(8), layers.Dense(2))


def transformer(x):
    x = layers.Embedding(VOCABULARY, 16)(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    return chain(x, layers.Dense(16, "silu"), layers.GlobalMaxPooling1D())


def causal_convolutions(x):
    steps = [layers.Conv1D(8, 2, padding="causal", dilation_rate=2**i) for i in range(3)]
    return chain(
        x, layers.Embedding(VOCABULARY, 8), *steps, layers.TimeDistributed(layers.Dense(3))
    )


def conv_lstm(x):
    return layers.ConvLSTM2D(4, 3, padding="same", return_sequences=True)(x)


def make_input(kind, batch, size):
    rng = np.random.default_rng(size)
    shape = (batch, *(size if n is None else n for n in SHAPES[kind]))
    if kind != "tokens":
        return rng.standard_normal(shape, np.float32)
    tokens = rng.integers(1, VOCABULARY, shape, np.int32)
    tokens[0, -2:] = 0
    return tokens


def export(exporter, name, architecture, folder):
    keras.utils.set_random_seed(0)
    cases = zip((2, 3), architecture.sizes, strict=True)
    inputs = [make_input(architecture.kind, *case) for case in cases]
    x = keras.Input(SHAPES[architecture.kind], dtype=inputs[0].dtype.name, name="x")
    model = keras.Model(x, globals()[name](x))
    for weight in model.trainable_weights:
        weight.assign_add(np.random.default_rng(0).normal(0, 0.1, weight.shape))
    model(inputs[0])
    model.export(folder / "model.onnx", format="onnx", verbose=False)
    save_feeds(folder / "model.onnx", [{"x": x} for x in inputs])


if __name__ == "__main__":
    export_all(export)
