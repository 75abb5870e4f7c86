from typing import Any

from onnx import TensorProto

from bench.operators.inputs import i32, i64, text, words
from bench.operators.probe import Probe, single

WORDS = text(10_000)
SENTENCES = (
    text(500)
    .drawn(
        lambda random, shape: random.choice(
            [" ".join(random.choice(words(99), 20)) for _ in range(99)], shape
        )
    )
    .called("of 20 words")
)
GRAMS: dict[str, Any] = {
    "min_gram_length": 1,
    "max_gram_length": 2,
    "max_skip_count": 0,
    "mode": "TF",
}
GRAMS |= {"ngram_counts": [0, 1000], "ngram_indexes": list(range(1500))}


def stop_words(count: int) -> Probe:
    every = text(count).drawn(lambda random, shape: random.permutation(words(count))).open()
    return single("StringNormalizer", every, stopwords=words(count // 10), locale="C")


PROBES = [
    single("StringConcat", WORDS, WORDS),
    single("StringSplit", SENTENCES, results=2),
    single("StringNormalizer", WORDS, stopwords=words(500), is_case_sensitive=1, locale="C"),
    stop_words(100_000),
    single("StringNormalizer", WORDS, case_change_action="UPPER", locale="C"),
    single("RegexFullMatch", WORDS, pattern=r"w\w+[0-4]"),
    single("RegexFullMatch", SENTENCES, pattern=r".*(word12|word7) .*"),
    single("Equal", WORDS, WORDS),
    single("Gather", text(2000).constant(), i64(10_000).within(0, 2000)),
    single("Cast", i64(10_000), to=TensorProto.STRING),
    single("Cast", text(10_000).drawn(lambda r, s: r.random(s).astype(str)), to=TensorProto.FLOAT),
    single("TfIdfVectorizer", text(100, 100), pool_strings=words(2000), **GRAMS),
    single("TfIdfVectorizer", i64(100, 500).within(0, 2000), pool_int64s=range(2000), **GRAMS),
    *(
        single("ms.Tokenizer", SENTENCES, mark=0, mincharnum=1, pad_value="#", **rule)
        for rule in ({"tokenexp": "[a-z0-9]+"}, {"separators": [" "]})
    ),
    *(single("ms.MurmurHash3", x) for x in (WORDS, i32(100_000))),
]
