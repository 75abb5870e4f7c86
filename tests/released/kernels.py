"""Kept files that call each built-in kernel, with parameters that differ from one another."""

import numpy as np
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import ingot
from support import make_model, node, reference

from .kept import F, Kept, wave


def call(op, *inputs, outputs=1, **attributes):
    """Arrays are fed, lists are constants, and None is an absent input."""
    return op, inputs, outputs, attributes


def side_by_side(calls, oracle=reference, open_rows=False, **versions):
    nodes, feeds, constants = [], {}, {}
    for i, (op, inputs, outputs, attributes) in enumerate(calls):
        names = ["" if x is None else f"x{i}_{k}" for k, x in enumerate(inputs)]
        for name, x in zip(names, inputs, strict=True):
            if name:
                (feeds if isinstance(x, np.ndarray) else constants)[name] = x
        nodes.append(node(op, names, [f"y{i}_{k}" for k in range(outputs)], **attributes))
    opened = {name: (F, [None, *x.shape[1:]]) for name, x in feeds.items() if x.dtype == F}
    ports = feeds | opened if open_rows else feeds
    model = make_model(nodes, ports, [y for n in nodes for y in n.output], constants, **versions)
    return Kept(
        lambda path: ingot.compile(model, path, no_codegen=True),
        lambda: [(feeds, oracle(model, feeds))],
        False,
    )


def layers():
    image = wave(2, 4, 7, 6)
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 2, 1]}
    regions = F([[0.5, 1, 5, 6], [2, 0, 2.3, 3]])

    def recurrent(op, gates, *more, **attributes):
        weights = wave(2, 3 * gates, 4), wave(2, 3 * gates, 3, phase=1), wave(2, 6 * gates)
        inputs = wave(5, 2, 4), *weights, np.int32([5, 3]), wave(2, 2, 3), *more
        both = {"hidden_size": 3, "direction": "bidirectional"}
        return call(op, *inputs, outputs=3 if more else 2, **both, **attributes)

    yield call("Conv", image, wave(6, 2, 3, 2), wave(6), group=2, dilations=[1, 3], **window)
    yield call("MaxPool", image, dilations=[1, 3], **window)
    yield call("LpPool", image, **window)
    for padded in (0, 1):
        yield call("AveragePool", image, count_include_pad=padded, **window)
    yield call("Gemm", wave(4, 3), wave(5, 4), wave(5), transA=1, transB=1, alpha=0.5)
    yield recurrent("LSTM", 4, wave(2, 2, 3, phase=2), wave(2, 9), clip=0.9)
    yield recurrent("LSTM", 4, wave(2, 2, 3, phase=2), input_forget=1)
    for linear in (0, 1):
        yield recurrent("GRU", 3, linear_before_reset=linear)
    alphas = {"activation_alpha": [0.3, 0.7], "activation_beta": [0.4, 1.5]}
    yield recurrent("RNN", 1, activations=["HardSigmoid", "ScaledTanh"], **alphas)
    for mode, samples, old in [("avg", 3, False), ("avg", 0, True), ("max", 1, False)]:
        corners = "output_half_pixel" if old else "half_pixel"
        how = {"mode": mode, "sampling_ratio": samples, "coordinate_transformation_mode": corners}
        yield call("RoiAlign", image, regions, np.array([1, 0]), output_height=2, **how)
    yield call("MaxRoiPool", image, F([[1, 0, 1, 4, 5]]), pooled_shape=[2, 3])


def of_bytes():
    x, w = (np.uint8(128 + 127 * wave(*shape)) for shape in [(2, 4, 7, 6), (6, 2, 3, 2)])
    zeros = np.array(9, np.uint8), np.array(200, np.uint8)
    window = {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 3]}
    yield call("ConvInteger", x, w.reshape(3, 4, 3, 2), *zeros, **window)
    yield call("MatMulInteger", x, w.reshape(6, 12), zeros[0], w.ravel()[:12])


def attention():
    heads = wave(2, 2, 3, 4), wave(2, 2, 5, 4, phase=1), wave(2, 2, 5, 6, phase=2)
    yield call("Attention", *heads, wave(3, 5), scale=0.7)
    yield call("Attention", *heads, (wave(3, 5) > -0.5) & [[True], [False], [True]])
    q, k, v = wave(2, 3, 16), wave(2, 3, 8, phase=1), wave(2, 3, 10, phase=2)
    state, decay, rate = wave(2, 2, 4, 5), -abs(wave(2, 3, 8)), abs(wave(2, 3, 2))
    counts = {"q_num_heads": 4, "kv_num_heads": 2}
    yield call("LinearAttention", q, k, v, state, decay, rate, outputs=2, **counts)


