from typing import Any

import numpy as np

from bench.operators.inputs import Input, f16, f32, f64, fed, i32, i64, u8
from bench.operators.probe import Probe, graph, single

FEATURES, PHOTO = f32(1, 64, 56, 56), f32(1, 3, 360, 640)
# Inputs, and a window's size and stride.
WINDOWS = [
    (FEATURES, 2, 2),
    (FEATURES, 3, 2),
    (FEATURES.open(0, 2, 3), 3, 1),
    (f32(1, 256, 20, 20), 5, 1),
    (f32(1, 1, 480, 640), 9, 1),
    (PHOTO, 8, 8),
    (f32(4, 64, 1000), 4, 4),
    (f32(1, 8, 24, 24, 24), 2, 2),
    (f32(1, 192, 35, 35), 3, 1),
    (f32(1, 288, 35, 35), 3, 2),
    (f32(1, 768, 17, 17), 3, 2),
    (f32(1, 512, 14, 14), 2, 2),
    (f32(8, 512, 7, 7), 3, 1),
    (f32(4, 2048, 7, 7), 7, 7),
]
PYTORCH_NEAREST: dict[str, Any] = {
    "nearest_mode": "floor",
    "coordinate_transformation_mode": "asymmetric",
}


def pool(operator: str, x: Input, size: int, stride: int, results: int = 1) -> Probe:
    axes = len(x.shape) - 2
    window: dict[str, Any] = {"kernel_shape": [size] * axes, "strides": [stride] * axes}
    pads = [size // 2 * (size != stride)] * 2 * axes
    return single(operator, x, results=results, pads=pads, **window)


def resize(x: Input, sizes: list[int], **attrs: Any) -> Probe:
    probe = single("Resize", x, None, None, sizes, **attrs)
    return probe.within(0.01) if x.dtype == np.uint8 else probe


def warp(*sizes: int) -> Input:
    """Each point lies near its own place."""
    axes = np.meshgrid(*(np.linspace(-1, 1, n) for n in sizes), indexing="ij")
    return f32(1, *sizes, len(sizes)).drawn(
        lambda random, shape: np.stack(axes[::-1], -1) + random.normal(0, 0.02, shape)
    )


def regions(count: int, size: float, batch_column: bool = False) -> Input:
    def draw(random: np.random.Generator, _: tuple[int, ...]) -> np.ndarray:
        corners = np.sort(random.uniform(0, size, (count, 2, 2)), 1).reshape(count, 4)
        return np.pad(corners, [(0, 0), (int(batch_column), 0)])

    return f32(count, 4 + batch_column).drawn(draw)


PROBES = [
    *(pool(op, *window) for op in ("MaxPool", "AveragePool") for window in WINDOWS),
    *(pool("MaxPool", kind(1, 64, 56, 56), 3, 2) for kind in (f16, f64, u8)),
    pool("MaxPool", FEATURES, 2, 2, results=2),
    pool("MaxPool", u8(1, 64, 56, 56).open(2, 3), 3, 1),
    pool("LpPool", FEATURES, 3, 2),
    single("MaxPool", FEATURES, kernel_shape=[3, 3], dilations=[2, 2], ceil_mode=1),
    single("AveragePool", f32(1, 1, 100_000), kernel_shape=[101]),
    single("AveragePool", f32(1, 512, 32, 32), kernel_shape=[16, 16], strides=[16, 16]),
    single("ms.NhwcMaxPool", u8(1, 112, 112, 64), kernel_shape=[3, 3], strides=[2, 2]),
    *(
        single(op, x)
        for op in ("GlobalAveragePool", "GlobalMaxPool")
        for x in (PHOTO, f32(4, 2048, 7, 7), f32(4, 2048, 7, 7).open(0, 2, 3))
    ),
    single("GlobalLpPool", FEATURES),
    graph(
        "pool and unpool",
        """p, at = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)
        y = MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(p, at)""",
        x=FEATURES,
    ),
    *(
        resize(x, sizes, mode=mode)
        for mode in ("nearest", "linear", "cubic")
        for x, sizes in [
            (FEATURES, [1, 64, 112, 112]),
            (PHOTO, [1, 3, 224, 224]),
            (PHOTO.open(2, 3), [1, 3, 512, 768]),
        ]
    ),
    *(
        resize(x, sizes, mode=mode)
        for mode in ("nearest", "linear")
        for x, sizes in [
            (u8(1, 720, 1280, 3), [1, 360, 480, 3]),
            (u8(1, 3, 240, 320), [1, 3, 480, 640]),
            (f32(1, 40, 40, 64), [1, 80, 80, 64]),
            (f32(1, 4, 20, 20, 20), [1, 4, 40, 40, 40]),
        ]
    ),
    resize(FEATURES.open(2, 3), [1, 64, 112, 112], **PYTORCH_NEAREST),
    resize(f32(1, 3, 256, 256).open(2, 3), [1, 3, 512, 512], **PYTORCH_NEAREST),
    resize(f32(1, 256, 20, 20).open(2, 3), [1, 256, 40, 40], **PYTORCH_NEAREST),
    resize(u8(1, 1080, 1920, 3).open(1, 2), [1, 224, 224, 3], mode="linear"),
    resize(f32(1, 56, 56, 64).open(1, 2), [1, 112, 112, 64], **PYTORCH_NEAREST),
    single("Resize", FEATURES, None, None, fed(1, 64, 112, 112), **PYTORCH_NEAREST),
    resize(f32(1, 3, 1080, 1920).open(2, 3), [1, 3, 224, 224], mode="linear"),
    *(
        single("Resize", x, None, [1.0, 1.0, 2.0, 2.0], **PYTORCH_NEAREST)
        for x in (FEATURES, FEATURES.open(0, 2, 3), u8(1, 128, 40, 40), f16(1, 64, 56, 56))
    ),
    single("Resize", f32(1, 80, 200).open(2), None, [1.0, 1.0, 16.0], **PYTORCH_NEAREST),
    resize(f32(1, 21, 32, 32), [1, 21, 256, 256], mode="linear"),
    resize(f32(1, 512, 1, 1), [1, 512, 32, 32], mode="linear"),
    resize(PHOTO, [1, 3, 224, 224], mode="cubic", antialias=1),
    resize(u8(1, 3, 720, 1280).open(2, 3), [1, 3, 224, 224], mode="linear", antialias=1),
    resize(u8(1, 720, 1280, 3), [1, 224, 224, 3], mode="linear", antialias=1),
    single("Upsample", FEATURES, [1.0, 1.0, 2.0, 2.0], opset=9, mode="linear"),
    *(
        single("GridSample", f32(1, 32, 64, 64), warp(64, 64), mode=mode)
        for mode in ("nearest", "linear", "cubic")
    ),
    single("GridSample", f32(1, 3, 256, 256), warp(256, 256), padding_mode="border"),
    single("GridSample", f32(8, 32, 40, 40), f32(8, 300, 4, 2).within(-1, 1)),
    single("GridSample", f32(1, 4, 24, 24, 24), warp(24, 24, 24)),
    single("ms.GridSample", f32(1, 16, 64, 64), warp(64, 64), padding_mode="reflection"),
    single("AffineGrid", f32(2, 2, 3), [2, 3, 256, 256]),
    *(
        single("RoiAlign", FEATURES, regions(50, 55), i64(50).within(0, 1), **attrs)
        for attrs in [
            {"output_height": 7, "output_width": 7, "sampling_ratio": 2},
            {"output_height": 7, "output_width": 7},
        ]
    ),
    single("MaxRoiPool", FEATURES, regions(50, 55, True), pooled_shape=[7, 7]),
    single(
        "ms.CropAndResize", FEATURES, regions(20, 1), i32(20).within(0, 1), np.full(2, 14, np.int32)
    ),
    single("Col2Im", f32(1, 32 * 9, 32 * 32), [32, 32], [3, 3], pads=[1] * 4),
    single("Col2Im", f32(1, 3 * 256, 196), [224, 224], [16, 16], strides=[16, 16]),
    single("Col2Im", f32(1, 1024, 200), [1, 51_968], [1, 1024], strides=[1, 256]),
    single("DeformConv", f32(1, 32, 32, 32), f32(32, 32, 3, 3).weights(288), f32(1, 18, 30, 30)),
]
