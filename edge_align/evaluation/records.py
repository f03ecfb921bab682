"""Faces as `align` and `track` print them: rounded, and with null in place of NaN, which JSON lacks."""

import csv
import json
import math
from collections.abc import Callable, Iterable
from typing import TextIO

import numpy as np

from edge_align.data.video.frame import Frame
from edge_align.runtime.face import Closure, Face, Gaze, Openness, Pose

Writer = Callable[[Frame, list[Face]], None]


def rounded(numbers: Iterable[float], digits: int) -> list[float | None]:
    return [round(each, digits) if math.isfinite(each) else None for each in numbers]


def rounded_array(numbers: np.ndarray, digits: int) -> list:
    return numbers.astype(float).round(digits).tolist()


def named_numbers(numbers: Pose | Openness | Closure | Gaze, digits: int) -> dict[str, float | None]:
    return dict(zip(numbers._fields, rounded(numbers, digits), strict=True))


def readings(face: Face, eyes: bool = True) -> dict[str, object]:
    """Return all that a face has beside its id, box and points."""
    record = {
        "confidence": round(face.confidence, 3),
        "pose": named_numbers(face.pose, 2),
        "openness": named_numbers(face.openness, 3),
        "visibility": rounded(face.visibility.tolist(), 2),
    }
    irises = [rounded(iris, 2) for iris in face.irises.tolist()]
    of_eyes = {"closure": named_numbers(face.closure, 3), "gaze": named_numbers(face.gaze, 2), "irises": irises}
    return {**record, **(of_eyes if eyes else {})}


def json_writer(stream: TextIO) -> Writer:
    """Write a JSON line for each frame."""

    def write(frame: Frame, faces: list[Face]) -> None:
        records = [
            {"id": face.id, "box": rounded(face.box, 2), **readings(face), "points": rounded_array(face.points, 2)}
            for face in faces
        ]
        line = json.dumps({"frame": frame.number, "seconds": round(frame.seconds, 6), "faces": records})
        print(line, file=stream, flush=True)

    return write


def csv_writer(stream: TextIO, landmarks: int) -> Writer:
    """Write a header now, and then a row for each face, or one with blank cells for a frame that has none."""
    columns = ["id", "confidence", "left", "top", "width", "height", *Pose._fields, *Openness._fields]
    columns += [f"{axis}{index}" for index in range(landmarks) for axis in "xy"]
    columns += ["right_closure", "left_closure", "gaze_yaw", "gaze_pitch"]
    columns += [f"{side}_iris_{axis}" for side in ("right", "left") for axis in "xy"]
    columns += [f"visibility{index}" for index in range(landmarks)]
    table = csv.writer(stream)
    table.writerow(["frame", "seconds", *columns])

    def cells(face: Face) -> list:
        measures = rounded((face.confidence, *face.box, *face.pose, *face.openness), 3)
        eyes = rounded((*face.closure, *face.gaze, *face.irises.ravel().tolist()), 3)
        return [
            face.id,
            *measures,
            *rounded_array(face.points.ravel(), 2),
            *eyes,
            *rounded(face.visibility.tolist(), 2),
        ]

    def write(frame: Frame, faces: list[Face]) -> None:
        rows = [cells(face) for face in faces] or [[None] * len(columns)]
        table.writerows([frame.number, round(frame.seconds, 6), *row] for row in rows)
        stream.flush()

    return write
