"""Results as Markdown tables and as a chart."""

import statistics
from collections.abc import Callable, Iterable
from pathlib import Path

from bench.results import (
    BUDGET,
    DEFAULT_PEERS,
    FAST,
    FLOAT32_PEERS,
    INGOT,
    INGOT_FLOAT,
    NO_CC,
    ONNX_RUNTIME,
    OPENVINO,
    OTHER_BUILD,
    PEERS,
    Compilation,
    Results,
    Row,
)

# Each column of ratios: an engine, and the rivals whose best figure is divided by its own.
SPEEDUPS = {
    "float32 peer / Ingot": (INGOT, FLOAT32_PEERS),
    "default peer / Ingot": (INGOT, DEFAULT_PEERS),
    "default peer / fast": (FAST, DEFAULT_PEERS),
    "Ingot / fast": (FAST, (INGOT,)),
    "default peer / budget": (BUDGET, DEFAULT_PEERS),
    "fast / budget": (BUDGET, (FAST,)),
    "ONNX Runtime / no C compiler": (NO_CC, (ONNX_RUNTIME,)),
    "other build / Ingot": (INGOT, (OTHER_BUILD,)),
}


def three_digits(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def duration(seconds: float) -> str:
    unit, scale = ("µs", 1e6) if seconds < 1e-3 else ("ms", 1e3) if seconds < 1 else ("s", 1)
    return f"{three_digits(seconds * scale)} {unit}"


def size(count: float) -> str:
    return f"{three_digits(count / 1e6)} MB" if count >= 1e6 else f"{three_digits(count / 1e3)} kB"


def ratio(value: float) -> str:
    return f"{three_digits(value)}x"


def cell(value: float | None, show: Callable[[float], str]) -> str:
    return "-" if value is None else show(value)


def table(title: str, header: list[str], lines: Iterable[list[str]]) -> str:
    rule = ["--", *["--:"] * (len(header) - 1)]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(c)} |" for c in [header, rule, *lines])


def mean(ratios: list[float | None]) -> str:
    """There is none if a case has failed."""
    return ratio(statistics.geometric_mean(filter(None, ratios))) if all(ratios) else "-"


def engines_of(rows: list[Row]) -> list[str]:
    """Only some cases have an error budget."""
    return list(max(rows, key=lambda row: len(row.engines)).engines)


def figure_of(row: Row, engine: str, figure: str) -> float | None:
    return getattr(row.engines.get(engine), figure, None)


def comparison(title: str, rows: list[Row], figure: str, show: Callable[[float], str]) -> str:
    rows = [row for row in rows if any(getattr(m, figure) for m in row.engines.values())]
    if not rows:
        return ""
    engines = engines_of(rows)
    speedups = {
        heading: [row.speedup(engine, rivals, figure) for row in rows]
        for heading, (engine, rivals) in SPEEDUPS.items()
        if engine in engines and set(rivals) & set(engines)
    }
    lines = [
        [
            row.case,
            *(cell(figure_of(row, engine, figure), show) for engine in engines),
            *(cell(column[place], ratio) for column in speedups.values()),
        ]
        for place, row in enumerate(rows)
    ]
    if len(rows) > 1:
        lines.append(["geometric mean", *[""] * len(engines), *map(mean, speedups.values())])
    return table(title, ["case", *engines, *speedups], lines)


def by_threads(results: Results, quantised: bool = False) -> dict[str, list[Row]]:
    rows = [row for row in results.rows if row.quantised == quantised]
    return {
        f"{count} thread{'s' * (count > 1)}": [row for row in rows if row.threads == count]
        for count in sorted({row.threads for row in rows})
    }


def errors(title: str, rows: list[Row]) -> str:
    engines = [engine for engine in engines_of(rows) if engine != INGOT_FLOAT]
    columns = {
        engine: [cell(figure_of(row, engine, "error"), "{:.2e}".format) for row in rows]
        for engine in engines
    }
    if rows[0].quantised:
        columns["Ingot / float32 peer"] = [cell(row.error_ratio(), ratio) for row in rows]
    lines = zip((row.case for row in rows), *columns.values(), strict=True)
    return table(title, ["case", *columns], map(list, lines))


