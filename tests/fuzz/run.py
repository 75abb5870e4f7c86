"""Runs the fuzzers of a build. Each keeps its inputs and findings in .work/fuzz/NAME/."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import seeds

from support import ROOT

# A large allocation fails, as it would under a limit on memory, instead of being a finding.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=32:malloc_context_size=4"
    ":quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
OWN_FLAGS = {
    "onnx": ["-mutate_depth=3", "-len_control=0", f"-max_len={seeds.MAX_BYTES}"],
    "model_file": ["-close_fd_mask=1", "-mutate_depth=2"],
}


def fuzz(build, name, flags):
    folder = ROOT / ".work" / "fuzz" / name
    corpus = folder / "corpus"
    if not corpus.exists():
        (folder / "seeds").mkdir(parents=True, exist_ok=True)
        seeds.MAKERS[name](folder / "seeds")
        (folder / "seeds").rename(corpus)
    command = [build / f"fuzz_{name}", corpus, "-timeout=60", "-print_final_stats=1"]
    command += [*OWN_FLAGS.get(name, []), *flags]
    environment = {**SANITIZER_OPTIONS, **os.environ}
    return subprocess.run(command, cwd=folder, env=environment, check=False).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to libFuzzer.")
    parser.add_argument("build", type=Path)
    parser.add_argument("names", nargs="*", default=list(seeds.MAKERS))
    arguments, flags = parser.parse_known_args()
    failed = [name for name in arguments.names if not fuzz(arguments.build.resolve(), name, flags)]
    for name in failed:
        print(f"{name} has a finding in .work/fuzz/{name}/", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
