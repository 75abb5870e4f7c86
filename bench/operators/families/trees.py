"""Ensembles that XGBoost, LightGBM and scikit-learn train, with their default settings."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from bench.engines import Feeds
from bench.operators.inputs import f32
from bench.operators.probe import Probe, single

FEATURES, TRAINING_ROWS = 30, 4000


def table(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Features, and a noisy function of them."""
    random = np.random.default_rng(rows)
    x = random.standard_normal((rows, FEATURES), np.float32)
    y = np.sin(2 * x) @ np.linspace(1, 0, FEATURES) + x[:, 0] * x[:, 1]
    return x, y + random.standard_normal(rows)


def fit(model: Any, classes: int) -> Any:
    x, y = table(TRAINING_ROWS)
    return model.fit(x, y.argsort().argsort() * classes // len(y) if classes else y)


def input_types() -> list[tuple[str, Any]]:
    from onnxmltools.convert.common.data_types import FloatTensorType

    return [("x", FloatTensorType([None, FEATURES]))]


def xgboost(classes: int) -> Any:
    from onnxmltools import convert_xgboost
    from xgboost import XGBClassifier, XGBRegressor

    model = (XGBClassifier if classes else XGBRegressor)(n_jobs=1)
    return convert_xgboost(fit(model, classes), initial_types=input_types())


def lightgbm(classes: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor
    from onnxmltools import convert_lightgbm

    model = (LGBMClassifier if classes else LGBMRegressor)(n_jobs=1, verbose=-1)
    return convert_lightgbm(fit(model, classes), initial_types=input_types(), zipmap=False)


def random_forest(_: int) -> Any:
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestRegressor

    model = RandomForestRegressor(20, max_features="sqrt", random_state=0)
    return to_onnx(fit(model, 0), table(1)[0])


@cache
def trained(library: Callable[[int], Any], classes: int) -> onnx.ModelProto:
    model: onnx.ModelProto = library(classes)
    return model


def build(library: Callable[[int], Any], classes: int, rows: int) -> tuple[onnx.ModelProto, Feeds]:
    model = trained(library, classes)
    return model, {model.graph.input[0].name: table(rows)[0]}


def ensemble(library: Callable[[int], Any], classes: int, rows: int) -> Probe:
    task = f"{classes} classes" if classes else "regression"
    operator = f"ai.onnx.ml.TreeEnsemble{'Classifier' if classes else 'Regressor'}"
    name = f"{library.__name__}, {task}, {rows} rows"
    return Probe(name, frozenset([operator]), partial(build, library, classes, rows))


def stumps(count: int) -> Probe:
    """No converter writes TreeEnsemble yet."""
    random, each = np.random.default_rng(count), np.arange(count)
    tensors: dict[str, np.ndarray] = {
        "nodes_modes": np.zeros(count, np.uint8),
        "nodes_splits": random.standard_normal(count, np.float32),
        "leaf_weights": random.standard_normal(2 * count, np.float32),
    }
    return single(
        "ml.TreeEnsemble",
        f32(2000, FEATURES),
        opset=22,
        n_targets=1,
        tree_roots=each,
        nodes_featureids=each % FEATURES,
        nodes_truenodeids=2 * each,
        nodes_falsenodeids=2 * each + 1,
        nodes_trueleafs=[1] * count,
        nodes_falseleafs=[1] * count,
        leaf_targetids=[0] * 2 * count,
        **{name: numpy_helper.from_array(values) for name, values in tensors.items()},
    )


PROBES = [
    *(
        ensemble(library, classes, rows)
        for library in (xgboost, lightgbm)
        for classes, rows in [(0, 10_000), (2, 10_000), (3, 10_000), (2, 30)]
    ),
    ensemble(random_forest, 0, 10_000),
    stumps(100),
]
