"""Checks and times every supported operator beside ONNX Runtime, and lists the worst ratios.

The status is 1 if a probe fails or gives a wrong answer, or if an operator has none.
"""

import argparse
import re
import statistics
import sys

from bench import report
from bench.operators.coverage import unprobed
from bench.operators.families import EXEMPT, FAMILIES
from bench.operators.timing import Timing, compare

MIN_SECONDS = 20e-6  # of ONNX Runtime; a shorter probe times little but the call
MIN_SPEEDUP = 0.9


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        type=re.compile,
        metavar="PATTERN",
        help=f"a family ({', '.join(FAMILIES)}), or a regular expression to find in a probe's name",
    )
    parser.add_argument("--worst", type=int, default=30, metavar="N", help="how many to list")
    options = parser.parse_args()
    options.probes = [
        probe
        for family, probes in FAMILIES.items()
        for probe in probes
        if not options.patterns
        or any(p.pattern == family or p.search(probe.name) for p in options.patterns)
    ]
    if not options.probes:
        parser.error(f"no probe matches; the families are {', '.join(FAMILIES)}")
    return options


def columns(name: str, timing: Timing) -> list[str]:
    times = map(report.duration, (timing.ours, timing.theirs))
    return [f"`{name}`", *times, report.ratio(timing.speedup)]


def summary(timings: dict[str, Timing], worst: int) -> str:
    long = {name: timing for name, timing in timings.items() if timing.theirs > MIN_SECONDS}
    ranked = sorted(long, key=lambda name: long[name].speedup)
    header = ["Probe", "Ingot", "ONNX Runtime", "Speed-up"]
    table = report.table("The worst ratios", header, (columns(n, long[n]) for n in ranked[:worst]))
    mean = statistics.geometric_mean(timing.speedup for timing in timings.values())
    slow = sum(timing.speedup < MIN_SPEEDUP for timing in long.values())
    return (
        f"{table}\nThe geometric mean of {len(timings)} probes is {report.ratio(mean)}. Of the "
        f"{len(long)} that take ONNX Runtime over {report.duration(MIN_SECONDS)}, {slow} are under "
        f"{MIN_SPEEDUP}."
    )


def main() -> int:
    options = parse_options()
    timings: dict[str, Timing] = {}
    failures = [f"{operator} has no probe" for operator in unprobed()]
    for probe in options.probes:
        try:
            model, feeds = probe.build()
            timing = timings[probe.name] = compare(model, feeds, probe.max_error)
            print(*reversed(columns(probe.name, timing)), sep="\t", file=sys.stderr)
        except Exception as error:  # ONNX Runtime's have no base of their own
            failures.append(f"{probe.name}: {type(error).__name__}: {error}")
            print(failures[-1], file=sys.stderr)
    if timings:
        print(summary(timings, options.worst))
    if not options.patterns:
        for reason, operators in EXEMPT.items():
            print(f"Not probed, since {reason}: {', '.join(operators)}.")
    for failure in failures:
        print(f"FAILED: {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
