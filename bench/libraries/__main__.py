"""Times published libraries on ONNX Runtime and on Ingot, on one thread."""

import argparse
import sys
from statistics import median

from bench.libraries import MODELS, TOLERANCES, relative_error, run

parser = argparse.ArgumentParser(prog="python -m bench.libraries", description=__doc__)
parser.add_argument("names", nargs="*", default=TOLERANCES, help=", ".join(TOLERANCES))
parser.add_argument("--calls", type=int, default=5, help="how many to take the median of")
arguments = parser.parse_args()

print("| Program | ONNX Runtime | Ingot | Speed-up | Error |\n|--|--:|--:|--:|--:|", flush=True)
wrong = []
for name in arguments.names:
    theirs, ours = (run(name, cache, arguments.calls) for cache in (None, MODELS / "cache" / name))
    before, after = median(theirs.seconds), median(ours.seconds)
    error = relative_error(ours, theirs)
    times = f"{before * 1e3:.0f} ms | {after * 1e3:.0f} ms | {before / after:.2f}x"
    print(f"| {name} | {times} | {error:.0e} |", flush=True)
    if not error <= TOLERANCES[name]:
        wrong.append(name)
sys.exit(f"wrong results: {', '.join(wrong)}" if wrong else 0)
