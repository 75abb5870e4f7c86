"""Servers for the tests, on loopback, and plain requests to them."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
import threading
import time

import numpy as np
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

from ingot.serve._application import Application
from ingot.serve._command import listen, server_of
from ingot.serve._model import Model
from ingot.serve._settings import Settings
from support import ROOT

COMMAND = [sys.executable, "-m", "ingot.serve"]


def environment():
    return os.environ | {"PYTHONPATH": str(ROOT / "python")}


def eventually(condition):
    """The first true value that it gives. The limit only keeps a broken test from hanging."""
    give_up = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.01)
    return value


class Endpoint:
    def __init__(self, port):
        self.port = port

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300))

    def ask(self, path, body=None, headers=None):
        """The status and the JSON of the answer."""
        with self.connect() as connection:
            body = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            assert response.headers["content-type"] == "application/json"
            return response.status, json.loads(response.read())

    def infer(self, feeds, **fields):
        inputs = [
            {"name": name, "shape": x.shape, "datatype": datatype(x), "data": x.tolist()}
            for name, x in feeds.items()
        ]
        return self.ask("/v2/models/m/infer", {"inputs": inputs, **fields})

    def samples(self):
        with self.connect() as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        return sum(
            s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()
        )

    def client(self):
        return triton.InferenceServerClient(f"127.0.0.1:{self.port}", network_timeout=300)


def datatype(array):
    return np_to_triton_dtype(array.dtype)


def triton_inputs(feeds, binary=True):
    return [
        triton.InferInput(name, list(x.shape), datatype(x)).set_data_from_numpy(x, binary)
        for name, x in feeds.items()
    ]


def first_output(answer):
    output = answer["outputs"][0]
    return np.reshape(output["data"], output["shape"])


@contextlib.contextmanager
def serving(session, **settings):
    """The application on a thread of this process, with the model under the name `m`."""
    application = Application("m", Settings(**settings))
    application.model = session and Model(session)
    server, listener = server_of(application), listen("127.0.0.1", 0)
    endpoint = Endpoint(listener.getsockname()[1])
    endpoint.application = application
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        eventually(lambda: server.started)
        yield endpoint
    finally:
        server.should_exit = True
        thread.join()


@contextlib.contextmanager
def command(folder, *arguments):
    """`python -m ingot.serve`, once it is ready."""
    log = folder / "log"
    with log.open("w") as errors:
        line = [*COMMAND, "--port=0", *map(str, arguments)]
        process = subprocess.Popen(line, stderr=errors, env=environment())
    try:
        eventually(lambda: "is ready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        endpoint = Endpoint(int(re.search(r"on 127\.0\.0\.1, port (\d+)", log.read_text())[1]))
        endpoint.log, endpoint.process = log, process
        yield endpoint
    finally:
        process.terminate()
        process.wait()
