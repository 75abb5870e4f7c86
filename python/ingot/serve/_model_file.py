"""The model's file, which may be replaced while the server runs."""

import os
import shutil
from pathlib import Path

from .._errors import Error, FileError
from .._session import InferenceSession, load


class ModelFile:
    def __init__(self, path: Path, threads: int) -> None:
        self.path, self._threads = path, threads
        self._opened = self._seen = self._identity()

    def _identity(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def was_replaced(self) -> bool:
        """Only once two calls have seen the same new file, so that a copy has time to finish."""
        before, self._seen = self._seen, self._identity()
        return self._seen == before and self._seen not in (None, self._opened)

    def open(self) -> InferenceSession:
        self._opened = self._identity()
        if self.path.suffix != ".ingot":
            return load(self.path, threads=self._threads)
        # A large file is mapped, and so would fail its runs if another were copied over it.
        with open(os.memfd_create("model"), "wb") as copy:
            private = f"/proc/self/fd/{copy.fileno()}"
            try:
                shutil.copyfile(self.path, private)
                return load(private, threads=self._threads, compiled=True)
            except Error as error:
                raise type(error)(str(error).replace(private, str(self.path))) from None
            except OSError as error:
                cause = error.strerror or error
                raise FileError(f"cannot read {str(self.path)!r}: {cause}") from None
