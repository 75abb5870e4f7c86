"""--image-input, against OpenCV and Pillow."""

import os
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image, ImageOps
from sklearn.datasets import load_sample_image

import ingot
import trained
from support import BACK_ENDS, ROOT, assert_close, cli, make_model, node, reference, session

MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
NORMALISED = "mean=123.675,116.28,103.53;std=58.395,57.12,57.375"
SIZES = [(1, 1), (2, 3), (24, 40), (48, 80), (37, 101), (203, 61), (75, 50), (270, 480)]
EVEN_SIZES = [(2, 2), (24, 40), (38, 102), (202, 62), (270, 480)]

every_back_end = pytest.mark.parametrize("back_end", BACK_ENDS)


def echo(shape=(1, 3, 24, 40), dtype=np.float32, name="x"):
    """A model that returns what it is given."""
    return make_model([node("Identity", [name], "y")], {name: (dtype, shape)}, "y")


def prepare(settings, model=None, back_end="built-in", **options):
    """A function from one frame to what the model sees, with its channels last."""
    compiled = session(model or echo(), back_end, image_input=f"x:{settings}", **options)
    return lambda frame: compiled.run(["y"], {"x": frame[None]})[0][0].transpose(1, 2, 0)


def noise(*shape):
    """Harder than a photograph: a misplaced or mistaken pixel changes the result by many levels."""
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def assert_within_a_level(actual, expected):
    expected = np.atleast_3d(np.asarray(expected, np.float64))
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1


def blob(frame, size=(40, 24), **settings):
    return cv2.dnn.blobFromImage(frame, size=size, **settings)[0].transpose(1, 2, 0)


@every_back_end
def test_stretching_matches_opencv(back_end):
    prepared = prepare("format=bgr", back_end=back_end)
    for size in SIZES:
        frame = noise(*size, 3)
        assert_within_a_level(prepared(frame), blob(frame, swapRB=True))


@every_back_end
def test_antialiasing_matches_pillow(back_end):
    prepared = prepare("format=rgb;antialias", back_end=back_end)
    for size in SIZES:
        frame = noise(*size, 3)
        expected = Image.fromarray(frame).resize((40, 24), Image.Resampling.BILINEAR)
        assert_within_a_level(prepared(frame), expected)


def random_sizes(count=150):
    return np.random.default_rng(0).integers(12, 160, (count, 2)).tolist()


def test_cropping_matches_opencv():
    prepared = prepare("format=rgb;resize=crop")
    for height, width in SIZES + random_sizes():
        # OpenCV's scale is a float32, whose error decides a size that is exactly halfway.
        if (2 * width * 24 / height) % 2 != 1 and (2 * height * 40 / width) % 2 != 1:
            frame = noise(height, width, 3)
            assert_within_a_level(prepared(frame), blob(frame, crop=True))


def test_cropping_by_the_short_side_matches_torchvision_on_pillow():
    prepared = prepare("format=rgb;resize=crop;short_side=45;antialias")
    for height, width in SIZES + random_sizes():
        frame = noise(height, width, 3)
        size = [45 * side // min(height, width) for side in (width, height)]
        left, top = round((size[0] - 40) / 2), round((size[1] - 24) / 2)
        resized = Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR)
        assert_within_a_level(prepared(frame), resized.crop((left, top, left + 40, top + 24)))


@every_back_end
def test_a_letterbox_matches_opencv_and_says_where_the_frame_is(back_end):
    compiled = session(echo(), back_end, image_input="x:format=rgb;resize=letterbox;fill=1,2,3")
    assert [port.name for port in compiled.get_outputs()] == ["y", "x.scale", "x.offset"]
    for height, width in [*SIZES, (1, 300), *random_sizes()]:
        frame = noise(height, width, 3)
        longest = max(height * 40, width * 24)
        size = np.array([max(round(side * 24 * 40 / longest), 1) for side in (width, height)])
        left, top = ((40, 24) - size) // 2
        expected = np.full((24, 40, 3), (1, 2, 3))
        expected[top : top + size[1], left : left + size[0]] = cv2.resize(frame, size.tolist())
        y, scale, offset = compiled.run(None, {"x": frame[None]})
        assert_within_a_level(y[0].transpose(1, 2, 0), expected)
        assert_close([scale, offset], [np.float32(size / (width, height)), np.float32([left, top])])


