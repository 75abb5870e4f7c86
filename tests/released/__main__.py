"""Keeps the files and facts that are new. `make record` runs this, on x86-64 with clang."""

import argparse

from . import FOLDER, KEPT, surface

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--replace", action="store_true", help="forget what was kept before")
replace = parser.parse_args().replace

for name, kept in KEPT.items():
    if replace or not (FOLDER / name).exists():
        kept.make(FOLDER / name)

facts = surface.current()
if not replace and (broken := surface.breaks(surface.recorded(), facts)):
    parser.exit(1, "\n".join([*broken, ""]))
surface.record(facts)
