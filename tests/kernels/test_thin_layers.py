"""Layers that hand single vectors to their epilogue: fixed products, depthwise and first ones."""

import numpy as np
import pytest

from support import make_model, node, reference_session, steps
from support.kernels import check_build, every_build

# Rows that end within a tile, columns that end within a vector, odd depths, weights that do and do
# not stay in L1, and an image too large for L2.
POINTWISE = [(7, 7, 33, 130), (5, 13, 16, 16), (9, 11, 1, 24), (70, 61, 41, 120), ("h", "w", 7, 70)]
# Rows with and without a part of a tile, in one block and several, or open; depths in one chunk and
# several, with and without a rest; panels of each width, and more than one block holds.
CHUNKED = [
    (9, 12, 208, 96),
    (7, 14, 1024, 48),
    (17, 29, 193, 70),
    (10, 10, 531, 421),
    ("h", "w", 530, 144),
]
# The image's channels, the outputs, the taps and the stride.
FIRST = [(3, 16, 3, 2), (1, 40, 5, 1), (4, 7, 7, 2), (3, 24, 2, 1)]
SIZES = [(1, 7, 9), (2, 8, 7), (1, 23, 61), (0, 9, 9)]


class Layers:
    def __init__(self):
        self.random = np.random.default_rng(5)
        self.nodes, self.shapes, self.weights, self.outputs = [], {}, {}, []

    def add(self, op, *inputs, **attributes):
        self.nodes.append(node(op, list(inputs), [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def image(self, *shape):
        self.shapes[name := f"x{len(self.shapes)}"] = shape
        return name

    def conv(self, x, shape, **attributes):
        names = [f"w{len(self.weights)}", f"b{len(self.weights)}"]
        for name, size in zip(names, (shape, shape[:1]), strict=True):
            self.weights[name] = self.random.standard_normal(size, "f") / 4
        return self.add("Conv", x, *names, **attributes)

    def give(self, x):
        """Channels last, so that the epilogue stores whole vectors."""
        self.outputs.append(self.add("Transpose", x, perm=[0, 2, 3, 1]))

    def check(self, build, sizes):
        inputs = {name: (np.float32, shape) for name, shape in self.shapes.items()}
        model = make_model(self.nodes, inputs, self.outputs, self.weights)
        feeds = [
            {
                name: self.random.standard_normal([known.get(d, d) for d in shape], "f")
                for name, shape in self.shapes.items()
            }
            for known in (dict(zip("nhw", size, strict=True)) for size in sizes)
        ]
        oracle = reference_session(model)
        check_build(model, build, [(feed, oracle.run(None, feed)) for feed in feeds], atol=1e-4)


@every_build
@pytest.mark.parametrize("layers", [POINTWISE, CHUNKED], ids=["thin", "chunked"])
def test_pointwise_layers_whose_result_replaces_the_residual(build, layers):
    net = Layers()
    for height, width, depth, columns in layers:
        x = net.image(1, depth, height, width)
        residual = net.add("Relu", net.conv(x, (columns, depth, 1, 1)))
        pooled = net.add("GlobalMaxPool", residual)  # a second reader makes it a tensor in memory
        joined = net.add("Add", net.conv(x, (columns, depth, 1, 1)), residual)
        net.give(pooled)
        net.give(net.add("MaxPool", joined, kernel_shape=[1, 2], pads=[0, 0, 0, 1]))
    net.check(build, [(1, 1, 1), (1, 2, 3), (1, 3, 3), (1, 5, 19), (1, 8, 12), (1, 31, 17)])


@every_build
def test_first_layers_and_the_depthwise_ones_after_them(build):
    net = Layers()
    for channels, outputs, taps, stride in FIRST:
        x = net.image("n", channels, "h", "w")
        window = {"strides": [stride] * 2, "pads": [taps // 2, 1, 0, taps // 2]}
        y = net.add("HardSwish", net.conv(x, (outputs, channels, taps, taps), **window))
        z = net.conv(y, (outputs, 1, 3, 3), group=outputs, pads=[1] * 4)
        net.give(net.add("Add", z, y) if stride == 1 else net.add("Relu", z))
    net.check(build, SIZES)


@every_build
def test_a_small_image_whose_channels_are_shared_among_threads(build):
    """The last block of 1025 channels has one, so its vector reaches into the block before."""
    net = Layers()
    for channels in (130, 1025):
        x = net.add("Transpose", net.image(1, 7, 7, channels), perm=[0, 3, 1, 2])
        window = {"group": channels, "pads": [3] * 4}
        net.give(net.add("Relu", net.conv(x, (channels, 1, 7, 7), **window)))
        net.give(net.add("Add", net.conv(x, (channels, 1, 7, 7), **window), x))
    net.check(build, [(1, 7, 7)])


def test_a_first_layer_reads_the_image_where_it_is():
    net = Layers()
    net.give(net.conv(net.image(1, 3, 99, 99), (16, 3, 3, 3)))
    model = make_model(net.nodes, {"x0": (np.float32, (1, 3, 99, 99))}, net.outputs, net.weights)
    assert [step["label"] for step in steps(model)] == ["conv 3x3 + add"]
