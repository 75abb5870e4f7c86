"""The samples on which `max_error` measures."""

import os
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import as_array, type_number
from ._errors import ArgumentError, FileError, InputError

Types = Mapping[str, np.dtype[Any] | None]


@dataclass(frozen=True)
class Sample:
    label: str
    # An array without a name is for the next input that has none.
    arrays: list[tuple[str | None, NDArray[Any]]]

    def typed(self) -> tuple[str, list[tuple[str | None, tuple[int, NDArray[Any]]]]]:
        return self.label, [(n, (type_number(n or "", x.dtype), x)) for n, x in self.arrays]


def _from_feeds(label: str, feeds: object, types: Types) -> Sample:
    if not isinstance(feeds, Mapping) or not all(isinstance(name, str) for name in feeds):
        raise InputError(f"{label} is no dictionary of inputs by name, such as `run` takes")
    try:
        # The library checks an array's type, since it knows what the options have changed.
        arrays = [
            as_array(name, x, None if isinstance(x, np.ndarray) else types.get(name)).copy()
            for name, x in feeds.items()
        ]
    except InputError as error:
        raise InputError(f"{label}: {error}") from error
    return Sample(label, list(zip(feeds, arrays, strict=True)))


def _from_file(path: Path) -> Sample:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            sample = _from_feeds(f"sample {str(path)!r}", dict(archive), {})
    except OSError as error:
        raise FileError(f"cannot read the samples in {str(path)!r}: {error.strerror}") from error
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the sample {str(path)!r} is no usable .npz file: {error}") from error
    named = [(None if re.fullmatch(r"arr_\d+", n or "") else n, x) for n, x in sample.arrays]
    return Sample(sample.label, named)


def read_samples(given: object, types: Types) -> list[Sample]:
    """Private copies of feed dictionaries, or of what the flag `--samples` would read."""
    if isinstance(given, str | os.PathLike):
        if given == "":  # as from a variable that is not set, and it would mean this folder
            raise FileError("cannot read the samples in '': give the path of a folder")
        path = Path(given)
        files = sorted(path.glob("[!.]*.[nN][pP][zZ]")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{str(path)!r} holds no .npz files; write each sample with np.savez")
        return [_from_file(file) for file in files]
    if not isinstance(given, Sequence):
        raise ArgumentError(
            f"samples come in a list of feed dictionaries, not a {type(given).__name__}"
        )
    return [_from_feeds(f"samples[{i}]", feeds, types) for i, feeds in enumerate(given)]
