"""Scores by head yaw, for labels that have a pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from edge_align.data.detection import Finder
from edge_align.data.faces import Label, OpenPicture, Tally, each_picture
from edge_align.data.pictures import DataSet
from edge_align.data.schemes import Scheme
from edge_align.evaluation.metrics import BOX, face_errors, mean_or_none
from edge_align.evaluation.scoring import scorable_labels
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.face import Pose

BANDS, BAND_EDGES = ("under 30", "30 to 60", "over 60"), (30, 60)
FOUND_LIMIT = 20.0  # Of the box error.


class PosedFace(NamedTuple):
    yaw: float  # The label's.
    found: bool
    # These are NaN for a face with no box, and the last two also for a model that gives no pose.
    box_error: float = np.nan
    yaw_error: float = np.nan
    rotation_error: float = np.nan


@dataclass(frozen=True)
class BandScore:
    faces: int
    measured: int  # Those with a box, which the errors are over.
    found: float | None  # In % of `faces`.
    box_error: float | None
    yaw_error: float | None  # In degrees, as is the next.
    rotation_error: float | None


def rotation_error(first: Pose, second: Pose) -> float:
    """Return the angle, in degrees, of the rotation that takes one pose to the other."""
    if np.isnan([first, second]).any():
        return np.nan
    one, other = (Rotation.from_euler("ZYX", (roll, -yaw, -pitch), True) for yaw, pitch, roll in (first, second))
    return float(np.degrees((one.inv() * other).magnitude()))


def measure_posed(data: DataSet, aligner: Aligner, finder: Finder, eyes: bool | str) -> list[PosedFace]:
    """Measure each face whose label has a pose. Bad pictures are left for `answer_labelled` to report."""

    def work(opened: OpenPicture) -> list[PosedFace]:
        posed = [(label, label.pose) for label in scorable_labels(opened, aligner.landmarks) if label.pose]
        boxes = finder.find(opened.image, accept_weak=False) if posed else []
        found = [aligner.align(opened.image, box) for box in boxes]
        return [measure(opened.image, label, pose, found) for label, pose in posed]

    def measure(image: np.ndarray, label: Label, pose: Pose, found: list[np.ndarray]) -> PosedFace:
        def box_error(points: np.ndarray) -> float:
            return float(face_errors(points[None], label.points[None], Scheme(""))[BOX][0])

        is_found = any(box_error(points) < FOUND_LIMIT for points in found)
        if label.box is None:
            return PosedFace(pose.yaw, is_found)
        face = aligner.measure(image, label.box, eyes=eyes)
        errors = box_error(face.points), abs(face.pose.yaw - pose.yaw), rotation_error(face.pose, pose)
        return PosedFace(pose.yaw, is_found, *errors)

    pictures = [each for each in data.pictures if any("pose" in row.arrays for row in each.npz_rows)]
    results = each_picture([replace(data, pictures=pictures)], work, Tally(), f"Finding {data.name}", finder)
    return [face for _, faces in results for face in faces] if pictures else []


def score_bands(faces: Sequence[PosedFace]) -> dict[str, BandScore]:
    def score(rows: np.ndarray) -> BandScore:
        _, found, *errors = rows.T
        measured = int((~np.isnan(errors[0])).sum())
        return BandScore(len(rows), measured, mean_or_none(100 * found), *map(mean_or_none, errors))

    table = np.array(faces, float)
    bands = np.digitize(abs(table[:, 0]), BAND_EDGES)
    return {name: score(table[bands == index]) for index, name in enumerate(BANDS)}
