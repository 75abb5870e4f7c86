"""libonnxruntime.so.1, beside the real library that ONNX Runtime's Python package holds."""

import ctypes
import re
import subprocess
import sys
import threading
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np
import pytest
from onnx import helper

import ingot
from support import ROOT, c_api
from support.c_api import SLOTS, Api, Failure, array_of, texts
from support.stand_in import FOREIGN, LOOP, TIED_IN_A_BRANCH, TWO_OUTPUTS, parsed

X = np.float32([[1, 2, 3], [4, 5, 6]])
WORDS = np.array([["a", ""], ["\u65e5\u672c", "long " * 9]], object)
ZIP_MAP = parsed("""(float[n, 3] x) => (seq(map(string, float[])) y) {
    y = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "ab", "a"]>(x) }""")
SEQUENCES = parsed("""(seq(float[n, 3]) s, float[m, 3] x) => (seq(float[?, 3]) y) {
    y = SequenceInsert(s, x) }""")
OPTIONALS = parsed("""(optional(float[2, 3]) x) => (bool y) { y = OptionalHasElement(x) }""")
MAPS = parsed("""(map(string, double[]) x) => (double[1, 2] y) {
    y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["p", "q"]>(x) }""")
SHARED_NAME = parsed(
    "(float[n, 3] x, float[n, 3] w) => (float[?, 3] y) { y = Concat<axis=0>(x, w) }"
)
AXES = parsed("(float[n, 3] x, int64[1] axes) => (float[?, ?] y) { y = ReduceSum(x, axes) }")
GATHER = parsed("(float[n, 3] x, int64 i) => (float[3] y) { y = Gather(x, i) }")


@pytest.fixture(scope="module")
def ours():
    return Api(c_api.STAND_IN)


@pytest.fixture(scope="module")
def both(ours):
    return ours, Api(c_api.REAL)


@pytest.fixture(autouse=True)
def without_codegen(monkeypatch):
    monkeypatch.setenv("INGOT_STAND_IN_OPTIONS", "--no-codegen")


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, dict):
        return list(value.items())
    return [*map(plain, value)] if isinstance(value, list) else value


def agreed(both, program):
    mine, theirs = (plain(program(api)) for api in both)
    assert mine == theirs
    return mine


def code_of(call, *arguments, **keywords):
    with pytest.raises(Failure) as failure:
        call(*arguments, **keywords)
    return failure.value.code


RUNS = {
    "tensors": (TWO_OUTPUTS, {"x": X}, "z y"),
    "a default": (TWO_OUTPUTS, {"w": np.float32([5]), "x": X}, "y"),
    "no rows": (TWO_OUTPUTS, {"x": X[:0]}, "y"),
    "text": (
        parsed("(string[2, 2] x) => (string[2, 2] y) { y = Transpose(x) }"),
        {"x": WORDS},
        "y",
    ),
    "a size from data": (
        parsed("(float[n, 3] x) => (int64[2, ?] y) { y = NonZero(x) }"),
        {"x": X - 2},
        "y",
    ),
    "a sequence": (SEQUENCES, {"s": [X, X[:0], X[:1]], "x": -X}, "y"),
    "maps out": (ZIP_MAP, {"x": X}, "y"),
    "a map in": (MAPS, {"x": {"q": 2.5, "r": 1.0}}, "y"),
    "an optional": (OPTIONALS, {"x": X}, "y"),
    "no optional": (OPTIONALS, {}, "y"),
    "sizes of one name": (SHARED_NAME, {"x": X, "w": X[:1]}, "y"),
    "the same in a branch": (TIED_IN_A_BRANCH, {"c": True, "x": X, "w": X[:1]}, "y"),
    "structure from data": (AXES, {"x": X, "axes": np.array([1])}, "y"),
    "a scalar in a list": (LOOP, {"count": np.array([0]), "x": X[0, :1]}, "y"),
}


@pytest.mark.parametrize("case", RUNS)
def test_runs_agree(both, case):
    model, feeds, names = RUNS[case]
    agreed(both, lambda api: api.run(api.open(model), feeds, names.split()))


def described(api, info, sizes=True):
    kind = api.get("GetOnnxTypeFromTypeInfo", info, kind=c_int)
    if kind == c_api.TENSOR:
        return api.tensor_type(api.get("CastTypeInfoToTensorInfo", info))[: 3 if sizes else 1]
    cast, inner = {
        c_api.SEQUENCE: ("Sequence", "GetSequenceElementType"),
        c_api.MAP: ("Map", "GetMapValueType"),
        c_api.OPTIONAL: ("Optional", "GetOptionalContainedTypeInfo"),
    }[kind]
    info = api.get(f"CastTypeInfoTo{cast}TypeInfo", info)
    key = kind == c_api.MAP and api.get("GetMapKeyType", info, kind=c_int)
    return cast, key, described(api, api.get(inner, info), sizes=False)


