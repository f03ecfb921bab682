"""A detector's recall on masked, rolled and turned faces.

python -m edge_align.benchmarks.detection DATA [DETECTOR]

DATA holds 300w/common and aflw/test.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from edge_align import Detector
from edge_align.benchmarks.faces import Sample, labelled
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.pictures import find_pictures
from edge_align.evaluation.detecting import match_finds
from edge_align.evaluation.yaw_bands import BAND_EDGES, BANDS
from edge_align.runtime.frames import box_frame
from edge_align.runtime.loading import DEFAULT_DETECTOR, load_detector


def masked(face: Sample, grey: int) -> Sample:
    """Fill from the jaw to the nose's bridge with one grey. The trainer draws its masks otherwise, with texture."""
    outline = face.points[[*range(1, 16), 28]].round().astype(np.int32)
    return face._replace(image=cv2.fillPoly(face.image.copy(), [outline], (grey,), cv2.LINE_AA))


def in_sunglasses(face: Sample) -> Sample:
    image, eyes = face.image.copy(), face.points[36:48].reshape(2, 6, 2).mean(1)
    (x, y), span = eyes[1] - eyes[0], float(np.linalg.norm(eyes[1] - eyes[0]))
    for eye in eyes.tolist():
        cv2.ellipse(image, (eye, (0.9 * span, 0.65 * span), float(np.degrees(np.arctan2(y, x)))), (15,), -1)
    return face._replace(image=image)


def rolled(face: Sample, degrees: float) -> Sample:
    """Rotate the picture about the face until the line of its eyes has this angle, to the side that it leans to."""
    (x, y), centre = face.points[45] - face.points[36], box_frame(face.box.tolist())[0]
    matrix = cv2.getRotationMatrix2D(
        (centre.real, centre.imag), np.degrees(np.arctan2(y, x)) - np.copysign(degrees, y), 1
    )
    return Sample(cv2.warpAffine(face.image, matrix, face.image.shape[::-1], borderMode=cv2.BORDER_REPLICATE), face.box)


CHANGES: dict[str, Callable[[Sample], Sample]] = {
    "unchanged": lambda face: face,
    **{f"{name} mask": partial(masked, grey=grey) for name, grey in (("white", 235), ("blue", 165), ("black", 20))},
    "sunglasses": in_sunglasses,
    **{f"rolled to {degrees} degrees": partial(rolled, degrees=degrees) for degrees in (30, 40, 50, 60)},
}


def recall(detector: Detector, faces: Iterable[Sample]) -> float:
    """In %, from one search of each picture, by the rule of `evaluate detector`."""
    return float(100 * np.mean([match_finds(detector, face.image, [face.box])[0][0] for face in faces]))


def by_yaw(folder: Path) -> dict[str, list[Sample]]:
    def posed(opened: OpenPicture) -> list[tuple[float, Sample]]:
        return [(each.pose.yaw, Sample(opened.image, each.some_box)) for each in opened.labels if each.pose]

    faces = [face for _, some in each_picture([find_pictures(folder)], posed, Tally(), "Reading") for face in some]
    return {
        band: [face for yaw, face in faces if np.digitize(abs(yaw), BAND_EDGES) == at] for at, band in enumerate(BANDS)
    }


def main(data: Path, detector: Annotated[str, typer.Argument()] = DEFAULT_DETECTOR) -> None:
    model = load_detector(detector)
    for name, change in CHANGES.items():
        print(f"300w/common, {name}: {recall(model, map(change, labelled(data / '300w/common'))):.1f}%")
    for band, faces in by_yaw(data / "aflw/test").items():
        print(f"aflw/test, yaw {band}: {recall(model, faces):.1f}%")


if __name__ == "__main__":
    typer.run(main)
