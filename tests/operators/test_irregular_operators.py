"""Sorting, scatter, signal, random and text operators, beyond the standard's node tests."""

import platform
import re
from itertools import product

import numpy as np
import pytest
from onnx import TensorProto

import ingot
from support import cli, make_model, node, session
from support.node_cases import (
    Case,
    Fixed,
    build,
    each_way,
    integers,
    ints,
    normal,
    run,
    strings,
    uniform,
)


@each_way
def test_top_k_and_arg_extremes(check):
    tied, extreme = (
        integers(0, 20, 2, 700, 3, dtype=np.float32),
        integers(-(2**63), 2**63 - 1, 9, 40),
    )
    cases = [
        Case("TopK", x, np.array([k]), outputs=2, axis=1, largest=largest)
        for x, k, largest in product([tied, extreme, normal(5, 300)], [0, 1, 7, 40], [0, 1])
    ]
    cases += [
        Case(op, tied, axis=1, select_last_index=last)
        for op in ("ArgMax", "ArgMin")
        for last in (0, 1)
    ]
    ends = np.array([-(2**63), 0, 2**63 - 1])[integers(0, 3, 4, 8, 2)]
    cases += [
        Case("TopK", x, ints(8), outputs=2, axis=1, largest=largest)
        for x, largest in product([ends, tied[:, :64], tied[:, :65]], [0, 1])
    ]
    odd = np.array([1, np.nan, np.inf, np.nan, -np.inf], np.float32)
    cases += [
        Case("ArgMax", odd, expect=[np.array([1])]),
        Case("TopK", odd, ints(3), expect=[odd[[1, 3, 2]], np.array([1, 3, 2])]),
    ]
    check(cases, 13)


def extremes_and_ties(dtype, count):
    rng = np.random.default_rng(count)
    if np.dtype(dtype).kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny]
        ordinary = rng.integers(-3, 3, count) + rng.integers(0, 99, count) * np.finfo(dtype).eps * 4
    else:
        limits = np.iinfo(dtype)
        special = [limits.min, limits.max, 0, 1]
        ordinary = rng.integers(limits.min, limits.max, count, dtype) >> rng.integers(
            2, 8, count, dtype
        )
    mixed = rng.random(count) < np.linspace(0, 1, count) ** 4
    return np.where(mixed, rng.choice(np.array(special, dtype), count), ordinary.astype(dtype))


@pytest.mark.parametrize("target", [None, "x86-64-v3", "x86-64"])
def test_top_k_is_a_stable_sort_on_every_instruction_set(target, tmp_path):
    if target and platform.machine() != "x86_64":
        pytest.skip("these are targets of x86-64")
    side_by_side = [((35, 120, 1), 5), ((2, 100, 21), 32), ((70, 20, 3), 1), ((525, 8, 1), 8)]
    side_by_side += [((1, 840, 5), 3)]
    one_by_one = [((1, 4200, 1), 3), ((6, 700, 1), 40), ((1, 1400, 3), 2), ((7, 60, 10), 60)]
    dtypes = ["f4", "f8", "i1", "u2", "i4", "u4", "i8", "u8"]
    feeds = {dtype: extremes_and_ties(dtype, 4200) for dtype in dtypes}
    nodes, constants, expected = [], {}, []
    for i, (dtype, (shape, k), largest) in enumerate(
        product(feeds, side_by_side + one_by_one, [0, 1])
    ):
        constants |= {f"shape{i}": np.array(shape), f"k{i}": np.array([k])}
        nodes += [
            node("Reshape", f"{dtype} shape{i}", f"x{i}"),
            node("TopK", f"x{i} k{i}", f"values{i} y{i}", axis=1, largest=largest),
        ]
        ranks = np.unique(feeds[dtype], return_inverse=True)[1].reshape(shape)
        expected.append(np.argsort(-ranks if largest else ranks, 1, kind="stable")[:, :k])
    model = make_model(nodes, feeds, [f"y{i}" for i in range(len(expected))], constants)
    ingot.compile(model, tmp_path / "m.ingot", no_codegen=True)
    for name, x in feeds.items():
        np.save(tmp_path / f"{name}.npy", x)
    inputs = [f"--input={name}={name}.npy" for name in feeds]
    cli("run", "m.ingot", *inputs, "--output-dir=.", env={"INGOT_MAX_TARGET": target}, cwd=tmp_path)
    for i, indices in enumerate(expected):
        np.testing.assert_array_equal(np.load(tmp_path / f"output_{i}.npy"), indices, str(i))


