"""What a benchmark run finds. Times are in seconds."""

from dataclasses import dataclass, field

INGOT = "Ingot"
NO_CODEGEN = "Ingot --no-codegen"
ONNX_RUNTIME = "ONNX Runtime"
OPENVINO = "OpenVINO"
INGOT_FLOAT = "Ingot, float model"
ONNX_RUNTIME_EXACT = "ONNX Runtime, exact"  # without the byte multiply that saturates
PEERS = (ONNX_RUNTIME, OPENVINO, ONNX_RUNTIME_EXACT)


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
    error: float | None = None  # of a quantised case: relative RMS, against the float model


@dataclass
class Row:
    case: str
    threads: int
    engines: dict[str, Measurement]

    @property
    def quantised(self) -> bool:
        return INGOT_FLOAT in self.engines

    def error_ratio(self) -> float | None:
        """Ingot's error over that of the faster peer."""
        peers = [m for name, m in self.engines.items() if name in PEERS and m.ordinary]
        faster = min(peers, key=lambda m: m.ordinary or 0, default=None)
        ours = self.engines[INGOT].error
        return ours / faster.error if ours is not None and faster and faster.error else None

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
