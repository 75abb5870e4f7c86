"""Runs clang-tidy on all cores, once for each source file of a build."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

C_FOLDERS = ["src", "python", "tests", "examples", "bench"]


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    commands = json.loads((build / "compile_commands.json").read_text())
    # Vector kernels are built once for each instruction set, and one of those is enough.
    by_file = {c["file"]: c for c in commands if build not in Path(c["file"]).parents}
    sources = (path for folder in C_FOLDERS for path in Path(folder).resolve().rglob("*.c"))
    if unseen := sorted(set(map(str, sources)) - by_file.keys()):
        sys.exit(f"clang-tidy cannot check files that no CMake target has: {' '.join(unseen)}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(by_file.values())))

        def passes(file: str) -> bool:
            command = ["clang-tidy", "--quiet", "-p", folder, file]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode:
                print(result.stdout + result.stderr, flush=True)
            return result.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            failures = list(pool.map(passes, by_file)).count(False)
    print(f"clang-tidy: {failures} of {len(by_file)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
