"""One engine running one case in a process of its own: MODULE MODEL INPUTS THREADS.

Requests arrive on stdin and replies leave on stdout, pickled.
"""

import os
import pickle
import re
import statistics
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

from bench.engines import Call, engine_loader

BATCH_SECONDS = 1e-3


def seconds_per_call(call: Call, duration: float) -> float:
    """The median over batches that are long enough to hide the cost of reading the clock."""

    def batch(calls: int) -> float:
        start = perf_counter()
        for _ in range(calls):
            call()
        return (perf_counter() - start) / calls

    call()  # another engine has just had the caches
    end = perf_counter() + duration
    samples = [batch(1)]
    while perf_counter() < end:
        samples.append(batch(max(1, int(BATCH_SECONDS / samples[-1]))))
    return statistics.median(samples)


def peak_resident_bytes() -> int:
    """From /proc, because getrusage's figure starts at the parent's."""
    found = re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def serve(module: str, model: str, inputs: str, threads: str) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever an engine prints must not be taken for a reply

    def reply(message: object) -> None:
        pickle.dump(message, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    load, version = engine_loader(module)
    feeds = dict(np.load(inputs))
    start = perf_counter()
    engine = load(Path(model), int(threads))
    load_seconds = perf_counter() - start
    engine.run(feeds)
    reply((version, load_seconds))

    calls = {"ordinary": engine.ordinary(feeds)}
    while True:
        match pickle.load(sys.stdin.buffer):
            case ("run",):
                reply(engine.run(feeds))
            case ("bind",):
                outputs = [np.zeros_like(y) for y in engine.run(feeds)]
                calls["bound"] = engine.bound(feeds, outputs)
                calls["bound"]()
                reply(outputs)
            case ("time", kind, duration):
                reply(seconds_per_call(calls[kind], duration))
            case ("memory",):
                reply(peak_resident_bytes())


if __name__ == "__main__":
    serve(*sys.argv[1:])
