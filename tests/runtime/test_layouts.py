"""Layout conversions, against the same layouts written as pad, reshape and transpose."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

import ingot

IMAGES = ["NCHW", "NHWC", "HWCN", "CHWN"]
VOLUMES = ["NCDHW", "NDHWC", "DHWCN", "DHWNC"]


def numbered(*shape):
    """No element is 0, so none can pass for padding."""
    return np.arange(1, math.prod(shape) + 1, dtype=np.int32).reshape(shape)


def reorder(x, source, target):
    return x.transpose([source.index(letter) for letter in target])


def split(x, axis, block):
    """Pads an axis and makes two of it: the blocks, and the elements of one."""
    pads = [(0, -size % block if i == axis else 0) for i, size in enumerate(x.shape)]
    return np.pad(x, pads).reshape(*x.shape[:axis], -1, block, *x.shape[axis + 1 :])


def nc1hwc0(nchw, c0):
    return np.moveaxis(split(nchw, 1, c0), 2, -1)


def ndc1hwc0(ncdhw, c0):
    return nc1hwc0(ncdhw, c0).swapaxes(1, 2)


def fractal_z_3d(ncdhw, c0):
    y = reorder(split(split(ncdhw, 1, c0), 0, 16), "NnCcDHW", "DCHWNnc")
    return y.reshape(-1, *y.shape[-3:])


def fractal_z(nchw, c0):
    return fractal_z_3d(nchw[:, :, None], c0)


def fractal_z_c04(nchw, c0):
    rows = nc1hwc0(nchw, 4).reshape(len(nchw), -1)
    return fractal_z(rows[:, :, None, None], c0)


def c1hwncoc0(nchw, c0):
    return reorder(nc1hwc0(nchw, c0), "NCHWc", "CHWNc")[..., None] * np.eye(c0, dtype=nchw.dtype)


def fractal_nz(x, c0):
    return np.moveaxis(split(split(x, x.ndim - 1, c0), x.ndim - 2, 16), -2, -4)


def fractal_zz(x, c0):
    return split(split(x, x.ndim - 1, c0), x.ndim - 2, c0).swapaxes(-2, -3)


def assert_both_ways(x, plain, blocked, expected, **options):
    np.testing.assert_array_equal(
        ingot.convert(x, plain, blocked, **options), expected, strict=True
    )
    np.testing.assert_array_equal(
        ingot.convert(expected, blocked, plain, shape=x.shape), x, strict=True
    )


@pytest.mark.parametrize("formats", [IMAGES, VOLUMES])
def test_plain_formats_permute(formats):
    x = numbered(*[2, 3, 19, 17, 4][: len(formats[0])])
    for source, target in itertools.product(formats, formats):
        np.testing.assert_array_equal(ingot.convert(x, source, target), reorder(x, source, target))


@pytest.mark.parametrize("c0", [4, 16, 32])
@pytest.mark.parametrize(
    ("blocked", "plains", "reference"),
    [
        ("NC1HWC0", IMAGES, nc1hwc0),
        ("FRACTAL_Z", IMAGES, fractal_z),
        ("C1HWNCoC0", IMAGES, c1hwncoc0),
        ("NDC1HWC0", VOLUMES, ndc1hwc0),
        ("FRACTAL_Z_3D", VOLUMES, fractal_z_3d),
        ("FRACTAL_Z_3D_TRANSPOSE", VOLUMES, lambda x, c0: fractal_z_3d(x.swapaxes(0, 1), c0)),
    ],
)
def test_blocked_channels(blocked, plains, reference, c0):
    x = numbered(*[19, 35, 2, 3, 4][: len(plains[0])])
    for plain in plains:
        assert_both_ways(reorder(x, plains[0], plain), plain, blocked, reference(x, c0), c0=c0)


@pytest.mark.parametrize("c0", [2, 8, 16, 32])
@pytest.mark.parametrize(
    ("plain", "shape"), [("ND", (37, 41)), ("ND", (2, 1, 3, 5, 300)), ("NHWC", (2, 3, 17, 9))]
)
def test_matrices(plain, shape, c0):
    x = numbered(*shape)
    assert_both_ways(x, plain, "FRACTAL_NZ", fractal_nz(x, c0), c0=c0)
    assert_both_ways(x, plain, f"FRACTAL_NZ_C0_{c0}", fractal_nz(x, c0))
    assert_both_ways(x, plain, "FRACTAL_ZZ", fractal_zz(x, c0), c0=c0)


def test_a_vector_is_one_row():
    assert_both_ways(numbered(40), "ND", "FRACTAL_NZ", fractal_nz(numbered(1, 40), 16))


def test_fractal_z_of_a_matrix():
    x = numbered(35, 19)
    assert_both_ways(x, "ND", "FRACTAL_Z", fractal_z(x.T[:, :, None, None], 16))


@pytest.mark.parametrize(("dtype", "c0"), [(np.float16, 16), (np.int8, 32), (np.bool_, 32)])
def test_four_channel_formats(dtype, c0):
    x = numbered(19, 3, 5, 7).astype(dtype)
    assert_both_ways(reorder(x, "NCHW", "HWCN"), "HWCN", "FRACTAL_Z_C04", fractal_z_c04(x, c0))
    assert_both_ways(x, "NCHW", "NC1HWC0_C04", nc1hwc0(x, 4))


@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "c0", "shared"),
    [(32, 1, 1, 16, 16), (5, 8, 4, 16, 4), (3, 16, 16, 16, 1), (7, 3, 5, 32, 7), (6, 8, 16, 32, 4)],
)
def test_grouped_fractal_z_is_block_diagonal(groups, inputs, outputs, c0, shared):
    x = numbered(groups * outputs, inputs, 2, 3)
    tiles = np.zeros((math.ceil(groups / shared), shared, outputs, shared, inputs, 2, 3), x.dtype)
    for group, weights in enumerate(np.split(x, groups)):
        tiles[group // shared, group % shared, :, group % shared] = weights
    expected = np.concatenate([fractal_z(t.reshape(shared * outputs, -1, 2, 3), c0) for t in tiles])
    assert_both_ways(reorder(x, "NCHW", "HWCN"), "HWCN", f"FRACTAL_Z:{groups}", expected, c0=c0)


@pytest.mark.parametrize(
    ("dtype", "c0"),
    [
        ("float32", 16),
        ("float8_e5m2", 16),
        ("uint8", 32),
        ("int4", 64),
        ("uint2", 128),
        ("uint1", 256),
    ],
)
def test_c0_follows_the_stored_type(dtype, c0):
    assert ingot.convert(np.ones((1, 3, 2, 2)), "NCHW", "NC1HWC0", dtype=dtype).shape[-1] == c0


def test_format_words_and_spellings():
    x = numbered(64, 2, 1, 1)
    expected = ingot.convert(x, "NCHW", "FRACTAL_Z:32", c0=16)
    for spelling in ["format_fractal_z:32", "0x05002004", 0x05002004, 0x2004, 0xF5002004]:
        np.testing.assert_array_equal(ingot.convert(x, 0, spelling), expected)
    assert ingot.convert(x, "nchw", 0x04000003).shape[-1] == 8
    assert ingot.convert(x, "nchw", 0x04000000 | 51).shape[-1] == 32  # the name comes first


def test_packed_blocks_come_back():
    x = (numbered(20, 70) % 7).astype(ml_dtypes.int4)
    packed = ingot.convert(x, to_format="FRACTAL_NZ", pack=True)
    assert packed.shape == (2 * 2 * 16 * 64 // 2,)
    back = ingot.convert(packed, "FRACTAL_NZ", from_dtype="int4", shape=x.shape, unpack=True)
    np.testing.assert_array_equal(back, x, strict=True)


def test_empty_and_awkward_arrays():
    assert ingot.convert(np.zeros((0, 3, 2, 2)), "NCHW", "FRACTAL_Z:2").shape == (4, 0, 16, 16)
    assert ingot.convert(np.zeros((2, 0, 2, 2)), "NCHW", "NC1HWC0").shape == (2, 0, 2, 2, 16)
    x = numbered(2, 3, 4, 10)[..., ::-2].astype(">i4", order="F")
    np.testing.assert_array_equal(ingot.convert(x, "NCHW", "NHWC"), reorder(x, "NCHW", "NHWC"))


NAMES_ONLY = """5:NC1C0HWPAD 6:NHWC1C0 7:FSR_NCHW 8:FRACTAL_DECONV 9:C1HWNC0
    10:FRACTAL_DECONV_TRANSPOSE 11:FRACTAL_DECONV_SP_STRIDE_TRANS 15:DECONV_SP_STRIDE8_TRANS
    17:NC1KHKWHWC0 18:BN_WEIGHT 19:FILTER_HWCK 20:LOOKUP_LOOKUPS 21:LOOKUP_KEYS 22:LOOKUP_VALUE
    23:LOOKUP_OUTPUT 24:HASHTABLE_LOOKUP_HITS 26:MD 34:CN 35:NC 38:FRACTAL_ZN_LSTM 39:FRACTAL_Z_G
    40:RESERVED 41:ALL 42:NULL 43:ND_RNN_BIAS 44:FRACTAL_ZN_RNN 45:NYUV 46:NYUV_A 47:NCL
    48:FRACTAL_Z_WINO 49:C1HWC0"""


def test_a_format_that_is_only_a_name_is_refused_by_name():
    for number, name in (entry.split(":") for entry in NAMES_ONLY.split()):
        for spelling in (number, name, f"FORMAT_{name}"):
            with pytest.raises(ingot.ArgumentError, match=f"{name} is known by name only"):
                ingot.convert(numbered(1, 1, 1, 1), "NCHW", spelling)


@pytest.mark.parametrize(
    ("source", "target", "options", "message"),
    [
        ("NCHW", "NCWH", {}, "unknown format 'NCWH'.*NC1HWC0"),
        ("NCHW", 55, {}, "unknown format '55'"),
        ("NCHW", "FRACTAL_Z:x", {}, "group count"),
        ("NCHW", "FRACTAL_Z:4", {}, "6 output channels .* 4 groups"),
        ("NCHW", "FRACTAL_Z_C04:2", {}, "only FRACTAL_Z takes a group count"),
        ("NCHW", "FRACTAL_Z_C04", {}, "at most 4 channels, not 5"),
        ("NCHW", "NC1HWC0", {"c0": 12}, "power of two"),
        ("NCHW", "NC1HWC0_C04", {"c0": 16}, "has C0 = 4, not 16"),
        ("NCHW", "NHWC", {"c0": 16}, "neither format is blocked"),
        ("NCHW", "NDHWC", {}, "do not have the same axes"),
        ("NCDHW", "NDHWC", {}, r"has 5 axes, but the shape is \[6, 5, 4, 16\]"),
        (None, "NHWC", {}, "which axis"),
        ("NHWC", None, {}, "which axis"),
        ("NCHW", "NHWC", {"shape": (6, 4, 16, 5)}, "needs no shape"),
        ("FRACTAL_Z", "NCHW", {}, "give the shape"),
        ("FRACTAL_Z", "NCHW", {"shape": (1, 1, 1, 1)}, r"as FRACTAL_Z has \[1, 1, 16, 16\]"),
        ("FRACTAL_Z", "NCHW", {"shape": (1, -1, 1, 1)}, "negative"),
        ("FRACTAL_Z", "NCHW", {"shape": (2**31,) * 4}, "too large"),
        ("FRACTAL_Z", "FRACTAL_NZ", {}, "both blocked"),
    ],
)
def test_refusals(source, target, options, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        ingot.convert(numbered(6, 5, 4, 16), source, target, **options)
