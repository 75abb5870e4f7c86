"""The operators of ai.onnx.ml, alone and as scikit-learn's converter combines them."""

import platform
import warnings

import numpy as np
import pytest
import skl2onnx
from onnx import TensorProto, helper
from sklearn import (
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import ingot
from support import assert_close, cli, make_model, node, reference, session
from support.node_cases import Case, assert_near, each_way, integers, normal, run, strings

ML = "ai.onnx.ml"
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
EDGES = [-np.inf, -1.0, -0.0, 0.0, 0.1, 1.0, np.inf]


def random_forest(seed, trees, targets, size=60, growth=0.6, thresholds=EDGES, votes_each=2):
    """Lopsided trees with every kind of test, whose thresholds the features often equal."""
    rng = np.random.default_rng(seed)
    nodes, votes = [], []
    for tree in range(trees):
        count, node = 1, 0
        while node < count:
            if count < size and rng.random() < growth:
                test = rng.choice(MODES), rng.integers(5), rng.choice(thresholds), rng.integers(2)
                nodes.append((tree, node, *test, count, count + 1))
                count += 2
            else:
                nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
                chosen = rng.choice(targets, min(targets, votes_each), replace=False)
                votes += [(tree, node, target, rng.normal()) for target in chosen]
            node += 1
    node_names = (
        "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    )
    names = [f"nodes_{name}" for name in node_names.split()]
    names += [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}


def walk_forest(forest, x, targets, aggregate):
    tests = [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal]
    nodes = {row[:2]: row[2:] for row in zip(*list(forest.values())[:8], strict=True)}
    votes = list(zip(*list(forest.values())[8:], strict=True))
    scores = np.zeros((len(x), targets), np.float32)
    for row, features in enumerate(x):
        leaves = set()
        for tree in set(forest["nodes_treeids"]):
            node = 0
            while nodes[tree, node][0] != "LEAF":
                mode, feature, threshold, missing, if_true, if_false = nodes[tree, node]
                passed = tests[MODES.index(mode)](features[feature], np.float32(threshold))
                node = if_true if passed or (missing and np.isnan(features[feature])) else if_false
            leaves.add((tree, node))
        for target in range(targets):
            cast = [vote[3] for vote in votes if vote[:2] in leaves and vote[2] == target]
            scores[row, target] = aggregate(cast) if cast else 0
    return scores


@each_way
def test_forests_with_every_kind_of_test(check):
    cases = []
    for seed, (name, aggregate) in enumerate({"SUM": sum, "MIN": min, "MAX": max}.items()):
        for trees, targets, dtype in [(19, 1, np.float32), (3, 6, np.float32), (9, 2, np.float64)]:
            forest = random_forest(seed, trees, targets)
            x = np.random.default_rng(seed).choice([*EDGES, np.nan, 0.5], (37, 6)).astype(dtype)
            expect = [walk_forest(forest, x, targets, aggregate)]
            cases.append(
                Case(
                    "TreeEnsembleRegressor",
                    x,
                    expect=expect,
                    n_targets=targets,
                    aggregate_function=name,
                    **forest,
                )
            )
    check(cases, 3, domain=ML)


def test_a_rows_score_does_not_depend_on_its_neighbours():
    forest, x = random_forest(0, 50, 3), normal(21, 5)

    def score(rows):
        return run(Case("TreeEnsembleRegressor", rows, n_targets=3, **forest), 3, ML)[0]

    np.testing.assert_array_equal(score(x)[3:4], score(x[3:4]))


@pytest.mark.parametrize(
    ("trees", "targets", "size", "growth", "thresholds"),
    [
        (40, 1, 60, 0.8, [*EDGES, np.nan]),
        (20, 3, 200, 0.9, EDGES),
        (4, 1, 700, 0.6, [*EDGES * 50, *np.linspace(-2, 2, 3000)]),
        (30, 1, 513, 0.9, np.linspace(-2, 2, 3000)),
    ],
    ids=["edges", "targets", "lopsided", "many leaves and cuts"],
)
def test_many_rows_score_as_single_ones_do(trees, targets, size, growth, thresholds, tmp_path):
    """Many rows are binned, in a way of its own for each instruction set, and one walks."""
    forest = random_forest(1, trees, targets, size, growth, thresholds, votes_each=targets)
    x = np.random.default_rng(2).choice([*thresholds, *EDGES, np.nan], (1100, 19))
    x = x.astype(np.float32)
    forest["nodes_featureids"] = [4 * feature + 1 for feature in forest["nodes_featureids"]]
    scorer = node("TreeEnsembleRegressor", "x", "y", domain=ML, n_targets=targets, **forest)
    model = make_model([scorer], {"x": (np.float32, ["rows", 19])}, "y", domains={ML: 3})
    compiled = ingot.compile(model, tmp_path / "m.ingot", no_codegen=True, threads=2)
    assert "binned_forest" in cli("inspect", tmp_path / "m.ingot").stdout
    singly = np.concatenate([compiled.run(None, {"x": row[None]})[0] for row in x])
    assert_close([singly[:20]], [walk_forest(forest, x[:20], targets, sum)])
    for rows in 9, 70, 300, 513:
        np.testing.assert_array_equal(compiled.run(None, {"x": x[:rows]})[0], singly[:rows])
    np.save(tmp_path / "x.npy", x)
    for target in [None, "x86-64-v3", "x86-64"] if platform.machine() == "x86_64" else [None]:
        command = ["run", "m.ingot", "--input", "x.npy", "--output-dir", "."]
        cli(*command, env={"INGOT_MAX_TARGET": target}, cwd=tmp_path)
        np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), singly)


