"""Counts the requests a second that the server answers with MiniLM, over Ingot and ONNX Runtime.

All else is the same: the protocol, the queue and the batching. The servers take turns under 32
clients on loopback, each of which sends one text and waits for the answer. Prints Markdown.
"""

import argparse
import asyncio
import contextlib
import itertools
import multiprocessing
import os
import socket
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.http as triton

import ingot
from bench.engines import Feeds, engine_loader
from bench.measure import ROOT, TELEMETRY_OFF
from bench.prepare import export_missing
from ingot.serve._application import Application
from ingot.serve._command import listen, server_of
from ingot.serve._model import Model
from ingot.serve._settings import Settings

MODEL, CLIENTS = "minilm_trained", 32


@dataclass(frozen=True)
class Server:
    engine: str
    threads: int = 0
    runs: int = Settings().runs
    options: ingot.CompileOptions = field(default_factory=ingot.CompileOptions)
    tolerance: float = 1e-4


CORES = len(os.sched_getaffinity(0))
OURS = {
    "Ingot": Server("ingot"),
    "`--precision fast`": Server("ingot", options={"precision": "fast"}, tolerance=1e-2),
}
# The better of these counts: all cores for one run, or a run for each core.
PEERS = [Server("onnxruntime", CORES, 1), Server("onnxruntime", 1, CORES)]


class PeerModel(Model):
    """Ingot's session gives only the ports, and the proof that rows may be joined."""

    def __init__(self, path: Path, threads: int) -> None:
        super().__init__(ingot.load(path))
        self._peer = engine_loader("onnxruntime")[0](path, threads)

    def run(self, feeds: Feeds, options: ingot.RunOptions) -> Feeds:
        return dict(zip(self.outputs, self._peer.run(feeds), strict=True))

    run_batch = run


def serve(server: Server, path: Path, listener: socket.socket) -> None:
    application = Application(MODEL, Settings(runs=server.runs))
    if server.engine == "ingot":
        options: ingot.CompileOptions = {**server.options, "require_codegen": True}
        application.model = Model(ingot.compile(path, threads=server.threads, **options))
    else:
        application.model = PeerModel(path, server.threads)
    server_of(application).run([listener])


@contextlib.contextmanager
def started(server: Server, path: Path) -> Iterator[int]:
    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        process = multiprocessing.get_context("spawn").Process(
            target=serve, args=(server, path, listener)
        )
        process.start()
    try:
        yield port
    finally:
        process.terminate()
        process.join()


def workloads(zoo: Path) -> dict[str, list[Feeds]]:
    batch = dict(np.load(zoo / f"{MODEL}.b32.npz"))
    lengths = batch["attention_mask"].sum(axis=1)
    sentences = [{k: x[[row], :n] for k, x in batch.items()} for row, n in enumerate(lengths)]
    return {
        f"{min(lengths)} to {max(lengths)}": sentences,
        **{str(n): [dict(np.load(zoo / f"{MODEL}.s{n}.npz"))] for n in (16, 128)},
    }


def inputs_of(feeds: Feeds) -> list[Any]:
    return [
        triton.InferInput(name, list(x.shape), "INT64").set_data_from_numpy(x)
        for name, x in feeds.items()
    ]


def answer_to(feeds: Feeds, port: int) -> np.ndarray:
    with triton.InferenceServerClient(f"127.0.0.1:{port}", network_timeout=900) as client:
        answer: np.ndarray = client.infer(MODEL, inputs_of(feeds)).as_numpy("last_hidden_state")
    return answer


def request_of(feeds: Feeds) -> bytes:
    """Made beforehand, since the clients share the machine with the server."""
    body, json_length = triton.InferenceServerClient.generate_request_body(inputs_of(feeds))
    head = (
        f"POST /v2/models/{MODEL}/infer HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Length: {len(body)}\r\nInference-Header-Content-Length: {json_length}\r\n\r\n"
    )
    return head.encode() + bytes(body)


async def requests_a_second(port: int, requests: Iterator[bytes], seconds: float) -> float:
    async def client() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        count = 0
        while time.perf_counter() < start + seconds:
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"HTTP/1.1 200"):
                raise SystemExit(f"a request failed: {head!r}")
            await reader.readexactly(int(head.split(b"content-length:")[-1].split()[0]))
            count += 1
        writer.close()
        return count

    start = time.perf_counter()
    counts = await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return sum(counts) / (time.perf_counter() - start)


def measure(texts: list[Feeds], ports: list[int], rounds: int, seconds: float) -> str:
    expected = answer_to(texts[0], ports[-1])
    for (name, server), port in zip(OURS.items(), ports, strict=False):
        error = np.linalg.norm(answer_to(texts[0], port) - expected) / np.linalg.norm(expected)
        if not error < server.tolerance:
            raise SystemExit(f"{name} differs from ONNX Runtime by {error:.1e}")
    requests = [request_of(feeds) for feeds in texts]
    rates = [
        [asyncio.run(requests_a_second(port, itertools.cycle(requests), seconds)) for port in ports]
        for _ in range(rounds)
    ]
    medians = list(map(statistics.median, zip(*rates, strict=True)))
    peer = max(medians[len(OURS) :])
    ours = [f"{rate:.0f} ({rate / peer:.2f}x)" for rate in medians[: len(OURS)]]
    return " | ".join([f"{peer:.0f}", *ours])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--zoo", type=Path, default=ROOT / ".work" / "zoo")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3, help="of one server's turn")
    options = parser.parse_args()
    os.environ.update(TELEMETRY_OFF)
    export_missing(options.zoo, [MODEL])
    with contextlib.ExitStack() as stack:
        path = options.zoo / f"{MODEL}.onnx"
        ports = [stack.enter_context(started(each, path)) for each in [*OURS.values(), *PEERS]]
        print(f"| Tokens | ONNX Runtime | {' | '.join(OURS)} |\n|{'--|' * (2 + len(OURS))}")
        for name, texts in workloads(options.zoo).items():
            row = measure(texts, ports, options.rounds, options.seconds)
            print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
