"""The C compiler's failures, the cache, and files that are the same every time."""

import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import INGOT, cli, make_model, node

X = np.arange(4, dtype=np.float32)


def save_model(weight=2.0, **arguments):
    nodes = [node("Mul", "x w", "t"), node("Neg", "t", "y")]
    weights = {"w": np.full(4, weight, np.float32) + X}
    onnx.save(make_model(nodes, {"x": X}, "y", weights), "m.onnx", **arguments)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    save_model()
    np.save("x.npy", X)
    yield
    assert not os.listdir(tmp_path / "scratch")


@pytest.fixture
def use_compiler(tmp_path, monkeypatch):
    def install(script):
        path = tmp_path / "my cc"
        path.write_text(f"#!/bin/sh\necho >> '{tmp_path}/calls'\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv("CC", str(path))

    return install


def calls():
    return len(Path("calls").read_text()) if Path("calls").exists() else 0


def run(model="m.onnx", *flags, weight=2.0, env=None):
    result = cli("run", model, "-i", "x.npy", *flags, env=env)
    assert [float(word) for word in result.stdout.split()[3:]] == list(-X * (X + weight))
    return result.stderr


def cached_models():
    return sorted(Path("cache").glob("*.ingot"))


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_equal_input_gives_an_identical_file(tmp_path):
    cli("compile", "m.onnx", "-o", "first", "--require-codegen")
    cli("compile", "m.onnx", "-o", "warm", "--require-codegen")
    Path("elsewhere").mkdir()
    shutil.copy("m.onnx", "elsewhere/other.onnx")
    different = {
        "INGOT_CACHE_MB": 0,
        "MAX_COMPILE_CORE_NUMBER": 1,
        "TMPDIR": tmp_path / "elsewhere",
    }
    cli("compile", "other.onnx", "-o", "../second", cwd="elsewhere", env=different)
    assert Path("first").read_bytes() == Path("second").read_bytes() == Path("warm").read_bytes()


@pytest.mark.parametrize(
    "compiler", ["cc", pytest.param("clang", marks=pytest.mark.needs("clang"))]
)
def test_the_library_is_hardened_and_stands_alone(compiler):
    cli("compile", "m.onnx", "-o", "f.ingot", "--require-codegen", env={"CC": compiler})
    run("f.ingot")
    contents = Path("f.ingot").read_bytes()
    Path("library").write_bytes(contents[contents.index(b"\x7fELF") :])
    report = subprocess.check_output(["readelf", "-Wdl", "library"], text=True)
    lines = report.splitlines()
    assert "GNU_RELRO" in report
    assert [line.split()[-2] for line in lines if "GNU_STACK" in line] == ["RW"]
    assert {line.split()[-1] for line in lines if "NEEDED" in line} <= {
        "[libc.so.6]",
        "[libm.so.6]",
    }
    assert os.getcwd().encode() not in contents


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the targets are x86-64's")
def test_the_best_of_several_targets_comes_first():
    cli(
        "compile",
        "m.onnx",
        "-o",
        "f.ingot",
        "--target",
        "x86-64,x86-64-v4,x86-64",
        "--require-codegen",
    )
    assert json.loads(cli("inspect", "f.ingot", "--json").stdout)["targets"] == [
        "x86-64-v4",
        "x86-64",
    ]
    run("f.ingot", env={"INGOT_MAX_TARGET": "x86-64"})


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "not found"),
        ("echo 'unit0.c:1: error: no' >&2; exit 3", "unit0.c:1: error: no"),
        ("kill -SEGV $$", "signal 11"),
        ("yes noise | head -c 1000000; exit 1", "status 1"),
        ("exit 0", "wrote no library"),
        ("echo rubbish > library.so", "no usable library"),
        ('cc "$@"; test -f library.so && truncate -s 3000 library.so; true', "no usable library"),
        ("cc -shared -xc /dev/null -o library.so", "without the kernels"),
    ],
)
def test_a_failing_compiler_costs_one_warning(script, cause, use_compiler, monkeypatch):
    if script:
        use_compiler(script)
    else:
        monkeypatch.setenv("CC", "no-such-compiler")
    targets = "x86-64,x86-64-v2" if os.uname().machine == "x86_64" else "aarch64,aarch64-dotprod"
    warning = cli("compile", "m.onnx", "-o", "f.ingot", "--target", targets).stderr
    assert warning.count("ingot: warning") == 1
    assert cause in warning
    assert len(warning) < 5000
    assert run("f.ingot") == ""
    assert cause in run("m.onnx")
    assert not cached_models()
    before = Path("f.ingot").read_bytes()
    assert cause in cli("compile", "m.onnx", "-o", "f.ingot", "--require-codegen", status=1).stderr
    assert Path("f.ingot").read_bytes() == before


