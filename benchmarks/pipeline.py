"""Figures for what surrounds a landmark model in an app: the detector, other boxes, confidence and steadiness.

python -m edge_align.benchmarks.pipeline DATA [MODEL...]

DATA holds 300w/common, 300w/challenging, frames/test and the domains' test sets.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import typer

from edge_align import Aligner, Detector, Face, Tracker, find_faces
from edge_align.data.boxes import same_face
from edge_align.data.faces import OpenPicture, Tally, each_picture
from edge_align.data.images import read_image, to_grey
from edge_align.data.pictures import find_pictures
from edge_align.data.schemes import IBUG_68
from edge_align.evaluation.detecting import match_finds
from edge_align.evaluation.metrics import usual_errors
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.loading import DEFAULT_DETECTOR, load_aligner, load_detector

STUDENTS = ("lbf", "ert", "dsn-slim", "dsn-trees", "dsn-medium")
FAILED = 10  # Inter-ocular error, in %.
HARD_DOMAINS = ("lowlight/test", "shadow/test", "pitch/test-steep")


class Labelled(NamedTuple):
    image: np.ndarray
    box: np.ndarray
    points: np.ndarray


@cache
def labelled(folder: Path, grey: bool = True) -> list[Labelled]:
    def work(opened: OpenPicture) -> list[Labelled]:
        image = to_grey(opened.image) if grey else opened.image
        return [Labelled(image, label.some_box, label.points) for label in opened.labels]

    return [face for _, faces in each_picture([find_pictures(folder)], work, Tally(), "Reading") for face in faces]


def errors(found: Sequence[np.ndarray], faces: Sequence[Labelled]) -> np.ndarray:
    return usual_errors(np.array(found), np.array([face.points for face in faces]), IBUG_68)[1]


def error_ratio(aligner: Aligner, faces: Sequence[Labelled], answer: Callable[[Labelled], np.ndarray | None]) -> float:
    """Its mean error over that from the given boxes, on the faces that it answers for."""
    found, some = zip(*((points, face) for face in faces if (points := answer(face)) is not None), strict=True)
    return float(
        errors(found, some).mean() / errors([aligner.align(face.image, face.box) for face in some], some).mean()
    )


def from_find_faces(aligner: Aligner, faces: Sequence[Labelled]) -> float:
    def answer(face: Labelled) -> np.ndarray | None:
        found = find_faces(face.image, aligner)
        index = same_face(face.box, [np.array(each.box) for each in found])
        return None if index is None else found[index].points

    return error_ratio(aligner, faces, answer)


def hog_boxes(faces: Sequence[Labelled]) -> dict[int, np.ndarray]:
    """dlib's box for each face that it finds, by the face's `id`."""
    import dlib

    detect, boxes = dlib.get_frontal_face_detector(), {}
    for face in faces:
        found = [np.array([each.left(), each.top(), each.width(), each.height()], float) for each in detect(face.image)]
        if (index := same_face(face.box, found)) is not None:
            boxes[id(face)] = found[index]
    return boxes


def from_boxes(aligner: Aligner, faces: Sequence[Labelled], boxes: dict[int, np.ndarray], framing: str | None) -> float:
    return error_ratio(
        aligner,
        faces,
        lambda face: aligner.align(face.image, boxes[id(face)], None, framing) if id(face) in boxes else None,
    )


def tight_boxes(faces: Sequence[Labelled]) -> dict[int, np.ndarray]:
    return {id(face): np.concatenate([face.points.min(0), np.ptp(face.points, axis=0)]) for face in faces}


def from_moved_boxes(aligner: Aligner, faces: Sequence[Labelled]) -> dict[str, float]:
    moves = {
        "left": (-2, 0, 0),
        "right": (2, 0, 0),
        "up": (0, -2, 0),
        "down": (0, 2, 0),
        "larger": (-1, -1, 2),
        "smaller": (1, 1, -2),
    }
    return {
        name: from_boxes(
            aligner,
            faces,
            {id(face): face.box + face.box[2] / 20 * np.array([x, y, size, size]) for face in faces},
            None,
        )
        for name, (x, y, size) in moves.items()
    }


def confidence_quality(aligner: Aligner, faces: Sequence[Labelled]) -> tuple[float, float, float]:
    """With each box as given and shifted by 15% (sd): the AUC, the share of good answers, and the mean confidence."""
    random = np.random.default_rng(0)
    boxes = [
        face.box + np.append(random.normal(0, spread * face.box[2], 2), (0, 0))
        for spread in (0, 0.15)
        for face in faces
    ]
    measured = [aligner.measure(face.image, box) for face, box in zip([*faces] * 2, boxes, strict=True)]
    good = errors([each.points for each in measured], [*faces] * 2) <= FAILED
    sure = np.array([each.confidence for each in measured])
    return float((np.sign(sure[good, None] - sure[~good]).mean() + 1) / 2), float(good.mean()), float(sure.mean())


def eye_correlation(aligner: Aligner, faces: Sequence[Labelled]) -> float:
    """Of the two eyes' mean openness with that of the true points."""
    eyes = np.array([face.points[36:48] for face in faces]).reshape(-1, 2, 6, 2)
    spans = np.linalg.norm(eyes[:, :, [1, 2, 0]] - eyes[:, :, [5, 4, 3]], axis=3)
    truth = ((spans[..., 0] + spans[..., 1]) / (2 * spans[..., 2])).mean(1)
    return float(
        np.corrcoef(truth, [np.mean(aligner.measure(face.image, face.box).openness[:2]) for face in faces])[0, 1]
    )


