"""Keeps the files and facts that are new. `make record` runs this, on x86-64 with clang."""

import sys

from . import FOLDER, KEPT, surface

for name, kept in KEPT.items():
    if not (FOLDER / name).exists():
        kept.make(FOLDER / name)

facts = surface.current()
recorded = surface.recorded()
if broken := surface.breaks(recorded, facts):
    sys.exit("\n".join(broken))
kept = {name: value for name, value in facts.items() if name in recorded}
surface.record(kept | surface.documented(facts))
