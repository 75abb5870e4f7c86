"""Ingot as other projects install it, and the examples in its manual."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import ingot
from support import BUILD, ROOT, cli

DIGITS = ROOT / "examples/digits"
SAMPLES = np.loadtxt(DIGITS / "samples.txt", np.float32)


def run(*command, cwd=None, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def code_blocks(page, language):
    text = (ROOT / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    return blocks


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's folder with a compiled model, and Ingot installed and then moved into it."""
    folder = tmp_path_factory.mktemp("project")
    run("cmake", "--install", BUILD, "--prefix", folder / "staging")
    (folder / "staging").rename(folder / "prefix")
    for name in ("digits.onnx", "pixels.npy"):
        shutil.copy(DIGITS / name, folder)
    cli("compile", "digits.onnx", "-o", "digits.ingot", "--require-codegen", cwd=folder)
    (folder / "main.c").write_text(code_blocks("docs/c.md", "c")[0])
    return folder


@pytest.fixture(scope="module")
def libraries(project):
    return next((project / "prefix").rglob("libingot.a")).parent


def test_the_demo_classifies_its_samples(project):
    report = run(BUILD / "classify_digits", project / "digits.ingot", DIGITS / "samples.txt")
    assert int(re.search(r"(\d+) of 100", report)[1]) >= 90
    assert "per call" in report


