"""Run by test_ray.py: clients ask two replicas for digits, while one is killed and replaced."""

import itertools
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import ray
import tritonclient.http as triton
from ray import serve
from tritonclient.utils import InferenceServerException

import ingot.serve.ray
from support import assert_close
from support.serving import Endpoint, eventually, triton_inputs

CLIENTS = 4
digits, model = dict(np.load(Path(sys.argv[1], "digits.npz"))), sys.argv[2]
server, done, answered, failures = Endpoint(8000), threading.Event(), [], []


def keep_asking(first):
    with server.client() as client:
        for row in itertools.cycle(range(first, 100, CLIENTS)):
            inputs = triton_inputs({"pixels": digits["images"][[row]]}, binary=row % 3 > 0)
            wanted = [triton.InferRequestedOutput("probabilities", binary_data=row % 5 > 0)]
            try:
                result = client.infer("m", inputs, outputs=wanted)
                assert_close(result.as_numpy("probabilities"), digits["expected"][[row]])
                answered.append(row)
            except InferenceServerException as error:
                failures.append(error.status())
            if done.wait(0.02):
                return


def await_answers(clients):
    goal = len(answered) + 100
    eventually(lambda: len(answered) >= goal or any(client.done() for client in clients))


def replica_processes():
    details = serve.context._get_global_client().get_serve_details()
    replicas = details["applications"]["default"]["deployments"]["ingot"]["replicas"]
    return {replica["pid"] for replica in replicas if replica["state"] == "RUNNING"}


assert [name for _, name in socket.if_nameindex()] == ["lo"]
application = ingot.serve.ray.application(model, "m", replicas=2, require_codegen=True)
os.environ["CC"] = "no-such-compiler"
ray.init(
    "local",
    num_cpus=2,
    object_store_memory=100 << 20,
    include_dashboard=False,
    _node_ip_address="127.0.0.1",
)
try:
    serve.run(application)
    assert server.ask("/v2/models/m/infer", b"{")[0] == 400
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(keep_asking, first) for first in range(CLIENTS)]
        try:
            await_answers(clients)
            assert not failures
            victim, _ = replica_processes()
            os.kill(victim, signal.SIGKILL)
            await_answers(clients)
            eventually(lambda: len(replica_processes() - {victim}) == 2)
            await_answers(clients)
        finally:
            done.set()
        for client in clients:
            client.result()
    print(f"{len(answered)} answers, and these failures: {failures}")
    # Ray does not send again what the replica had taken when it died.
    assert len(failures) <= CLIENTS
    assert all(status.startswith("5") for status in failures)
finally:
    serve.shutdown()
    ray.shutdown()
