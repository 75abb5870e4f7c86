"""RNN, GRU and LSTM against ONNX Runtime, with every option, on sizes that reach every tile."""

import numpy as np
import pytest

from support import make_model, node, reference_session, session
from support.kernels import check_build, every_build

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 5
CELLS = {
    "lstm": ("LSTM", 112, {}),
    "lstm-options": (
        "LSTM",
        7,
        {"direction": "reverse", "clip": 0.7, "input_forget": 1, "peepholes": 1, "lengths": 1},
    ),
    "gru": ("GRU", 37, {"lengths": 1}),
    "gru-linear": ("GRU", 20, {"linear_before_reset": 1, "direction": "bidirectional"}),
    "rnn-fed-weights": ("RNN", 150, {"fed": 1}),
}
ACTIVATIONS = {
    "Relu": (),
    "Affine": (0.5, 0.1),
    "LeakyRelu": (0.2,),
    "ThresholdedRelu": (0.3,),
    "ScaledTanh": (0.8, 1.5),
    "HardSigmoid": (0.7, 0.4),
    "Elu": (0.6,),
    "Softsign": (),
    "Softplus": (),
}


class Layer:
    def __init__(self, op, hidden, options, dtype=np.float32, batch="b"):
        options = dict(options)
        peepholes, self.lengths, fed = (options.pop(k, 0) for k in ("peepholes", "lengths", "fed"))
        self.rng, self.dtype, self.hidden = np.random.default_rng(0), dtype, hidden
        self.ways = 2 if options.get("direction") == "bidirectional" else 1
        self.states = ["h", "c"] if op == "LSTM" else ["h"]
        rows = GATES[op] * hidden
        weights = {
            "w": self.random(self.ways, rows, FEATURES) / 2,
            "r": self.random(self.ways, rows, hidden) / 16,
            "bias": self.random(self.ways, 2 * rows) / 2,
        }
        if peepholes:
            weights["p"] = self.random(self.ways, 3 * hidden)
        self.fed = {"r": weights.pop("r")} if fed else {}
        inputs = {"x": (dtype, ["t", batch, FEATURES]), **self.fed}
        inputs |= {name: (dtype, [self.ways, batch, hidden]) for name in self.states}
        if self.lengths:
            inputs["lengths"] = (np.int32, [batch])
        names = ["x", "w", "r", "bias", "lengths" * self.lengths, *self.states, *"p" * peepholes]
        outputs = ["y", *(f"last_{name}" for name in self.states)]
        cell = node(op, names, outputs, hidden_size=hidden, **options)
        self.model = make_model([cell], inputs, outputs, weights)

    def random(self, *shape):
        return self.rng.standard_normal(shape, np.float32).astype(self.dtype)

    def feeds(self, steps, batch):
        feeds = {"x": self.random(steps, batch, FEATURES), **self.fed}
        feeds |= {name: self.random(self.ways, batch, self.hidden) for name in self.states}
        if self.lengths:
            feeds["lengths"] = ((steps - np.arange(batch)) % (steps + 1)).astype(np.int32)
        return feeds

    def cases(self, sizes):
        oracle = reference_session(self.model)
        return [(feeds, oracle.run(None, feeds)) for feeds in (self.feeds(*s) for s in sizes)]


@every_build
@pytest.mark.parametrize("name", CELLS)
def test_cells(build, name):
    layer = Layer(*CELLS[name])
    check_build(layer.model, build, layer.cases([(1, 1), (4, 2), (3, 7), (6, 45)]))


@every_build
def test_streaming_step(build):
    layer = Layer("LSTM", 40, {}, batch=1)
    check_build(layer.model, build, layer.cases([(1, 1), (2, 1), (9, 1)]))


def check_float64(op, hidden, options):
    """ONNX Runtime has no float64 cells, so the oracle is its float32 on the same numbers."""
    cases = [
        (
            {k: x.astype(np.float64) if x.dtype == np.float32 else x for k, x in feeds.items()},
            [y.astype(np.float64) for y in outputs],
        )
        for feeds, outputs in Layer(op, hidden, options).cases([(4, 6)])
    ]
    check_build(Layer(op, hidden, options, np.float64).model, {"codegen": False}, cases)


@pytest.mark.parametrize("name", CELLS)
def test_float64(name):
    check_float64(*CELLS[name])


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    keys = ["activation_alpha", "activation_beta"]
    options = {key: [value] for key, value in zip(keys, ACTIVATIONS[name], strict=False)}
    options["activations"] = [name]
    layer = Layer("RNN", 19, options)
    check_build(layer.model, {"codegen": False}, layer.cases([(3, 5)]))
    check_float64("RNN", 19, options)


def test_empty_batch():
    layer = Layer(*CELLS["gru"])
    outputs = session(layer.model).run(None, layer.feeds(3, 0))
    assert [y.shape for y in outputs] == [(3, 1, 0, 37), (1, 0, 37)]


@pytest.mark.parametrize("codegen", [False, True])
@pytest.mark.parametrize("length", [-1, 4])
def test_bad_length_is_an_error(codegen, length):
    layer = Layer(*CELLS["gru"])
    feeds = layer.feeds(3, 2) | {"lengths": np.array([1, length], np.int32)}
    with pytest.raises(Exception, match="sequence length"):
        session(layer.model, codegen).run(None, feeds)
