"""Shared by the tests: small ONNX models, their comparison with ONNX Runtime, the command line."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import ingot

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("INGOT_BUILD_DIR", ROOT / "build")).resolve()
INGOT = BUILD / "ingot"


def node(op_type, inputs, outputs, **attributes):
    """Names come as a list, or as one string with spaces."""
    inputs, outputs = (x.split() if isinstance(x, str) else x for x in (inputs, outputs))
    return helper.make_node(op_type, inputs, outputs, **attributes)


def _value_info(name, like):
    if like is None:
        return helper.make_empty_tensor_value_info(name)
    dtype, shape = like if isinstance(like, tuple) else (like.dtype, like.shape)
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def make_graph(nodes, inputs, outputs, initializers=None, name="test"):
    """`inputs` maps each name to an array like it, or to (dtype, shape), where a size may be a
    name. `outputs` does the same, or just lists names."""
    if not isinstance(outputs, dict):
        outputs = dict.fromkeys(outputs.split() if isinstance(outputs, str) else outputs)
    return helper.make_graph(
        nodes,
        name,
        [_value_info(*entry) for entry in inputs.items()],
        [_value_info(*entry) for entry in outputs.items()],
        [numpy_helper.from_array(np.asarray(v), k) for k, v in (initializers or {}).items()],
    )


def make_model(nodes, inputs, outputs, initializers=None, opset=21, domains=None):
    opsets = [helper.make_opsetid(*entry) for entry in {"": opset, **(domains or {})}.items()]
    version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 7)
    graph = make_graph(nodes, inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=opsets, ir_version=version)


def _source(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def reference_session(model):
    """ONNX Runtime with its optimisations off."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(_source(model), options, ["CPUExecutionProvider"])


def reference(model, feeds):
    return reference_session(model).run(None, feeds)


BACK_ENDS = {
    "built-in": {"no_codegen": True},
    "interpreted": {"compile_loops": "none"},
    "generated": {"compile_loops": "all"},
}


def session(model, codegen=True, threads=1, **options):
    """Here a failure of the C compiler is an error, never a fallback. `codegen` is a truth value,
    or names one of BACK_ENDS."""
    back_end = {True: "generated", False: "built-in"}.get(codegen, codegen)
    return ingot.compile(
        model, threads=threads, require_codegen=True, **BACK_ENDS[back_end] | options
    )


def assert_close(actual, expected, rtol=1e-4, atol=1e-5, context=""):
    """Types and shapes must agree, and all but floats must be equal."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), context
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if expected is None:
        assert actual is None, context
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), context
        for i, (a, e) in enumerate(zip(actual, expected, strict=True)):
            assert_close(a, e, rtol, atol, f"{context}[{i}]")
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
        if "float" in expected.dtype.name or expected.dtype.kind == "c":
            wide = np.complex128 if expected.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(
                actual.astype(wide), expected.astype(wide), rtol, atol, err_msg=context
            )
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=context)


def check(model, *all_feeds, expected=None, rtol=1e-4, atol=1e-5, **options):
    """Compares each back end with ONNX Runtime or with `expected`, on each dictionary of inputs.
    Returns the last outputs of generated code."""
    assert all_feeds
    wanted = [reference(model, feeds) if expected is None else expected for feeds in all_feeds]
    for back_end in BACK_ENDS:
        compiled = session(model, back_end, **options)
        for feeds, outputs in zip(all_feeds, wanted, strict=True):
            actual = compiled.run(None, feeds)
            assert_close(actual, outputs, rtol, atol, back_end)
    return actual


def cli(*arguments, status=0, env=None, cwd=None):
    """Runs the command and checks its status. In `env`, None removes a variable."""
    merged = {k: str(v) for k, v in {**os.environ, **(env or {})}.items() if v is not None}
    result = subprocess.run(
        [INGOT, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=merged,
        cwd=cwd,
        timeout=900,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result


def faulty_compiler(folder, script):
    """The environment for a C compiler that first runs a shell script on the generated code."""
    path = folder / "faulty-cc"
    path.write_text(f'#!/bin/sh\n{script}\nexec cc "$@"\n')
    path.chmod(0o755)
    return {"CC": path}


def steps(model, *flags):
    """The steps that `ingot inspect --json` lists, each opened into its members, if it has any."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path)
        flags = ("--json", "--require-codegen", "--compile-loops=all", *flags)
        report = json.loads(cli("inspect", path, *flags).stdout)
    calls = [step for stage in report["stages"] for step in stage["steps"]]
    return [member for step in calls for member in step["members"] or [step]]
