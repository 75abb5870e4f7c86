"""InferenceSession, and the two functions that make one in Ingot's own terms."""

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._dtypes import as_array, tensor_type
from ._errors import ArgumentError, Error, InputError, InvalidModelError, UnsupportedError
from ._io_binding import IOBinding
from ._options import CompileOptions, Path, SessionOptions, as_flags
from ._program import Port, Program, Recipe
from ._variants import Variants

if TYPE_CHECKING:
    from typing_extensions import Unpack

PROVIDER = "CPUExecutionProvider"


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = Path | bytes | bytearray | memoryview | _Message
Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class NodeArg:
    """An input or output. An open size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _source(model: Source) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        # The model may be read again later, from another working folder.
        return os.path.join(os.getcwd(), os.fsdecode(model))
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")


def make_recipe(model: Source, options: CompileOptions, threads: int, refuse_code: bool) -> Recipe:
    if threads < 0:
        raise ArgumentError(f"threads is {threads}; give a count, or 0 for all cores")
    source, const = _source(model), options.get("const")
    if not isinstance(const, Mapping):
        return Recipe(source, as_flags(options), {}, threads, refuse_code)
    signature = _native.read_signature(source)
    types = {name: tensor_type(kind) for name, kind, *_ in (signature[0] if signature else [])}
    values = {name: as_array(name, value, types.get(name)).copy() for name, value in const.items()}
    return Recipe(source, as_flags({**options, "const": None}), values, threads, refuse_code)


def _node_arg(port: Port) -> NodeArg:
    return NodeArg(port.name, port.onnx_type, [] if port.part else port.shape)


class InferenceSession(_native.Session):
    """A model that is ready to run, with the interface of ONNX Runtime's class of this name.

    The model is an ONNX or `.ingot` file, by path or as bytes. Any number of threads may run one
    session at once, unless it has state. A copy, pickled or not, starts with its state reset.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: object,
    ) -> None:
        if own := ignored.keys() & {"threads", "refuse_code", *CompileOptions.__annotations__}:
            raise ArgumentError(
                f"InferenceSession does not take {min(own)!r}; use ingot.load or ingot.compile"
            )
        self._options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
        threads = self._options.intra_op_num_threads
        self._open(make_recipe(path_or_bytes, self._options.compile_options, threads, False))

    @classmethod
    def _from_recipe(cls, recipe: Recipe, options: SessionOptions | None) -> "InferenceSession":
        session = cls.__new__(cls)
        session._options = options or SessionOptions(intra_op_num_threads=recipe.threads)
        session._open(recipe)
        return session

    def _open(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._program: Program | None = None
        self._variants: Variants | None = None
        needs: list[tuple[str, str]] = []
        try:
            self._program = recipe.load(needs)
        except Error:
            # Each variant would have a state of its own.
            if not needs or any(name == "state" for name, _ in recipe.flags):
                raise
        if self._program:
            self._use_engine(self._program.engine)
            self._describe_program(self._program)
        if not self._program or (self._preset and not self._program.has_state):
            self._allow_variants(needs)

    def _describe_program(self, program: Program) -> None:
        inputs = [program.inputs[group[0]] for group in program.input_groups.values()]
        outputs = [program.outputs[program.output_groups[n][0]] for n in program.output_names]
        self._inputs = [_node_arg(port) for port in inputs]
        self._outputs = [_node_arg(port) for port in outputs]
        self._preset = {port.name for port in inputs if port.fixed}
        self._metadata = dict(program.metadata)

    def _allow_variants(self, needs: list[tuple[str, str]]) -> None:
        signature = _native.read_signature(self._recipe.source)
        if signature is None:
            return
        inputs, outputs, metadata = signature
        if not self._program:
            self._inputs = [NodeArg(*port[:3]) for port in inputs]
            self._outputs = [NodeArg(*port[:3]) for port in outputs]
            self._preset = {port[0] for port in inputs if port[3]} | set(self._recipe.values)
            self._metadata = dict(metadata)
        self._variants = Variants(self._recipe, {port.name: port.type for port in self._inputs})
        self._variants.add_needs(needs)

    def _program_for(self, feeds: Mapping[str, Any]) -> Program:
        if not isinstance(feeds, Mapping):
            raise InputError(f"inputs come in a dictionary by name, not a {type(feeds).__name__}")
        overridden = [name for name in feeds if name in self._preset and feeds[name] is not None]
        if self._variants and (overridden or not self._program):
            return self._variants.program_for(feeds, overridden)
        assert self._program
        return self._program

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        out: Mapping[str, NDArray[Any]] | None = None,
    ) -> list[Any]:
        """Every call of `run` that the extension does not serve by itself."""
        if isinstance(output_names, str):
            raise InputError(f"output names come in a list: [{output_names!r}]")
        names = [] if output_names is None else list(output_names)
        try:
            return self._program_for(input_feed).run(names, input_feed, out or {})
        except InputError:
            if not (self._named_sizes_differ(input_feed) and self._with_separate_dims):
                raise
        return self._with_separate_dims._run(names, input_feed, out=out)

    def _named_sizes_differ(self, feeds: object) -> bool:
        named = {
            (name, size)
            for port in self._inputs
            if isinstance(feeds, Mapping) and port.type.startswith("tensor")
            for name, size in zip(
                port.shape, getattr(feeds.get(port.name), "shape", ()), strict=False
            )
            if isinstance(name, str)
        }
        return len(named) > len(dict(named))

    @functools.cached_property
    def _with_separate_dims(self) -> "InferenceSession | None":
        """ONNX Runtime ignores the names of sizes, so a model may use one for several."""
        flags = self._recipe.flags
        if {"separate-dims", "state"} & dict(flags).keys():
            return None
        if _native.read_signature(self._recipe.source) is None:
            return None
        recipe = replace(self._recipe, flags=[*flags, ("separate-dims", None)])
        return InferenceSession._from_recipe(recipe, self._options)

    def bind(
        self, inputs: Mapping[str, NDArray[Any]], out: Mapping[str, NDArray[Any]] | None = None
    ) -> Callable[[], list[NDArray[Any]]]:
        """A function that runs the model on what these arrays then hold, and returns all outputs.

        Those named in `out` are written there. An output may share its array with an input, which
        carries a state from call to call.
        """
        program = self._program_for(inputs)
        if any(port.part or port.dtype.hasobject for port in program.inputs + program.outputs):
            raise UnsupportedError("only models of numeric tensors can be bound; use run")
        arrays = program.pack_inputs(inputs)
        for port, array in zip(program.inputs, arrays, strict=True):
            if (
                array is not None
                and array.size
                and not np.may_share_memory(array, inputs[port.name])
            ):
                raise InputError(
                    f"input {port.name!r} would have to be copied; bind a contiguous array"
                )
        return functools.partial(program.engine.run, arrays, program.pack_outputs(out or {}))

    def reset_state(self) -> None:
        """Return what the option `state` keeps to zeros, or to empty along an axis that grows."""
        if self._program:
            self._program.engine.reset_state()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._results = (iobinding._call or iobinding._prepare())()

    def get_inputs(self) -> list[NodeArg]:
        return copy.deepcopy([port for port in self._inputs if port.name not in self._preset])

    def get_overridable_initializers(self) -> list[NodeArg]:
        return copy.deepcopy([port for port in self._inputs if port.name in self._preset])

    def get_outputs(self) -> list[NodeArg]:
        return copy.deepcopy(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        custom = dict(self._metadata)
        return ModelMetadata(
            producer_name=custom.pop("onnx.producer_name", ""),
            graph_name=custom.pop("onnx.graph_name", ""),
            graph_description=custom.pop("onnx.graph_description", ""),
            domain=custom.pop("onnx.domain", ""),
            description=custom.pop("onnx.description", ""),
            version=int(custom.pop("onnx.version", "") or 0),
            custom_metadata_map={k: v for k, v in custom.items() if k != "onnx.producer_version"},
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Has no effect: Ingot runs on the CPU."""

    def disable_fallback(self) -> None:
        """Has no effect: there is one provider."""

    enable_fallback = disable_fallback

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_recipe, (self._recipe, self._options)

    def __repr__(self) -> str:
        source = self._recipe.source
        origin = repr(source) if isinstance(source, str) else f"{len(source)} bytes"
        return f"<ingot.InferenceSession of {origin}>"


def load(path: Source, *, threads: int = 0, refuse_code: bool = False) -> InferenceSession:
    """Load a `.ingot` file, or an ONNX model through the cache.

    `threads` is the most that a run may use; 0 is all cores. With `refuse_code`, a `.ingot` file
    that embeds native code is an error.
    """
    return InferenceSession._from_recipe(make_recipe(path, {}, threads, refuse_code), None)


@overload
def compile(
    model: Source, output: None = None, *, threads: int = 0, **options: "Unpack[CompileOptions]"
) -> InferenceSession: ...
@overload
def compile(
    model: Source, output: Path, *, threads: int = 0, **options: "Unpack[CompileOptions]"
) -> InferenceSession | None: ...
def compile(
    model: Source,
    output: Path | None = None,
    *,
    threads: int = 0,
    **options: "Unpack[CompileOptions]",
) -> InferenceSession | None:
    """Compile an ONNX model with the options of `ingot compile`, and load the result.

    With `output` the result is also written there. If it is for another CPU than this one, that
    is all that happens, and None is returned.
    """
    recipe = make_recipe(model, options, threads, False)
    if output is None:
        if _native.read_signature(recipe.source) is None:
            raise InvalidModelError("the model is compiled already; open it with ingot.load")
        settings = SessionOptions(intra_op_num_threads=threads, compile_options=options)
        return InferenceSession._from_recipe(recipe, settings)
    recipe.write(os.fsencode(output))
    try:
        return load(output, threads=threads)
    except UnsupportedError:
        if options.get("target"):
            return None
        raise
