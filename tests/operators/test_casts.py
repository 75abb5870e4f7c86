"""Casts, against NumPy, ml_dtypes, and tables of values built from each type's definition."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import ingot

SMALL_FLOATS = {
    "float8_e5m2": 8,
    "float8_e4m3fn": 8,
    "float8_e5m2fnuz": 8,
    "float8_e4m3fnuz": 8,
    "float8_e8m0fnu": 8,
    "float6_e3m2fn": 6,
    "float6_e2m3fn": 6,
    "float4_e2m1fn": 4,
}
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def encode(values, name):
    result = ingot.convert(np.asarray(values, np.float64), dtype=name)
    return result.view(f"u{result.itemsize}")


def decode(codes, name):
    return ingot.convert(codes, from_dtype=name, dtype="float64")


def assert_same_floats(got, expected):
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


def hifloat8_value(code):
    if code in (0x00, 0x80):
        return np.nan if code else 0.0
    sign, bits = (-1 if code & 0x80 else 1), f"{code & 0x7F:07b}"
    if code & 0x7F == 0x6F:
        return sign * np.inf
    for prefix, width in [("11", 4), ("10", 3), ("01", 2), ("001", 1), ("0001", 0)]:
        if bits.startswith(prefix):
            field, mantissa = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            exponent = int("1" + field[1:], 2) * (-1 if field[0] == "1" else 1) if field else 0
            return sign * 2.0**exponent * (1 + int(mantissa, 2) / 2 ** len(mantissa))
    return sign * 2.0 ** (int(bits, 2) - 23)


def values_of(name):
    if name == "hifloat8":
        return np.array([hifloat8_value(code) for code in range(256)])
    if name == "float4_e1m2":
        return np.concatenate([np.arange(8) / 4, -(np.arange(8) / 4)])
    codes = np.arange(2 ** SMALL_FLOATS.get(name, 16), dtype="u1" if name in SMALL_FLOATS else "u2")
    with np.errstate(invalid="ignore"):
        return codes.view(getattr(ml_dtypes, name, name)).astype(np.float64)


EVERY_SMALL_FLOAT = [*SMALL_FLOATS, "hifloat8", "float4_e1m2", "float16", "bfloat16"]


@pytest.mark.parametrize("name", EVERY_SMALL_FLOAT)
def test_every_code_decodes_and_comes_back(name):
    values = values_of(name)
    codes = np.arange(len(values), dtype="u2" if len(values) > 256 else "u1")
    assert_same_floats(decode(codes, name), values)
    numbers = ~np.isnan(values)
    np.testing.assert_array_equal(encode(values[numbers], name), codes[numbers])


@pytest.mark.parametrize("name", EVERY_SMALL_FLOAT)
def test_every_gap_rounds_once_to_nearest(name):
    """One step of a double from a tie tells a single rounding from one through float32."""
    values = values_of(name)
    codes = np.flatnonzero(np.isfinite(values) & ~np.signbit(values))
    codes = codes[np.argsort(values[codes])]
    below, above = codes[:-1], codes[1:]
    ties = (values[below] + values[above]) / 2
    ties_go_up = name in ("hifloat8", "float8_e8m0fnu")
    at_tie = above if ties_go_up else np.where(below % 2 == 0, below, above)
    np.testing.assert_array_equal(encode(np.nextafter(ties, 0), name), below)
    np.testing.assert_array_equal(encode(ties, name), at_tie)
    np.testing.assert_array_equal(encode(np.nextafter(ties, np.inf), name), above)


@pytest.mark.parametrize("name", [n for n in SMALL_FLOATS if n != "float8_e8m0fnu"])
def test_every_half_within_range_encodes_as_in_ml_dtypes(name):
    dtype = getattr(ml_dtypes, name)
    halves = values_of("float16")
    halves = halves[np.abs(halves) <= float(ml_dtypes.finfo(dtype).max)]
    np.testing.assert_array_equal(encode(halves, name), halves.astype(dtype).view("u1"))


@pytest.mark.parametrize(
    ("name", "huge", "minus_huge", "nan"),
    [
        ("float8_e5m2", 0x7C, 0xFC, 0x7F),
        ("float8_e4m3fn", 0x7E, 0xFE, 0x7F),
        ("float8_e4m3fnuz", 0x7F, 0xFF, 0x80),
        ("float6_e3m2", 0x1F, 0x3F, 0x1F),
        ("float6_e2m3", 0x1F, 0x3F, 0x1F),
        ("float4_e2m1", 0x7, 0xF, 0x7),
        ("float4_e1m2", 0x7, 0xF, 0x7),
        ("float8_e8m0", 0xFE, 0xFF, 0xFF),
        ("hifloat8", 0x6F, 0xEF, 0x80),
        ("float16", 0x7C00, 0xFC00, 0x7E00),
    ],
)
def test_values_out_of_range(name, huge, minus_huge, nan):
    codes = encode([1e300, np.inf, -1e300, -np.inf, np.nan, 0, 5e-324], name)
    assert codes.tolist() == [huge, huge, minus_huge, minus_huge, nan, 0, 0]


def test_subnormal_results_are_rounded_and_not_truncated():
    assert encode([0.9 * 2**-9, 1.9 * 2**-9], "float8_e4m3fn").tolist() == [1, 2]
    assert encode([0.4], "float4_e2m1").tolist() == [1]


def test_e4m3fn_reaches_its_top_octave():
    values = [248, 256, 288, 320, 352, 384, 416, 448]
    assert decode(encode(values, "float8_e4m3fn"), "float8_e4m3fn").tolist() == [256, *values[1:]]


def test_hifloat8_reference_values():
    known = {1: 2**-22, 8: 1, 9: 1.125, 0x10: 2, 0x18: 0.5, 0x20: 4, 0x40: 16, 0x60: 256}
    known |= {0x6E: 32768, 0x7E: 2**-15}
    assert encode(list(known.values()), "hifloat8").tolist() == list(known)
    assert encode([40959.9, 40960, -(2**-23), -(2**-24)], "hifloat8").tolist() == [110, 111, 129, 0]


def test_ordinary_types_cast_as_in_numpy():
    types = [*INTEGERS, "bool", "float16", "float32", "float64"]
    bits = (
        np.random.default_rng(0).integers(0, 2**64, 300, np.uint64)
        >> np.arange(300, dtype="u8") % 64
    )
    for source, target in itertools.product(types, types):
        x = (bits % 1000 / 8 if source.startswith("float") else bits).astype(source)
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(
                ingot.convert(x, dtype=target), x.astype(target), strict=True
            )


@pytest.mark.parametrize("name", INTEGERS)
def test_floats_saturate_into_integers(name):
    limits = np.iinfo(name)
    got = ingot.convert([np.inf, limits.max + 1.0, -1e30, np.nan, 2.9, -0.9], dtype=name)
    assert got.tolist() == [limits.max, limits.max, limits.min, 0, 2, 0]


def test_long_integers_round_once():
    """Through a double, each would land on a tie and then round down."""
    x = np.array([2**60 + 2**36 + 1, -(2**60 + 2**36 + 1)])
    assert ingot.convert(x, dtype="float32").tolist() == [2**60 + 2**37, -(2**60 + 2**37)]
    assert float(ingot.convert(np.uint64(2**63 + 2**55 + 1), dtype="bfloat16")) == 2**63 + 2**56


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_integers_narrower_than_a_byte(name):
    dtype = getattr(ml_dtypes, name)
    x = np.arange(-20, 20)
    np.testing.assert_array_equal(ingot.convert(x, dtype=dtype), x.astype(dtype), strict=True)
    np.testing.assert_array_equal(
        ingot.convert(x.astype(dtype), dtype=int), x.astype(dtype).astype(int)
    )
    fits = (x >= ml_dtypes.iinfo(dtype).min) & (x <= ml_dtypes.iinfo(dtype).max)
    np.testing.assert_array_equal(ingot.convert(x * 1.0, dtype=dtype).astype(int), x * fits)


def test_complex_numbers():
    x = np.array([1.5 - 2j, 3j])
    halves = ingot.convert(x, dtype="complex32")
    assert halves.view(np.float16).tolist() == [1.5, -2, 0, 3]
    assert ingot.convert(halves, from_dtype="complex32", dtype="complex64").tolist() == x.tolist()
    assert ingot.convert(x, dtype="float32").tolist() == [1.5, 0]
    assert ingot.convert([7], dtype="complex128").tolist() == [7 + 0j]


@pytest.mark.parametrize(
    ("name", "codes", "packed"),
    [
        ("float4_e2m1", [1, 2, 15], [0x21, 0x0F]),
        ("float6_e2m3", [1, 63, 0, 33, 2], [0xC1, 0x0F, 0x84, 0x02]),
        ("uint1", [1, 0, 0, 1, 0, 0, 0, 1, 1], [0x89, 0x01]),
        ("int2", [3, 0, 1, 2, 3], [0x93, 0x03]),
    ],
)
def test_packing_starts_at_the_lowest_bit_and_pads_no_row(name, codes, packed):
    column = np.array(codes, np.uint8)[:, None]
    assert ingot.convert(column, from_dtype=name, pack=True).tolist() == packed
    back = ingot.convert(np.uint8(packed), from_dtype=name, shape=column.shape, unpack=True)
    np.testing.assert_array_equal(back.view("u1"), column)


@pytest.mark.parametrize(
    "spelling", ["float8_e5m2", "DT_FLOAT8_E5M2", "dt_Float8_e5m2", "FLOAT8E5M2", "35", 35]
)
def test_a_type_by_any_of_its_names(spelling):
    assert ingot.convert([1.0], dtype=spelling).dtype == ml_dtypes.float8_e5m2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "float7"}, "unknown type 'float7'.*bfloat16"),
        ({"dtype": 5}, "unknown type '5'"),
        ({"dtype": "DT_HIFLOAT4"}, "hifloat4 does not convert"),
        ({"dtype": "string"}, "string does not convert"),
        ({"from_dtype": "bfloat16"}, "is uint8, but codes of bfloat16 are integers of 16 bits"),
        ({"unpack": True}, "needs the type and the shape"),
        ({"unpack": True, "from_dtype": "int4", "shape": [7]}, "3 bytes, but 7 packed int4 take 4"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        ingot.convert(np.zeros(3, np.uint8), **options)
