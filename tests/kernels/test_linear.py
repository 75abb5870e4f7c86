"""Matmul and convolution against NumPy, on shapes chosen to reach every path and edge.

Many cases share one model, so that they share one run of the C compiler. Images enter with their
channels last, so the kernels read the caller's own buffers, which lie against unreadable pages.
"""

import itertools
import platform
import re
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from onnx import helper, numpy_helper

import ingot
from support import assert_close, make_model, node, session, steps
from support.fences import fenced


class Model:
    """Independent cases, each with one output. Sizes given as strings are symbolic."""

    def __init__(self, cases, dtype=np.float32):
        self.cases, self.dtype = cases, np.dtype(dtype)
        self.random = np.random.default_rng(0)
        self.nodes, self.inputs, self.constants = [], {}, {}
        self.operands = [case.build(self, f"y{i}") for i, case in enumerate(cases)]

    def values(self, shape):
        if self.dtype.kind == "f":
            return self.random.standard_normal(shape).astype(self.dtype)
        limits = np.iinfo(self.dtype)
        return self.random.integers(limits.min, limits.max, shape, self.dtype)

    def operand(self, shape, constant=False):
        name = f"x{len(self.inputs) + len(self.constants)}"
        if constant:
            self.constants[name] = self.values(shape)
        else:
            self.inputs[name] = shape
        return name

    def node(self, op, inputs, output=None, **attributes):
        output = output or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def onnx(self):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        graph = helper.make_graph(
            self.nodes,
            "linear",
            [helper.make_tensor_value_info(n, kind, shape) for n, shape in self.inputs.items()],
            [helper.make_tensor_value_info(f"y{i}", kind, None) for i in range(len(self.cases))],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])

    def check(self, sessions, **sizes):
        """Each session is right, and all give the same bits."""
        feeds = {n: self.values([sizes.get(d, d) for d in s]) for n, s in self.inputs.items()}
        runs = [
            session.run(None, {name: fenced(x, at_end=i % 2 == 0) for name, x in feeds.items()})
            for i, session in enumerate(sessions)
        ]
        exact = np.float64 if self.dtype.kind == "f" else self.dtype
        known = {name: x.astype(exact) for name, x in (feeds | self.constants).items()}
        for case, names, got, *others in zip(self.cases, self.operands, *runs, strict=True):
            want = case.expected(*(known[name] for name in names))
            where = f"{case} with {sizes}"
            assert got.shape == want.shape, where
            if self.dtype.kind == "f":
                error = 50 * np.finfo(self.dtype).eps * np.abs(want).max(initial=1)
                np.testing.assert_allclose(got, want, rtol=0, atol=error, err_msg=where)
            else:
                np.testing.assert_array_equal(got, want, err_msg=where)
            assert all(other.tobytes() == got.tobytes() for other in others), where


@dataclass
class MatMul:
    a: tuple
    b: tuple
    constant: bool = True
    transposed: bool = False  # `b` is the shape before its last two axes are swapped

    def build(self, model, output):
        a, b = model.operand(self.a), model.operand(self.b, self.constant)
        n = len(self.b)
        swap = [*range(n - 2), n - 1, n - 2]
        right = model.node("Transpose", [b], perm=swap) if self.transposed else b
        model.node("MatMul", [a, right], output)
        return a, b

    def expected(self, a, b):
        return a @ (b.swapaxes(-1, -2) if self.transposed else b)


