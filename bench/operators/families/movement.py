import numpy as np

from bench.operators.inputs import boolean, f16, f32, f64, fed, i64, u8
from bench.operators.probe import graph, single

IMAGE = f32(1, 64, 56, 56)
TRANSPOSES = [
    ((512, 512), [1, 0]),
    ((1, 3, 300, 300), [0, 2, 3, 1]),
    ((1, 300, 300, 3), [0, 3, 1, 2]),
    ((1, 84, 8400), [0, 2, 1]),
    ((2, 197, 12, 64), [0, 2, 1, 3]),
    ((200, 500, 2), [1, 0, 2]),
    ((20_000, 3, 3), [0, 2, 1]),
]
BORDER = [0, 0, 2, 2, 0, 0, 2, 2]
END = np.iinfo(np.int64).max

PROBES = [
    *(single("Transpose", t(*s), perm=p) for s, p in TRANSPOSES for t in (f32, u8)),
    *(single("Transpose", f32(*s).open(), perm=p) for s, p in TRANSPOSES),
    *(single("Transpose", kind(512, 512), perm=[1, 0]) for kind in (f16, f64)),
    single("Transpose", i64(100_000, 2), perm=[1, 0]),
    single("Transpose", f32(*[4] * 8), perm=[7, 0, 6, 1, 5, 2, 4, 3]),
    single("Identity", IMAGE),
    single("Flatten", IMAGE),
    single("Reshape", IMAGE.open(), [1, -1]),
    *(single(op, IMAGE, [0]) for op in ("Squeeze", "Unsqueeze")),
    single("ms.ExpandDims", IMAGE, np.int32(0)),
    *(single("Concat", IMAGE, IMAGE, axis=axis) for axis in (1, 3)),
    *(single("Concat", *[kind(50_000, 1)] * 4, axis=1) for kind in (f32, u8, i64)),
    single("Concat", f32(8400, 4).open(), f32(8400, 80).open(), axis=1),
    single("Concat", *[f32(64, 16)] * 200, axis=1),
    *(single("Concat", t(1, 8, 1024, 64).open(2), t(1, 8, 1, 64), axis=2) for t in (f32, f16)),
    single("Concat", u8(720, 1280), u8(720, 1280), axis=0),
    single("Split", f32(128, 2304), results=3, num_outputs=3, axis=1),
    single("Split", f32(50_000, 4), results=4, num_outputs=4, axis=1),
    single("Split", f32(100, 2000), results=100, num_outputs=100),
    *(single("Slice", t(4, 300, 300), [9, 9], [-9, -9], [1, 2]) for t in (f32, u8)),
    single("Slice", f32(1, 3, 640, 640), [0, 1], [END, END], [2, 3], [2, 2]),
    *(single("Slice", t(512, 1000), [-1], [-END], [1], [-1]) for t in (f32, i64)),
    single("Slice", u8(480, 640, 3), [-1], [-END], [2], [-1]),
    single("Slice", f32(25_200, 85).open(0), [0], [4], [1]),
    single("Slice", f32(512, 1000), fed(5), fed(900), [1]),
    single("Slice", f32(512, 1000), fed(5), fed(900), [1], fed(1)),
    single("DynamicSlice", IMAGE, [8], [56], [1], opset=9),
    single("Crop", IMAGE, opset=9, border=[2, 2, 2, 2]),
    single("CenterCropPad", u8(480, 640, 3), [512, 512], axes=[0, 1]),
    *(
        single("Pad", x, BORDER, mode=mode)
        for mode in ("constant", "reflect", "edge", "wrap")
        for x in (IMAGE, IMAGE.open(2, 3))
    ),
    *(
        single("Pad", u8(480, 640, 3), [8, 8, 0, 8, 8, 0], mode=mode)
        for mode in ("constant", "reflect")
    ),
    single("Pad", f32(70_000, 3), [0, 0, 0, 1]),
    single("Pad", f32(1, 480_000).open(), [0, 200, 0, 200], mode="reflect"),
    single("ms.Pad", IMAGE, BORDER),
    single("Expand", f32(1, 768), [256, 768]),
    single("Expand", f32(70_000, 1), [70_000, 3]),
    single("Expand", f16(1, 2, 1, 512, 64).open(3), [1, 2, 4, 1, 1]),
    single("Expand", boolean(4, 1, 1, 512).open(), [1, 1, 512, 1]),
    *(single("Tile", f32(128, 100), times) for times in ([16, 1], [1, 16])),
    single("Tile", u8(480, 640, 1), [1, 1, 3]),
    single("Tile", f32(1000, 2).open(), [4, 32]),
    *(single("DepthToSpace", IMAGE, blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    single("DepthToSpace", f32(1, 27, 90, 160).open(2, 3), blocksize=3, mode="CRD"),
    single("DepthToSpace", u8(1, 48, 90, 160), blocksize=4, mode="CRD"),
    single("SpaceToDepth", f32(1, 3, 320, 320), blocksize=2),
    *(single("Trilu", kind(4, 256, 256)) for kind in (f32, i64, boolean)),
    single("ms.Trilu", f32(512, 512), upper=0),
    single("EyeLike", f32(512, 512)),
    single("ReverseSequence", f32(100, 16, 128), i64(16).within(1, 100)),
    single("ms.UnfoldTensor", f32(4, 16_000), size=400, step=160),
    graph("zeros like", "s = Shape(x) y = ConstantOfShape(s)", x=f32(512, 1000).open()),
    *(single(op, 0.0, f32().within(2e5, 2e5), 1.0) for op in ("Range", "ms.Range")),
    single("Range", np.int64(0), i64().within(200_000, 200_001), np.int64(1)),
    single("Transpose", f32(1, 5, 50_000), perm=[0, 2, 1]),
    single("Transpose", f32(1, 3, 85, 80, 80), perm=[0, 1, 3, 4, 2]),
    single("Tile", f32(64, 64, 8), fed(2, 2, 4)),
    single("Expand", f32(2000, 1), fed(2000, 128)),
    *(single("Pad", IMAGE, fed(*BORDER), mode=mode) for mode in ("constant", "reflect")),
    single("Pad", u8(480, 640, 3), fed(8, 8, 0, 8, 8, 0), mode="reflect"),
    single("Slice", f32(17, 6, 2000).open(), [0], [-1], [0]),
    single("Concat", f32(8, 3, 4000).open(), f32(8, 1, 4000).open(), axis=1),
    single("Transpose", f32(25_000, 8)),
    single("Transpose", f64(40_000, 5)),
    single("Transpose", u8(480, 640, 3), perm=[1, 0, 2]),
    single("Transpose", f32(400, 500, 1).open(), perm=[1, 0, 2]),
    single("Transpose", f32(1, 3000, 128).open(0, 1), perm=[1, 2, 0]),
]
