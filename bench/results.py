"""What a benchmark run finds. Times are in seconds."""

from dataclasses import dataclass, field

INGOT = "Ingot"
FAST = "Ingot --precision fast"
BUDGET = "Ingot --max-error"
NO_CC = "Ingot, no C compiler"
NO_CODEGEN = "Ingot --no-codegen"
OTHER_BUILD = "Ingot, other build"
INGOT_FLOAT = "Ingot, float model"
ONNX_RUNTIME = "ONNX Runtime"  # which computes in float32 by default
ONNX_RUNTIME_EXACT = "ONNX Runtime, exact"  # without the byte multiply that saturates
OPENVINO = "OpenVINO"  # which takes 16-bit floats where the CPU has them
OPENVINO_FLOAT32 = "OpenVINO, float32"

DEFAULT_PEERS = (ONNX_RUNTIME, OPENVINO)
FLOAT32_PEERS = (ONNX_RUNTIME, OPENVINO_FLOAT32, ONNX_RUNTIME_EXACT)
PEERS = {*DEFAULT_PEERS, *FLOAT32_PEERS}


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
    error: float | None = None  # relative RMS, against ONNX Runtime on the float model


@dataclass
class Row:
    case: str
    threads: int
    engines: dict[str, Measurement]

    @property
    def quantised(self) -> bool:
        return INGOT_FLOAT in self.engines

    def error_ratio(self) -> float | None:
        """Of a quantised case: Ingot's error over that of the faster float32 peer."""
        peers = [m for name, m in self.engines.items() if name in FLOAT32_PEERS and m.ordinary]
        faster = min(peers, key=lambda m: m.ordinary or 0, default=None)
        ours = self.engines[INGOT].error
        if not self.quantised or ours is None or not faster or not faster.error:
            return None
        return ours / faster.error

    def speedup(
        self, engine: str = INGOT, rivals: tuple[str, ...] = FLOAT32_PEERS, figure: str = "ordinary"
    ) -> float | None:
        """The best rival's figure over the engine's."""
        figures = {name: getattr(m, figure) for name, m in self.engines.items()}
        ours, best = figures.get(engine), min(filter(None, map(figures.get, rivals)), default=None)
        return float(best / ours) if ours and best else None


@dataclass
class Compilation:
    model: str
    engine: str
    cold: float
    cold_cpu: float  # of the command and of all that it started
    warm: float
    file_bytes: int


@dataclass
class Results:
    command: str
    machine: str
    rows: list[Row] = field(default_factory=list)
    compilations: list[Compilation] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
