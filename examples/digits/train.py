"""Trains the demo's classifier, and writes digits.onnx and samples.txt beside this file.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (1998), from the UCI Machine Learning Repository, under CC BY 4.0. Each line of
samples.txt is a digit that training did not see: its label, and 8 by 8 pixels from 0 to 16.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

FULL_INK = 16


def as_onnx(network: MLPClassifier) -> onnx.ModelProto:
    weights = {
        "full_ink": FULL_INK,
        "w1": network.coefs_[0],
        "b1": network.intercepts_[0],
        "w2": network.coefs_[1],
        "b2": network.intercepts_[1],
    }
    graph = helper.make_graph(
        [
            helper.make_node("Div", ["pixels", "full_ink"], ["scaled"], "scale"),
            helper.make_node("Gemm", ["scaled", "w1", "b1"], ["sums"], "hidden"),
            helper.make_node("Relu", ["sums"], ["features"], "activate"),
            helper.make_node("Gemm", ["features", "w2", "b2"], ["scores"], "score"),
            helper.make_node("Softmax", ["scores"], ["probabilities"], "normalise"),
        ],
        "digits",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 64])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(np.array(v, np.float32), name) for name, v in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        pixels, labels, test_size=100, random_state=0, stratify=labels
    )
    network = MLPClassifier([32], max_iter=1000, random_state=0).fit(train_x / FULL_INK, train_y)
    print(f"accuracy on the samples: {network.score(test_x / FULL_INK, test_y):.0%}")
    folder = Path(__file__).parent
    onnx.save(as_onnx(network), folder / "digits.onnx")
    np.savetxt(folder / "samples.txt", np.column_stack([test_y, test_x]), fmt="%d")
    np.save(folder / "pixels.npy", test_x[:4].astype(np.float32))


if __name__ == "__main__":
    main()
