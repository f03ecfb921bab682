"""Runs as a table and as a plot."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from edge_align.benchmarks.results import MICROSECONDS, NOTHING, Run


def heading(run: Run) -> list[str]:
    if run.emulated:
        machine = f"{run.cpu}: {'results only' if run.unit == NOTHING else 'instruction counts, not board times'}"
    else:
        clock = f"{run.clock_mhz:.0f} MHz" if run.clock_mhz else "clock unknown"
        machine = f"{run.cpu}, {clock}, governor {run.governor or 'unknown'}; one core"
    lines = [machine, f"{run.faces} {'faces' if run.rows[0].held is None else 'frames'}: {run.face_source}"]
    if run.cycle_model:
        lines.append(f"est.: an estimate at {run.clock_mhz:g} MHz from {run.cycle_model}. It leaves out cache misses.")
    return lines


def table(run: Run) -> list[list[str]]:
    """Return the heading and a row for each measurement, leaving out empty columns."""
    timed = run.unit == MICROSECONDS
    unit, style = ("us", ",.1f") if timed else ("instr.", ",.0f")
    normalisation = next((row.normalisation for row in run.rows if row.normalisation), "")
    columns: list[tuple[str, str, list[Any]]] = [
        ("model", "", [row.model for row in run.rows]),
        ("via", "", [row.interface for row in run.rows]),
        (f"median {unit}", style, [row.median for row in run.rows]),
        (f"p99 {unit}", style, [row.p99 for row in run.rows]),
        (f"mean {unit}", style, [row.mean for row in run.rows]),
        (f"worst {unit}", style, [row.worst for row in run.rows]),
        ("est. cycles", ",.0f", [row.estimated_cycles for row in run.rows]),
        ("est. ms", ".3f", [row.estimated_ms for row in run.rows]),
        ("est. worst ms", ".3f", [row.estimated_worst_ms for row in run.rows]),
        ("% with a face", ".1f", [row.held for row in run.rows]),
        ("x YuNet", ".1f", [row.times_yunet for row in run.rows]),
        ("x dlib", ".1f", [row.times_dlib for row in run.rows]),
        ("x MediaPipe", ".1f", [row.times_mediapipe for row in run.rows]),
        ("load ms" if timed else "load instr.", style, [row.load / (1000 if timed else 1) for row in run.rows]),
        ("peak MB", ".1f", [row.peak_memory_kb and row.peak_memory_kb * 1024 / 1e6 for row in run.rows]),
        ("file MB", ".2f", [row.file_bytes / 1e6 for row in run.rows]),
        (f"{normalisation} error", ".2f", [row.error for row in run.rows]),
        ("px off desktop", ".3f", [row.desktop_difference_px for row in run.rows]),
    ]
    shown = [
        [name, *("-" if value is None else format(value, spec) for value in values)]
        for name, spec, values in columns
        if any(value is not None for value in values) and not (run.unit == NOTHING and "instr." in name)
    ]
    return [list(row) for row in zip(*shown, strict=True)]


def markdown_table(rows: Iterable[Sequence[str]]) -> str:
    first, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (first, ["---"] * len(first), *body))


def plot_runs(runs: Sequence[Run], path: Path) -> None:
    """Draw a panel for each run. Times share one scale, and instruction counts another."""
    from matplotlib.figure import Figure

    from edge_align.evaluation.plots import plain_text, save_figure

    heights = [1.3 + 0.35 * len(run.rows) for run in runs]
    figure = Figure((8, sum(heights)), layout="constrained")
    for axes, run in zip(figure.subplots(len(runs), squeeze=False, height_ratios=heights)[:, 0], runs, strict=True):
        medians, tails = [row.median for row in run.rows], [row.p99 - row.median for row in run.rows]
        colours = ["tab:gray" if row.desktop_difference_px is None else "tab:blue" for row in run.rows]
        bars = axes.barh(range(len(medians)), medians, xerr=[[0] * len(tails), tails], color=colours)
        axes.bar_label(bars, [f"{median:,.0f}" for median in medians], padding=4)
        axes.set_yticks(range(len(medians)), [plain_text(f"{row.model} ({row.interface})") for row in run.rows])
        alike = [row for other in runs if other.unit == run.unit for row in other.rows]
        axes.set(xscale="log", xlim=(min(row.median for row in alike) / 4, 3 * max(row.p99 for row in alike)))
        axes.set_xlabel(f"{run.unit} a face: median, with a line to p99")
        axes.set_title(plain_text("\n".join(heading(run)[:2])), fontsize=9)
        axes.invert_yaxis()
    save_figure(figure, path)
