"""The messages of the Open Inference Protocol, with Triton's extension for binary tensors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from .._dtypes import tensor_type
from .._errors import InputError, unknown_name
from .._session import NodeArg
from . import _tensors
from ._tensors import DATATYPES, Tensor

JSON_LENGTH = "inference-header-content-length"

Ports: TypeAlias = Mapping[str, NodeArg]
Tensors: TypeAlias = dict[str, Tensor]

_Name: TypeAlias = Annotated[str, Field(max_length=4096)]
_Count: TypeAlias = Annotated[int, Field(ge=0, le=2**48)]


class _Message(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class _TensorParameters(_Message):
    binary_data_size: _Count | None = None
    binary_data: bool | None = None
    # Triton's, which would change what a tensor means.
    classification: int = 0
    shared_memory_region: str = ""

    def refuse_extensions(self) -> None:
        if self.classification or self.shared_memory_region:
            raise InputError("this server has no classification or shared memory extension")


class _Output(_Message):
    name: _Name
    parameters: _TensorParameters = _TensorParameters()


class _Input(_Output):
    shape: Annotated[list[_Count], Field(max_length=16, fail_fast=True)]
    datatype: _Name
    data: list[Any] | None = None


class _RequestParameters(_Message):
    binary_data_output: bool = False
    timeout: _Count = 0  # in microseconds


class _Request(_Message):
    id: str | None = None
    parameters: _RequestParameters = _RequestParameters()
    inputs: Annotated[list[_Input], Field(fail_fast=True)]
    outputs: Annotated[list[_Output], Field(fail_fast=True)] | None = None


@dataclass(frozen=True)
class Inference:
    id: str | None
    feeds: Tensors
    outputs: dict[str, bool]  # whether each is wanted in binary
    timeout: float | None  # the client's own, in seconds


def describe(ports: Iterable[NodeArg]) -> list[dict[str, Any]]:
    return [
        {
            "name": port.name,
            "datatype": DATATYPES[port.type],
            "shape": [size if isinstance(size, int) else -1 for size in port.shape],
        }
        for port in ports
    ]


def _parse(text: bytes) -> _Request:
    try:
        return _Request.model_validate_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        (first, *_) = error.errors(include_input=False)
        place = ".".join(map(str, first["loc"])) or "the request"
        raise InputError(f"{place}: {first['msg']}") from None


def _read_tensor(given: _Input, port: NodeArg, binary: memoryview) -> Tensor:
    dtype, size = tensor_type(port.type), given.parameters.binary_data_size
    if dtype is None or given.datatype != DATATYPES[port.type]:
        raise ValueError(f"it is {given.datatype!r}, but the model takes {DATATYPES[port.type]}")
    if given.data is not None and size is None:
        return _tensors.from_json(given.data, dtype, given.shape)
    if given.data is not None or size is None:
        raise ValueError("it needs either 'data' or the parameter 'binary_data_size'")
    if size > len(binary):
        raise ValueError(f"the body is truncated: {len(binary)} of its {size} bytes are there")
    return _tensors.from_binary(binary[:size], dtype, given.shape)


def _check_names(what: str, tensors: Iterable[_Output], ports: Ports) -> None:
    seen = set()
    for tensor in tensors:
        if tensor.name not in ports:
            raise unknown_name(what, tensor.name, ports)
        if tensor.name in seen:
            raise InputError(f"{what} {tensor.name!r} is listed twice")
        seen.add(tensor.name)
        tensor.parameters.refuse_extensions()


def decode(body: bytes, json_length: int, inputs: Ports, outputs: Ports) -> Inference:
    """Raises an InputError that says what is wrong with a request."""
    if json_length > len(body):
        raise InputError(
            f"the body is truncated: it has {len(body)} bytes, and its JSON alone {json_length}"
        )
    request, binary = _parse(body[:json_length]), memoryview(body)[json_length:]
    _check_names("input", request.inputs, inputs)
    _check_names("output", request.outputs or [], outputs)
    feeds = {}
    for given in request.inputs:
        try:
            feeds[given.name] = _read_tensor(given, inputs[given.name], binary)
        except ValueError as error:
            raise InputError(f"input {given.name!r}: {error}") from None
        binary = binary[given.parameters.binary_data_size or 0 :]
    if binary:
        raise InputError(f"the body ends with {len(binary)} bytes that belong to no input")
    usual = request.parameters.binary_data_output
    asked = {output.name: output.parameters.binary_data for output in request.outputs or []}
    wanted = {name: usual if own is None else own for name, own in asked.items()}
    timeout = request.parameters.timeout / 1e6 or None
    return Inference(request.id, feeds, wanted or dict.fromkeys(outputs, usual), timeout)


def encode(
    request: Inference, model_name: str, results: Tensors, ports: Ports
) -> tuple[bytes, list[bytes]]:
    """The response's JSON, and the binary tensors that follow it."""
    outputs: list[dict[str, Any]] = []
    binaries = []
    for name, in_binary in request.outputs.items():
        tensor = results[name]
        entry: dict[str, Any] = {"name": name, "shape": tensor.shape}
        entry["datatype"] = DATATYPES[ports[name].type]
        if in_binary:
            binaries.append(_tensors.to_binary(tensor))
            outputs.append(entry | {"parameters": {"binary_data_size": len(binaries[-1])}})
            continue
        try:
            outputs.append(entry | {"data": _tensors.to_json(tensor)})
        except UnicodeError:
            raise InputError(f"output {name!r} is not UTF-8; ask for it in binary") from None
    echo = {} if request.id is None else {"id": request.id}
    response = {"model_name": model_name, **echo, "outputs": outputs}
    return to_json(response, inf_nan_mode="constants"), binaries