def compiling(compilations: list[Compilation]) -> str:
    ours = [c for c in compilations if c.engine == INGOT]
    header = ["model", "empty cache", "its CPU time", "warm cache", "file"]
    lines = [
        [c.model, *map(duration, (c.cold, c.cold_cpu, c.warm)), size(c.file_bytes)] for c in ours
    ]
    if others := {c.model: c.cold_cpu for c in compilations if c.engine == OTHER_BUILD}:
        header += ["other build's CPU time", "other build / Ingot"]
        gains = [others[c.model] / c.cold_cpu if c.model in others else None for c in ours]
        for line, gain in zip(lines, gains, strict=True):
            line += [cell(others.get(line[0]), duration), cell(gain, ratio)]
        lines.append(["geometric mean", *[""] * (len(header) - 2), mean(gains)])
    return table("Compiling", header, lines) if ours else ""


def markdown(results: Results) -> str:
    measured = [(row, name, m) for row in results.rows for name, m in row.engines.items()]
    versions = {f"{n} {m.version}" for _, n, m in measured if m.version and n in (INGOT, *PEERS)}
    parts = [f"`{results.command}` on {results.machine}; {', '.join(sorted(versions))}."]
    groups = by_threads(results)
    for threads, rows in groups.items():
        parts.append(comparison(f"Ordinary call, {threads}", rows, "ordinary", duration))
        parts.append(comparison(f"Buffers bound beforehand, {threads}", rows, "bound", duration))
    for threads, rows in list(groups.items())[:1]:
        parts += [
            errors("Relative RMS error against ONNX Runtime", rows),
            comparison(f"Loading, {threads}", rows, "load", duration),
            comparison(f"Process start to first result, {threads}", rows, "first_result", duration),
            comparison(f"Peak resident memory, {threads}", rows, "peak_bytes", size),
        ]
    quantised = by_threads(results, quantised=True)
    for threads, rows in quantised.items():
        parts.append(comparison(f"Quantised, {threads}", rows, "ordinary", duration))
    for rows in list(quantised.values())[:1]:
        parts.append(errors("Quantised, relative RMS error against the float model", rows))
    parts.append(compiling(results.compilations))
    problems = results.failures + [
        f"{name} on {row.case}, threads={row.threads}: {m.problem}"
        for row, name, m in measured
        if m.problem and name in PEERS
    ]
    if problems:
        parts.append("### Problems\n\n" + "\n".join(f"- {problem}" for problem in problems))
    return "\n\n".join(filter(None, parts)) + "\n"


def chart(results: Results, path: Path) -> None:
    """Draws Ingot's speed relative to the faster peer as it comes, at the lowest thread count."""
    import matplotlib.figure  # slow to import, and only this needs it

    threads, rows = next(iter(by_threads(results).items()))
    figure = matplotlib.figure.Figure(figsize=(7.5, 1.1 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for engine, offset, colour in [(INGOT, -0.2, "#3b6ea5"), (FAST, 0.2, "#c2571a")]:
        speedups = {
            place + offset: speedup
            for place, row in enumerate(rows)
            if (speedup := row.speedup(engine, DEFAULT_PEERS))
        }
        if speedups:
            widths = [speedup - 1 for speedup in speedups.values()]
            bars = axes.barh(list(speedups), widths, 0.38, 1, color=colour, label=engine)
            axes.bar_label(bars, [ratio(s) for s in speedups.values()], padding=3, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    peers = (
        "the faster of ONNX Runtime and OpenVINO" if OPENVINO in rows[0].engines else ONNX_RUNTIME
    )
    axes.set_xlabel(f"Speed-up on {threads} over {peers}, at default settings")
    axes.set_yticks(range(len(rows)), [row.case for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "ingot", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
