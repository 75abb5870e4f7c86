"""ONNX Runtime's names for exceptions, each with the class that catches its cases in Ingot."""

from .. import _errors

BY_NAME: dict[str, type[_errors.Error]] = {
    "Fail": _errors.Error,
    "InvalidArgument": _errors.Refusal,
    "NoSuchFile": _errors.FileError,
    "NoModel": _errors.InvalidModelError,
    "EngineError": _errors.InternalError,
    "RuntimeException": _errors.RunError,
    "InvalidProtobuf": _errors.InvalidModelError,
    "ModelLoaded": _errors.InternalError,
    "NotImplemented": _errors.UnsupportedError,
    "InvalidGraph": _errors.InvalidModelError,
    "EPFail": _errors.InternalError,
    "ModelLoadCanceled": _errors.CancelledError,
}