@pytest.mark.parametrize("model", [TWO_OUTPUTS, ZIP_MAP, SEQUENCES, OPTIONALS, MAPS, GATHER])
def test_ports_agree(both, model):
    def ports(api):
        session = api.open(model)
        return [
            (
                group,
                api.get(f"SessionGet{group}Name", session, i, api.allocator, kind=c_char_p),
                described(api, api.get(f"SessionGet{group}TypeInfo", session, i)),
            )
            for group in ("Input", "Output", "OverridableInitializer")
            for i in range(api.get(f"SessionGet{group}Count", session, kind=c_size_t))
        ]

    assert len(agreed(both, ports)) >= 2


@pytest.mark.parametrize("value", [X, WORDS, [X], {1: 2.5}])
def test_types_of_values_agree(both, value):
    agreed(both, lambda api: described(api, api.get("GetTypeInfo", api.value(value))))


def test_metadata_agrees_and_outlives_its_session(both):
    model = parsed("(float[1] x) => (float[1] y) { y = Neg(x) }")
    model.producer_name, model.domain, model.doc_string, model.model_version = "p", "d", "about", 7
    helper.set_model_props(model, {"rate": "16", "onnx.version": "1.2", "onnx.metadata.x": ""})

    def metadata(api):
        session = api.open(model)
        about = api.get("SessionGetModelMetadata", session)
        api.call("ReleaseSession", session)
        keys, count = POINTER(c_char_p)(), c_int64()
        api.ModelMetadataGetCustomMetadataMapKeys(about, api.allocator, byref(keys), byref(count))
        fields = "ProducerName", "GraphName", "GraphDescription", "Domain", "Description"
        return [
            *(api.get(f"ModelMetadataGet{f}", about, api.allocator, kind=c_char_p) for f in fields),
            api.get("ModelMetadataGetVersion", about, kind=c_int64),
            *(
                (
                    key,
                    api.get(
                        "ModelMetadataLookupCustomMetadataMap",
                        about,
                        api.allocator,
                        key,
                        kind=c_char_p,
                    ),
                )
                for key in [*sorted(keys[: count.value]), b"absent"]
            ),
        ]

    assert (b"onnx.version", b"1.2") in agreed(both, metadata)


@pytest.mark.parametrize(
    ("feeds", "name"),
    [
        ({"ex": X, "i": 0}, "y"),
        ({"x": X, "i": 0}, "why"),
        ({"x": X.astype(np.float64), "i": 0}, "y"),
        ({"x": X.T, "i": 0}, "y"),
        ({"x": X[0], "i": 0}, "y"),
        ({"x": [X], "i": 0}, "y"),
        ({"x": X, "i": 2}, "y"),
    ],
)
def test_wrong_runs_have_the_same_code(both, feeds, name):
    for api in both:
        session = api.open(GATHER)
        assert code_of(api.run, session, feeds, [name]) == c_api.INVALID_ARGUMENT
        assert api.run(session, {"x": X, "i": 1}, ["y"])[0].tolist() == [4, 5, 6]


def test_models_that_do_not_open(both, tmp_path):
    for api in both:
        assert code_of(api.open, tmp_path / "none.onnx") == c_api.NO_SUCH_FILE
        assert code_of(api.open, b"<html>") == c_api.INVALID_PROTOBUF
    assert code_of(both[0].open, FOREIGN) == c_api.NOT_IMPLEMENTED