@pytest.mark.parametrize(
    ("ending", "seconds", "cause"), [("wait", 1, "stopped after 1 s"), ("kill -9 $$", 60, "signal")]
)
def test_no_child_outlives_a_failing_compiler(ending, seconds, cause, use_compiler, tmp_path):
    use_compiler(f"sleep 600 & echo $! > '{tmp_path}/child'; {ending}")
    assert cause in run(env={"INGOT_CC_SECONDS": seconds})
    wait_until(lambda: not is_alive(int(Path("child").read_text())))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_leaves_nothing_behind(number, use_compiler, tmp_path):
    use_compiler(f"sleep 600 & echo $! > '{tmp_path}/child'; wait")
    child = tmp_path / "child"
    Path("f.ingot").write_text("precious")
    with subprocess.Popen(
        [INGOT, "compile", "m.onnx", "-o", "f.ingot"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: child.exists() and child.read_text())
        process.send_signal(number)
        time.sleep(0.0002)
        process.send_signal(number)  # as `timeout` does
    assert process.returncode == -number
    assert Path("f.ingot").read_text() == "precious"
    wait_until(lambda: not is_alive(int(child.read_text())))


def test_the_cache_notices_what_matters_and_nothing_else(use_compiler):
    use_compiler('exec cc "$@"')
    run()
    cold, (first,) = calls(), cached_models()
    written = first.stat().st_ino
    shutil.copy("m.onnx", "copy.onnx")
    run("copy.onnx")
    assert (calls(), cached_models(), first.stat().st_ino) == (cold, [first], written)

    run("m.onnx", "--no-codegen")
    save_model(5.0)
    run(weight=5.0)
    assert len(cached_models()) == 3

    before = calls()
    use_compiler('exec cc "$@" # another version')
    run(weight=5.0)
    assert calls() == before + cold


def test_a_model_that_is_replaced_while_it_compiles_is_cached_as_it_was(use_compiler):
    save_model(5.0)
    os.rename("m.onnx", "next.onnx")
    save_model()
    use_compiler(f'mv {Path.cwd()}/next.onnx {Path.cwd()}/m.onnx; exec cc "$@"')
    run()
    run(weight=5.0)
    save_model()
    run()
    assert len(cached_models()) == 2


def test_a_cache_serves_a_machine_without_a_compiler():
    run()
    cli("compile", "m.onnx", "-o", "with.ingot")
    shutil.copytree("cache", "image")
    bare = {"CC": "no-such-compiler", "INGOT_CACHE_DIR": "image"}
    assert run("m.onnx", "--require-codegen", env=bare) == ""
    assert len(os.listdir("image")) == len(os.listdir("cache"))
    cli("compile", "m.onnx", "-o", "without.ingot", "--require-codegen", env=bare)
    assert Path("with.ingot").read_bytes() == Path("without.ingot").read_bytes()


def test_a_private_model_is_private_in_a_cache_that_others_can_read():
    Path("m.onnx").chmod(0o600)
    run("m.onnx", "--no-codegen")
    assert [path.stat().st_mode & 0o777 for path in cached_models()] == [0o600]


def test_private_files_stay_private():
    previous = os.umask(0o077)
    try:
        run()
        cli("compile", "m.onnx", "-o", "m.ingot")
    finally:
        os.umask(previous)
    cli("compile", "m.onnx", "-o", "m.ingot")
    files = [Path("m.ingot"), *Path("cache").iterdir()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}


def test_changed_external_data_is_noticed():
    save_model(save_as_external_data=True, location="weights", size_threshold=0)
    run("m.onnx", "--no-codegen")
    before = os.stat("weights")
    Path("weights").write_bytes((X + 7).tobytes())
    os.utime("weights", ns=(before.st_atime_ns, before.st_mtime_ns))
    run("m.onnx", "--no-codegen", weight=7.0)
    assert "replace the model" in cli("compile", "m.onnx", "-o", "weights", status=1).stderr


def test_external_data_that_is_edited_through_a_mapping_is_noticed():
    """Only the first write to a page moves the file's time stamp."""
    save_model(save_as_external_data=True, location="weights", size_threshold=0)
    os.truncate("weights", 2 << 20)
    mapped = np.memmap("weights", np.float32, "r+")
    for weight in (2.0, 7.0):
        mapped[:4] = X + weight
        run("m.onnx", "--no-codegen", weight=weight)


def test_a_damaged_cache_heals():
    run()
    good = {path: path.read_bytes() for path in Path("cache").iterdir()}
    for damage in (
        lambda data: data[: len(data) // 2],
        lambda data: data[:9] + bytes([data[9] ^ 1]) + data[10:],
    ):
        for path, data in good.items():
            path.write_bytes(damage(data))
        assert run() == ""
        assert {path: path.read_bytes() for path in good} == good


def test_damaged_weights_in_the_cache_are_not_used():
    run("m.onnx", "--no-codegen")
    (path,) = cached_models()
    assert (X + 2).tobytes() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace((X + 2).tobytes(), bytes(16)))
    run("m.onnx", "--no-codegen")


@pytest.mark.parametrize("folder", ["x.npy", "x.npy/cache", "/proc/sys"])
def test_a_cache_that_cannot_be_written_is_bypassed(folder):
    assert run("m.onnx", "--no-codegen", env={"INGOT_CACHE_DIR": folder}) == ""


def test_a_cache_that_others_can_write_is_not_trusted():
    Path("cache").mkdir()
    Path("cache").chmod(0o777)
    assert "other users can write" in run("m.onnx", "--no-codegen")
    assert not os.listdir("cache")


@pytest.mark.parametrize("mode", [0o664, 0o646])
def test_an_entry_that_others_can_write_is_made_again(mode, use_compiler):
    use_compiler('exec cc "$@"')
    run()
    cold = calls()
    for path in Path("cache").iterdir():
        path.chmod(mode)
    assert (run(), run(), calls()) == ("", "", 2 * cold)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, Path.touch])