def _follow(aligner: Aligner, frames: Iterator[np.ndarray], settle: int) -> np.ndarray | None:
    tracker = Tracker(aligner, most_faces=1)
    found: list[list[Face]] = [tracker.update(frame, index / 30) for index, frame in enumerate(frames)][settle:]
    return np.array([faces[0].points for faces in found]) if all(found) else None


def jitter(aligner: Aligner, faces: Sequence[Labelled]) -> float:
    """How far the median still face's tracked points move in a frame, with noise of sd 3, in % of the eye distance."""
    random, moves = np.random.default_rng(0), []
    noise = random.normal(0, 3, (1200, 1200)).astype(np.float32)
    for image, _, truth in faces:
        grains = (
            noise[top:, left:][: len(image), : image.shape[1]] for top, left in random.integers(300, size=(60, 2))
        )
        points = _follow(aligner, ((image + each).round().clip(0, 255).astype(np.uint8) for each in grains), 30)
        if points is not None:
            moves.append(np.linalg.norm(np.diff(points, axis=0), axis=2).mean() / np.linalg.norm(truth[36] - truth[45]))
    return float(100 * np.median(moves))


def lag(aligner: Aligner, faces: Sequence[Labelled]) -> float:
    """How many frames the tracked points trail a face that moves 5 pixels a frame; the worst face's."""
    lags = []
    for image, box, _ in faces:
        wide = cv2.copyMakeBorder(image, 0, 0, 200, 200, cv2.BORDER_REPLICATE)
        points = _follow(aligner, (wide[:, 200 - 5 * index :][:, : image.shape[1] + 200] for index in range(40)), 20)
        if points is not None:
            still = _follow(aligner, iter([image] * 20), 19)
            start = (aligner.align(image, box) if still is None else still[0])[:, 0].mean()
            lags.append((start + 5 * np.arange(20, 40) - points[..., 0].mean(1)).mean() / 5)
    return float(max(lags))


def pasted_recall(detector: Detector, faces: Sequence[Labelled], photos: Sequence[Path]) -> float:
    """In %, with each picture pasted at random on another photo, stretched to 640 x 480."""
    random, found = np.random.default_rng(0), []
    for image, box, _ in faces:
        frame = cv2.resize(to_grey(read_image(photos[int(random.integers(len(photos)))])), (640, 480))
        left, top = random.integers(np.maximum(np.subtract((640, 480), image.shape[::-1]), 0) + 1)
        piece = image[: 480 - top, : 640 - left]
        frame[top : top + len(piece), left : left + piece.shape[1]] = piece
        found.append(match_finds(detector, frame, [box + np.array([left, top, 0, 0])])[0][0])
    return float(100 * np.mean(found))


def main(data: Path, models: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    common = labelled(data / "300w/common")
    full, photos = common + labelled(data / "300w/challenging"), sorted((data / "frames/test").glob("*.jpg"))
    for domain in HARD_DOMAINS:
        recall = pasted_recall(load_detector(DEFAULT_DETECTOR), labelled(data / "domains" / domain), photos)
        print(f"detector: finds {recall:.1f}% of {domain}, pasted")
    some = common[::10]
    others = {"dlib": hog_boxes(full), "tight": tight_boxes(full)}
    for model in models or STUDENTS:
        aligner = load_aligner(model)
        print(f"{model}:\n  error on full from find_faces {from_find_faces(aligner, full) - 1:+.1%}")
        for name, boxes in others.items():
            plain, framed = (from_boxes(aligner, full, boxes, framing) - 1 for framing in (None, name))
            print(f"  from {name} boxes {plain:+.1%}, with their framing named {framed:+.1%}")
        print(
            "  from boxes 10%",
            ", ".join(f"{name} {ratio - 1:+.1%}" for name, ratio in from_moved_boxes(aligner, full).items()),
        )
        print(
            "  confidence: AUC {:.3f}; {:.1%} are good, and it says {:.1%}".format(*confidence_quality(aligner, full))
        )
        print(f"  eye openness on common correlates at {eye_correlation(aligner, common):.3f}")
        if isinstance(aligner, KernelAligner):
            print(f"  tracked: jitter {jitter(aligner, some):.3f}%, worst lag {lag(aligner, some):.2f} frames")


if __name__ == "__main__":
    typer.run(main)