def test_wrong_values_are_refused(ours):
    memory, shape = ours.get("CreateCpuMemoryInfo", 0, 0), array_of(c_int64, [2, 3])
    numbers, words, room = ours.value(X), ours.value(WORDS), ctypes.create_string_buffer(8)
    session = ours.open(TWO_OUTPUTS)
    calls = [
        ("CreateTensorWithDataAsOrtValue", memory, room, 8, shape, 2, 1),
        ("CreateTensorAsOrtValue", ours.allocator, array_of(c_int64, [-1]), 1, 1),
        ("CreateTensorAsOrtValue", ours.allocator, array_of(c_int64, [2**40] * 2), 2, 1),
        ("CreateTensorAsOrtValue", ours.allocator, shape, 2, 99),
        ("GetTensorMutableData", words),
        ("GetTensorTypeAndShape", ours.value([X])),
        ("GetStringTensorDataLength", numbers),
        ("GetStringTensorElementLength", words, 4),
        ("GetStringTensorElement", words, 8, 3),
        ("TensorAt", numbers, shape, 2),
        ("GetValue", ours.value([X]), 1, ours.allocator),
        ("CreateValue", array_of(c_void_p, [numbers, words]), 2, c_api.SEQUENCE),
        ("CreateValue", array_of(c_void_p, [words, numbers]), 2, c_api.MAP),
        ("SessionGetInputName", session, 1, ours.allocator),
        ("Run", session, None, texts(["x"]), array_of(c_void_p, [None]), 1, texts(["y"]), 1),
        (
            "Run",
            session,
            None,
            array_of(c_void_p, [None]),
            array_of(c_void_p, [numbers]),
            1,
            texts(["y"]),
            1,
        ),
    ]
    assert {code_of(ours.get, *call) for call in calls} == {c_api.INVALID_ARGUMENT}
    with pytest.raises(Failure, match="needs the input 'x'"):
        ours.run(session, {}, ["y"])


def test_outputs_go_into_the_values_given(ours):
    session, into = ours.open(TWO_OUTPUTS), ours.value(0 * X)
    y, again = ours.run(session, {"x": X}, ["y", "y"], given=[into, None])
    assert plain([y, again, ours.read(into)]) == plain([2 * X] * 3)
    for wrong in (X[:1], X.astype(np.int32), [X]):
        code = code_of(ours.run, session, {"x": X}, ["y"], given=[ours.value(wrong)])
        assert code == c_api.INVALID_ARGUMENT


def test_bindings_agree(both):
    def program(api):
        session, into = api.open(TWO_OUTPUTS), api.value(0 * X)
        binding = api.get("CreateIoBinding", session)
        api.BindOutputToDevice(binding, b"z", api.get("CreateCpuMemoryInfo", 0, 0))
        api.BindOutput(binding, b"y", into)
        for x in (0 * X, X):
            value = api.value(x)
            api.BindInput(binding, b"x", value)
            api.call("ReleaseValue", value)
            api.RunWithBinding(session, None, binding)
        values, names, lengths, count = (
            POINTER(c_void_p)(),
            c_void_p(),
            POINTER(c_size_t)(),
            c_size_t(),
        )
        api.GetBoundOutputNames(binding, api.allocator, byref(names), byref(lengths), byref(count))
        api.GetBoundOutputValues(binding, api.allocator, byref(values), byref(count))
        api.call("ReleaseIoBinding", binding)
        read = [api.read(value) for value in [*values[: count.value], into]]
        return [ctypes.string_at(names, 2), lengths[:2], *read]

    assert agreed(both, program)[2:] == plain([-X, 2 * X, 2 * X])


def test_a_run_in_the_background_can_be_cancelled(ours):
    session, options, codes, done = (
        ours.open(LOOP),
        ours.get("CreateRunOptions"),
        [],
        threading.Event(),
    )

    @ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_size_t, c_void_p)
    def callback(user, outputs, count, status):
        codes.append((user, count, ours.call("GetErrorCode", status, result=c_int)))
        done.set()

    feeds = {"count": 2**62, "x": X[0, :1]}
    call = texts(feeds), array_of(c_void_p, [*map(ours.value, feeds.values())]), 2, texts(["y"]), 1
    outputs = array_of(c_void_p, [None])
    ours.RunAsync(session, options, *call, outputs, callback, 7)
    assert not done.wait(0.05)
    ours.RunOptionsSetTerminate(options)
    assert done.wait(60)
    assert (codes, outputs[0]) == ([(7, 0, c_api.FAIL)], None)
    feeds["count"] = 0
    assert code_of(ours.run, session, feeds, ["y"], options) == c_api.FAIL
    ours.RunOptionsUnsetTerminate(options)
    assert ours.run(session, feeds, ["y"], options)[0] == 1


def test_sizes_are_fixed_where_the_model_has_them(both):
    def shape(api):
        options = api.get("CreateSessionOptions")
        api.AddFreeDimensionOverrideByName(options, b"n", 4)
        api.AddFreeDimensionOverrideByName(options, b"absent", 5)
        session = api.open(TWO_OUTPUTS, api.get("CloneSessionOptions", options))
        return described(api, api.get("SessionGetInputTypeInfo", session, 0))

    assert agreed(both, shape)[1] == [4, 3]


