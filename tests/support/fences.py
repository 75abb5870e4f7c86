"""Repeats a test's runs through the C interface, with the caller's memory fenced in.

`pytest --fences` turns this on for the tests of kernels. Inputs, outputs and the workspace then
touch pages that fault, or lie at odd addresses; inputs are read-only, and the rest starts as
rubbish. Floating-point traps are on. None of that may change a bit of the result.
"""

import contextlib
import ctypes
import functools
import mmap
import platform
import weakref
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p

import numpy as np

import ingot
from ingot._dtypes import type_number
from ingot._program import Program
from support import BUILD

PAGE = mmap.PAGESIZE
RUBBISH = 0xFF  # NaN, -1 and a wild index
STRING = 13
ALL_FLAGS, TRAPS = (0x3D, 0x1D) if platform.machine() == "x86_64" else (0x1F, 0x0F)
libc, libm = ctypes.CDLL(None), ctypes.CDLL("libm.so.6")

# The threads, and the offset of `size` bytes within `room`, for elements aligned to `step`.
PLACEMENTS = {
    "against the page after": (1, lambda size, room, step: room - size),
    "against the page before": (3, lambda size, room, step: 0),
    "off a vector's alignment": (2, lambda size, room, step: step),
    "at an odd address": (1, lambda size, room, step: 1),
}


class Fence:
    """Bytes between two pages that fault."""

    def __init__(self, size, place, step=1):
        room = (size + 64 + PAGE) // PAGE * PAGE
        pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
        self.inside = pages[PAGE:-PAGE]
        self.inside[:] = RUBBISH
        for guard in (pages[:PAGE], pages[-PAGE:]):
            _protect(guard, 0)
        self.start = place(size, room, step)
        self.bytes = self.inside[self.start :][:size]
        self.address = self.inside.ctypes.data + self.start

    def hold(self, array):
        self.bytes[:] = np.frombuffer(array.tobytes(), np.uint8)
        _protect(self.inside, mmap.PROT_READ)
        return self

    def assert_intact(self):
        for margin in (self.inside[: self.start], self.inside[self.start + self.bytes.size :]):
            assert (margin == RUBBISH).all(), "a byte outside a buffer was written"


def _protect(pages, rights):
    assert libc.mprotect(c_void_p(pages.ctypes.data), c_size_t(pages.size), rights) == 0


def fenced(array, at_end):
    """A read-only copy that starts or ends at a page that faults."""
    fence = Fence(array.nbytes, lambda size, room, step: room - size if at_end else 0)
    return fence.hold(array).bytes.view(array.dtype).reshape(array.shape)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("shape", POINTER(c_int64)),
        ("rank", c_int32),
        ("dtype", c_int32),
    )

    def contents(self):
        data = ctypes.string_at(self.data, self.bytes) if self.bytes else b""
        if self.dtype == STRING:
            pairs = np.frombuffer(data, np.int64).reshape(-1, 2).tolist()
            data = [ctypes.string_at(text, length) if length else b"" for text, length in pairs]
        return self.shape[: self.rank], data


class ContextOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("threads", c_int32), ("reserved", c_int32))


@functools.cache
def _runtime():
    library = ctypes.CDLL(BUILD / "libingot_runtime.so")
    library.ingot_error_message.restype = c_char_p
    return library


def _float_state():
    mode = ctypes.create_string_buffer(16)
    libm.fegetmode(mode)
    return mode.raw, libm.fetestexcept(ALL_FLAGS)


def _try(name, *arguments):
    """Calls a function that can fail. Returns its message, or None."""
    function = getattr(_runtime(), name)
    function.restype = c_void_p
    libm.feclearexcept(ALL_FLAGS)
    libm.feenableexcept(TRAPS)
    before = _float_state()
    error = function(*arguments)
    after = _float_state()
    libm.fedisableexcept(TRAPS)
    assert after == before, f"{name} changed the floating-point state"
    message = error and _runtime().ingot_error_message(c_void_p(error))
    _runtime().ingot_error_free(c_void_p(error))
    return message


def _call(name, *arguments):
    message = _try(name, *arguments)
    assert message is None, message