def chain(length, **changes):
    """One tree in which split i leads to split i + 1 if the feature is above i."""
    splits, zeros = list(range(length)), [0] * (length + 1)
    return {
        "nodes_treeids": zeros,
        "nodes_nodeids": [*splits, length],
        "nodes_featureids": zeros,
        "nodes_modes": ["BRANCH_GT"] * length + ["LEAF"],
        "nodes_values": [*map(float, splits), 0.0],
        "nodes_truenodeids": [*range(1, length + 1), 0],
        "nodes_falsenodeids": [length] * (length + 1),
        "target_treeids": [0],
        "target_nodeids": [length],
        "target_ids": [0],
        "target_weights": [2.5],
        "n_targets": 1,
    } | changes


def test_a_very_deep_tree():
    x = np.array([[1e9], [3]], np.float32)
    assert run(Case("TreeEnsembleRegressor", x, **chain(100_000)), 3, ML)[0].tolist() == [[2.5]] * 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [1, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [1, 9, 0]}, "no node 9"),
        ({"nodes_featureids": [0, 7, 0]}, "has 2 features but the trees test 8"),
        ({"nodes_featureids": [0, -1, 0]}, "feature -1"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1 values but needs 3"),
        ({"target_ids": [1]}, "target 1 of 1"),
    ],
)
def test_bad_trees_are_explained(changes, message):
    with pytest.raises(ingot.Error, match=message):
        run(Case("TreeEnsembleRegressor", normal(1, 2), **chain(2, **changes)), 3, ML)


@each_way
def test_feature_operators(check):
    x, codes, words = normal(6, 3), integers(0, 5, 6, 2), strings("b", "zz", "a", "", "b")
    gaps = np.where(x > 0.5, np.nan, x)
    linear = {"coefficients": normal(9).tolist(), "intercepts": [0.1, 0.2, 0.3]}
    cases = [Case("Normalizer", x, norm=norm) for norm in ("MAX", "L1", "L2")]
    cases += [
        Case("LinearRegressor", x / 20, targets=3, post_transform=how, **linear)
        for how in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
    ]
    cases += [
        Case("LinearClassifier", x, outputs=2, classlabels_strings=["p", "q", "r"], **linear),
        Case("Scaler", codes, offset=[1.0, 2.0], scale=[0.5, 3.0]),
        Case("Imputer", gaps, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan),
        Case("Imputer", codes, imputed_value_int64s=[-1], replaced_value_int64=3),
        Case("OneHotEncoder", codes, cats_int64s=[4, 1, 2]),
        Case("OneHotEncoder", words, cats_strings=["b", "a"]),
        Case(
            "CategoryMapper", words, cats_strings=["b", "a"], cats_int64s=[5, 9], default_int64=-7
        ),
        Case("CategoryMapper", codes, cats_strings=["b", "a"], cats_int64s=[3, 1]),
        Case(
            "LabelEncoder",
            np.array([np.nan, 1, 2, -0.0], np.float32),
            keys_floats=[2.0, np.nan, 0.0],
            values_strings=["two", "none", "zero"],
        ),
        Case("FeatureVectorizer", x, normal(6, 5), inputdimensions=[4, 2]),
        Case("ArrayFeatureExtractor", x, np.array([[2], [0]])),
    ]
    check(cases, 4, domain=ML, tolerance=1e-4)