def irregular():
    x, places = wave(3, 5), np.array([2, -1, 2, 0])
    boxes = F([[[0, 0, 2, 2], [0, 0.2, 2, 2.2], [3, 3, 1, 1], [5, 5, 6, 6]]])
    yield call("Shape", x)
    yield call("Reshape", x, np.array([5, 3]))
    yield call("SequenceConstruct", x, wave(2, 5))
    yield call("Where", x > 0, x, wave(5))
    yield call("Cast", x * 100, to=TensorProto.INT8)
    yield call("Range", np.array(2), np.array(11), np.array(3))
    yield call("TopK", x, [2], outputs=2, largest=0)
    for ordered in (0, 1):
        yield call("Unique", places, outputs=4, sorted=ordered)
    yield call("NonMaxSuppression", boxes, wave(1, 2, 4), [3], [F(0.5)], [F(-0.2)])
    yield call("CumSum", x, np.int64(1), exclusive=1)
    yield call("CumSum", x, np.int64(0), reverse=1)
    yield call("ScatterND", x, places[1::2, None], wave(2, 5, phase=1))
    for how in ("add", "mul", "max", "min"):
        yield call("ScatterND", x, places[:, None], wave(4, 5, phase=1), reduction=how)
    yield call("Det", wave(2, 3, 3))
    yield call("DFT", wave(2, 6, 2), inverse=1)  # by a stored table
    yield call("DFT", wave(2, 6, 1), np.array(5))
    yield call("RandomUniformLike", x, low=3.0, high=3.0001)  # within the tolerance


def binned():
    """Forty trees of three leaves, for two targets in turn."""
    x, tree = wave(150, 3), np.arange(40)
    x[::7, 1] = np.nan
    forest = {
        "nodes_treeids": tree.repeat(5).tolist(),
        "nodes_nodeids": [0, 1, 2, 3, 4] * 40,
        "nodes_modes": ["BRANCH_LT", "LEAF", "BRANCH_GT", "LEAF", "LEAF"] * 40,
        "nodes_featureids": [1, 0, 2, 0, 0] * 40,
        "nodes_values": wave(200, phase=1).tolist(),
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0, 0, 0, 0, 0] * 20,
        "nodes_truenodeids": [1, 0, 3, 0, 0] * 40,
        "nodes_falsenodeids": [2, 0, 4, 0, 0] * 40,
        "target_treeids": tree.repeat(3).tolist(),
        "target_nodeids": [1, 3, 4] * 40,
        "target_ids": (tree % 2).repeat(3).tolist(),
        "target_weights": wave(120, phase=2).tolist(),
    }
    for rows in x, x[:2]:
        yield call("TreeEnsembleRegressor", rows, n_targets=2, domain="ai.onnx.ml", **forest)


