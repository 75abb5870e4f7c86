"""Run by test_ray.py: scores rows on a two-node cluster, while one actor dies."""

import os
import socket
import sys
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

import ingot.ray

folder, model = Path(sys.argv[1]), sys.argv[2]


class DiesOnce(ingot.ray._Scorer):
    def __call__(self, batch):
        assert "no-such" in os.environ["CC"]
        if 550 in batch["row"] and not (folder / "died").exists():
            (folder / "died").touch()
            os._exit(1)
        return super().__call__(batch)


class AlwaysDies(ingot.ray._Scorer):
    def __call__(self, batch):
        os._exit(1)


assert [name for _, name in socket.if_nameindex()] == ["lo"]
os.environ["CC"] = "no-such-compiler"
node = {"num_cpus": 3, "object_store_memory": 400 << 20, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
try:
    cluster.add_node(**node)
    ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
    assert len(ray.nodes()) == 2
    del os.environ["CC"]
    ingot.ray._Scorer = DiesOnce
    rows = ray.data.read_parquet(str(folder / "in"))
    scored = ingot.ray.score(
        rows, model, columns={"pixels": "image"}, batch_size=50, actors=2, require_codegen=True
    )
    scored.write_parquet(str(folder / "out"))
    ingot.ray._Scorer = AlwaysDies
    try:
        ingot.ray.score(rows.limit(1), model, actors=1).materialize()
    except ray.exceptions.RayError:
        (folder / "gave up").touch()
finally:
    ray.shutdown()
    cluster.shutdown()