@pytest.mark.parametrize("name", ["libingot", "libingot_runtime"])
def test_libraries_show_only_the_public_names(libraries, name):
    paths = (ROOT / "include/ingot").iterdir()
    headers = "".join(p.read_text() for p in paths if name == "libingot" or p.stem != "compiler")
    declared = set(re.findall(r"^INGOT_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    for flag, suffix in [("-D", "so"), ("-g", "a")]:
        listing = run("nm", flag, "--defined-only", libraries / f"{name}.{suffix}")
        names = set(re.findall(r"^\w+ \w (\S+)", listing, re.MULTILINE))
        assert "ingot_run" in names
        assert names == declared
    dynamic = run("readelf", "-d", libraries / f"{name}.so")
    assert f"soname: [{name}.so.1]" in dynamic
    assert set(re.findall(r"library: \[lib(\w+)", dynamic)) <= {"c", "m", "pthread", "dl"}


def test_there_is_one_version():
    files = {
        "pyproject.toml": r'^version = "(.+)"',
        "CMakeLists.txt": r"project\(ingot VERSION (\S+)",
        "include/ingot/runtime.h": r'INGOT_VERSION "(.+)"',
    }
    found = {re.search(form, (ROOT / name).read_text(), re.M)[1] for name, form in files.items()}
    assert found == {cli("--version").stdout.split()[1]} == {ingot.__version__}


def test_the_stripped_runtime_is_small(libraries, tmp_path):
    run("strip", libraries / "libingot_runtime.so", "-o", tmp_path / "stripped")
    assert (tmp_path / "stripped").stat().st_size < 1_600_000


@pytest.mark.parametrize(
    "compiler",
    ["cc -xc -std=c99", pytest.param("c++ -xc++ -std=c++11", marks=pytest.mark.needs("c++"))],
)
def test_each_header_compiles_alone(project, compiler):
    for header in (project / "prefix/include/ingot").iterdir():
        run(*compiler.split(), "-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror", header)


def test_the_manual_shows_the_example_that_is_built():
    assert code_blocks("docs/c.md", "c")[0] == (ROOT / "examples/minimal.c").read_text()


@pytest.mark.needs("pkg-config")
def test_a_program_builds_with_pkg_config(project, libraries):
    where = libraries / "pkgconfig"
    flags = run("pkg-config", "--cflags", "--libs", "ingot_runtime", PKG_CONFIG_PATH=where)
    run("cc", "main.c", *flags.split(), "-o", "main", cwd=project)
    assert "chance" in run("./main", cwd=project, LD_LIBRARY_PATH=libraries, PATH="")


def test_a_program_builds_with_cmake(project):
    second = "add_executable(whole main.c)\ntarget_link_libraries(whole ingot::ingot_static)\n"
    (project / "CMakeLists.txt").write_text(code_blocks("docs/c.md", "cmake")[0] + second)
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={project}/prefix", cwd=project)
    run("cmake", "--build", "out", cwd=project)
    assert run("out/app", cwd=project) == run("out/whole", cwd=project)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/onnx-runtime.md", "docs/stand-in.md"]
)
def test_the_manuals_python_runs(project, page):
    script = "\n".join(code_blocks(page, "python"))
    run(sys.executable, "-Werror", "-c", script, cwd=project, PYTHONPATH=ROOT / "python")


def test_the_manuals_operator_runs(tmp_path):
    page = "docs/custom-operators.md"
    (tmp_path / "glu.c").write_text(code_blocks(page, "c")[1])
    for script in code_blocks(page, "python"):
        run(sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=ROOT / "python")


def test_the_stand_in_is_installed_apart(libraries):
    assert (libraries / "ingot/libonnxruntime.so.1").is_file()
    assert not list(libraries.glob("libonnxruntime*"))


@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md"])
def test_the_manuals_commands_run(project, page):
    script = "".join(code_blocks(page, "sh"))
    run("sh", "-ec", script, cwd=project, PATH=f"{project}/prefix/bin:{os.environ['PATH']}")


@pytest.mark.full
@pytest.mark.parametrize("origin", ["path", "git", "sdist", "wheel"])
def test_pip_installs_the_module_its_types_and_the_command(origin, tmp_path):
    requirement = f"git+file://{ROOT}" if origin == "git" else ROOT
    if origin in ("sdist", "wheel"):
        run(sys.executable, "-m", "build", f"--{origin}", "--outdir", tmp_path / "dist", ROOT)
        (requirement,) = (tmp_path / "dist").iterdir()
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    run(programs / "pip", "install", requirement, PYTHONPATH="")
    (package,) = tmp_path.glob("venv/lib/*/site-packages/ingot")
    for name in ("py.typed", "_native.pyi", "include/ingot/plugin.h", "lib/libonnxruntime.so.1"):
        assert (package / name).is_file()
    script = "import ctypes, onnxruntime; ctypes.CDLL(None).OrtGetApiBase"
    launched = [programs / "python", "-m", "ingot.stand_in", programs / "python", "-c", script]
    run(*launched, cwd=tmp_path, PYTHONPATH="")

    shutil.copy(DIGITS / "digits.onnx", tmp_path)
    np.save(tmp_path / "pixels.npy", SAMPLES[:, 1:])
    run(programs / "ingot", "compile", "digits.onnx", "-o", "m", "--require-codegen", cwd=tmp_path)
    script = (
        "import ingot, numpy;"
        "session = ingot.load('m', compiled=True);"
        "print(*session.run(None, {'pixels': numpy.load('pixels.npy')})[0].argmax(1))"
    )
    answers = run(programs / "python", "-c", script, cwd=tmp_path, PYTHONPATH="").split()
    assert np.mean(np.array(answers, int) == SAMPLES[:, 0]) >= 0.9


@pytest.mark.full
def test_pip_installs_a_compiler_for_the_module_and_the_command(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    run(programs / "pip", "install", f"{ROOT}[compiler]", PYTHONPATH="")
    shutil.copy(DIGITS / "digits.onnx", tmp_path)
    bare = {"cwd": tmp_path, "PATH": "", "CC": "", "PYTHONPATH": "", "INGOT_CACHE_MB": 0}
    run(programs / "ingot", "compile", "digits.onnx", "-o", "m.ingot", "--require-codegen", **bare)
    script = "import ingot; ingot.compile('digits.onnx', require_codegen=True)"
    run(programs / "python", "-c", script, **bare)
