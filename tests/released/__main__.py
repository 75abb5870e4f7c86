"""Keeps the files and facts that are new. `make record` runs this, on x86-64 with clang."""

import sys

from . import FOLDER, KEPT, surface

for name, kept in KEPT.items():
    if not (FOLDER / name).exists():
        kept.make(FOLDER / name)

facts = surface.current()
if broken := surface.breaks(surface.recorded(), facts):
    sys.exit("\n".join(broken))
surface.record(facts)
