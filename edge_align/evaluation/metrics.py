"""Landmark error: the mean distance between predicted and labelled points, in % of a length on the face."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from edge_align.data.schemes import Scheme

FAILURE_LIMIT = 8.0
BOX = "box"

Errors = dict[str, np.ndarray]  # Each face's error, by normalisation.


def face_errors(predicted: np.ndarray, truth: np.ndarray, scheme: Scheme) -> Errors:
    """From two (faces, landmarks, 2) arrays, return each face's error by normalisation, the usual one first.

    An error is NaN where a point that its length needs is missing from `truth`. Every face has a box error.
    """
    distances = np.linalg.norm(predicted.astype(float) - truth, axis=2)
    distance = 100 * distances.mean(1, where=~np.isnan(truth[..., 0]))
    extent = np.nanmax(truth, 1) - np.nanmin(truth, 1)
    if scheme.outer_eye_corners is None or scheme.eyes is None:
        spans = {"diagonal": extent}
    else:
        left, right = scheme.outer_eye_corners
        pupils = [truth[:, eye].mean(1) for eye in scheme.eyes]
        spans = {"inter-ocular": truth[:, left] - truth[:, right], "inter-pupil": pupils[0] - pupils[1]}
    errors = {name: distance / np.maximum(np.linalg.norm(span, axis=1), 1e-3) for name, span in spans.items()}
    return errors | {BOX: distance / np.sqrt(np.maximum(extent, 1).prod(1))}


def usual_normalisation(errors: Errors) -> str:
    """Return the first normalisation that every face has."""
    return next((name for name, each in errors.items() if not np.isnan(each).any()), BOX)


def usual_errors(predicted: np.ndarray, truth: np.ndarray, scheme: Scheme) -> tuple[str, np.ndarray]:
    """Return the name of the first normalisation that every face has, and each face's error under it."""
    name = usual_normalisation(face_errors(truth, truth, scheme))
    return name, face_errors(predicted, truth, scheme)[name]


def mean_or_none(values: np.ndarray) -> float | None:
    """Return the mean of the values that are not NaN, or None if there are none."""
    return None if np.isnan(values).all() else float(np.nanmean(values))


@dataclass(frozen=True)
class Score:
    """Each figure is over the faces that have that error, and is None if none has."""

    faces: int
    measured: dict[str, int]  # How many faces have each error.
    error: dict[str, float | None]
    median_error: dict[str, float | None]
    auc: dict[str, float | None]  # The area under the error curve from 0 to FAILURE_LIMIT, as a share.
    failure_rate: float | None  # In %.
    failure_rule: str

    @classmethod
    def of(cls, errors: Errors) -> "Score":
        judged_by, known = failure_normalisation(errors), {name: each[~np.isnan(each)] for name, each in errors.items()}
        return cls(
            len(errors[BOX]),
            {name: len(each) for name, each in known.items()},
            {name: mean_or_none(each) for name, each in known.items()},
            {name: float(np.median(each)) if len(each) else None for name, each in known.items()},
            {name: mean_or_none(np.maximum(1 - each / FAILURE_LIMIT, 0)) for name, each in known.items()},
            mean_or_none(100.0 * (known[judged_by] > FAILURE_LIMIT)),
            f"{judged_by} error over {FAILURE_LIMIT:g}",
        )


@dataclass(frozen=True)
class VisibilityScore:
    """Areas under the ROC curve, over all faces' points together. One is None unless points of both classes occur."""

    auc: float | None  # Points in view against all others.
    occlusion_auc: float | None  # Without the missing points, which the pose alone gives away.

    @classmethod
    def of(cls, predicted: np.ndarray, truth: np.ndarray, missing: np.ndarray) -> "VisibilityScore":
        from sklearn.metrics import roc_auc_score  # It is slow to import, and most labels have no visibility.

        def area(counted: np.ndarray) -> float | None:
            in_view = truth[counted] > 0.5
            return float(roc_auc_score(in_view, predicted[counted])) if len(np.unique(in_view)) == 2 else None

        known = ~np.isnan(predicted + truth)
        return cls(area(known), area(known & ~missing))


def failure_normalisation(names: Container[str]) -> str:
    return "diagonal" if "diagonal" in names else "inter-pupil"