@each_way
def test_sizes_that_depend_on_data(check):
    few = integers(0, 2, 5, 30, 2, dtype=np.float32)
    cases = [
        Case("Unique", x, outputs=4, sorted=order, **axis)
        for x, order, axis in product([few, few[:2].astype(np.int8)], [0, 1], [{}, {"axis": 1}])
    ]
    cases += [
        Case("Unique", strings("b", "", "ab", "b", "a", "é"), outputs=4),
        Case("NonZero", few),
        Case("NonZero", np.zeros((3, 9), bool)),
        Case("NonZero", np.zeros((0, 2), np.float32)),
        Case("Compress", few, few[0, :20, 0] > 0, axis=1),
        Case("Compress", few, np.zeros(5, bool)),
    ]
    boxes, scores = uniform(0, 1, 2, 200, 4), integers(0, 50, 2, 3, 200, dtype=np.float32)
    cases += [
        Case(
            "NonMaxSuppression",
            boxes,
            scores,
            np.array([most]),
            np.array([0.3], np.float32),
            least,
            center_point_box=centred,
        )
        for most, least, centred in product(
            [0, 5, 2**63 - 1], [None, np.array([25], np.float32)], [0, 1]
        )
    ]
    check(cases, 11)


@each_way
def test_scatters_and_running_sums(check):
    data, targets = normal(6, 5, 7), integers(-5, 5, 4, 9, 7)
    cases = [
        Case("ScatterElements", data, targets, normal(4, 9, 7), axis=1, reduction=how)
        for how in ("add", "mul", "max", "min")
    ]
    cases += [
        Case(
            "ScatterND",
            normal(300, 400),
            np.array([[299], [-300], [7], [7]]),
            normal(4, 400),
            reduction="add",
        ),
        Case(
            "ScatterND",
            normal(3, 19),
            np.array([[2], [0], [2]]),
            normal(3, 19)[::-1],
            reduction="max",
        ),
        Case("ScatterND", data, np.zeros((0, 2), np.int64), normal(0, 7)),
        Case("ScatterND", strings("a", "b", "c"), np.array([[1]]), strings("new")),
    ]
    cases += [
        Case("CumSum", x, Fixed(np.array(1)), exclusive=exclusive, reverse=reverse)
        for x, exclusive, reverse in product(
            [normal(2, 5, 1043), integers(-(2**62), 2**62, 3, 9)], [0, 1], [0, 1]
        )
    ]
    check(
        [
            *cases,
            Case("Det", normal(5, 6, 6)),
            Case("Det", np.eye(21, dtype=np.float32)[::-1] + normal(21, 21) / 9),
        ],
        18,
    )


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


@each_way
def test_fourier_transforms_of_every_kind_of_length(check):
    cases = []
    for n in [1, 2, 6, 31, 37, 64, 74, 400, 1009]:
        x = normal(3, n, 2, dtype=np.float64)
        z = x[..., 0] + 1j * x[..., 1]
        longer = np.array(n + 3)
        cases += [
            Case("DFT", x, expect=[as_pairs(np.fft.fft(z))]),
            Case("DFT", x, inverse=1, expect=[as_pairs(np.fft.ifft(z))]),
            Case(
                "DFT",
                x[..., :1].copy(),
                longer,
                onesided=1,
                expect=[as_pairs(np.fft.rfft(z.real, n + 3))],
            ),
            Case(
                "DFT", x, longer, onesided=1, inverse=1, expect=[np.fft.irfft(z, n + 3)[..., None]]
            ),
        ]
    check(cases, 20, tolerance=1e-13)
    check([Case("STFT", normal(2, 500, 1), np.array(37), normal(100))], 17, tolerance=1e-4)


