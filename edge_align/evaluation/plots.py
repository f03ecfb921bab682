"""Error curves."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from edge_align.files import replacing


def plain_text(text: str) -> str:
    """Escape a user's text, so that matplotlib does not parse it as mathematics."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def plot_error_curves(curves: Mapping[str, np.ndarray], normalisation: str, title: str, path: Path) -> None:
    """Plot the cumulative error distribution of each named set of errors."""
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    lines = [axes.ecdf(errors) for errors in curves.values()]
    names = [plain_text(f"{name} (mean {errors.mean():.2f})") for name, errors in curves.items()]
    axes.legend(lines, names, loc="lower right")
    axes.set(xlim=(0, 15), xlabel=f"{normalisation} error (%)", ylabel="faces within it (%)", title=plain_text(title))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.0f}")
    axes.grid(alpha=0.3)
    save_figure(figure, path)
