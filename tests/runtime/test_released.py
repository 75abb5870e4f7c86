"""Nothing that was released may break. `make record` adds what is new to tests/released/."""

import platform
import re
import shutil

import numpy as np
import pytest

import ingot
from released import FOLDER, KEPT, contents, models, surface
from support import ROOT, assert_close, cli

needs_clang = pytest.mark.needs("clang")  # it reads the headers


@pytest.mark.parametrize("name", KEPT)
def test_a_kept_file_still_runs(name):
    kept, path = KEPT[name], FOLDER / name
    cli("inspect", path)
    assert path.read_bytes()[8:12] == int(name[0]).to_bytes(4, "little")
    assert not re.findall(rb"/[a-z]{3,}/", path.read_bytes())
    if kept.has_code and platform.machine() != "x86_64":
        pytest.skip("its code is for x86-64")
    session = ingot.load(path, refuse_code=not kept.has_code)
    for feeds, expected in kept.runs():
        assert_close(session.run(None, feeds), expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its code is for x86-64")
def test_a_kept_files_second_variant_still_runs(tmp_path):
    feeds, expected = next(models.gear_runs())
    np.save(tmp_path / "x.npy", feeds["x"])
    command = ["run", FOLDER / "1-gears.ingot", "--input", "x.npy", "--output-dir", "."]
    cli(*command, env={"INGOT_MAX_TARGET": "x86-64"}, cwd=tmp_path)
    assert_close([np.load(tmp_path / f"output_{i}.npy") for i in range(2)], expected)


def test_a_kept_file_still_checks_its_fixed_inputs():
    session, (feeds, _) = ingot.load(FOLDER / "1-loop.ingot"), next(models.loop_runs())
    assert session.get_modelmeta().custom_metadata_map["purpose"] == "to be kept"
    for name, value in models.FIXED.items():
        with pytest.raises(ingot.InputError, match=name):
            session.run(None, {**feeds, name: np.asarray(-value)})


def test_the_kept_files_use_every_built_in_kernel_and_stored_field():
    facts = surface.recorded()
    found = contents.records([FOLDER / name for name in KEPT], facts)
    built_in = int(facts["constant STEP_BUILTIN"])
    kernels = {str(step["kernel"]) for step in found["PlanStep"] if step["kind"] == built_in}
    assert not [n for n in facts if n.startswith("constant K_") and facts[n] not in kernels]
    fields = {f"field {kind}.{f}" for kind in found for r in found[kind] for f in r if r[f]}
    assert not [name for name in facts if name.startswith("field ") and name not in fields]
    generated = int(facts["constant STEP_GENERATED"])
    assert any(step["kind"] == generated and step["members"] for step in found["PlanStep"])


@needs_clang
def test_the_public_surface_only_grows():
    recorded, current = surface.recorded(), surface.current()
    assert not surface.breaks(recorded, current)
    assert not surface.documented(current).items() - recorded.items(), (
        "these are new: run make record"
    )


@needs_clang
def test_changes_to_a_header_are_told_from_additions(tmp_path):
    edits = {
        "void ingot_cancel(": "void ingot_stop(",
        "INGOT_ERROR_IO = 2": "INGOT_ERROR_IO = 20",
        "int32_t source;": "int32_t source, more;",
        "int32_t pure;": "int64_t pure;",
        "int32_t input_count, output_count;": "int32_t output_count, input_count;",
        "} ingot_operator;": "int64_t later;\n} ingot_operator;\nvoid ingot_later(void);",
    }
    for header in shutil.copytree(ROOT / "include/ingot", tmp_path / "include/ingot").iterdir():
        header.write_text(
            re.sub("|".join(map(re.escape, edits)), lambda old: edits[old[0]], header.read_text())
        )
    report = "\n".join(surface.breaks(surface.c_facts(), surface.c_facts(tmp_path)))
    for part in [
        "cancel is gone",
        "IO was '2'",
        "more lies in padding",
        "pure was",
        "tiling.input_",
    ]:
        assert part in report
    assert "later" not in report


def test_changes_to_a_python_function_are_told_from_additions(monkeypatch):
    before = surface.python_facts()

    def breaks(function):
        monkeypatch.setattr(ingot, "set_default_logger_severity", function)
        return surface.breaks(before, surface.python_facts())

    assert not breaks(lambda severity, later=None: None)
    assert breaks(lambda level: None)
    assert breaks(lambda severity, later: None)
    assert breaks(lambda later=None, severity=0: None)
