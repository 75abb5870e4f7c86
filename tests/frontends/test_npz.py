"""`--input` takes the archives that NumPy writes."""

import io
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import cli, make_model, node

A = np.arange(600, dtype=np.float32).reshape(2, 300)
B = np.asfortranarray(np.sqrt(A))
SAVERS = pytest.mark.parametrize("save", [np.savez, np.savez_compressed])


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(make_model([node("Sub", "a b/é.0", "y")], {"a": A, "b/é.0": B}, "y"), "m.onnx")


def run(*inputs, status=0):
    flags = [f"--input={text}" for text in inputs]
    return cli("run", "m.onnx", "--no-codegen", "-o", ".", *flags, status=status).stderr


def assert_right(*inputs):
    run(*inputs)
    np.testing.assert_array_equal(np.load("output_0.npy"), A - B)
    Path("output_0.npy").unlink()


@SAVERS
def test_arrays_go_by_name_or_by_position(save):
    save("named.npz", **{"b/é.0": B, "a": A})
    save("positional.npz", A, B)
    save("one.npz", anything=B)
    assert_right("named.npz")
    assert_right("positional.npz")
    assert_right("a=named.npz", "b/é.0=one.npz")


@SAVERS
def test_zip64(save, monkeypatch):
    """With these limits, a small archive has the records of a huge one."""
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    save("x.npz", A, B)
    assert b"PK\6\6" in Path("x.npz").read_bytes()
    assert_right("x.npz")


@SAVERS
def test_an_archive_that_went_down_a_pipe_or_has_a_comment(save):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    save(pipe := Pipe(), A, B)
    assert b"PK\7\x08" in pipe.getvalue()
    Path("x.npz").write_bytes(pipe.getvalue())
    assert_right("x.npz")
    with zipfile.ZipFile("x.npz", "a") as archive:
        archive.comment = b"recorded on Monday"
    assert_right("x.npz")


@SAVERS
def test_damage_is_refused(save):
    save("x.npz", A, B)
    whole = Path("x.npz").read_bytes()
    for size in 4, 100, len(whole) - 1:
        Path("x.npz").write_bytes(whole[:size])
        assert "'x.npz': it is damaged or cut short" in run("x.npz", status=1)
    directory = whole.index(b"PK\1\2")
    for at in 0x100, directory - 9, directory + 16, directory + 23, directory + 45, len(whole) - 4:
        Path("x.npz").write_bytes(whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :])
        assert "damaged" in run("x.npz", status=1)


def test_mistakes_are_explained():
    np.savez("empty.npz")
    np.savez("other.npz", a=A, c=B)
    np.savez("objects.npz", a=A.astype(object))
    with zipfile.ZipFile("lzma.npz", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("a.npy", "")
    assert "holds no arrays" in run("empty.npz", status=1)
    assert "no input 'c'" in run("other.npz", status=1)
    assert "no array 'b'; it has: a, c" in run("b=other.npz", status=1)
    assert "'objects.npz:a': it holds pickled" in run("objects.npz", status=1)
    assert "numpy.savez_compressed" in run("lzma.npz", status=1)
    assert "unzip it" in cli("run", "m.onnx", "--const", "a=other.npz", status=1).stderr
