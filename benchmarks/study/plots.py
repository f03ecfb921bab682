"""The study's plot: error against the number of pictures."""

from itertools import product
from pathlib import Path

from matplotlib.figure import Figure

from edge_align.benchmarks.study import plan, published
from edge_align.benchmarks.study.plan import LARGE_DOMAINS, Trial
from edge_align.benchmarks.study.scores import FULL, SUBSETS, Scores
from edge_align.evaluation.plots import save_figure

_STYLES = {"with base data": "o-", "no base data": "s--", "published": "^:"}


def plot_gains(scores: Scores, path: Path) -> None:
    figure = Figure((9, 6), layout="constrained")
    grid = figure.subplots(2, len(LARGE_DOMAINS), sharex=True, sharey="row", height_ratios=(2, 1))
    kinds = [kind for kind in scores.kinds if kind in plan.TREE_KINDS]
    for (column, domain), (colour, kind) in product(enumerate(LARGE_DOMAINS), enumerate(kinds)):
        panels = (SUBSETS[domain], published.ON_SUBSETS[domain]), (FULL, published.ON_FULL)
        for axes, (faces, theirs) in zip(grid[:, column], panels, strict=True):
            figures = theirs[kind]
            curves = {"published": {count: error / figures[0][0] - 1 for count, (error, _) in figures.items()}}
            for name, with_base in (("with base data", True), ("no base data", False)):
                counts = (*plan.FEW_PICTURES, *plan.PUBLISHED_PICTURES)
                runs = {count: scores.seeds_of(Trial(kind, (domain,), count, with_base)) for count in counts}
                curves[name] = {0: 0} | {count: scores.change(each, faces) for count, each in runs.items() if each}
            for name, curve in curves.items():
                shares = [100 * share for share in curve.values()]
                axes.plot(list(curve), shares, _STYLES[name], color=f"C{colour}", label=f"{kind}, {name}", markersize=4)
            if controls := scores.seeds_of(Trial(kind))[1:]:
                axes.plot(0, 100 * scores.change(controls, faces), "x", color=f"C{colour}", label=f"{kind}, control")
            axes.grid(True, alpha=0.3)
        grid[0, column].set_title(f"{domain}: the {scores.count(SUBSETS[domain])} faces on which the base LBF fails")
        grid[1, column].set(title="300W full", xlabel="teacher-labelled pictures")
    for axes in grid[:, 0]:
        axes.set_ylabel("change in error (%)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save_figure(figure, path)
