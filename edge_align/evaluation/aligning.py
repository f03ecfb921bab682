"""Aligning every face in some pictures, and writing the points and drawings."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2

from edge_align.data.detection import Finder
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.images import in_colour
from edge_align.data.pictures import find_all_pictures
from edge_align.data.pts import format_pts
from edge_align.data.schemes import scheme_named
from edge_align.errors import EdgeAlignError
from edge_align.evaluation.drawing import GREEN, draw_face
from edge_align.evaluation.output_folder import OutputFolder
from edge_align.evaluation.records import readings, rounded_array
from edge_align.runtime.aligner import Aligner
from edge_align.runtime.loading import load_eyes


def align_pictures(
    aligner: Aligner, sources: Sequence[Path], out: Path | None, draw: bool, tally: Tally, finder: Finder,
    eyes: bool | str = False,
) -> Iterator[dict[str, Any]]:  # fmt: skip
    """Yield each face's JSON record as it is aligned, so that memory use does not grow with their number."""
    load_eyes(eyes, aligner)  # Now, so that a bad one is not blamed on each picture.
    data_sets = find_all_pictures(sources, tally.skipped)
    folder = None if out is None else OutputFolder(out, data_sets)
    scheme, opened_paths = scheme_named(aligner.card.scheme), set()

    def work(opened: OpenPicture) -> list[dict[str, Any]]:
        picture, boxes, drawing = opened.picture, opened.confident_boxes(), None
        faces = [aligner.measure(opened.image, box, rotation=finder.rotation, eyes=eyes) for box in boxes]
        if draw and faces:
            canvas = in_colour(opened.image)
            for face in faces:
                draw_face(canvas, face, scheme, GREEN)
            drawing = cv2.imencode(".jpg", canvas)[1].tobytes()
        opened_paths.add(picture.path)
        if folder:
            folder.write(picture, [format_pts(face.points) for face in faces], drawing)
        return [
            {"image": str(picture.path), "box": rounded_array(box, 3), "points": rounded_array(face.points, 3)}
            | {"pts": str(folder.pts_path(picture, index)) if folder else None}
            | readings(face, bool(eyes))
            for index, (box, face) in enumerate(zip(boxes, faces, strict=True))
        ]

    read = 0
    for picture, faces in each_picture(data_sets, work, tally, "Aligning", finder):
        read += 1
        tally.no_face += [] if faces else [str(picture.path)]
        yield from faces
    if folder:
        for picture in (each for data in data_sets for each in data.pictures if each.path not in opened_paths):
            folder.write(picture, (), None)  # It cannot be read now, so its earlier points may be stale.
        folder.finish()
    if not read:
        only_one = tally.pictures <= 1
        raise EdgeAlignError(tally.skipped[-1] if only_one else f"no picture could be aligned.{tally.why_so_few()}")