def test_random_numbers_follow_their_distributions():
    n = 40_000
    p = np.array([0.2, 0, 0.5, 0.3], np.float32)
    with np.errstate(divide="ignore"):
        logits = np.log(p)[None] + 100
    cases = [
        Case("RandomUniform", shape=[n], low=2.0, high=6.0, seed=1.0),
        Case("RandomNormal", shape=[n], mean=1.0, scale=3.0, seed=2.0),
        Case("Bernoulli", np.tile(p, (n, 1)), seed=3.0),
        Case("Multinomial", logits, sample_size=n, seed=4.0),
        Case("Dropout", np.ones(n, np.float32), np.array(0.75, np.float32), np.array(True), seed=5),
    ]
    model, feeds = build(cases, 22)
    flat, bell, coins, classes, dropped = session(model, codegen=False).run(None, feeds)
    np.testing.assert_allclose(np.quantile(flat, [0, 0.25, 0.5, 1]), [2, 3, 4, 6], atol=0.04)
    np.testing.assert_allclose(
        np.quantile(bell, [0.0228, 0.1587, 0.5, 0.9772]), [-5, -2, 1, 7], atol=0.15
    )
    assert abs(np.corrcoef(flat[1:], flat[:-1])[0, 1]) < 0.02
    np.testing.assert_allclose(coins.mean(0), p, atol=0.01)
    np.testing.assert_allclose(np.bincount(classes[0]) / n, p, atol=0.01)
    assert set(dropped) == {0, 4}
    assert dropped.mean() == pytest.approx(1, abs=0.03)


def test_only_unseeded_numbers_differ_between_sessions_and_nodes():
    unseeded = Case("RandomUniform", shape=[8])
    model, _ = build([unseeded, unseeded, Case("RandomUniform", shape=[8], seed=1.0)], 22)
    first, second = (session(model, codegen=False).run(None, {}) for _ in range(2))
    assert len({draw.tobytes() for draw in first[:2] + second[:2]}) == 4
    np.testing.assert_array_equal(first[2], second[2])


PATTERNS = [
    "", "a|b|", "(a|ab)(c|bcd)?", "a*b+c?", "(ab){2,3}", "a{2}b{1,}?", "(?:a*)*b", "[^a-c]+",
    "[]a-]*", r"\w+\b \d*", r"[\D]\S\W?", r"(?i)A[B-C]+", r"(?i:a)B", ".*", "(?s).*",
    "(?m)a$\n^b", "^a$", "a{,", r"\x61\.?", "é+.", r"(?P<name>a)\B.*",
    "(|a)+", "(a{0}|b){2}",
]  # fmt: skip


def test_regular_expressions_match_as_pythons_do():
    alphabet = ["a", "b", "c", "B", "é", " ", "1", "\n", "-", "ab", "{,"]
    texts = strings(
        *["".join(letters) for n in range(4) for letters in product(alphabet, repeat=n)]
    )
    model, feeds = build([Case("RegexFullMatch", texts, pattern=p) for p in PATTERNS], 20)
    for pattern, matches in zip(
        PATTERNS, session(model, codegen=False).run(None, feeds), strict=True
    ):
        expected = [text for text in texts if re.fullmatch(pattern, text, re.ASCII)]
        assert expected
        assert list(texts[matches]) == expected, pattern


@pytest.mark.parametrize("pattern", ["[ab]*a[ab]{8}", "(?:a|b){150}a*|b*a.*"])
def test_a_regular_expression_may_outgrow_the_automaton(pattern):
    rng = np.random.default_rng(0)
    texts = strings(*["".join(rng.choice(["a", "b"], n)) for n in range(200)])
    (matches,) = run(Case("RegexFullMatch", texts, pattern=pattern), 20)
    assert matches.tolist() == [bool(re.fullmatch(pattern, text)) for text in texts]


@pytest.mark.parametrize("exact", [0, 1])
def test_many_words_and_stop_words(exact):
    """One session, so that the table of strings grows, is reused, and shrinks."""
    stop_words = [f"Word{i}" for i in range(0, 20_000, 2)]
    case = Case(
        "StringNormalizer",
        strings(*"abcde"),
        stopwords=stop_words,
        is_case_sensitive=exact,
        case_change_action="UPPER",
    )
    model, feeds = build([case], 20, symbolic=True)
    compiled, fold = session(model, codegen=False), str if exact else str.lower
    dropped = set(map(fold, stop_words))
    for count in 100_000, 50_000, 9, 9, 1000:
        numbers = integers(0, 40_000, count)
        words = strings(*[f"{'word' if n % 3 else 'Word'}{n}" for n in numbers])
        (kept,) = compiled.run(None, dict.fromkeys(feeds, words))
        assert kept.tolist() == [word.upper() for word in words if fold(word) not in dropped]