@pytest.mark.parametrize(
    ("op", "given", "attributes"),
    [
        ("DictVectorizer", {"c": 1.5, "new": 9.0, "a": 2.5}, {"string_vocabulary": list("abc")}),
        ("CastMap", {7: 1.5, 0: 9.0, 2: 2.5}, {"cast_to": "TO_INT64"}),
        ("CastMap", {7: 1.5, 0: 9.0, 2: 2.5}, {"map_form": "SPARSE", "max_map": 4}),
    ],
)
def test_maps_become_rows(op, given, attributes):
    model = make_model([node(op, "x", "y", domain=ML, **attributes)], {}, "y", domains={ML: 1})
    keys = TensorProto.STRING if op == "DictVectorizer" else TensorProto.INT64
    values = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    model.graph.input.append(helper.make_value_info("x", helper.make_map_type_proto(keys, values)))
    (actual,) = session(model, codegen=False).run(None, {"x": given})
    assert_near(actual, reference(model, {"x": given})[0], 0)


def test_an_unknown_category_can_be_an_error():
    with pytest.raises(ingot.Error, match="category"):
        run(Case("OneHotEncoder", np.array([1, 3]), cats_int64s=[1, 2], zeros=0), 1, ML)


FEATURES = normal(120, 5)
SIGNAL = FEATURES[:, 0] + FEATURES[:, 1] * FEATURES[:, 2]
TARGETS = {
    "two": (SIGNAL > 0).astype(np.int64),
    "names": np.array(["low", "mid", "high", "top"])[np.digitize(SIGNAL, [-1, 0, 1])],
    "real": SIGNAL,
}
CLASSIFIERS = {
    "forest": ensemble.RandomForestClassifier(9),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=9),
    "logistic": make_pipeline(
        impute.SimpleImputer(),
        preprocessing.StandardScaler(),
        PCA(4),
        linear_model.LogisticRegression(),
    ),
    "svc": svm.SVC(),
    "svc-probabilities": svm.SVC(kernel="poly", probability=True),
    "linear-svc": svm.LinearSVC(),
    "bayes": naive_bayes.GaussianNB(),
    "neighbours": neighbors.KNeighborsClassifier(),
    "network": neural_network.MLPClassifier(8, max_iter=20),
}
REGRESSORS = {
    "extra-trees": ensemble.ExtraTreesRegressor(9),
    "bins": make_pipeline(
        preprocessing.KBinsDiscretizer(encode="onehot-dense"), linear_model.Ridge()
    ),
    "svr": make_pipeline(preprocessing.Normalizer(), svm.SVR(kernel="sigmoid")),
    "one-class": svm.OneClassSVM(),
}
ESTIMATORS = CLASSIFIERS | REGRESSORS
PROBLEMS = [(name, target) for name in CLASSIFIERS for target in ("two", "names")]
PROBLEMS += [(name, "real") for name in REGRESSORS]


@pytest.mark.parametrize("generated", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize(("name", "target"), PROBLEMS)
def test_scikit_learn_models(name, target, generated):
    np.random.seed(0)
    with warnings.catch_warnings(action="ignore"):
        model = skl2onnx.to_onnx(ESTIMATORS[name].fit(FEATURES, TARGETS[target]), FEATURES[:1])
    feeds = {"X": normal(43, 5)}
    results = session(model, generated).run(None, feeds)
    for actual, expected in zip(results, reference(model, feeds), strict=True):
        if isinstance(expected, list):
            assert actual == [pytest.approx(row, abs=1e-4) for row in expected]
        else:
            assert_near(actual, expected, 1e-4)


@pytest.mark.parametrize("analyzer", ["word", "char"])
def test_a_text_classifier(analyzer):
    words = np.array(["The", "cat", "sat,", "on", "a", "mat.", "dog", ""])
    texts = np.array([" ".join(row) for row in words[integers(0, 8, 120, 5)]], object)
    counter = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2))
    pipeline = make_pipeline(counter, linear_model.LogisticRegression()).fit(texts, TARGETS["two"])
    options = {id(counter): {"locale": "C"}, id(pipeline[-1]): {"zipmap": False}}
    feeds = {"X": texts[:9, None]}
    model = skl2onnx.to_onnx(pipeline, feeds["X"][:1].astype(str), options=options)
    assert_close(session(model, codegen=False).run(None, feeds), reference(model, feeds))
