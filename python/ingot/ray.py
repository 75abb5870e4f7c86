"""Scores a Ray Data dataset, with one model for each actor. It needs `ingot-engine[ray]`."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
import ray.data
from numpy.typing import NDArray

from ._dtypes import tensor_type
from ._errors import ArgumentError, InputError, unknown_name
from ._options import CompileOptions
from ._recipe import Source, make_recipe
from ._session import NodeArg, load

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["score"]

_Batch = dict[str, NDArray[Any]]

# An actor may die by accident, but a batch that kills one after another must end the job.
_RETRIES = 3


def _in_model_shape(column: NDArray[Any], port: NodeArg) -> NDArray[Any]:
    """Flat rows fill the model's axes in order. Other axes would be scrambled by a reshape."""
    given, wanted = column.shape[1:], [size for size in port.shape[1:] if isinstance(size, int)]
    if len(wanted) != len(port.shape) - 1 or math.prod(wanted) != math.prod(given):
        return column
    long_given, long_wanted = ([size for size in shape if size != 1] for shape in (given, wanted))
    if long_given != long_wanted and len(long_given) > 1 and len(long_wanted) > 1:
        raise InputError(
            f"the rows for input {port.name!r} have shape {list(given)}, but the model takes "
            f"{wanted}; for images with their channels last, give "
            f"input_layout={{{port.name!r}: 'NHWC'}}"
        )
    return column.reshape(len(column), *wanted)


def _tensor(column: NDArray[Any], port: NodeArg) -> NDArray[Any]:
    """Tables hold lists where models take axes, and seldom have the model's width of number."""
    if column.dtype.hasobject and isinstance(column[0], np.ndarray | list):
        if len({len(row) for row in column}) > 1:
            raise InputError(f"the rows for input {port.name!r} differ in length; pad them")
        column = np.stack(list(column))
    column = _in_model_shape(column, port)
    dtype = tensor_type(port.type)
    if dtype is None or not {dtype.kind, column.dtype.kind} <= set("iuf"):
        return column
    with np.errstate(invalid="ignore", over="ignore"):
        converted = column.astype(dtype, copy=False)
    if dtype.kind == "f":
        fits = np.array_equal(np.isinf(converted), np.isinf(column))
    else:
        fits = np.array_equal(converted, column)
    if not fits:
        raise InputError(f"input {port.name!r} is {dtype}, which cannot hold its column's values")
    return converted


class _Scorer:
    def __init__(self, model: Any, threads: int, columns: Mapping[str, str]) -> None:
        self._session = load(ray.get(model), threads=threads, compiled=True)
        self._inputs = {port.name: port for port in self._session.get_inputs()}
        self._outputs = [port.name for port in self._session.get_outputs()]
        self._columns = {name: name for name in self._inputs} | dict(columns)

    def __call__(self, batch: _Batch) -> _Batch:
        feeds = {}
        for name, column in self._columns.items():
            if name not in self._inputs:
                raise unknown_name("input", name, self._inputs)
            if column not in batch:
                raise InputError(f"there is no column {column!r} among {list(batch)}")
            feeds[name] = _tensor(batch[column], self._inputs[name])
        rows = len(next(iter(batch.values())))
        outputs = dict(zip(self._outputs, self._session.run(None, feeds), strict=True))
        for name, output in outputs.items():
            if name in batch:
                raise InputError(f"output {name!r} would replace a column; rename the column")
            if not isinstance(output, np.ndarray) or output.shape[:1] != (rows,):
                raise InputError(
                    f"output {name!r} is no tensor with an entry for each row; "
                    "leave it out with outputs=[...]"
                )
        return batch | outputs


def score(
    dataset: ray.data.Dataset,
    model: Source,
    *,
    columns: Mapping[str, str] | None = None,
    batch_size: int = 1024,
    actors: int | None = None,
    cpus_per_actor: int = 1,
    **options: "Unpack[CompileOptions]",
) -> ray.data.Dataset:
    """The dataset with a new column for each of the model's outputs.

    An ONNX model is compiled here, once, so the workers need no C compiler. Each input is read from
    the column of its name, or the one that `columns` gives for it. Without `actors`, the pool grows
    with the work.
    """
    if cpus_per_actor < 1:
        raise ArgumentError(f"cpus_per_actor is {cpus_per_actor}; give 1 or more")
    compiled = make_recipe(model, options).compile()
    return dataset.map_batches(
        _Scorer,
        fn_constructor_args=(ray.put(compiled), cpus_per_actor, columns or {}),
        batch_size=batch_size,
        batch_format="numpy",
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=cpus_per_actor,
        max_restarts=-1,
        max_task_retries=_RETRIES,
    )