def test_an_entry_of_another_kind_is_passed_over(make):
    run("m.onnx", "--no-codegen")
    for path in list(Path("cache").iterdir()):
        path.unlink()
        make(path)
    assert run("m.onnx", "--no-codegen") == ""


def test_processes_that_open_one_model_together_compile_it_once(use_compiler):
    use_compiler('sleep 0.2; exec cc "$@"')
    run(env={"INGOT_CACHE_MB": 0})
    once = calls()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: run(), range(4))) == {""}
    assert calls() == 2 * once
    assert len(cached_models()) == 1
    assert {path.suffix for path in Path("cache").iterdir()} == {"", ".ingot"}


def test_the_cache_can_be_cleared_while_it_is_used():
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(run, "m.onnx", "--no-codegen") for _ in range(30)]
        while not runs[-1].done():
            cli("cache", "clear")
    assert {future.result() for future in runs} == {""}


def test_the_cache_is_bounded_and_can_be_cleared():
    Path("cache").mkdir(0o700)
    digest = "a" * 64
    foreign = {
        "notes.txt",
        digest,
        f"{digest}.onnx",
        f"{digest}.ingot",
        f"ingot-cache-{digest}.bak",
    }
    for name in foreign:
        Path("cache", name).write_text("not Ingot's")
    for size in [100_000, 100_001, 100_002, 100_003, 300_000]:
        weights = np.arange(size, dtype=np.float32)
        onnx.save(make_model([node("Add", "x w", "y")], {"x": weights}, "y", {"w": weights}), "b")
        cli("inspect", "b", "--no-codegen", env={"INGOT_CACHE_MB": 1})
    assert 800_000 < sum(path.stat().st_size for path in Path("cache").iterdir()) <= 1_000_000
    assert "files   0" not in cli("cache").stdout
    assert "files   0" in cli("cache", "clear").stdout
    assert set(os.listdir("cache")) == foreign
