"""Aligning every face in some pictures, and writing the points and drawings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_align.data.detection import DEFAULT_FINDER, Finder
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.pictures import find_all_pictures
from edge_align.data.pts import format_pts
from edge_align.data.schemes import scheme_named
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.drawing import GREEN, draw_points, in_colour
from edge_align.evaluation.output_folder import OutputFolder
from edge_align.evaluation.rounding import named_numbers
from edge_align.runtime.aligner import Aligner


@dataclass(frozen=True)
class AlignedFace:
    image: str
    box: list[float]
    points: list[list[float]]
    pts: str | None
    confidence: float
    pose: dict[str, float | None]


def align_pictures(
    aligner: Aligner,
    sources: Sequence[Path],
    out: Path | None,
    draw: bool,
    tally: Tally,
    finder: Finder = DEFAULT_FINDER,
) -> Iterator[AlignedFace]:
    """Faces are given as they are found, so that memory does not grow with their number."""
    data_sets = find_all_pictures(sources, tally.skipped)
    folder = None if out is None else OutputFolder(out, data_sets)
    scheme, opened_paths = scheme_named(aligner.card.scheme), set()

    def work(opened: OpenPicture) -> list[AlignedFace]:
        picture, boxes, drawing = opened.picture, opened.confident_boxes(), None
        faces = [aligner.measure(opened.image, box) for box in boxes]
        if draw and faces:
            canvas = in_colour(opened.image)
            for face in faces:
                draw_points(canvas, face.points, scheme, GREEN)
            drawing = cv2.imencode(".jpg", canvas)[1].tobytes()
        opened_paths.add(picture.path)
        if folder:
            folder.write(picture, [format_pts(face.points) for face in faces], drawing)
        return [
            AlignedFace(
                str(picture.path),
                _rounded(box),
                _rounded(face.points),
                str(folder.pts_path(picture, index)) if folder else None,
                round(face.confidence, 3),
                named_numbers(face.pose, 2),
            )
            for index, (box, face) in enumerate(zip(boxes, faces, strict=True))
        ]

    read = 0
    for picture, faces in each_picture(data_sets, work, tally, "Aligning", finder):
        read += 1
        tally.no_face += [] if faces else [str(picture.path)]
        yield from faces
    if folder:
        for picture in (each for data in data_sets for each in data.pictures if each.path not in opened_paths):
            folder.write(picture, (), None)  # Its earlier points may be of what it was before.
        folder.finish()
    if not read:
        raise EdgeAlignError(
            tally.skipped[-1] if tally.pictures <= 1 else f"no picture could be aligned.{tally.why_so_few()}"
        )


def _rounded(numbers: np.ndarray) -> list:
    return numbers.astype(float).round(3).tolist()
