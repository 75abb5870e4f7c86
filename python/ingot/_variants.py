"""Compiles an ONNX model again when an input that decides its structure changes."""

import dataclasses
import threading
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ._dtypes import as_array, tensor_type
from ._errors import Error, InputError, unknown_name
from ._options import as_flags
from ._program import Program, Recipe

_KEPT = 32
_STRICTNESS = {"rank": 0, "shape": 1, "value": 2}


class Variants:
    def __init__(self, recipe: Recipe, input_types: Mapping[str, str]) -> None:
        self._recipe = recipe
        self._input_types = input_types
        self._needs: dict[str, str] = {}
        self._programs: dict[Hashable, Program] = {}
        self._lock = threading.RLock()

    def add_needs(self, needs: list[tuple[str, str]]) -> bool:
        """Whether any of them is news."""
        before = dict(self._needs)
        for name, kind in needs:
            self._needs[name] = max(kind, self._needs.get(name, kind), key=_STRICTNESS.__getitem__)
        return self._needs != before

    def program_for(self, feeds: Mapping[str, Any], overridden: list[str]) -> Program:
        """`overridden` names the fed inputs that have a value already."""
        for name in feeds:
            if name not in self._input_types:
                raise unknown_name("input", name, self._input_types)
        with self._lock:
            while True:
                key, recipe = self._specialise(feeds, overridden)
                needs: list[tuple[str, str]] = []
                try:
                    program = self._programs.pop(key, None) or recipe.load(needs)
                    break
                except Error:
                    if not self.add_needs(needs):
                        raise
            self._programs[key] = program
            if len(self._programs) > _KEPT:
                del self._programs[next(iter(self._programs))]
            return program

    def _specialise(
        self, feeds: Mapping[str, Any], overridden: list[str]
    ) -> tuple[Hashable, Recipe]:
        shapes: dict[str, tuple[int | None, ...]] = {}
        values = {}
        for name, kind in (self._needs | dict.fromkeys(overridden, "value")).items():
            onnx_type, value = self._input_types[name], feeds.get(name)
            if value is None and not onnx_type.startswith("optional"):
                raise InputError(f"the model needs inputs that were not given: {[name]}")
            if "seq(" in onnx_type:
                value = value[0] if value is not None and len(value) else None
            # What is absent or empty has no rank, and any will do.
            array = np.zeros(1) if value is None else as_array(name, value, tensor_type(onnx_type))
            if kind == "value":
                values[name] = array
            else:
                shapes[name] = array.shape if kind == "shape" else (None,) * array.ndim
        contents = [
            (name, array.shape, tuple(array.flat) if array.dtype.hasobject else array.tobytes())
            for name, array in values.items()
        ]
        recipe = dataclasses.replace(
            self._recipe,
            flags=self._recipe.flags + as_flags({"shape": shapes}),
            values=self._recipe.values | values,
        )
        return (*shapes.items(), *contents), recipe
