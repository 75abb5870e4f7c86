"""libonnxruntime.so.1 against ONNX Runtime's own header and library, from conda-forge."""

import copy
import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from support import ROOT, c_api
from support.stand_in import LOOP, TWO_OUTPUTS, parsed

pytestmark = [pytest.mark.full, pytest.mark.needs("micromamba", "c++")]

REAL = ROOT / ".work/onnxruntime-cpp"
HEADERS = REAL / "include/onnxruntime/core/session"
CONTAINERS = parsed("""(string[3] words, seq(float[1, 3]) rows)
        => (string[6] turned, seq(map(string, float[])) maps, seq(float[1, 3]) longer) {
    turned = Concat<axis = 0>(words, words)
    row = ConcatFromSequence<axis = 0>(rows)
    maps = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "c", "a"]>(row)
    longer = SequenceInsert(rows, row)
}""")


@pytest.fixture(scope="module", autouse=True)
def installed():
    if not HEADERS.exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", REAL, "onnxruntime-cpp=1.24=*_cpu"], check=True)


def compiles(source, *flags):
    subprocess.run(["cc", "-fsyntax-only", "-xc", "-", *flags], input=source, text=True, check=True)


def test_every_slot_has_its_position_and_type(tmp_path):
    # With this in the place of abi.h, our declarations are read with the real types.
    (tmp_path / "stand_in").mkdir()
    (tmp_path / "stand_in/abi.h").write_text("#include <onnxruntime_c_api.h>\n")
    facts = [f"sizeof(OrtApi) == {8 * len(c_api.SLOTS)}"]
    header = subprocess.check_output(
        ["cc", "-E", "-P", "-w", HEADERS / "onnxruntime_c_api.h"], text=True
    )
    with_status = re.findall(r"(?:OrtStatusPtr|OrtStatus\*) ?\( ?\* ?(\w+)\)", header)
    for position, (name, kind) in enumerate(c_api.SLOTS.items()):
        facts.append(f"offsetof(OrtApi, {name}) == {8 * position}")
        if kind == "IMPLEMENTED":
            slot = f"__typeof__(((OrtApi *)0)->{name})"
            facts.append(f"__builtin_types_compatible_p({slot}, __typeof__(&{name}))")
        else:
            assert (name in with_status) == (kind in ("IGNORED", "MISSING")), name
    source = '#include <stddef.h>\n#include "stand_in/functions.h"\n'
    source += "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    compiles(source, f"-I{tmp_path}", f"-I{ROOT}/src", f"-I{HEADERS}")


def test_constants_and_layouts_are_the_real_ones():
    ours = (ROOT / "src/stand_in/abi.h").read_text()
    constants = dict(re.findall(r"(\w+) = (-?\d+)", ours))
    del constants["ORT_API_VERSION"]
    facts = [f"{name} == {value}" for name, value in constants.items()]
    members = ["version", "Alloc", "Free", "Info", "Reserve"]
    facts += [f"offsetof(OrtAllocator, {name}) == {8 * i}" for i, name in enumerate(members)]
    checks = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    for header in (HEADERS / "onnxruntime_c_api.h", ROOT / "src/stand_in/abi.h"):
        compiles(
            f'#include <stddef.h>\n#include "{header}"\n{checks}',
            f"-I{ROOT}/src",
            f"-I{ROOT}/include",
        )


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, described = tmp_path_factory.mktemp("models"), copy.deepcopy(TWO_OUTPUTS)
    onnx.helper.set_model_props(described, {"rate": "16000"})
    for name, model in {"two_outputs": described, "containers": CONTAINERS, "loop": LOOP}.items():
        onnx.save(model, folder / f"{name}.onnx")
    return folder


def client(models, sanitizers=None):
    program, source = models / f"client-{sanitizers}", Path(__file__).with_name("client.cpp")
    flags = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"] if sanitizers else []
    linking = [f"-L{REAL}/lib", f"-Wl,-rpath-link,{REAL}/lib", "-lonnxruntime", "-pthread"]
    command = ["c++", "-std=c++17", *flags, f"-I{HEADERS}", source, "-o", program, *linking]
    if not program.exists():
        subprocess.run(command, check=True)
    return program


def printed(program, library_folder):
    environment = os.environ | {"LD_LIBRARY_PATH": str(library_folder)}
    environment.pop("LD_PRELOAD", None)
    return subprocess.check_output(
        [program, program.parent], env=environment, text=True
    ).splitlines()


@pytest.mark.parametrize("kind", ["plain", "address", "thread"])
def test_a_program_for_the_real_library_runs_on_the_stand_in(models, kind):
    folder = c_api.STAND_IN.parent
    if kind != "plain":
        command = [ROOT / ".ci/sanitize", kind, "--build", "ingot_stand_in"]
        subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}, check=True)
        folder = ROOT / f"build-{kind}/stand-in"
    sanitizers = {"address": "address,undefined", "thread": "thread"}.get(kind)
    theirs, ours = (
        printed(client(models), REAL / "lib"),
        printed(client(models, sanitizers), folder),
    )
    assert ours[0] == "Ingot" != theirs[0]
    assert ours[1:] == theirs[1:]
    assert sum(line.startswith("thread") for line in ours) == 8
