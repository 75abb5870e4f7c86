"""What a benchmark run finds. Times are in seconds."""

from dataclasses import dataclass, field

INGOT = "Ingot"
NO_CODEGEN = "Ingot --no-codegen"
ONNX_RUNTIME = "ONNX Runtime"
OPENVINO = "OpenVINO"
PEERS = (ONNX_RUNTIME, OPENVINO)


@dataclass
class Measurement:
    """One engine on one case. Ingot has no figures where its answer is wrong."""

    problem: str | None = None
    version: str | None = None
    ordinary: float | None = None
    bound: float | None = None
    load: float | None = None
    first_result: float | None = None
    peak_bytes: int | None = None


@dataclass
class Row:
    case: str
    threads: int
    engines: dict[str, Measurement]

    def speedup(self, figure: str = "ordinary") -> float | None:
        """The better peer's figure over Ingot's."""
        ours = getattr(self.engines[INGOT], figure)
        theirs = [getattr(m, figure) for name, m in self.engines.items() if name in PEERS]
        best = min(filter(None, theirs), default=None)
        return float(best / ours) if ours and best else None


@dataclass
class Compilation:
    model: str
    cold: float
    warm: float
    file_bytes: int


@dataclass
class Results:
    command: str
    machine: str
    rows: list[Row] = field(default_factory=list)
    compilations: list[Compilation] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
