"""InferenceSession, and the two functions that make one in Ingot's own terms."""

import copy
import copyreg
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._dtypes import as_array, tensor_type, type_number
from ._errors import (
    ArgumentError,
    InputError,
    InvalidModelError,
    UnsupportedError,
    unknown_name,
    warn,
)
from ._io_binding import IOBinding
from ._options import CompileOptions, GraphOptimizationLevel, Path, SessionOptions
from ._ort_value import OrtValue, unwrapped
from ._program import Program
from ._recipe import Listener, Recipe, Source, make_recipe

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from typing_extensions import Unpack

PROVIDER = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class NodeArg:
    """An input or output. An open size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


def _copies(ports: Iterable[NodeArg]) -> list[NodeArg]:
    """Programs ask for the ports before every run, and `deepcopy` outlasts a small model's."""
    return [NodeArg(port.name, port.type, list(port.shape)) for port in ports]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def _metadata_of(fields: dict[str, str], entries: dict[str, str]) -> ModelMetadata:
    version = fields.get("version", "")
    return ModelMetadata(
        producer_name=fields.get("producer_name", ""),
        graph_name=fields.get("graph_name", ""),
        graph_description=fields.get("graph_description", ""),
        domain=fields.get("domain", ""),
        description=fields.get("description", ""),
        version=int(version) if version.removeprefix("-").isdecimal() else 0,
        custom_metadata_map=entries,
    )


def _warn_of_providers(providers: Providers | None) -> None:
    entries = [providers] if isinstance(providers, str) else providers or []
    names = [entry if isinstance(entry, str) else entry[0] for entry in entries]
    if others := [name for name in names if name != PROVIDER]:
        warn(f"Ingot has no {' or '.join(others)}, so the model runs on the CPU")


def warn_of_options(options: SessionOptions) -> None:
    if options.enable_profiling:
        warn("enable_profiling writes no profile in Ingot; use the command `ingot profile`")
    if options.optimized_model_filepath:
        warn(
            f"Ingot writes no optimised ONNX model, so {options.optimized_model_filepath!r} is not "
            "written; ingot.compile writes a compiled one"
        )


def recipe_for(model: Source, options: SessionOptions) -> Recipe:
    """Follows ONNX Runtime's options."""
    for method, _ in options._calls:
        if method != "register_custom_ops_library":
            raise UnsupportedError(
                f"Ingot has no {method}; put the values in the model, or use the option `const`"
            )
    recipe = make_recipe(model, options.compile_options, max(options.intra_op_num_threads, 0))
    recipe = replace(recipe, lenient_sizes=dict(options._sizes))
    if options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL:
        return recipe
    if _native.read_signature(recipe.source) is None:
        warn("ORT_DISABLE_ALL has no effect on a model that is compiled already")
        return recipe
    return replace(recipe, flags=[*recipe.flags, ("disable-pass", "all")])


@functools.cache
def _background(process: int) -> "Executor":
    """The threads of `run_async`. They do not survive a fork, so each process has its own."""
    from concurrent.futures import ThreadPoolExecutor  # slow to load, and seldom needed

    return ThreadPoolExecutor(len(os.sched_getaffinity(0)), "ingot")


def _sample(port: NodeArg, value: Any) -> tuple[int, NDArray[Any]] | None:
    """What the library chooses a program by: the tensor, or the first of a sequence."""
    if "seq(" in port.type:
        value = value[0] if isinstance(value, list | tuple) and value else None
    if value is None or "map(" in port.type:
        return None
    array = as_array(port.name, value, tensor_type(port.type))
    return type_number(port.name, array.dtype), array


