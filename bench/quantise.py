"""Quantises a model of the zoo with ONNX Runtime's tools, at their recommended settings.

Usage: ZOO NAME, where NAME is MODEL_dynamic or MODEL_qdq.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnxruntime import quantization

from bench.engines import Feeds

CALIBRATION_SAMPLES = 8


class Calibration:
    """Seeded inputs with the mean and spread of a case's, but not that case's own."""

    def __init__(self, case: Path) -> None:
        self.samples = self._draw(dict(np.load(case)))

    @staticmethod
    def _draw(feeds: Feeds) -> Iterator[Feeds]:
        rng = np.random.default_rng(0)
        for _ in range(CALIBRATION_SAMPLES):
            yield {
                name: rng.normal(x.mean(), x.std(), x.shape).astype(x.dtype)
                if x.dtype.kind == "f"
                else x
                for name, x in feeds.items()
            }

    def get_next(self) -> Feeds | None:
        return next(self.samples, None)


def quantise(zoo: Path, name: str) -> None:
    original, form = name.rsplit("_", 1)
    source, cases = zoo / f"{original}.onnx", sorted(zoo.glob(f"{original}.*.npz"))
    with tempfile.TemporaryDirectory(dir=zoo) as folder:
        prepared, result = Path(folder, "prepared.onnx"), Path(folder, "result.onnx")
        if form == "dynamic":
            quantization.quantize_dynamic(source, result)
        else:
            quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
            quantization.quantize_static(
                prepared,
                result,
                Calibration(cases[0]),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,  # its fast form on x86
            )
        for case in cases:
            shutil.copy(case, zoo / case.name.replace(original, name, 1))
        result.replace(zoo / f"{name}.onnx")


if __name__ == "__main__":
    quantise(Path(sys.argv[1]), sys.argv[2])
