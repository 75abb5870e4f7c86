"""`ingot verify` finds where numbers go wrong."""

import re

import numpy as np
import onnx
import pytest

from support import cli, faulty_compiler, make_model, node, reference, session

f32 = np.float32
rng = np.random.default_rng(0)
X = rng.standard_normal((4, 192)).astype(f32)
WEIGHTS = {name: rng.standard_normal((192, 192)).astype(f32) / 14 for name in "uvw"}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layers(outputs="y"):
    nodes = [
        node("MatMul", "x u", "a", name="first"),
        node("Relu", "a", "b", name="rectify"),
        node("MatMul", "b v", "c", name="second"),
        node("Tanh", "c", "d", name="squash"),
        node("Add", "d b", "e", name="join"),
        node("MatMul", "e w", "y", name="third"),
    ]
    return make_model(nodes, {"x": X}, outputs, WEIGHTS)


def verify(model, *flags, x=X, **options):
    onnx.save(model, "m.onnx")
    np.save("x.npy", x)
    return cli("verify", "m.onnx", "-i", "x.npy", *flags, **options)


def test_a_sound_model_gets_one_line():
    assert verify(layers()).stdout == "optimised and unoptimised agree on 1 output\n"


def test_a_miscompiled_node_is_named(tmp_path):
    miscompiles = faulty_compiler(tmp_path, "sed -i 's/tanh/exp/g' unit*.c")
    assert "with Tanh node 'squash'\n" in verify(layers(), status=1, env=miscompiles).stderr


def test_a_fault_that_needs_fusion_is_put_down_to_the_fused_nodes(tmp_path):
    nodes = [node("Sin", "x", "a", name="sine"), node("Tanh", "a", "y", name="squash")]
    first_time = "grep -q 'sin' unit0.c && mkdir " + str(tmp_path / "once")
    miscompiles = faulty_compiler(tmp_path, f"{first_time} && sed -i 's/tanh/exp/g' unit0.c")
    model = make_model(nodes, {"x": X}, "y")
    result = verify(model, status=1, env=miscompiles | {"INGOT_CACHE_MB": 0})
    assert "Tanh node 'squash', but only while the nodes from Sin node 'sine' on" in result.stderr


def test_each_step_has_its_error_listed():
    report = verify(layers(), "--weights", "int4").stdout
    listed = re.findall(r"node '(\w+)'\n +relative RMS error ([^,]+),", report)
    assert [name for name, _ in listed] == ["rectify", "join", "third"]
    model = layers("b e y")
    rounded = session(model, weights="int4").run(None, {"x": X})
    for (_, error), got, exact in zip(listed, rounded, reference(model, {"x": X}), strict=True):
        wanted = np.linalg.norm(got - exact) / np.linalg.norm(exact)
        assert float(error) == pytest.approx(wanted, rel=0.01)


def test_steps_are_listed_in_a_model_with_a_growing_state():
    nodes = [node("MatMul", "x u", "a", name="first"), node("Concat", "past a", "all", axis=0)]
    nodes.append(node("ReduceMax", "all", "y"))
    model = make_model(nodes, {"x": X, "past": (f32, ["n", 192])}, "y all", WEIGHTS)
    report = verify(model, "--weights", "int8", "--state", "past=all").stdout
    assert report.count("relative RMS error") >= 3


def masked_softmaxes(*between):
    """The mask's infinities are harmless, and come first."""
    nodes = [
        node("Log", "kept", "mask", name="mask"),
        node("Add", "x mask", "a"),
        node("Softmax", "a", "b"),
        *between,
        node("Add", "c mask", "d"),
        node("Softmax", "d", "e", name="normalise"),
        node("Neg", "e", "y"),
    ]
    constants = {"kept": (np.arange(192) < 100).astype(f32), "large": f32(1e4)}
    return make_model(nodes, {"x": X}, "y", constants)


def test_harmless_infinities_are_not_reported():
    assert "infinity" not in verify(masked_softmaxes(node("Sqrt", "b", "c"))).stdout


def test_the_first_nan_is_traced_to_its_node():
    between = node("Neg", "b", "n"), node("Sqrt", "n", "c", name="root")
    report = verify(masked_softmaxes(*between)).stdout
    assert re.findall(r"(\w+) comes from (.*)", report) == [("NaN", "Sqrt node 'root'")]


def test_a_nan_is_traced_on_to_the_overflow_behind_it():
    between = node("Mul", "b large", "m"), node("Exp", "m", "c", name="grow")
    report = verify(masked_softmaxes(*between)).stdout
    assert re.findall(r"(\w+) comes from (.*)", report)[:2] == [
        ("NaN", "Softmax node 'normalise'"),
        ("infinity", "Exp node 'grow'"),
    ]
    peak = float(re.search(r"'m', with magnitudes up to (.*)", report)[1])
    assert peak == pytest.approx(
        1e4 * np.max(np.exp(X[:, :100].T) / np.exp(X[:, :100]).sum(1)), 1e-4
    )


def test_a_nan_in_an_input_is_put_down_to_it():
    report = verify(layers(), x=np.where(X > 2, np.nan, X)).stdout
    assert "a NaN is given to the model, or stored in it, in 'x'" in report


def test_an_infinity_is_followed_through_a_sequence_and_a_half_type():
    nodes = [
        node("Mul", "x large", "a"),
        node("Cast", "a", "b", to=onnx.TensorProto.FLOAT16, name="narrow"),
        node("SequenceConstruct", "b b", "s"),
        node("ConcatFromSequence", "s", "y", axis=0),
    ]
    report = verify(make_model(nodes, {"x": X}, "y", {"large": f32(1e5)})).stdout
    assert re.findall(r"(\w+) comes from (.*)", report) == [("infinity", "Cast node 'narrow'")]


def test_saved_outputs_are_compared():
    (y,) = reference(layers(), {"x": X})
    np.save("wide.npy", y.astype(np.float64))
    np.savez("positional.npz", y)
    for saved in "wide.npy", "y=wide.npy", "positional.npz":
        assert "'y' agrees" in verify(layers(), "--expect", saved).stdout
    for wrong, words in (y + np.eye(4, 192, dtype=f32), "4 of 768"), (y.T, "[192, 4]"):
        np.save("wrong.npy", wrong)
        assert words in verify(layers(), "--expect", "wrong.npy", status=1).stderr
    assert "no tensor 'z'" in verify(layers(), "--expect", "z=wide.npy", status=1).stderr
    twice = ["--expect", "wide.npy"] * 2
    assert "no output left" in verify(layers(), *twice, status=1).stderr


def test_the_first_inner_tensor_that_differs_from_the_saved_one_is_named():
    other = layers("y e d c a")
    other.graph.node[3].op_type = "Softsign"
    np.savez("saved.npz", **dict(zip("yedca", reference(other, {"x": X}), strict=True)))
    result = verify(layers(), "--expect", "saved.npz", status=1)
    assert "'d', from Tanh node 'squash'" in result.stderr
    verdicts = re.findall(r"'(\w)' (\w+):", result.stdout)
    assert verdicts == [(name, "agrees" if name in "ac" else "differs") for name in "acdey"]
