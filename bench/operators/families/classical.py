"""What scikit-learn's converters write, but for trees."""

from typing import Any

import numpy as np

from bench.operators.inputs import f32, f64, i64, text, words
from bench.operators.probe import single

TABLE, CODES = f32(5000, 30).open(0), i64(20_000).within(0, 2000)
WORDS, NUMBERS = words(2000), list(range(2000))


def floats(count: int) -> list[float]:
    return list(np.random.default_rng(count).normal(0, 0.3, count))


def machine(vectors: int) -> dict[str, Any]:
    """The support vectors of an SVM."""
    return {
        "kernel_type": "RBF",
        "kernel_params": [0.03, 0.0, 3.0],
        "support_vectors": floats(30 * vectors),
    }


PROBES = [
    single("ml.ArrayFeatureExtractor", TABLE, [3, 1, 20, 7]),
    single("ml.Binarizer", TABLE),
    single("ml.FeatureVectorizer", TABLE, f32(5000, 2).open(0), inputdimensions=[30, 2]),
    single("ml.Imputer", TABLE, imputed_value_floats=floats(30), replaced_value_float=np.nan),
    *(single("ml.Normalizer", TABLE, norm=norm) for norm in ("L1", "L2")),
    *(single("ml.Scaler", t(5000, 30), offset=floats(30), scale=floats(30)) for t in (f32, f64)),
    single("ml.CategoryMapper", CODES, cats_int64s=NUMBERS, cats_strings=WORDS),
    single("ml.LabelEncoder", text(20_000), keys_strings=WORDS, values_int64s=NUMBERS),
    single("ml.LabelEncoder", CODES, keys_int64s=NUMBERS, values_floats=floats(2000)),
    single("ml.OneHotEncoder", i64(5000, 1).within(0, 50), cats_int64s=NUMBERS[:50]),
    single("ml.OneHotEncoder", text(500, 1), cats_strings=WORDS),
    single("ml.LinearRegressor", TABLE, coefficients=floats(30), intercepts=[1.0]),
    *(
        single(
            "ml.LinearClassifier",
            TABLE,
            results=2,
            coefficients=floats(30 * classes),
            intercepts=floats(classes),
            classlabels_ints=NUMBERS[:classes],
            post_transform=transform,
        )
        for classes, transform in [(2, "LOGISTIC"), (10, "SOFTMAX")]
    ),
    single(
        "ml.SVMRegressor",
        f32(500, 30),
        n_supports=300,
        coefficients=floats(300),
        rho=[0.1],
        **machine(300),
    ),
    single(
        "ml.SVMClassifier",
        f32(500, 30),
        results=2,
        classlabels_ints=[0, 1, 2],
        vectors_per_class=[100] * 3,
        coefficients=floats(600),
        rho=floats(3),
        prob_a=floats(3),
        prob_b=floats(3),
        **machine(300),
    ),
    single("ml.ZipMap", f32(2000, 3), classlabels_int64s=[0, 1, 2]),
]
