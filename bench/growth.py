"""Runs jobs at one size and at ten times that, and shows how their time and memory grow.

The status is 1 if either grows by more than twice what the job's own arithmetic needs.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench import report
from bench.operators.families import attention, control, strings
from bench.operators.inputs import f32
from bench.operators.probe import Probe, single
from bench.operators.timing import least_seconds, open_session
from bench.worker import peak_resident_bytes

FACTOR = 10
SLACK = 2
MIN_BYTES = 2 << 20  # memory comes in huge pages


@dataclass(frozen=True)
class Job:
    probe: Callable[[int], Probe]
    size: int  # the larger
    unit: str
    power: int = 1  # of the size, in the job's arithmetic


def causal_attention(tokens: int) -> Probe:
    return single("Attention", *[f32(1, 1, tokens, 16).open(2)] * 3, opset=23, is_causal=1)


JOBS = {
    "causal_attention": Job(causal_attention, 32_768, "tokens", power=2),
    "prefill": Job(lambda n: attention.grouped(n, 0, 2, 16), 32_768, "tokens", power=2),
    "windowed_prefill": Job(
        lambda n: attention.grouped(n, 0, 2, 16, local_window_size=256), 32_768, "tokens"
    ),
    "sequence_at": Job(lambda n: control.sum_of_items(n, 16), 50_000, "items"),
    "sequence_insert": Job(lambda n: control.sequence_to_sequence(n, 16), 50_000, "items"),
    "table_rows": Job(lambda n: control.rows_of_a_table(n, 16), 50_000, "rows"),
    # A word costs twice as much once the strings outgrow the caches, so both sizes are past that.
    "stop_words": Job(strings.stop_words, 1_000_000, "words"),
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes: int  # by which opening and running raise the peak, outputs included


def cost_here(job: str, size: int, rounds: int) -> Cost:
    model, feeds = JOBS[job].probe(size).build()
    open_session("ingot", model)  # so that compiling does not count
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_resident_bytes()
    call = open_session("ingot", model).ordinary(feeds)
    (seconds,) = least_seconds([call], rounds)
    return Cost(seconds, peak_resident_bytes() - before)


def cost(job: str, size: int, rounds: int = 3) -> Cost:
    """In a new process, whose heap has no room to spare."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(cost_here, job, size, rounds).result()


def excesses(name: str, small: Cost, large: Cost) -> Iterator[str]:
    growth = large.seconds / small.seconds
    if growth > SLACK * FACTOR ** JOBS[name].power:
        yield f"the time of {name} grows {growth:.0f} times"
    if large.bytes > SLACK * FACTOR * max(small.bytes, MIN_BYTES):
        yield f"the memory of {name} grows to {report.size(large.bytes)}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.growth", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(JOBS))
    names = parser.parse_args().names or list(JOBS)
    if unknown := [name for name in names if name not in JOBS]:
        parser.error(f"no job '{unknown[0]}'; choose from {', '.join(JOBS)}")
    lines = []
    failures: list[str] = []
    for name in names:
        job = JOBS[name]
        small, large = cost(name, job.size // FACTOR), cost(name, job.size)
        growth, needed = large.seconds / small.seconds, FACTOR**job.power
        failures.extend(excesses(name, small, large))
        times = " to ".join(report.duration(each.seconds) for each in (small, large))
        memory = " to ".join(report.size(each.bytes) for each in (small, large))
        ratios = report.ratio(growth), f"{needed}x"
        lines.append([name, f"{job.size:,} {job.unit}", times, *ratios, memory])
    header = ["Job", "Size", "Time", "Growth", "The job's own", "Memory"]
    print(report.table("From a tenth of the size", header, lines))
    for failure in failures:
        print(f"FAILED: {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
