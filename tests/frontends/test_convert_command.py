"""`ingot convert`, and `--input-layout`."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import ingot
from support import assert_close, cli, make_model, node, reference, session

IMAGE = np.random.default_rng(0).standard_normal((2, 3, 5, 7)).astype(np.float32)


@pytest.mark.parametrize("shape", ["2x3x5x7", "2,3,5,7", "(2, 3, 5, 7)", "[2, 3, 5, 7]"])
def test_there_and_back_through_files(tmp_path, shape):
    np.save(tmp_path / "x.npy", np.asfortranarray(IMAGE))
    there = "convert x.npy -o y.npy --from nchw --to NC1HWC0 --c0 8 --dtype DT_BFLOAT16"
    cli(*there.split(), cwd=tmp_path)
    rounded = IMAGE.astype(ml_dtypes.bfloat16)
    blocked = np.load(tmp_path / "y.npy").view(ml_dtypes.bfloat16)
    assert blocked.shape == (2, 1, 5, 7, 8)
    assert_close(blocked[:, 0, ..., :3], rounded.transpose(0, 2, 3, 1), 0, 0)

    back = "convert y.npy -o z.npy --from NC1HWC0 --to NCHW --from-dtype bf16 --dtype fp32"
    cli(*back.split(), "--shape", shape, cwd=tmp_path)
    assert_close(np.load(tmp_path / "z.npy"), rounded.astype(np.float32), 0, 0)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--from NCHW --to NYUV", 1, "NYUV is known by name only"),
        ("--to NHWC", 1, "which axis is which"),
        ("--shape 2by3", 2, "such as 1x3x224x224"),
        ("--from NCHW --to NC1HWC0 --c0 0", 2, "--c0"),
    ],
)
def test_a_refusal_leaves_the_output_alone(tmp_path, flags, status, message):
    np.save(tmp_path / "x.npy", IMAGE)
    (tmp_path / "y.npy").write_text("earlier")
    result = cli("convert", "x.npy", "-o", "y.npy", *flags.split(), status=status, cwd=tmp_path)
    assert message in result.stderr
    assert (tmp_path / "y.npy").read_text() == "earlier"


def test_raw_elements_are_not_taken_for_integers(tmp_path):
    np.save(tmp_path / "x.npy", IMAGE.astype(ml_dtypes.bfloat16))
    result = cli("convert", "x.npy", "-o", "y.npy", "--dtype", "float32", status=2, cwd=tmp_path)
    assert "--from-dtype" in result.stderr


def convolution(shape=("batch", 3, 5, "width")):
    weights = np.random.default_rng(1).standard_normal((4, 3, 3, 3)).astype(np.float32)
    nodes = [node("Conv", "x w", "y"), node("Shape", "x", "sizes")]
    return make_model(nodes, {"x": (np.float32, shape)}, "y sizes", {"w": weights})


@pytest.mark.parametrize("codegen", [False, True])
@pytest.mark.parametrize(
    ("layout", "order"),
    [("NHWC", (0, 2, 3, 1)), ("format_hwcn", (2, 3, 1, 0)), ("NCHW:NHWC", (0, 3, 1, 2))],
)
def test_an_input_in_another_order(layout, order, codegen):
    model = convolution()
    compiled = session(model, codegen, input_layout={"x": layout})
    assert compiled.get_inputs()[0].shape == [("batch", 3, 5, "width")[axis] for axis in order]
    assert_close(compiled.run(None, {"x": IMAGE.transpose(order)}), reference(model, {"x": IMAGE}))


@pytest.mark.parametrize("declared", [("batch", 3, 5, "width"), None])
def test_shapes_are_given_in_the_new_order(tmp_path, declared):
    onnx.save(convolution(declared), tmp_path / "m.onnx")
    flags = "--input-layout x=NHWC --shape x=2x5x7x3 --no-codegen"
    cli("compile", "m.onnx", "-o", "m.ingot", *flags.split(), cwd=tmp_path)
    assert ingot.load(tmp_path / "m.ingot").get_inputs()[0].shape == [2, 5, 7, 3]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("NHWC", "names no input"),
        ("image=NHWC", "no input 'image'; it has 'x'"),
        ("w=NHWC", "has a value in the model"),
        ("x=NDHWC", "not a tensor of 5 axes"),
        ("x=NC1HWC0", "NC1HWC0 is not an order of axes"),
        ("x=NHWC:NCDHW", "do not have the same axes"),
        ("x=NCHW", "as in x=NCHW:NHWC"),
    ],
)
def test_bad_input_layouts(layout, message):
    with pytest.raises(ingot.Error, match=message):
        session(convolution(), False, input_layout=layout)
