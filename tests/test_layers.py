"""A folder of the core includes only those above it in docs/architecture.md."""

import re

from support import ROOT


def test_includes_follow_the_documented_order():
    order = re.findall(r"^\| `src/(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert set(order) == {folder.name for folder in (ROOT / "src").iterdir()}
    upward = [
        f"{path.relative_to(ROOT)} includes {included}/"
        for i, folder in enumerate(order)
        for path in (ROOT / "src" / folder).rglob("*.[ch]")
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
        if included in order[i + 1 :]
    ]
    assert not upward


def test_only_the_ir_reaches_behind_its_builder():
    sources = (ROOT / "src").rglob("*.[ch]")
    assert {path.parent.name for path in sources if '"ir/emit.h"' in path.read_text()} == {"ir"}