def classical():
    x, ml, leaves = wave(9, 3), {"domain": "ai.onnx.ml"}, ["LEAF"] * 2
    x[4, 1] = np.nan
    forest = {
        "nodes_treeids": [0, 0, 0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_GT", *leaves, "BRANCH_LT", *leaves],
        "nodes_featureids": [2, 0, 1, 0, 0, 1, 0, 0],
        "nodes_values": [-0.3, 0, 0.2, 0, 0, 0.6, 0, 0],
        "nodes_missing_value_tracks_true": [0, 0, 0, 0, 0, 1, 0, 0],
        "nodes_truenodeids": [1, 0, 3, 0, 0, 1, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0, 2, 0, 0],
        "target_treeids": [0, 0, 0, 1, 1],
        "target_nodeids": [1, 3, 4, 1, 2],
        "target_ids": [0, 1, 0, 1, 0],
        "target_weights": [1.0, 2.0, 4.0, 8.0, 16.0],
        "n_targets": 2,
    }
    for features, how in [(x, "SUM"), (x, "MIN"), (x.astype(float), "MAX")]:
        yield call("TreeEnsembleRegressor", features, aggregate_function=how, **forest, **ml)
    for keys, asked in [
        ({"keys_int64s": [7, -2]}, np.array([-2, 3, 7])),
        ({"keys_floats": [0.5, -2.0]}, F([-2, 3, 0.5])),
        ({"keys_strings": ["q", "b"]}, np.array(["b", "c", "q"], object)),
    ]:
        yield call("LabelEncoder", asked, values_int64s=[10, 20], **keys, **ml)
    machine = {
        "classlabels_ints": [4, 5, 6],
        "kernel_type": "RBF",
        "kernel_params": [0.5, 0.0, 3.0],
        "vectors_per_class": [1, 1, 1],
        "support_vectors": wave(9, phase=1).tolist(),
        "coefficients": wave(6, phase=2).tolist(),
        "rho": [0.1, -0.2, 0.3],
        "prob_a": [-1.0, -2.0, -1.5],
        "prob_b": [0.1, 0.0, -0.2],
    }
    yield call("SVMClassifier", x[:4], outputs=2, **machine, **ml)


def text():
    words = np.array(["The cat, a dog", "ab12", "été", "ab12", "x\ny", "cc"], object)
    tokenizer = {"domain": "com.microsoft", "mark": 0, "pad_value": "#", "mincharnum": 2}
    yield call("StringConcat", words, words[::-1])
    yield call("StringSplit", words, outputs=2, delimiter=" ", maxsplit=2)
    yield call("StringNormalizer", words[:2], case_change_action="UPPER", locale="C")
    yield call("Unique", words, outputs=4)
    yield call("Cast", np.array(["1e-3", "-7.5"], object), to=TensorProto.FLOAT)
    yield call("Cast", np.array([-12, 2**40]), to=TensorProto.STRING)
    for pattern in (r"^[a-c]+\d{2}$|é.é", r"(?m)x$\n^y|c\Bc\b"):
        yield call("RegexFullMatch", words, pattern=pattern)
    yield call("Tokenizer", words, tokenexp="[a-z]+", **tokenizer)
    yield call("Tokenizer", words, separators=[" ", "1"], **tokenizer)
    yield call(
        "TfIdfVectorizer",
        np.array([[1, 2, 9, 3, 1, 2, 3], [3, 9, 9, 9, 9, 1, 2]]),
        mode="TF",
        min_gram_length=2,
        max_gram_length=3,
        max_skip_count=1,
        pool_int64s=[1, 1, 2, 3, 1, 2, 3, 1, 2, 3],
        ngram_counts=[0, 1, 7],
        ngram_indexes=[4, 2, 0, 3, 1],
    )


def checked():
    yield call("Div", np.int32([7, -9, 4]), np.int32([2, 4, -1]))
    yield call("ArrayFeatureExtractor", wave(2, 3), np.array([2, 0]), domain="ai.onnx.ml")


def converted():
    microsoft = {"domain": "com.microsoft"}
    yield call("Inverse", wave(2, 3, 3) + np.eye(3, dtype=F)[::-1], **microsoft)
    yield call("MurmurHash3", np.array(["", "abcde", "été"], object), seed=7, **microsoft)
    yield call("MurmurHash3", np.array([3, -(2**40)]), positive=0, **microsoft)


def overlapped():
    yield call("Col2Im", wave(2, 12, 9), [4, 7], [2, 3], strides=[1, 2])


def planar():
    attributes = {"group": 2, "strides": [2, 3], "dilations": [1, 2], "pads": [1, 2, 0, 1]}
    yield call("Conv", wave(2, 4, 5, 110), wave(4, 2, 2, 3), **attributes)


def warped():
    yield call("DynamicTimeWarping", wave(4, 7), domain="com.microsoft")


def gridded():
    yield call("Resize", wave(1, 4, 5, 7), None, None, [1, 4, 9, 18])
    yield call("CDist", wave(17, 8), wave(19, 8, phase=1), domain="com.microsoft")


def seeded():
    model = make_model([node("RandomUniform", "", "y", shape=[2], seed=1.0)], {}, "y")
    draws = [[0.8291193, 0.7035796], [0.1109908, 0.528815], [0.3290929, 0.6290792]]
    return Kept(
        lambda path: ingot.compile(model, path, no_codegen=True),
        lambda: [({}, [F(y)]) for y in draws],
        False,
    )


def by_onnx(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


KEPT = {
    "1-layers.ingot": side_by_side(layers()),
    "1-bytes.ingot": side_by_side(of_bytes()),
    "1-attention.ingot": side_by_side(attention(), by_onnx, opset=27),
    "1-irregular.ingot": side_by_side(irregular(), open_rows=True),
    "1-classical.ingot": side_by_side(classical(), domains={"ai.onnx.ml": 3}),
    "1-binned.ingot": side_by_side(binned(), open_rows=True, domains={"ai.onnx.ml": 3}),
    "1-checked.ingot": side_by_side(checked(), domains={"ai.onnx.ml": 3}),
    "1-overlapped.ingot": side_by_side(overlapped()),
    "1-planar.ingot": side_by_side(planar()),
    "1-seeded.ingot": seeded(),
    "1-warped.ingot": side_by_side(warped(), domains={"com.microsoft": 1}),
    "1-gridded.ingot": side_by_side(gridded(), domains={"com.microsoft": 1}),
    "1-text.ingot": side_by_side(text(), domains={"com.microsoft": 1}),
    "1-converted.ingot": side_by_side(converted(), domains={"com.microsoft": 1}),
}
