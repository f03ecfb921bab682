"""Error curves."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from edge_align.files import replacing


def plain_text(text: str) -> str:
    """So that matplotlib does not read a user's name for something as mathematics."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def plot_error_curves(curves: Mapping[str, np.ndarray], normalisation: str, title: str, path: Path) -> None:
    """For each set, the share of its faces within each error."""
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(np.sort(errors), 100 * np.arange(1, len(errors) + 1) / len(errors), drawstyle="steps-post")[0]
        for errors in curves.values()
    ]
    axes.legend(
        lines, [plain_text(f"{name} (mean {errors.mean():.2f})") for name, errors in curves.items()], loc="lower right"
    )
    axes.set(
        xlim=(0, 15),
        ylim=(0, 100),
        xlabel=f"{normalisation} error (%)",
        ylabel="faces within it (%)",
        title=plain_text(title),
    )
    axes.grid(alpha=0.3)
    save_figure(figure, path)