def test_regular_expressions_never_backtrack():
    case = Case("RegexFullMatch", strings("a" * 5000, "a" * 5000 + "b"), pattern="(a*)*(a|aa)+b")
    assert run(case, 20)[0].tolist() == [False, True]


@each_way
def test_text(check):
    words = strings("The", "ÉCOLE", "the", "Straße", "and", "x y")
    tokens = integers(0, 4, 5, 30)
    pool = {
        "pool_int64s": [0, 3, 1, 2, 2, 2, 0, 1, 3],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [4, 0, 2, 1, 3],
    }
    cases = [
        Case(
            "StringNormalizer",
            words,
            stopwords=["THE", "école"],
            case_change_action="UPPER",
            expect=[strings("STRAßE", "AND", "X Y")],
        ),
        Case(
            "StringSplit",
            strings("a--b-", "", "--", "---", "c", "d--e--f"),
            delimiter="--",
            outputs=2,
            expect=[
                strings(
                    ["a", "b-", ""],
                    [""] * 3,
                    [""] * 3,
                    ["", "-", ""],
                    ["c", "", ""],
                    ["d", "e", "f"],
                ),
                np.array([2, 1, 2, 2, 1, 3]),
            ],
        ),
        Case("StringConcat", words[:, None], words[:2]),
        Case("RegexFullMatch", words, pattern=r"[[:upper:]][[:^digit:]]+|\Qx y\E"),
        Case(
            "Cast",
            np.array([0.1, -314.15926, 1e20, np.nan, -np.inf], np.float32),
            to=TensorProto.STRING,
        ),
        Case("Cast", np.array([-(2**63), 0, 2**63 - 1]), to=TensorProto.STRING),
        Case("Cast", strings("1e-3", "+INF", "-inf", "NaN", "7"), to=TensorProto.DOUBLE),
        Case("Cast", strings("9007199254740993", "-4", "100.5"), to=TensorProto.INT64),
    ]
    cases += [
        Case(
            "TfIdfVectorizer",
            tokens,
            mode=mode,
            min_gram_length=least,
            max_gram_length=3,
            max_skip_count=2,
            weights=[0.5, 1.0, 2.0, 3.0, 4.0],
            **pool,
        )
        for mode, least in product(["TF", "IDF", "TFIDF"], [1, 2])
    ]
    check(cases, 20)


ROW, WORD = normal(5), strings("word")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("TopK", ROW, np.array([6]), outputs=2), "k is 6, but the axis has 5"),
        (Case("ArgMax", normal(2, 0), axis=1), "empty"),
        (Case("ScatterElements", ROW, np.array([5]), normal(1)), "index 5"),
        (Case("ScatterND", normal(2, 3), np.array([[0, 3]]), normal(1)), "index 3"),
        (Case("ScatterND", normal(2, 3), np.array([[0]]), normal(1, 2)), "the updates"),
        (Case("TensorScatter", normal(1, 4, 2), normal(1, 2, 2), np.array([3])), "index 4"),
        (Case("MaxUnpool", normal(1, 1, 1), np.array([[[2]]]), kernel_shape=[2]), "index 2"),
        (Case("DFT", normal(1, 4, 3)), "last axis"),
        (Case("STFT", normal(1, 4, 1), np.array(0), normal(2)), "must be positive"),
        (Case("Cast", WORD, to=TensorProto.FLOAT), "does not hold one"),
        (Case("RegexFullMatch", WORD, pattern="(a"), "lacks a"),
        (Case("RegexFullMatch", WORD, pattern="[a"), "ends too early"),
        (Case("RegexFullMatch", WORD, pattern="a**"), "repeats nothing"),
        (Case("RegexFullMatch", WORD, pattern="(?=a)"), "kind of group"),
        (Case("RegexFullMatch", WORD, pattern="((a{1000}){1000}){1000}"), "too large"),
        (Case("RegexFullMatch", WORD, pattern="(" * 100_000), "nests too deeply"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_bad_nodes_and_data_are_explained(case, message):
    with pytest.raises(ingot.Error, match=message):
        run(case, 24)