@contextlib.contextmanager
def _context(model, threads):
    context, options = c_void_p(), ContextOptions(ctypes.sizeof(ContextOptions), threads)
    _call("ingot_context_create", model, byref(options), byref(context))
    try:
        yield context
    finally:
        _runtime().ingot_context_free(context)


def workspace_size(path, shape):
    """On one thread, for a file with one float32 input."""
    model, room = c_void_p(), c_size_t()
    _call("ingot_model_load", bytes(path), None, byref(model))
    sizes = (c_int64 * len(shape))(*shape)
    given = Tensor(None, 0, sizes, len(shape), type_number("", np.dtype(np.float32)))
    with _context(model, 1) as context:
        _call("ingot_workspace_size", context, byref(given), c_size_t(1), byref(room))
    _runtime().ingot_model_free(model)
    return room.value


def _fence_input(port, array, place, kept):
    if array is None:
        return Tensor(), None
    shape = (c_int64 * max(array.ndim, 1))(*array.shape)
    rank, dtype = array.ndim, type_number(port.name, array.dtype)
    if dtype == STRING:
        texts = [text.encode() if isinstance(text, str) else text for text in array.flat]
        joined = np.frombuffer(b"".join(texts), np.uint8)
        kept.append(Fence(joined.size, place).hold(joined))
        lengths = np.array([len(text) for text in texts], np.int64)
        array = np.stack([kept[-1].address + lengths.cumsum() - lengths, lengths], 1)
    fence = Fence(array.nbytes, place, array.dtype.alignment).hold(array)
    return Tensor(fence.address, array.nbytes, shape, rank, dtype), fence


def _run(program, model, arrays, threads, place, sizes=None):
    """Returns each output's contents and size. Without `sizes` the context holds the outputs and
    the workspace."""
    fences = []
    inputs, outputs = (Tensor * len(arrays))(), (Tensor * len(program.outputs))()
    for i, (port, array) in enumerate(zip(program.inputs, arrays, strict=True)):
        inputs[i], fence = _fence_input(port, array, place, fences)
        fences.append(fence)
    for i, size in enumerate(sizes or []):
        fences.append(Fence(size, place, program.outputs[i].dtype.alignment))
        outputs[i] = Tensor(fences[-1].address, size)
    with _context(model, threads) as context:
        given, room = (context, inputs, c_size_t(len(inputs))), c_size_t()
        if sizes and not _try("ingot_workspace_size", *given, byref(room)):
            fences.append(Fence(room.value, place, 4))
            _runtime().ingot_context_set_workspace(context, c_void_p(fences[-1].address), room)
        _call("ingot_run", *given, outputs, c_size_t(len(outputs)))
        for fence in filter(None, fences):
            fence.assert_intact()
        return [output.contents() for output in outputs], [output.bytes for output in outputs]


def check(program, model, arrays):
    plainly = functools.partial(_run, program, model, arrays, 1, lambda size, room, step: 0)
    expected, sizes = plainly()
    for name, (threads, place) in PLACEMENTS.items():
        if _run(program, model, arrays, threads, place, sizes)[0] != expected:
            is_random = any(plainly()[0] != expected for _ in range(8))
            assert is_random, f"with buffers {name}, on {threads} threads, the result differs"


def install(monkeypatch):
    """From now on each session also has its file loaded, and each new shape is checked."""
    start, run = Program.__init__, Program.run

    def load_twice(program, engine):
        start(program, engine)
        data = engine.file()
        program.twin, program.shapes_seen = c_void_p(), set()
        _call("ingot_model_load_memory", data, c_size_t(len(data)), None, byref(program.twin))
        weakref.finalize(program, _runtime().ingot_model_free, program.twin)

    def run_and_check(program, names, feeds, *rest):
        results = run(program, names, feeds, *rest)
        arrays = program.pack_inputs(feeds)
        shapes = tuple(None if array is None else array.shape for array in arrays)
        if shapes not in program.shapes_seen:
            program.shapes_seen.add(shapes)
            check(program, program.twin, arrays)
        return results

    monkeypatch.setattr(Program, "__init__", load_twice)
    monkeypatch.setattr(Program, "run", run_and_check)
    monkeypatch.setattr(ingot.InferenceSession, "run", ingot.InferenceSession._run, raising=False)