class InferenceSession(_native.Runner):
    """A model that is ready to run, with the interface of ONNX Runtime's class of this name.

    The model is ONNX, by path or as bytes, or a compiled file whose path ends in `.ingot`. Any
    number of threads may run one session at once, unless it has state. A copy, pickled or not, has
    the same model and starts with its state reset.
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
        if not isinstance(sess_options, SessionOptions | None):
            kind = type(sess_options)
            raise TypeError(
                f"sess_options is an ingot.SessionOptions, not {kind.__module__}.{kind.__name__}"
            )
        _warn_of_providers(providers)
        options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
        self._open(path_or_bytes, options)

    def _open(self, model: Source, options: SessionOptions) -> None:
        warn_of_options(options)
        recipe = recipe_for(model, options)
        self._start(recipe, recipe.open(), options)

    def _start(self, recipe: Recipe, session: _native.Session, options: SessionOptions) -> None:
        self._recipe, self._options, self._session = recipe, options, session
        self._note_source(recipe.source)
        inputs, outputs, fields, entries = session.signature()
        self._inputs = {port[0]: NodeArg(*port[:3]) for port in inputs}
        self._outputs = [NodeArg(*port[:3]) for port in outputs]
        self._preset = {port[0] for port in inputs if port[3]}
        self._metadata = _metadata_of(dict(fields), dict(entries))
        self._usual = session.usual()
        if self._usual:
            self._use_engine(self._usual.engine)

    def _note_source(self, source: str | bytes) -> None:
        """Libraries read these, although they are private in ONNX Runtime."""
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._providers, self._provider_options = self.get_providers(), self.get_provider_options()

    @classmethod
    def _of(
        cls, recipe: Recipe, session: _native.Session, options: SessionOptions
    ) -> "InferenceSession":
        made = cls.__new__(cls)
        made._start(recipe, session, options)
        return made

    def _select(
        self, feeds: Mapping[str, Any], run_options: object = None, again: bool = False
    ) -> Program:
        if not isinstance(feeds, Mapping):
            raise InputError(f"inputs come in a dictionary by name, not a {type(feeds).__name__}")
        for name in feeds:
            if name not in self._inputs:
                raise unknown_name("input", name, self._inputs)
        samples = tuple(_sample(port, feeds.get(name)) for name, port in self._inputs.items())
        return self._session.select(samples, Listener(self._recipe.source, run_options), again)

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
        program = None
        if isinstance(input_feed, Mapping):
            input_feed = {name: unwrapped(value) for name, value in input_feed.items()}
            program = self._usual if self._preset.isdisjoint(input_feed) else None
        program = program or self._select(input_feed, run_options)
        try:
            return program.run(names, input_feed, out or {}, run_options)
        except InputError:
            # Sizes of one name may differ, which another program allows.
            lenient = self._select(input_feed, run_options, again=True)
            if lenient is program:
                raise
        return lenient.run(names, input_feed, out or {}, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        return [OrtValue(x) for x in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: object = None,
    ) -> None:
        """Run on another thread, which then calls `callback(outputs, user_data, error)`.

        `error` is "" after a success, and otherwise the message, with no outputs.
        """

        def run_and_report(feeds: Mapping[str, Any]) -> None:
            try:
                outputs, error = self.run(output_names, feeds, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            callback(outputs, user_data, error)

        task = _background(os.getpid()).submit(run_and_report, dict(input_feed))
        task.add_done_callback(lambda done: done.result())  # logs what the callback raised

    def bind(
        self, inputs: Mapping[str, NDArray[Any]], out: Mapping[str, NDArray[Any]] | None = None
    ) -> Callable[[], list[NDArray[Any]]]:
        """A function that runs the model on what these arrays then hold, and returns all outputs.

        Those named in `out` are written there. An output may share its array with an input, which
        carries a state from call to call.
        """
        program = self._select(inputs)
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
        if self._usual:
            self._usual.engine.reset_state()

    def _stateful_engine(self) -> _native.Engine:
        if not self._usual:
            raise ArgumentError("the model has no state; compile it with the option `state`")
        return self._usual.engine

    def state_length(self) -> int:
        """How many positions the states that grow in place hold, such as a cache's tokens."""
        return self._stateful_engine().state_length()

    def truncate_state(self, length: int) -> None:
        """Cut the states that grow in place back to their first positions, in constant time."""
        self._stateful_engine().truncate_state(length)

    def save_state(self) -> bytes:
        """The states, for `restore_state` of any session of the same compiled model."""
        return self._stateful_engine().save_state()

    def restore_state(self, saved: bytes | bytearray | memoryview) -> None:
        """Replace the states with what `save_state` gave. A refusal changes nothing."""
        self._stateful_engine().restore_state(saved)

    def copy_state_from(self, source: "InferenceSession") -> None:
        """Replace the states with those of another session of the same compiled model."""
        if not isinstance(source, InferenceSession):
            raise TypeError(f"a state is copied from a session, not from {type(source).__name__}")
        self._stateful_engine().copy_state(source._stateful_engine())

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        return _copies(p for p in self._inputs.values() if p.name not in self._preset)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return _copies(p for p in self._inputs.values() if p.name in self._preset)

    def get_outputs(self) -> list[NodeArg]:
        return _copies(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._metadata)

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
        """Ingot runs on the CPU, and warns of any other provider."""
        _warn_of_providers(providers)

    def disable_fallback(self) -> None:
        """Has no effect: there is one provider."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """No profile was written, so it has no name."""
        return ""

    def __copy__(self) -> "InferenceSession":
        made = type(self).__new__(type(self))
        vars(made).update(vars(self))  # a subclass's attributes too
        made._start(self._recipe, self._session.copy(), self._options)
        return made

    def __deepcopy__(self, memo: dict[int, Any]) -> "InferenceSession":
        made = copy.copy(self)
        made._options = copy.deepcopy(self._options)
        return made

    @classmethod
    def _unpickle(
        cls, recipe: Recipe, options: SessionOptions, origin: tuple[bytes, bool, bytes | None]
    ) -> "InferenceSession":
        return cls._of(*recipe.reopen(*origin), options)

    def __reduce__(self) -> tuple[Any, ...]:
        if hasattr(self, "__setstate__"):  # a subclass that pickles itself, as ONNX Runtime's must
            return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]
        return self._unpickle, (self._recipe, self._options, self._session.origin())

    def __repr__(self) -> str:
        return f"<ingot.InferenceSession of {self._recipe}>"


def load(
    path: Source,
    *,
    threads: int = 0,
    compiled: bool = False,
    refuse_code: bool = False,
    check_weights: bool = True,
) -> InferenceSession:
    """Load an ONNX model through the cache, or a compiled file whose path ends in `.ingot`.

    A compiled model can run code, so as bytes or under another name it needs `compiled=True`.
    `threads` is the most that a run may use; 0 is one for each physical core of a NUMA node.
    With `refuse_code`, a compiled file that embeds native code is an error. Without
    `check_weights`, its weights are not read to see that they are undamaged.
    """
    recipe = replace(
        make_recipe(path, {}, threads),
        compiled=compiled,
        refuse_code=refuse_code,
        check_weights=check_weights,
    )
    return InferenceSession._of(recipe, recipe.open(), SessionOptions(intra_op_num_threads=threads))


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
    recipe = make_recipe(model, options, threads)
    if output is None:
        if _native.read_signature(recipe.source) is None:
            raise InvalidModelError("the model is compiled already; open it with ingot.load")
        settings = SessionOptions(intra_op_num_threads=threads, compile_options=options)
        return InferenceSession._of(recipe, recipe.open(), settings)
    recipe.compile(output)
    try:
        return load(output, threads=threads, compiled=True)
    except UnsupportedError:
        if options.get("target"):
            return None
        raise
