"""The less common parts of ONNX Runtime's Python interface, beside the real ones."""

import copy
import ctypes
import pickle
import queue
import threading

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import ingot
from support import session
from support.stand_in import LOOP, TIED_IN_A_BRANCH, TWO_OUTPUTS, parsed

X = np.float32([[1, 2, 3]])
ENDLESS = {"count": np.array(2**62), "x": X[0, :1]}


def opened(ort, model, options=None):
    options = options or ort.SessionOptions()
    if ort is ingot:
        options.compile_options["no_codegen"] = True
    return ort.InferenceSession(model.SerializeToString(), options)


def agreed(program):
    result = program(ingot)
    assert result == program(onnxruntime)
    return result


def test_options_that_do_not_apply_are_taken():
    def program(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = -1
        options.add_free_dimension_override_by_name("n", 1)
        options.add_free_dimension_override_by_name("absent", 2)
        options.add_free_dimension_override_by_denotation("DATA_BATCH", 3)
        made = opened(ort, TWO_OUTPUTS, options)
        return made.get_inputs()[0].shape, made.end_profiling(), made._providers, made._model_path

    assert agreed(program)[0] == [1, 3]


def test_a_column_of_text_may_hold_anything():
    model = parsed("(string[n] x) => (string[n] y) { y = Identity(x) }")
    column = np.array(["a", None, np.nan, 3, 2.5], object)
    result = agreed(lambda ort: opened(ort, model).run(None, {"x": column})[0].tolist())
    assert result == ["a", "None", "nan", "3", "2.5"]
    assert column[1] is None


def test_an_authors_metadata_is_not_taken_for_the_models_fields():
    model = copy.deepcopy(TWO_OUTPUTS)
    entries = {"onnx.version": "1.17.0", "onnx.graph_name": "", "onnx.metadata.a": "b"}
    helper.set_model_props(model, entries)
    model.model_version = 3

    def program(ort):
        about = opened(ort, model).get_modelmeta()
        return about.version, about.graph_name, about.custom_metadata_map

    assert agreed(program) == (3, "graph", entries)


def test_values_and_bindings():
    def program(ort):
        made, into = opened(ort, TWO_OUTPUTS), np.zeros_like(X)
        binding = made.io_binding()
        binding.bind_input("x", "cpu", 0, TensorProto.FLOAT, X.shape, X.ctypes.data)
        binding.bind_output("y", "cpu", 0, TensorProto.FLOAT, X.shape, into.ctypes.data)
        made.run_with_iobinding(binding, ort.RunOptions())
        values = [
            *made.run_with_ort_values(["z"], {"x": ort.OrtValue.ortvalue_from_numpy(X)}),
            ort.OrtValue.from_dlpack(X.copy()),
            ort.OrtValue.ortvalue_from_shape_and_type([2], TensorProto.INT16),
            ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([1]), TensorProto.BFLOAT16),
        ]
        questions = [
            "shape",
            "data_type",
            "element_type",
            "is_tensor",
            "is_tensor_sequence",
            "has_value",
            "tensor_size_in_bytes",
        ]
        answers = [[getattr(value, name)() for name in questions] for value in values]
        shared = [np.from_dlpack(value).tolist() for value in values[:2]]
        return into.tolist(), answers, shared, ort.OrtDevice.make("cpu", 0).device_id()

    assert agreed(program)[0] == [[2, 4, 6]]


def test_a_binding_may_hold_sizes_of_one_name_that_differ():
    def program(ort):
        made = opened(ort, TIED_IN_A_BRANCH)
        binding = made.io_binding()
        for name, array in {"c": np.array(True), "x": np.vstack([X, -X]), "w": X}.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("y")
        made.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()[0].tolist()

    assert agreed(program) == [[2, 4, 6], [0, 0, 0]]


def test_a_binding_may_give_a_sequence():
    made = opened(
        ingot, parsed("(float[1, 3] x) => (seq(float[1, 3]) y) { y = SequenceConstruct(x, x) }")
    )
    binding = made.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    made.run_with_iobinding(binding)
    assert binding.get_outputs()[0].data_type() == "seq(tensor(float))"
    assert np.array_equal(binding.copy_outputs_to_cpu(), [[X, X]])


def test_binding_an_output_that_the_model_lacks_is_an_input_error():
    with pytest.raises(ingot.InputError, match="no output 'zz'; did you mean 'z'"):
        opened(ingot, TWO_OUTPUTS).io_binding().bind_output("zz")