def test_options_come_from_the_environment(ours, monkeypatch, tmp_path):
    monkeypatch.setenv("INGOT_STAND_IN_OPTIONS", """ --no-codegen --dim 'n = 2' --outputs="z" """)
    session = ours.open(TWO_OUTPUTS)
    assert described(ours, ours.get("SessionGetInputTypeInfo", session, 0))[1] == [2, 3]
    assert ours.get("SessionGetOutputCount", session, kind=c_size_t) == 1
    ingot.compile(TWO_OUTPUTS, tmp_path / "m.ingot", no_codegen=True)
    assert ours.run(ours.open(tmp_path / "m.ingot"), {"x": X[:1]}, ["y"])[0].tolist() == [[2, 4, 6]]
    for text, advice in {
        "--wieghts int8": "'weights'",
        "int8": "no option",
        "--dim 'n": "closed",
    }.items():
        monkeypatch.setenv("INGOT_STAND_IN_OPTIONS", text)
        with pytest.raises(Failure, match=f"INGOT_STAND_IN_OPTIONS: .*{advice}"):
            ours.open(TWO_OUTPUTS)


def test_a_program_in_disguise_is_refused(ours, tmp_path):
    ingot.compile(TWO_OUTPUTS, tmp_path / "m.onnx", no_codegen=True)
    for source in (tmp_path / "m.onnx", (tmp_path / "m.onnx").read_bytes()):
        with pytest.raises(Failure, match="can run code"):
            ours.open(source)


def test_warnings_reach_the_programs_log(ours):
    heard = []
    log = ctypes.CFUNCTYPE(None, c_void_p, c_int, *[c_char_p] * 4)(lambda *x: heard.append(x))
    options = ours.get("CreateSessionOptions")
    ours.EnableProfiling(options, b"profile")
    data = TWO_OUTPUTS.SerializeToString()
    for level in (2, 3):
        environment = ours.get("CreateEnvWithCustomLogger", log, None, level, b"mine")
        ours.get("CreateSessionFromArray", environment, data, len(data), options)
    ((_, level, _, log_id, _, message),) = heard
    assert (level, log_id) == (2, b"mine")
    assert b"no profile" in message


def test_no_slot_is_null_and_null_pointers_give_a_status(ours):
    declarations = (ROOT / "src/stand_in/functions.h").read_text()
    with_status = set(re.findall(r"^OrtStatus \*\s*(\w+)", declarations, re.M))
    with_status -= {"CreateStatus", "ReleaseAvailableProviders"}
    assert all(ours.table[:512])
    for name, kind in SLOTS.items():
        result = ours.call(name, *[None] * 12)
        if kind == "MISSING":
            with pytest.raises(Failure, match=f"^{name} is not implemented") as failure:
                ours.check(result)
            assert failure.value.code == c_api.NOT_IMPLEMENTED
        elif kind == "IGNORED" or name in with_status:
            assert code_of(ours.check, result) == c_api.INVALID_ARGUMENT, name
        elif kind == "OTHER_TABLE":
            assert all(ctypes.cast(result, POINTER(c_void_p))[:256])


def test_a_newer_version_gets_no_table(ours, capfd):
    version = int(ours.release.split(".")[1])
    assert ours.get_table(1)
    assert ours.get_table(version)
    assert not ours.get_table(version + 1)
    assert f"version {version + 1}" in capfd.readouterr().err


def test_it_shows_only_onnx_runtimes_names_and_needs_only_libc():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", c_api.STAND_IN], text=True)
    assert listing.split()[2::3] == [
        "OrtGetApiBase",
        "OrtSessionOptionsAppendExecutionProvider_CPU",
    ]
    dynamic = subprocess.check_output(["readelf", "-d", c_api.STAND_IN], text=True)
    assert "soname: [libonnxruntime.so.1]" in dynamic
    assert set(re.findall(r"library: \[lib(\w+)", dynamic)) <= {"c", "m", "pthread", "dl"}


def test_the_launcher_outranks_a_programs_own_library(tmp_path):
    (tmp_path / "libonnxruntime.so.1").symlink_to(c_api.REAL)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        struct base { const char *(*const *(*table)(int))(void); } *OrtGetApiBase(void);
        int main(void) { puts(OrtGetApiBase()->table(24)[BUILD_INFO]()); }
    """)
    flags = (
        f"-DBUILD_INFO={c_api.POSITIONS['GetBuildInfoString']}",
        f"-Wl,-rpath,{tmp_path},--disable-new-dtags",
    )
    subprocess.run(["cc", "main.c", c_api.REAL, *flags], cwd=tmp_path, check=True)
    program = [tmp_path / "a.out"]
    assert "Ingot" not in subprocess.check_output(program, text=True)
    launched = [sys.executable, "-m", "ingot.stand_in", *program]
    assert "Ingot" in subprocess.check_output(launched, cwd=ROOT / "python", text=True)
