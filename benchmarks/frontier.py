"""Error on 300W against time and against Cortex-A9 instructions, ours and the peers', measured and drawn.

python -m edge_align.benchmarks.frontier DATA PLOT.png
"""

from pathlib import Path
from typing import NamedTuple

import typer
from matplotlib.figure import Figure

from edge_align.benchmarks import harness, mediapipe_mesh, subjects
from edge_align.benchmarks.faces import FaceChoice, errors, labelled
from edge_align.benchmarks.job import DLIB_NAME, MEDIAPIPE_NAME
from edge_align.benchmarks.plan import Request
from edge_align.benchmarks.report import markdown_table
from edge_align.benchmarks.subjects import STUDENTS
from edge_align.evaluation.plots import save_figure
from edge_align.files import PLOT_SUFFIXES, check_output

_COUNTED_FACES = 20
_NOTES = {DLIB_NAME: " (trained on these faces)", MEDIAPIPE_NAME: " (two passes)"}


class Point(NamedTuple):
    error: float
    microseconds: float  # From Python.
    instructions: float | None


def measure(data: Path) -> tuple[str, dict[str, Point]]:
    """Return the desktop's processor and each model's point."""
    full = [data / "300w/common", data / "300w/challenging"]
    desktop = harness.bench(Request(STUDENTS, faces=FaceChoice(full)))
    board = harness.bench(Request(STUDENTS, "cortex-a9", faces=FaceChoice(full, _COUNTED_FACES)))
    counts, points = {row.model: row.median for row in board.rows}, dict[str, Point]()
    for row in desktop.rows:
        if row.model == MEDIAPIPE_NAME:
            points[row.model] = Point(_mediapipe_error(data, full), mediapipe_mesh.PASSES * row.median, None)
        elif row.interface == "Python" and row.error is not None:
            points[row.model] = Point(row.error, row.median, counts.get(row.model))
    return desktop.cpu, points


def _mediapipe_error(data: Path, tests: list[Path]) -> float:
    model = subjects.mediapipe_mesh(None, asked=True)
    assert model
    mesh = mediapipe_mesh.MeshAligner(model, labelled(data / "300w/train"))
    faces = [face for folder in tests for face in labelled(folder, grey=False)]  # It was made for colour.
    return float(errors([mesh.align(image, box) for image, box, _ in faces], faces).mean())


def draw(cpu: str, points: dict[str, Point], path: Path) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    costs = {"microseconds": f"µs a face from Python, one {cpu} core", "instructions": "Cortex-A9 instructions a face"}
    for axes, (cost, label) in zip(figure.subplots(1, 2, sharey=True), costs.items(), strict=True):
        placed = {name: (getattr(point, cost), point.error) for name, point in points.items() if getattr(point, cost)}
        axes.plot(*zip(*(placed[name] for name in STUDENTS), strict=True), "o-", linewidth=1)
        for name, place in placed.items():
            if name not in STUDENTS:
                axes.plot(*place, "s", color="tab:gray")
            offset, side = ((7, 3), "left") if name in STUDENTS else ((-7, -3), "right")
            axes.annotate(name + _NOTES.get(name, ""), place, offset, textcoords="offset points", ha=side, fontsize=9)
        axes.set(xscale="log", xlabel=label)
        axes.margins(0.36, 0.12)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("300W full, inter-ocular error (%)")
    save_figure(figure, path)


def main(data: Path, plot: Path) -> None:
    check_output(plot, suffixes=PLOT_SUFFIXES)
    cpu, points = measure(data)
    draw(cpu, points, plot)
    rows = [
        [name, f"{error:.2f}", f"{time:,.1f}", f"{count:,.0f}" if count else ""]
        for name, (error, time, count) in points.items()
    ]
    print(markdown_table([["Model", "300W full", f"µs on {cpu}", "Cortex-A9 instructions"], *rows]))


if __name__ == "__main__":
    typer.run(main)
