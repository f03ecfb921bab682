"""Errors on 300W as they are, and after a linear map on to iBUG's points, for models that learnt other ones.

python -m edge_align.benchmarks.linear_map DATA MODEL...

The map is fitted to 300W's training faces, so it is for scoring only and is never stored.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer
from sklearn.linear_model import ridge_regression

from edge_align.benchmarks.faces import Sample, errors, labelled
from edge_align.benchmarks.report import markdown_table
from edge_align.parallel import in_threads
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.loading import load_aligner

_RIDGE = 1e-2


class LinearMap:
    """Each true point as a linear combination of a model's, by ridge regression. Shapes are complex (faces, points)."""

    def __init__(self, found: np.ndarray, faces: Sequence[Sample]) -> None:
        centres, sizes = found.mean(1, keepdims=True), found.std(1, keepdims=True)
        truths = (as_complex(np.array([face.points for face in faces])) - centres) / sizes
        inliers = abs(truths.mean(1)) < 3 * np.median(abs(truths.mean(1)))  # A model loses a few faces.
        pairs = ((found - centres) / sizes)[inliers], truths[inliers]
        given, wanted = (np.vstack([each.real, each.imag]) for each in pairs)
        self._blends = ridge_regression(given, wanted, _RIDGE).T

    def points(self, found: np.ndarray) -> np.ndarray:
        centres = found.mean(-1, keepdims=True)
        return as_points(centres + (found - centres) @ self._blends)


def shapes(aligner: Aligner, faces: Sequence[Sample]) -> np.ndarray:
    return as_complex(np.array(list(in_threads(lambda face: aligner.align(face.image, face.box), faces)), float))


def main(data: Path, models: list[str]) -> None:
    training, common, challenging = (labelled(data / "300w" / name) for name in ("train", "common", "challenging"))
    rows = [["Model", "common", "challenging", "300W full", "Mapped: common", "challenging", "300W full"]]
    for aligner in map(load_aligner, models):
        found, cells = shapes(aligner, common + challenging), []
        for points in as_points(found), LinearMap(shapes(aligner, training), training).points(found):
            own = errors(list(points), common + challenging)
            cells += [f"{each.mean():.2f}" for each in (*np.split(own, [len(common)]), own)]
        rows.append([f"`{aligner.card.name}`", *cells])
    print(markdown_table(rows))


if __name__ == "__main__":
    typer.run(main)
