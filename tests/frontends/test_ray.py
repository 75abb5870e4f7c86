"""Ray probes outside addresses as it starts, so it runs only where there is just a loopback."""

import os
import subprocess
import sys

import numpy as np
import pytest

import ingot
from support import ROOT, assert_close, make_model, node, reference

ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run_isolated(job, folder, model):
    if subprocess.run(["env", *ISOLATED, "true"], check=False).returncode:
        pytest.skip("there is no network namespace to keep Ray in")
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_worker_niceness": "0",  # or on a busy machine its workers starve
        "HOME": str(folder),
        "PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests'}",
    }
    line = [sys.executable, ROOT / "tests/frontends" / job, folder, model]
    subprocess.run([*ISOLATED, *line], env=os.environ | settings, check=True)


@pytest.mark.full
def test_ray_serve_keeps_answering_while_a_replica_is_killed(tmp_path):
    model = ROOT / "examples/digits/digits.onnx"
    images = np.random.default_rng(0).integers(0, 17, (100, 64)).astype(np.float32)
    (expected,) = reference(model, {"pixels": images})
    np.savez(tmp_path / "digits.npz", images=images, expected=expected)
    run_isolated("ray_serve_job.py", tmp_path, model)


@pytest.mark.full
def test_every_row_is_scored_once_although_an_actor_dies(tmp_path):
    import pyarrow
    from pyarrow import parquet

    model = ROOT / "examples/digits/digits.onnx"
    images = np.random.default_rng(0).integers(0, 17, (1000, 64)).astype(np.float64)
    (tmp_path / "in").mkdir()
    for rows in np.arange(1000).reshape(10, -1):
        table = pyarrow.table({"row": rows, "image": images[rows].tolist()})
        parquet.write_table(table, tmp_path / f"in/{rows[0]}.parquet")

    run_isolated("ray_job.py", tmp_path, model)

    assert (tmp_path / "died").exists()
    assert (tmp_path / "gave up").exists()
    result = parquet.read_table(tmp_path / "out").sort_by("row").to_pydict()
    assert result["row"] == list(range(1000))
    (expected,) = reference(model, {"pixels": images.astype(np.float32)})
    assert_close(np.array(result["probabilities"], np.float32), expected)


@pytest.fixture
def scorer_of(monkeypatch):
    """What an actor runs, without starting Ray."""
    from ingot.ray import _Scorer, make_recipe

    monkeypatch.setattr("ray.get", lambda stored: stored)
    return lambda model, columns, **options: _Scorer(
        make_recipe(model, {"no_codegen": True, **options}).compile(), 1, columns
    )


@pytest.mark.full
def test_images_are_not_scrambled_and_numbers_do_not_overflow(scorer_of):
    model = make_model([node("Neg", "x", "y")], {"x": (np.float32, ["n", 3, 4, 5])}, "y")
    images = np.arange(120.0).reshape(2, 4, 5, 3)
    with pytest.raises(ingot.InputError, match="input_layout"):
        scorer_of(model, {})({"x": images})
    scorer = scorer_of(model, {}, input_layout={"x": "NHWC"})
    np.testing.assert_array_equal(scorer({"x": images})["y"], -images.transpose(0, 3, 1, 2))
    images[0, 0, 0] = np.inf, np.nan, 0
    scorer({"x": images})
    images[1, 0, 0, 0] = 1e300
    with pytest.raises(ingot.InputError, match="cannot hold"):
        scorer({"x": images})


@pytest.mark.full
def test_columns_become_tensors(scorer_of):
    model = ROOT / "examples/digits/digits.onnx"
    scorer = scorer_of(model, {"pixels": "a"})
    images = np.arange(128.0).reshape(2, 8, 8) % 17
    (expected,) = reference(model, {"pixels": images.reshape(2, 64).astype(np.float32)})
    lists = np.empty(2, object)
    lists[:] = [image.ravel() for image in images]
    for column in (images, lists):
        assert_close(scorer({"a": column})["probabilities"], expected)
    with pytest.raises(ingot.InputError, match="no column 'a'"):
        scorer({"b": images})
    lists[0] = lists[0][1:]
    with pytest.raises(ingot.InputError, match="differ in length"):
        scorer({"a": lists})