def test_a_wrong_value_is_an_input_error():
    with pytest.raises(ingot.InputError, match="shape"):
        opened(ingot, TWO_OUTPUTS).run(None, {"x": ingot.OrtValue.ortvalue_from_numpy(X.T)})


class Bfloat16Tensor:
    """Exports bfloat16 by DLPack, as PyTorch does."""

    def __init__(self, array):
        self.bits = array.view(np.uint16)

    def __dlpack__(self, **ignored):
        capsule = self.bits.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        type_code, bfloat = ctypes.c_uint8.from_address(tensor + 20), 4
        type_code.value = bfloat
        return capsule


def test_bfloat16_comes_by_dlpack():
    model = parsed("(bfloat16[1, 3] x) => (float[1, 3] y) { y = Cast<to = 1>(x) }")
    tensor = Bfloat16Tensor(X.astype(ml_dtypes.bfloat16))

    def program(ort):
        feeds = {"x": ort.OrtValue.from_dlpack(tensor.__dlpack__())}
        return opened(ort, model).run(None, feeds)[0].tolist()

    assert (
        agreed(program) == opened(ingot, model).run(None, {"x": tensor})[0].tolist() == X.tolist()
    )


def bound_run(made, options):
    binding = made.io_binding()
    for name, array in ENDLESS.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y")
    made.run_with_iobinding(binding, options)


@pytest.mark.parametrize(
    "run",
    [
        lambda made, options: made.run(None, ENDLESS, options),
        lambda made, options: made.run(None, {**ENDLESS, "x": [1]}, run_options=options),
        bound_run,
    ],
)
def test_terminate_ends_the_runs_that_have_those_options(run):
    made, options, brief = session(LOOP, False), ingot.RunOptions(), {**ENDLESS, "count": 0}
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(ingot.CancelledError):
        run(made, options)
    with pytest.raises(ingot.CancelledError):
        made.run(None, brief, options)
    assert made.run(None, brief) == [1]
    options.terminate = False
    assert made.run(None, brief, options) == [1]


def test_terminate_ends_a_wait_for_the_compiler():
    options = ingot.RunOptions()
    options.terminate = True
    with pytest.raises(ingot.CancelledError, match="compilation"):
        session(TWO_OUTPUTS, False).run(None, {"x": X, "w": [3]}, options)


def test_run_async_reports_results_and_errors():
    made, options, calls = session(LOOP, False), ingot.RunOptions(), queue.Queue()
    made.run_async(["y"], {**ENDLESS, "count": 0}, lambda *x: calls.put(x), "brief")
    assert calls.get(timeout=60) == ([1], "brief", "")
    made.run_async(None, ENDLESS, lambda *x: calls.put(x), "endless", options)
    options.terminate = True
    outputs, user_data, error = calls.get(timeout=60)
    assert (outputs, user_data) == ([], "endless")
    assert "cancelled" in error


class PicklingSession(ingot.InferenceSession):
    """What libraries write, since ONNX Runtime's sessions cannot be pickled."""

    def __init__(self, model, label):
        super().__init__(model, ingot.SessionOptions(compile_options={"no_codegen": True}))
        self.model, self.label = model, label

    def __getstate__(self):
        return self.model, self.label

    def __setstate__(self, state):
        self.__init__(*state)


def test_a_subclass_may_pickle_itself():
    made = pickle.loads(pickle.dumps(PicklingSession(TWO_OUTPUTS, "mine")))
    assert (type(made), made.label, made.run(["z"], {"x": X})[0].sum()) == (
        PicklingSession,
        "mine",
        -6,
    )


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_subclass_keeps_its_attributes(copier):
    made = copier(PicklingSession(TWO_OUTPUTS, "mine"))
    assert (made.label, made.run(["z"], {"x": X})[0].sum()) == ("mine", -6)


def test_the_real_packages_options_are_named_as_the_mistake():
    with pytest.raises(TypeError, match=r"ingot.SessionOptions, not onnxruntime"):
        ingot.InferenceSession(TWO_OUTPUTS, onnxruntime.SessionOptions())


def test_what_changes_the_weights_is_not_passed_over():
    options = ingot.SessionOptions()
    options.add_initializer("w", ingot.OrtValue.ortvalue_from_numpy(np.float32([10])))
    with pytest.raises(ingot.UnsupportedError, match="add_initializer"):
        opened(ingot, TWO_OUTPUTS, options)
