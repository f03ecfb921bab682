"""Landmark error: the mean distance between predicted and true points, in % of a length on the face."""

from dataclasses import dataclass

import numpy as np

from edge_align.data.schemes import Scheme

FAILURE_LIMIT = 8.0


def face_errors(predicted: np.ndarray, truth: np.ndarray, scheme: Scheme) -> dict[str, np.ndarray]:
    """From two (faces, landmarks, 2) arrays, return each face's error by normalisation, the usual one first."""
    distance = 100 * np.linalg.norm(predicted.astype(float) - truth, axis=2).mean(1)
    if scheme.outer_eye_corners is None or scheme.eyes is None:
        spans = {"diagonal": np.ptp(truth, axis=1)}
    else:
        left, right = scheme.outer_eye_corners
        pupils = [truth[:, eye].mean(1) for eye in scheme.eyes]
        spans = {"inter-ocular": truth[:, left] - truth[:, right], "inter-pupil": pupils[0] - pupils[1]}
    return {name: distance / np.maximum(np.linalg.norm(span, axis=1), 1e-3) for name, span in spans.items()}


def usual_errors(predicted: np.ndarray, truth: np.ndarray, scheme: Scheme) -> tuple[str, np.ndarray]:
    """Return the name of the scheme's usual normalisation, and each face's error under it."""
    return next(iter(face_errors(predicted, truth, scheme).items()))


@dataclass(frozen=True)
class Score:
    faces: int
    error: dict[str, float]
    median_error: dict[str, float]
    auc: dict[str, float]  # The area under the error curve from 0 to FAILURE_LIMIT, as a share.
    failure_rate: float  # In %.
    failure_rule: str

    @classmethod
    def of(cls, errors: dict[str, np.ndarray]) -> "Score":
        judged_by = list(errors)[-1]
        return cls(
            len(errors[judged_by]),
            {name: float(each.mean()) for name, each in errors.items()},
            {name: float(np.median(each)) for name, each in errors.items()},
            {name: float(np.maximum(1 - each / FAILURE_LIMIT, 0).mean()) for name, each in errors.items()},
            float(100 * (errors[judged_by] > FAILURE_LIMIT).mean()),
            f"{judged_by} error over {FAILURE_LIMIT:g}",
        )