def test_an_antialiased_letterbox_matches_pillow():
    frame = noise(90, 60, 3)
    expected = ImageOps.pad(Image.fromarray(frame), (40, 24), Image.Resampling.BILINEAR, (114,) * 3)
    assert_within_a_level(prepare("format=rgb;resize=letterbox;antialias")(frame), expected)


@pytest.mark.parametrize("order", ["rgb", "bgr", "rgba", "bgra", "argb", "abgr"])
def test_every_order_of_bytes_reaches_every_model(order):
    rgba = noise(37, 101, 4)
    frame, rgb = rgba[..., ["rgba".index(c) for c in order]], rgba[..., :3].copy()
    assert_within_a_level(prepare(f"format={order}")(frame), blob(rgb))
    assert_within_a_level(prepare(f"format={order};to=bgr")(frame), blob(rgb, swapRB=True))
    grey = prepare(f"format={order}", echo((1, 1, 24, 40)))(frame)
    assert_within_a_level(grey, blob(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)))
    grey = prepare(f"format={order};antialias", echo((1, 1, 24, 40)))(frame)
    expected = Image.fromarray(rgb).convert("L").resize((40, 24), Image.Resampling.BILINEAR)
    assert_within_a_level(grey, expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_grey_frame_fills_every_channel(channels):
    frame = noise(37, 101)
    actual = prepare("format=grey", echo((1, channels, 24, 40)))(frame)
    assert_within_a_level(actual, blob(frame).repeat(channels, 2))


@pytest.mark.parametrize(
    ("order", "back_end"), [*(("nv12", each) for each in BACK_ENDS), ("nv21", "built-in")]
)
def test_yuv_matches_opencv(order, back_end):
    prepared = prepare(f"format={order}", back_end=back_end)
    for height, width in EVEN_SIZES:
        frame = noise(height * 3 // 2, width)
        rgb = cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{order.upper()}"))
        assert_within_a_level(prepared(frame), blob(rgb))


@pytest.mark.parametrize("back_end", ["built-in", "generated"])
def test_antialiased_yuv_of_full_range_matches_opencv_and_pillow(back_end):
    prepared = prepare("format=nv12;range=full;antialias", back_end=back_end)
    for height, width in EVEN_SIZES:
        frame = noise(height * 3 // 2, width)
        chroma = frame[height:].reshape(height // 2, -1, 2).repeat(2, 0).repeat(2, 1)
        # Pillow's own conversion rounds down, which alone costs up to a level.
        rgb = cv2.cvtColor(np.dstack([frame[:height], chroma[..., ::-1]]), cv2.COLOR_YCrCb2RGB)
        expected = Image.fromarray(rgb).resize((40, 24), Image.Resampling.BILINEAR)
        assert_within_a_level(prepared(frame), expected)


@pytest.mark.parametrize(
    ("yuv", "rgb"),
    [
        ((235, 128, 128), (255, 255, 255)),
        ((16, 128, 128), (0, 0, 0)),
        ((63, 102, 240), (255, 0, 0)),
        ((173, 42, 26), (0, 255, 0)),
        ((32, 240, 118), (0, 0, 255)),
        ((168, 44, 136), (191, 191, 0)),
        ((63, 193, 204), (191, 0, 191)),
    ],
)
def test_bt709_gives_the_colours_of_its_test_bars(yuv, rgb):
    frame = np.uint8([[yuv[0]] * 2, [yuv[0]] * 2, yuv[1:]])
    assert_within_a_level(prepare("format=nv12;matrix=bt709")(frame), np.full((24, 40, 3), rgb))


def test_mean_and_std_are_in_the_models_order():
    frame = noise(24, 40, 3)
    for order, pixels in {"rgb": frame[..., ::-1], "bgr": frame}.items():
        actual = prepare(f"format=bgr;to={order};{NORMALISED}")(frame)
        assert_close(actual, np.float32((pixels - MEAN) / STD))


@pytest.mark.parametrize(
    ("shape", "settings", "size"),
    [
        (("n", 3, "h", "w"), "", (101, 37)),
        ((1, 3, 24, "w"), "", (66, 24)),
        ((1, 3, "h", "w"), "width=50", (50, 18)),
        (("n", "num_channels", "h", "w"), "size=32", (32, 32)),
        (None, "layout=nchw;height=8;width=9", (9, 8)),
    ],
)
def test_open_sides_of_the_model_follow_the_settings_or_the_frame(shape, settings, size):
    frame = noise(37, 101, 3)
    actual = prepare(f"format=rgb;{settings}", echo(shape), "generated")(frame)
    assert_within_a_level(actual, blob(frame, size))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16, np.float64])
def test_a_batch_for_a_model_of_another_type_with_its_channels_last(dtype):
    frames = noise(2, 37, 101, 3)
    compiled = session(echo(("n", 24, 40, 3), dtype), False, image_input="x:format=rgb")
    (y,) = compiled.run(None, {"x": frames})
    assert y.dtype == dtype
    for actual, frame in zip(y, frames, strict=True):
        assert_within_a_level(actual, blob(frame))


def test_one_file_takes_photographs_of_any_size_into_a_network(tmp_path):
    weights = np.random.default_rng(0).normal(size=(8, 3, 3, 3)).astype(np.float32)
    nodes = [node("Conv", "x w", "y", strides=[2, 2])]
    model = make_model(nodes, {"x": (np.float32, ("n", 3, 64, 64))}, "y", {"w": weights})
    onnx.save(model, tmp_path / "m.onnx")
    flags = ["--image-input", f"x:format=bgr;{NORMALISED}", "--outputs", "x,y"]
    cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "m.ingot", "--require-codegen", *flags)
    compiled = ingot.load(tmp_path / "m.ingot", threads=2)
    (port,) = compiled.get_inputs()
    assert (port.type, port.shape) == ("tensor(uint8)", ["n", "x.height", "x.width", 3])
    photograph = np.asarray(load_sample_image("flower.jpg"))[..., ::-1]
    for frame in (photograph.copy(), photograph[:200, :50].copy()):
        x, y = compiled.run(None, {"x": frame[None]})
        levels = np.round(x[0].transpose(1, 2, 0) * STD + MEAN)
        assert_within_a_level(levels, blob(frame, (64, 64), swapRB=True))
        assert_close([y], reference(model, {"x": x}))


@pytest.mark.full
def test_the_example_names_a_palace_however_the_camera_was_held(tmp_path):
    upright, turned = tmp_path / "upright.png", tmp_path / "turned.png"
    photograph = Image.fromarray(load_sample_image("china.jpg"))
    photograph.save(upright)
    notes = Image.Exif()
    notes[ExifTags.Base.Orientation] = 6
    photograph.transpose(Image.Transpose.ROTATE_90).save(turned, exif=notes)
    folder = trained.optimum_export("microsoft/resnet-50", "image-classification")
    command = [sys.executable, ROOT / "examples/classify_photograph.py", folder, upright, turned]
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    lines = subprocess.check_output(command, env=env, text=True).splitlines()
    assert lines[1].endswith("palace")
    assert lines[1:4] == lines[5:]


def test_a_model_that_is_compiled_at_its_first_run_takes_frames():
    inputs = {"x": (np.float32, (1, 3, 24, 40)), "axes": (np.int64, (1,))}
    model = make_model([node("Squeeze", "x axes", "y")], inputs, "y")
    compiled, frame = session(model, False, image_input="x:format=rgb"), noise(37, 101, 3)
    assert compiled.get_inputs()[0].type == "tensor(uint8)"
    (y,) = compiled.run(None, {"x": frame[None], "axes": np.array([0])})
    assert_within_a_level(y.transpose(1, 2, 0), blob(frame))


def test_a_letterbox_returns_its_place_beside_a_state():
    inputs = dict.fromkeys(["x", "sum"], (np.float32, (1, 3, 24, 40)))
    model = make_model([node("Add", "x sum", "next"), node("Neg", "next", "y")], inputs, "next y")
    compiled = session(model, False, image_input="x:format=grey;resize=letterbox", state="sum=next")
    for runs in (1, 2):
        y, scale, offset = compiled.run(None, {"x": np.ones((1, 12, 12), np.uint8)})
        assert (y.max(), scale.tolist(), offset.tolist()) == (-runs, [2, 2], [8, 0])


@pytest.mark.parametrize(
    "typed",
    [
        "in:0:format=bgr;resize=crop;mean=1.5,2,3;std=4",
        " in:0 : Format = BGR ; RESIZE = Center Crop ; mean = [1.5, 2, 3] ; std = (4, 4, 4) ; \r\n",
        "in:0:std=4.0e0, mean=1.5 2 3, resize=centre_crop, format='bgr', antialias=False",
        "in:0:{'format': 'bgr', 'resize': 'crop', 'mean': (1.5, 2, 3), 'std': [4]}",
        "in:0:format=\u201cbgr\u201d\nresize=crop\nmean=1.5,\u00a02,\u00a03\nstd=4",
        {"in:0": "format=bgr;resize=crop;mean=1.5,2,3;std=4"},
        {"in:0": {"format": "bgr", "resize": "crop", "mean": np.array([1.5, 2, 3]), "std": 4}},
    ],
)
def test_settings_are_taken_as_people_type_them(typed):
    frame = noise(24, 60, 3)
    compiled = session(echo(name="in:0"), False, image_input=typed)
    (y,) = compiled.run(None, {"in:0": frame[None]})
    assert_close(y[0].transpose(1, 2, 0), np.float32((frame[:, 10:50, ::-1] - (1.5, 2, 3)) / 4))


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("format=bgr", "names no input"),
        ("z:format=bgr", "no input 'z'; it has 'x'"),
        ("x:std=255", "say how the bytes of 'x' lie"),
        ("x:format=yuyv", "format cannot be 'yuyv'; write one of rgb, bgr, rgba"),
        ("x:fromat=bgr", "'fromat' is no setting; did you mean 'format'"),
        ("x:format=bgr;=3", "'=3' is no setting"),
        ("x:format=bgr;antialias=", "antialias= needs a value"),
        ("x:format=bgr;format=rgb", "format is given twice"),
        ("x:format=rgb;mean=0.485,0.456,0.406", "scale 0 to 1.* mean=123.675,116.28,103.53"),
        ("x:format=rgb;mean=127.5;std=0.5", "scale 0 to 1.* std=127.5"),
        ("x:format=rgb;std=0.00392", "std divides.* std=255"),
        ("x:format=rgb;std=0", "std divides"),
        ("x:format=rgb;std=1/255", "'1/255' is none"),
        ("x:format=rgb;mean=nan", "'nan' is none"),
        ("x:format=rgb;mean=127,5", "2 numbers.* a point for decimals"),
        ("x:format=rgb;mean=123675", "scale 0 to 255"),
        ("x:format=rgb;size=640x480", "which is the height"),
        ("x:format=rgb;size=32", "the height 24 in the model"),
        ("x:format=rgb;fill=0", "fill goes with resize=letterbox"),
        ("x:format=rgb;resize=letterbox;fill=0.5", "whole levels"),
        ("x:format=rgb;resize=crop;short_side=30", "the width 40, so short_side must be at least"),
        ("x:format=rgb;to=grey", "has 3 channels"),
    ],
)
def test_bad_settings_are_refused(typed, message):
    with pytest.raises(ingot.Error, match=message):
        session(echo(), False, image_input=typed)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (echo((1, 64)), "", "not a tensor of 4 axes"),
        (echo((1, 4, 8, 8)), "", "no axis of 1 or 3 channels"),
        (echo((1, 3, 8, 3)), "", "more than one axis.* layout=nchw"),
        (echo((1, 3, "h", "w")), "resize=letterbox", "open height.* size=640"),
        (echo((1, 1, 8, 8)), "mean=2,3,4", "one number each"),
        (echo(dtype=np.uint8), "std=255", "leave out mean and std"),
        (echo(dtype=np.int8), "", "cannot hold the levels"),
    ],
)
def test_a_model_that_takes_no_such_image_is_refused(model, settings, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        session(model, False, image_input=f"x:format=rgb;{settings}")


@pytest.mark.parametrize(
    ("order", "shape", "message"),
    [
        ("bgr", (1, 8, 8, 4), r"\[1, 8, 8, 4\], but the model takes \[1, x.height, x.width, 3\]"),
        ("bgr", (1, 0, 8, 3), "the frame for 'x' is empty"),
        ("nv12", (1, 6, 5), "6 rows of 5 bytes, but NV12 and NV21 need an even height and width"),
        ("nv12", (1, 8, 4), "8 rows of 4 bytes, but NV12"),
        ("nv12", (1, 1, 1), "1 rows of 1 bytes, but NV12"),
    ],
)
def test_a_bad_frame_is_refused(order, shape, message):
    compiled = session(echo(), False, image_input=f"x:format={order};resize=letterbox;antialias")
    with pytest.raises(ingot.InputError, match=message):
        compiled.run(None, {"x": np.zeros(shape, np.uint8)})
