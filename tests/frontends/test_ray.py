"""Ray probes outside addresses as it starts, so it runs only where there is just a loopback."""

import os
import subprocess
import sys

import numpy as np
import pytest

from support import ROOT, assert_close, reference

ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.mark.full
def test_every_row_is_scored_once_although_an_actor_dies(tmp_path):
    if subprocess.run(["env", *ISOLATED, "true"], check=False).returncode:
        pytest.skip("there is no network namespace to keep Ray in")
    import pyarrow
    from pyarrow import parquet

    model = ROOT / "examples/digits/digits.onnx"
    images = np.random.default_rng(0).integers(0, 17, (1000, 64)).astype(np.float64)
    (tmp_path / "in").mkdir()
    for rows in np.arange(1000).reshape(10, -1):
        table = pyarrow.table({"row": rows, "image": images[rows].tolist()})
        parquet.write_table(table, tmp_path / f"in/{rows[0]}.parquet")

    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "HOME": str(tmp_path),
        "PYTHONPATH": str(ROOT / "python"),
    }
    job = [sys.executable, ROOT / "tests/frontends/ray_job.py", tmp_path, model]
    subprocess.run([*ISOLATED, *job], env=os.environ | settings, check=True)

    assert (tmp_path / "died").exists()
    result = parquet.read_table(tmp_path / "out").sort_by("row").to_pydict()
    assert result["row"] == list(range(1000))
    (expected,) = reference(model, {"pixels": images.astype(np.float32)})
    assert_close(np.array(result["probabilities"], np.float32), expected)


@pytest.mark.full
def test_columns_become_tensors(monkeypatch):
    import ingot.ray

    monkeypatch.setattr("ray.get", lambda stored: stored)
    model = ROOT / "examples/digits/digits.onnx"
    scorer = ingot.ray._Scorer(ingot.ray._compiled(model, {"no_codegen": True}), 1, {"pixels": "a"})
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
