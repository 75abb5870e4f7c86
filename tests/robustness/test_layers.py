"""A folder of the core includes only those above it in docs/architecture.md."""

import re

import pytest

from support import ROOT

ARCHITECTURE = (ROOT / "docs/architecture.md").read_text()
FOLDERS = re.findall(r"^\| `((?:include|src)/\w+)/`", ARCHITECTURE, re.M)


def upward_includes(root):
    """Finds each header as the C compiler does, however it is spelled."""
    found = []
    for i, folder in enumerate(FOLDERS):
        for path in (root / folder).rglob("*.[ch]"):
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.M):
                places = [(start / name).resolve() for start in (path.parent, root / "src")]
                if any(
                    place.exists() and place.is_relative_to(root / later)
                    for place in places
                    for later in FOLDERS[i + 1 :]
                ):
                    found.append(f"{path.relative_to(root)} includes {name}")
    return found


def test_includes_follow_the_documented_order():
    folders = [*(ROOT / "include").iterdir(), *(ROOT / "src").iterdir()]
    assert {ROOT / folder for folder in FOLDERS} == set(folders)
    assert not upward_includes(ROOT)


@pytest.mark.parametrize("folder", ["include/ingot", "src/kernels/simd"])
@pytest.mark.parametrize("name", ['"ir/x.h"', "<ir/x.h>", '"{up}src/ir/x.h"'])
def test_an_upward_include_is_found(tmp_path, folder, name):
    up = "../" * len(folder.split("/"))
    for path, text in {"src/ir": "", folder: f"#include {name.format(up=up)}\n"}.items():
        (tmp_path / path).mkdir(parents=True)
        (tmp_path / path / "x.h").write_text(text)
    assert len(upward_includes(tmp_path.resolve())) == 1


def test_only_the_ir_reaches_behind_its_builder():
    sources = (ROOT / "src").rglob("*.[ch]")
    users = [path for path in sources if '"ir/build/emit.h"' in path.read_text()]
    assert {path.relative_to(ROOT).parts[1] for path in users} == {"ir"}
