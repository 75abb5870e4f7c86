"""Network operators, on what the standard's node tests leave out."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import ingot
from support.node_cases import (
    Case,
    Fixed,
    each_way,
    integers,
    ints,
    normal,
    run,
    uniform,
    weights,
)


@each_way
def test_convolutions(check):
    x, w, bias = normal(2, 4, 9, 8), weights(6, 2, 3, 2), weights(6)
    cases = [
        Case("Conv", x, w, bias, group=2, strides=[stride, 2], auto_pad=mode)
        for stride, mode in product([1, 3], ["VALID", "SAME_UPPER", "SAME_LOWER"])
    ]
    cases += [
        Case("Conv", x, w, group=2, pads=[4, 0, 1, 3], dilations=[2, 3]),
        Case("Conv", normal(5, 6, 11), normal(3, 6, 4), strides=[2]),
        Case("Conv", normal(1, 2, 5, 6, 7), weights(3, 2, 2, 3, 1), pads=[1, 0, 2, 0, 1, 1]),
        Case("Conv", normal(0, 4, 9, 8), w, bias, group=2),
    ]
    check(cases, 11)


@each_way
def test_transposed_convolutions(check):
    cases = [
        Case(
            "ConvTranspose",
            normal(2, 4, 7),
            weights(4, 3, taps),
            weights(6),
            group=2,
            strides=[stride],
            dilations=[dilation],
            pads=pads,
            output_padding=[stride - 1],
        )
        for taps, stride, dilation, pads in product([1, 2, 5], [1, 2, 3], [1, 2], [[0, 0], [4, 1]])
    ]
    x, w = normal(1, 3, 5, 6), weights(3, 2, 4, 3)
    cases += [
        Case("ConvTranspose", x, w, strides=[2, 3], auto_pad=mode)
        for mode in ["VALID", "SAME_UPPER", "SAME_LOWER"]
    ]
    cases += [
        Case("ConvTranspose", x, w, strides=[2, 3], output_shape=[11, 16]),
        Case(
            "ConvTranspose", x, w, weights(2), strides=[3, 5], dilations=[2, 3], pads=[7, 6, 0, 1]
        ),
        Case(
            "ConvTranspose", x, weights(3, 9, 5, 3), strides=[3, 4], dilations=[1, 6], pads=[4] * 4
        ),
        Case("ConvTranspose", normal(1, 2, 3, 5, 2), normal(2, 3, 2, 3, 2), strides=[2, 1, 3]),
    ]
    check(cases, 11)


@each_way
def test_pools(check):
    x = normal(2, 3, 9, 10)
    windows = [
        {
            "kernel_shape": [3, 2],
            "strides": strides,
            "pads": pads,
            "ceil_mode": ceil,
            "dilations": dilations,
        }
        for strides, pads, ceil, dilations in product(
            [[2, 3], [4, 1]], [[0] * 4, [2, 0, 1, 1]], [0, 1], [[1, 1], [2, 1]]
        )
    ]
    cases = [
        Case("MaxPool", x, outputs=2, storage_order=i % 3 // 2, **w) for i, w in enumerate(windows)
    ]
    cases += [Case("AveragePool", x, count_include_pad=i, **w) for w in windows for i in (0, 1)]
    cases += [Case("LpPool", x, p=1 + i % 3, **w) for i, w in enumerate(windows)]
    cases += [Case(f"Global{kind}Pool", x) for kind in ("Average", "Max", "Lp")]
    cases += [
        Case("MaxPool", integers(-128, -120, 1, 2, 7, 7, dtype=np.int8), outputs=2, **windows[4])
    ]
    check(cases, 19)


def standardized(x, axes):
    wide = x.astype(np.float64)
    centred = wide - wide.mean(axes, keepdims=True)
    return (centred / np.sqrt(wide.var(axes, keepdims=True) + 1e-5)).astype(x.dtype)


@each_way
def test_norms_keep_their_precision_under_a_large_mean(check):
    x = normal(2, 4, 32) + 3000
    ones, zeros = Fixed(np.ones(4, np.float32)), Fixed(np.zeros(4, np.float32))
    grouped = standardized(x.reshape(2, 2, 64), 2).reshape(x.shape)
    mean = Fixed(np.full(4, 3000, np.float32))
    half = (normal(3, 64) * 300).astype(np.float16)  # whose squares overflow
    cases = [
        Case("LayerNormalization", x, np.ones(32, np.float32), expect=[standardized(x, 2)]),
        Case("InstanceNormalization", x, ones, zeros, expect=[standardized(x, 2)]),
        Case("GroupNormalization", x, ones, zeros, num_groups=2, expect=[grouped]),
        Case("MeanVarianceNormalization", x, axes=[0, 2], expect=[standardized(x, (0, 2))]),
        Case("BatchNormalization", x, ones, zeros, mean, ones, expect=[x - 3000]),
        Case("LayerNormalization", half, np.ones(64, np.float16), expect=[standardized(half, 1)]),
    ]
    check(cases, 21, tolerance=5e-4)


@each_way
@pytest.mark.parametrize("opset", [7, 11, 13])
def test_meanings_of_older_opsets(check, opset):
    x = normal(2, 5, 3, 6)
    cases = [
        Case(op, x, **axis)
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for axis in ({}, {"axis": 2})
    ]
    cases += [
        Case("BatchNormalization", x, weights(5), weights(5), weights(5), uniform(1, 2, 5)),
        Case(
            "Gemm",
            normal(5, 3),
            normal(6, 5),
            normal(3, 1),
            transA=1,
            transB=1,
            alpha=0.5,
            beta=2.0,
        ),
        Case("LRN", x, size=3, alpha=0.3, beta=0.6),
        Case("LRN", x, size=5, alpha=0.3),
        Case("LpNormalization", x, axis=1, p=1),
        Case("Dropout", x),
    ]
    if opset == 7:
        image = weights(5, 3, 6)
        cases.append(
            Case("BatchNormalization", x, image, image, image, uniform(1, 2, 5, 3, 6), spatial=0)
        )
    check(cases, opset)


@each_way
def test_recurrent_cells(check):
    def case(op, direction, peepholes=False, **attributes):
        n, gates = 2 if direction == "bidirectional" else 1, {"RNN": 6, "GRU": 18, "LSTM": 24}[op]
        inputs = [
            normal(7, 5, 3),
            weights(n, gates, 3),
            Fixed(normal(n, gates, 6) / 3),
            weights(n, 2 * gates),
            np.array([7, 1, 4, 7, 2], np.int32),
            normal(n, 5, 6),
        ]
        inputs += [uniform(-1, 1, n, 5, 6), weights(n, 18)] if peepholes else []
        outputs = 3 if op == "LSTM" else 2
        return Case(op, *inputs, outputs=outputs, hidden_size=6, direction=direction, **attributes)

    cases = [case(op, way) for op in ("RNN", "GRU", "LSTM") for way in ("reverse", "bidirectional")]
    cases += [
        case("GRU", "bidirectional", linear_before_reset=1),
        case("LSTM", "forward", peepholes=True, clip=1.5),
        case("LSTM", "forward", input_forget=1),
        case(
            "LSTM",
            "forward",
            activations=["HardSigmoid", "Softsign", "LeakyRelu"],
            activation_alpha=[0.3, 0.1],
            activation_beta=[0.4],
        ),
    ]
    check(cases, 14)


@each_way
def test_einsum(check):
    equations = {
        "bij,bjk->bki": [(2, 5, 6), (2, 6, 3)],
        "...qd,...kd": [(2, 1, 5, 6), (1, 3, 7, 6)],
        "iji->j": [(5, 3, 5)],
        "ii,i,ij": [(5, 5), (5,), (5, 2)],
        "ab,cd->dacb": [(2, 5), (3, 6)],
        "aB,Bc,cD": [(2, 5), (5, 6), (6, 3)],
        "abc,cb->": [(2, 5, 3), (3, 5)],
        "ij,ij->i": [(5, 1), (5, 6)],
        ",i->i": [(), (5,)],
        "ij,jk": [(2, 0), (0, 3)],
    }
    cases = []
    for (equation, shapes), dtype in product(equations.items(), [np.float32, np.int8]):
        inputs = [integers(-9, 9, *shape, dtype=dtype) for shape in shapes]
        expect = [np.asarray(np.einsum(equation, *inputs))]
        cases.append(Case("Einsum", *inputs, equation=equation, expect=expect))
    check(cases, 12)


@each_way
def test_attention_gives_zeros_for_masked_rows_but_keeps_nan(check):
    q, k, v = normal(1, 4, 5, 8), normal(1, 2, 6, 8), uniform(0, 1, 1, 2, 6, 8)
    q[0, 0, 3] = np.nan
    keep = integers(0, 3, 5, 6) > 0
    keep[1] = False
    bias = np.where(keep, normal(5, 6), -np.inf).astype(np.float32)
    cases = [
        Case("Attention", q, k, v, mask, is_causal=causal)
        for mask in (keep, bias)
        for causal in (0, 1)
    ]
    check(cases, 24, oracle=ReferenceEvaluator)


@each_way
def test_resize(check):
    x = normal(1, 2, 7, 10)
    mappings = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    ]
    methods = [
        {"nearest_mode": m} for m in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ]
    methods += [{"mode": "linear"}, {"mode": "cubic", "exclude_outside": 1}]
    targets = [
        [Fixed(np.array([1, 1, 2, 3], np.float32))],
        [Fixed(np.array([1, 1, 1.77, 0.63], np.float32))],
        [None, ints(1, 2, 1, 13)],
    ]
    cases = [
        Case("Resize", x, None, *target, coordinate_transformation_mode=mapping, **method)
        for mapping, method, target in product(mappings, methods, targets)
        if mapping != "half_pixel_symmetric" or "mode" in method  # the next test has the rest
        # From 7 pixels to 1 the place is exactly 3, which ONNX Runtime rounds down to 2.
        if (mapping, method, len(target)) != ("half_pixel", {"nearest_mode": "floor"}, 2)
    ]
    for mode in ("linear", "cubic"):
        cases.append(
            Case("Resize", x, None, None, np.array([3, 4]), axes=[2, 3], mode=mode, antialias=1)
        )
    cases.append(Case("Resize", x, None, np.array([1, 1, 1.5, 0.5], np.float32), mode="linear"))
    check(cases, 19)


@each_way
def test_symmetric_resizing_breaks_exact_ties_by_its_mode(check):
    """The standard's formula in fractions, since ONNX Runtime's rounding decides its ties."""
    half = Fraction(1, 2)
    modes = {
        "round_prefer_floor": lambda place: math.ceil(place - half),
        "round_prefer_ceil": lambda place: math.floor(place + half),
        "floor": math.floor,
        "ceil": math.ceil,
    }
    cases = []
    for size, wanted, mode in product((6, 7, 10), ("0.55", "0.6", "1.3", 1, 4, 14), modes):
        by_scale = isinstance(wanted, str)
        scale = Fraction(wanted) if by_scale else Fraction(wanted, size)
        count = math.floor(size * scale)
        offset = size * half * (1 - count / (size * scale))
        places = [modes[mode](offset + (i + half) / scale - half) for i in range(count)]
        x = np.arange(size, dtype=np.float32)
        cases.append(
            Case(
                "Resize",
                x,
                None,
                *([Fixed(np.float32([wanted]))] if by_scale else [None, ints(wanted)]),
                coordinate_transformation_mode="half_pixel_symmetric",
                nearest_mode=mode,
                expect=[x.take(places, mode="clip")],
            )
        )
    check(cases, 19)


@each_way
def test_older_resizing(check):
    x, modes = normal(1, 2, 7, 10), ["nearest", "linear"]
    check([Case("Upsample", x, mode=mode, scales=[1, 1, 2.0, 1.5]) for mode in modes], 7)
    scales = Fixed(np.array([1, 1, 0.6, 2.5], np.float32))
    check([Case("Resize", x, scales, mode=mode) for mode in modes], 10)


@each_way
def test_sampling(check):
    x, grid = normal(2, 3, 5, 7), uniform(-2.5, 2.5, 2, 6, 5, 2)
    cases = [
        Case("GridSample", x, grid, mode=mode, padding_mode=edge, align_corners=aligned)
        for mode, edge, aligned in product(
            ["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]
        )
    ]
    corners = np.sort(uniform(-4, 18, 9, 2, 2), 1).reshape(9, 4)
    images = integers(0, 2, 9)
    cases += [
        Case(
            "RoiAlign",
            x,
            corners,
            images,
            output_height=2,
            output_width=3,
            spatial_scale=0.5,
            mode=mode,
            sampling_ratio=ratio,
            coordinate_transformation_mode=mapping,
        )
        for mode, ratio, mapping in product(
            ["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"]
        )
    ]
    regions = np.column_stack([images, corners]).astype(np.float32)
    cases += [
        Case("MaxRoiPool", x, regions, pooled_shape=[2, 3], spatial_scale=0.5),
        Case(
            "Col2Im",
            normal(2, 12, 12),
            ints(5, 7),
            ints(2, 3),
            strides=[2, 1],
            dilations=[1, 2],
            pads=[1, 0, 0, 1],
        ),
    ]
    check(cases, 20)
    deformed = [
        normal(2, 4, 5, 7),
        weights(6, 2, 2, 3),
        normal(2, 24, 3, 6),
        weights(6),
        normal(2, 12, 3, 6),
    ]
    check(
        [Case("DeformConv", *deformed, group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 0, 1])],
        19,
        oracle=ReferenceEvaluator,
    )


@each_way
def test_quantized_products_are_exact(check):
    x, w = integers(0, 256, 2, 5, 300, dtype=np.uint8), integers(-128, 128, 300, 6, dtype=np.int8)
    x_zero, w_zero = integers(0, 256, 5, dtype=np.uint8), integers(-128, 128, 6, dtype=np.int8)
    exact = (x - x_zero[:, None].astype(np.int32)) @ (w - w_zero.astype(np.int32))
    image, taps = (
        integers(0, 256, 1, 4, 6, 7, dtype=np.uint8),
        integers(0, 256, 6, 2, 3, 3, dtype=np.uint8),
    )
    zero, scale = np.array(101, np.uint8), np.array(0.02, np.float32)
    window = {"group": 2, "pads": [1, 1, 0, 2]}
    cases = [
        Case("MatMulInteger", x, Fixed(w), x_zero, w_zero, expect=[exact]),
        Case("ConvInteger", image, Fixed(taps), zero, zero, **window),
        Case(
            "QLinearConv",
            image,
            scale,
            zero,
            Fixed(taps),
            uniform(0.01, 0.02, 6),
            np.full(6, 128, np.uint8),
            np.array(0.2, np.float32),
            zero,
            integers(-999, 999, 6, dtype=np.int32),
            **window,
        ),
        Case(
            "QuantizeLinear",
            np.array([-np.inf, -1e30, -0.05, 0.01, 0.03, 1e30], np.float32),
            scale,
            zero,
        ),
        Case(
            "QuantizeLinear",
            normal(3, 7),
            uniform(0.01, 0.1, 3, 3),
            integers(-9, 9, 3, 3, dtype=np.int8),
            block_size=3,
        ),
        Case("DynamicQuantizeLinear", np.zeros(5, np.float32), outputs=3),
    ]
    check(cases, 21)


@each_way
def test_block_formats(check):
    sizes = {
        "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22),
        "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110),
        "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292),
        "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66),
        "mxfp4": (32, 17), "nvfp4": (64, 36),
    }  # fmt: skip
    cases = [
        Case(
            "DequantizePacked",
            integers(0, 256, 40 * size, dtype=np.uint8),
            format=f"gguf:{name}",
            shape=[20, 2 * elements],
        )
        for name, (elements, size) in sizes.items()
    ]
    with np.errstate(all="ignore"):
        check(cases, 29, oracle=ReferenceEvaluator, tolerance=0)


IMAGE, TAPS = normal(1, 4, 5, 5), weights(2, 4, 3, 3)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Conv", IMAGE, weights(2, 3, 3, 3)), "4 channels but the weights expect 3"),
        (Case("Conv", IMAGE, TAPS, strides=[0, 1]), "'strides' holds 0"),
        (Case("Conv", IMAGE, TAPS, pads=[1, 1]), "'pads' has 2 values but needs 4"),
        (Case("Conv", IMAGE, TAPS, dilations=[2**62, 1]), "'dilations' holds"),
        (Case("Conv", IMAGE, TAPS, dilations=[3, 1]), "size 7 does not fit an axis of size 5"),
        (Case("Conv", IMAGE, TAPS, group=0), "'group' is 0"),
        (Case("Conv", IMAGE, TAPS, weights(3)), "bias"),
        (Case("Conv", IMAGE, TAPS, auto_pad="SAME"), "auto_pad"),
        (Case("MaxPool", IMAGE), "kernel_shape"),
        (Case("GroupNormalization", IMAGE, weights(4), weights(4), num_groups=3), "into 3 groups"),
        (Case("Einsum", IMAGE, equation="abc"), "does not fit an input of rank 4"),
        (Case("Einsum", IMAGE, equation="abcd->aa"), "repeats a letter"),
        (Case("Einsum", IMAGE, equation="abcd,a"), "one term for each"),
        (Case("Resize", IMAGE), "exactly one of the scales and the sizes"),
        (Case("Resize", IMAGE, None, np.array([1, 1, -1, 1], np.float32)), "not positive"),
        (
            Case("RNN", normal(2, 1, 3), weights(1, 2, 3), weights(1, 2, 2), activations=["Gelu"]),
            "'Gelu'",
        ),
        (Case("RoiAlign", IMAGE, normal(1, 4), np.array([1])), "index 1"),
        (Case("RoiAlign", IMAGE, normal(1, 4) * np.inf, np.array([0])), "not finite"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_bad_nodes_are_explained(case, message):
    with pytest.raises(ingot.Error, match=message):
        run(case, 21)


@each_way
def test_operators_that_the_standard_withdrew(check):
    x = normal(2, 3, 6, 7)
    cases = [
        Case("Affine", x, alpha=2.0, beta=-1.0),
        Case("Scale", x, scale=0.3),
        Case("ImageScaler", x, scale=0.5, bias=[1.0, 2.0, 3.0]),
        Case("ScaledTanh", x, alpha=2.0, beta=0.5),
        Case("ParametricSoftplus", x, alpha=2.0, beta=0.5),
        Case("ThresholdedRelu", x, alpha=0.5),
        Case("Crop", x, border=[1, 2, 3, 0]),
        Case("Crop", x, border=[1, 2, 0, 0], scale=[3, 5]),
        Case("DynamicSlice", x, np.array([1, -3]), np.array([9, -1]), ints(1, 3)),
    ]
    check(cases, 9)
    with pytest.raises(ingot.Error, match="does not fit an axis of length 6"):
        run(Case("Crop", x, border=[0, 2, 0, 0], scale=[5, 5]), 9)