@dataclass
class Conv:
    image: tuple  # channels last
    outputs: int
    taps: tuple
    strides: tuple = ()
    dilations: tuple = ()
    pads: tuple = ()
    groups: int = 1
    constant: bool = True

    def __post_init__(self):
        self.rank = len(self.taps)
        self.strides = self.strides or (1,) * self.rank
        self.dilations = self.dilations or (1,) * self.rank
        self.pads = (
            self.pads
            or tuple(t // 2 * d for t, d in zip(self.taps, self.dilations, strict=True)) * 2
        )

    def build(self, model, output):
        x = model.operand(self.image)
        w = model.operand((self.outputs, self.image[-1] // self.groups, *self.taps), self.constant)
        image = model.node("Transpose", [x], perm=[0, self.rank + 1, *range(1, self.rank + 1)])
        y = model.node(
            "Conv",
            [image, w],
            strides=self.strides,
            dilations=self.dilations,
            pads=self.pads,
            group=self.groups,
        )
        model.node("Transpose", [y], output, perm=[0, *range(2, self.rank + 2), 1])
        return x, w

    def expected(self, x, w):
        x = np.pad(
            x,
            [
                (0, 0),
                *zip(self.pads[: self.rank], self.pads[self.rank :], strict=True),
                (0, 0),
            ],
        )
        x = x.reshape(*x.shape[:-1], self.groups, w.shape[1])
        w = w.reshape(self.groups, -1, *w.shape[1:])
        y = 0
        for tap in np.ndindex(*self.taps):
            axes = zip(tap, self.taps, x.shape[1:-2], self.strides, self.dilations, strict=True)
            window = [slice(t * d, size - (n - 1 - t) * d, s) for t, n, size, s, d in axes]
            y = y + np.einsum(
                "...gc,gmc->...gm",
                x[(slice(None), *window)],
                w[(..., *tap)],
                optimize=True,
            )
        return y.reshape(*y.shape[:-2], self.outputs)


MATMULS = [
    *(MatMul(("n", 37), (37, columns)) for columns in (1, 3, 12, 40, 83, 130)),
    MatMul(("n", 1100), (1100, 450)),  # several chunks and blocks
    MatMul(("n", 2), (2, 1100)),
    MatMul((2, "n", 19), (19, 33)),
    MatMul((2, 3, "n", 19), (2, 1, 19, 20)),
    MatMul((3, "n", 40), (3, 40, 2)),
    MatMul(("n", "k"), ("k", "m"), constant=False),
    MatMul(("n", "k"), ("m", "k"), constant=False, transposed=True),
    MatMul((2, 1, "n", 70), (3, 21, 70), constant=False, transposed=True),
    MatMul((3, "n", 530), (3, 530, 64), constant=False),
    MatMul(("n", "k"), ("k",), constant=False),
]
MATMUL_SIZES = [
    (1, 70, 67),
    (2, 5, 1),
    (5, 33, 16),
    (23, 600, 3),
    (251, 47, 401),
    (7, 0, 9),
    (0, 4, 4),
    (3, 4, 0),
]

CONVS = [
    Conv(("n", "h", "w", 3), 20, (7, 7), strides=(2, 2)),  # joined taps
    Conv(("n", "h", "w", 5), 7, (2, 4), pads=(3, 5, 1, 6)),
    Conv(("n", "h", "w", 70), 35, (3, 3), strides=(2, 1)),
    Conv(("n", "h", "w", 33), 70, (1, 1)),
    Conv(("n", "h", "w", 33), 18, (1, 1), strides=(2, 2)),
    Conv(("n", "h", "w", 21), 2, (3, 3)),  # narrow
    Conv(("n", "h", "w", 36), 54, (3, 2), dilations=(2, 3), groups=3),
    Conv(("n", "h", "w", 40), 2, (3, 3), groups=2),
    Conv(("n", "h", "w", 17), 19, (3, 3), constant=False),
    Conv(("n", "w", 530), 9, (2,), dilations=(3,)),
    Conv(("n", 4, "h", "w", 6), 10, (3, 2, 3), strides=(1, 2, 1)),
    # Depthwise, and small groups.
    Conv(("n", "h", "w", 37), 37, (3, 3), groups=37),
    Conv(("n", "h", "w", 260), 260, (5, 5), strides=(2, 2), pads=(2, 3, 4, 1), groups=260),
    Conv(("n", "h", "w", 3), 3, (3, 3), groups=3, constant=False),
    Conv(("n", "h", "w", 7), 21, (3, 3), strides=(1, 3), groups=7),
    Conv(("n", "h", "w", 20), 20, (3, 3), groups=5),
    Conv(("n", "h", "w", 10), 40, (3, 3), strides=(2, 2), groups=5),
    Conv(("n", "h", "w", 24), 24, (3, 3), strides=(2, 2), groups=3),
    Conv(("n", "h", "w", 48), 48, (3, 5), groups=3),  # groups of one vector, at each width
    Conv(("n", "h", "w", 9), 24, (2, 7), strides=(1, 2), groups=3, constant=False),
    Conv((1, 3, 9, 228), 152, (3, 3), groups=19),
    Conv(("n", "w", 21), 12, (4,), strides=(2,), groups=3),
    Conv((1, 9, 30, 18), 18, (5, 5), groups=18),  # with known edges
    Conv((1, 5, 27, 32), 32, (3, 3), strides=(2, 2), groups=32),
    Conv(("n", "w", 18), 18, (9,), dilations=(2,), groups=18),
    Conv(("n", 3, "h", "w", 16), 16, (3, 3, 3), groups=16),
]
WINOGRAD = [
    Conv(("n", "h", "w", 50), 83, (3, 3)),
    Conv(("n", "h", "w", 48), 40, (3, 3), dilations=(2, 3), pads=(4, 3, 0, 5)),
    Conv((1, 13, 14, 208), 264, (3, 3)),  # few tiles
    Conv((1, 8, 7, 208), 264, (3, 3)),  # too few to repay fetching transformed weights
    Conv((1, 8, 7, 150), 200, (3, 3)),
    Conv((1, 4, 12, 150), 200, (3, 3)),
    Conv(("n", 501, 100), 120, (3,)),
    Conv(("n", 701, 100), 120, (3,), dilations=(5,)),
    Conv((1, 999, 100), 120, (3,), dilations=(70,), pads=(140, 0)),
    Conv(("n", 1001, 130), 150, (3,), strides=(2,)),
    Conv((1, 3, 400, 130), 150, (1, 3), strides=(1, 2), pads=(1, 0, 0, 3)),
]
IMAGE_SIZES = [(1, 1, 1), (2, 9, 14), (1, 6, 75), (3, 30, 19), (0, 5, 5)]

OTHER_TARGETS = ["x86-64-v3", "x86-64"] if platform.machine() == "x86_64" else []
BUILDS = [
    pytest.param({"no_codegen": True}, None, id="built-in"),
    pytest.param({}, None, id="native"),
    *(pytest.param({"target": t}, None, id=t) for t in OTHER_TARGETS[:1]),
    *(pytest.param({"target": t}, None, id=t, marks=pytest.mark.full) for t in OTHER_TARGETS[1:]),
    *(
        pytest.param({"target": t}, "clang", id=f"clang-{t}", marks=pytest.mark.full)
        for t in ["native", *OTHER_TARGETS]
    ),
]


@pytest.fixture
def sessions_of(tmp_path, monkeypatch):
    def sessions(model, options, compiler=None):
        if compiler and not shutil.which(compiler):
            pytest.skip(f"{compiler} is not installed")
        if compiler:
            monkeypatch.setenv("CC", compiler)
        path = tmp_path / "model.ingot"
        source = model.onnx().SerializeToString()
        if ingot.compile(source, path, require_codegen=True, **options) is None:
            pytest.skip("this CPU cannot run the target")
        return [ingot.load(path, threads=threads) for threads in (1, 2, 5)]

    return sessions


@pytest.mark.parametrize(("options", "compiler"), BUILDS)
def test_matmul(sessions_of, options, compiler):
    model = Model(MATMULS)
    sessions = sessions_of(model, options, compiler)
    for n, k, m in MATMUL_SIZES:
        model.check(sessions, n=n, k=k, m=m)


@pytest.mark.parametrize(("options", "compiler"), BUILDS)
def test_convolution(sessions_of, options, compiler):
    model = Model(CONVS + WINOGRAD)
    sessions = sessions_of(model, options, compiler)
    for n, h, w in IMAGE_SIZES:
        model.check(sessions, n=n, h=h, w=w)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint32, np.int64, np.uint64])
def test_matmul_of_other_types(sessions_of, dtype):
    model = Model(
        [
            MatMul((2, 1, 5, 7), (3, 7, 4)),
            MatMul((6, 9), (2, 5, 9), constant=False, transposed=True),
        ],
        dtype,
    )
    model.check(sessions_of(model, {"no_codegen": True}))


def test_convolution_in_float64(sessions_of):
    model = Model([case for case in CONVS if case.image[-1] < 40], np.float64)
    model.check(sessions_of(model, {"no_codegen": True}), n=2, h=5, w=6)


def random_conv(random):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    rank = pick(1, 2, 2, 2, 3)
    taps = (3,) * rank if pick(0, 1) else tuple(pick(1, 2, 3, 5, 8) for _ in range(rank))
    strides, dilations = (tuple(pick(1, 1, 1, 1, 2, 3) for _ in taps) for _ in range(2))
    sizes = [
        (t - 1) * d + int(random.integers(1, (400, 40, 6)[rank - 1]))
        for t, d in zip(taps, dilations, strict=True)
    ]
    groups = pick(1, 1, 1, 2, 5, 19)
    widths = (1, 3, 16, 31, 48, 65, 100) if groups == 1 else (1, 1, 2, 4, 8, 9)
    pads = tuple(pick(0, 1, 1, 4) for _ in range(2 * rank))
    return Conv(
        (pick(1, 2), *sizes, groups * pick(*widths)),
        groups * pick(*widths),
        taps,
        strides,
        dilations,
        pads,
        groups,
        pick(True, True, False),
    )


@pytest.mark.full
@pytest.mark.parametrize(
    ("seed", "target"), list(itertools.product(range(3), ["native", *OTHER_TARGETS]))
)
def test_random_convolutions(sessions_of, seed, target):
    random = np.random.default_rng(seed)
    model = Model([random_conv(random) for _ in range(60)])
    model.check(sessions_of(model, {"target": target}))
    model.check(sessions_of(model, {"no_codegen": True}))


@pytest.mark.full
@pytest.mark.skipif(not OTHER_TARGETS, reason="it compiles for AVX-512")
def test_the_winograd_cases_reach_every_form():
    labels = [step["label"] for step in steps(Model(WINOGRAD).onnx(), "--target", "x86-64-v4")]
    forms = re.findall(r"winograd (\dx\d(?: on the fly)?)", " ".join(labels))
    assert set(forms) == {"4x4", "4x4 on the fly", "2x2", "1x4", "1x3"}


@pytest.mark.parametrize("target", ["native", *OTHER_TARGETS[:1]])
@pytest.mark.parametrize("op", ["MatMul", "MatMulInteger"])
def test_one_input_is_prepared_anew_for_each_matrix_of_weights(op, target):
    """The fast inner product, and bytes without dot instructions, fit the rows to the weights."""
    random = np.random.default_rng(0)
    if op == "MatMul":
        x = random.standard_normal((24, 256), np.float32)
        w = random.standard_normal((3, 256, 256), np.float32)
        w *= 2.0 ** random.integers(-3, 3, (3, 256, 1))
    else:
        x = random.integers(0, 256, (24, 256), np.uint8)
        w = random.integers(-128, 128, (3, 256, 256), np.int8)
        w[0] //= 4
    model = make_model([node(op, "x w", "y")], {"x": x}, "y", {"w": w})
    (y,) = session(model, "interpreted", target=target).run(None, {"x": x})
    assert_close(y, (x.astype(float) @ w).astype(y.dtype), atol=1e-3)
