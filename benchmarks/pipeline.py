"""Figures for what surrounds a landmark model in an app: the detector, other boxes, confidence and steadiness.

python -m edge_align.benchmarks.pipeline DATA [MODEL...]

DATA holds 300w/common, 300w/challenging, frames/test and the domains' test sets.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from edge_align import Aligner, Detector, Face, Tracker, find_faces
from edge_align.benchmarks.eyes import aspect_ratios
from edge_align.benchmarks.faces import Sample, errors, labelled
from edge_align.benchmarks.subjects import STUDENTS
from edge_align.data.boxes import same_face
from edge_align.data.images import read_image, to_grey
from edge_align.evaluation.detecting import match_finds
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.loading import DEFAULT_DETECTOR, load_aligner, load_detector

FAILED = 10  # Inter-ocular error, in %.
HARD_DOMAINS = ("lowlight/test", "shadow/test", "pitch/test-steep")
# Changes to a box's left, top and side, in units of its side.
_MOVES = {"left": (-0.1, 0, 0.0), "right": (0.1, 0, 0), "up": (0, -0.1, 0), "down": (0, 0.1, 0)}
_MOVES |= {"larger": (-0.05, -0.05, 0.1), "smaller": (0.05, 0.05, -0.1)}

Boxes = Sequence[np.ndarray | None]  # One for each face, or None where the detector missed it.


def given_errors(aligner: Aligner, faces: Sequence[Sample]) -> np.ndarray:
    return errors([aligner.align(face.image, face.box) for face in faces], faces)


def error_ratio(aligner: Aligner, faces: list[Sample], boxes: Boxes, given: np.ndarray, framing: str = "ours") -> float:
    """Return the mean error from `boxes` over the mean of the `given_errors`, on the faces that have a box."""
    some = {index: box for index, box in enumerate(boxes) if box is not None}
    found = [aligner.align(faces[index].image, box, None, framing) for index, box in some.items()]
    return float(errors(found, [faces[index] for index in some]).mean() / given[list(some)].mean())


def _box_of(face: Sample, found: Sequence[Sequence[float]]) -> np.ndarray | None:
    boxes = list(np.array(found, float))
    return None if (index := same_face(face.box, boxes)) is None else boxes[index]


def our_boxes(faces: Sequence[Sample]) -> Boxes:
    return [_box_of(face, [each.box for each in find_faces(face.image)]) for face in faces]


def hog_boxes(faces: Sequence[Sample]) -> Boxes:
    import dlib

    detect = dlib.get_frontal_face_detector()
    return [_box_of(face, [(r.left(), r.top(), r.width(), r.height()) for r in detect(face.image)]) for face in faces]


def tight_boxes(faces: Sequence[Sample]) -> Boxes:
    return [np.concatenate([face.points.min(0), np.ptp(face.points, axis=0)]) for face in faces]


def moved_boxes(faces: Sequence[Sample]) -> Iterator[tuple[str, Boxes]]:
    for name, (x, y, side) in _MOVES.items():
        yield name, [face.box + face.box[2] * np.array([x, y, side, side]) for face in faces]


def confidence_quality(aligner: Aligner, faces: Sequence[Sample]) -> tuple[float, float, float]:
    """Return the ROC AUC, the share of successes and the mean confidence, from boxes as given and shifted by sd 15%."""
    random, twice = np.random.default_rng(0), [*faces] * 2
    shifts = [np.append(random.normal(0, spread * face.box[2], 2), (0, 0)) for spread in (0, 0.15) for face in faces]
    measured = [aligner.measure(face.image, face.box + shift) for face, shift in zip(twice, shifts, strict=True)]
    good, stated = errors([each.points for each in measured], twice) <= FAILED, [each.confidence for each in measured]
    return float(roc_auc_score(good, stated)), float(good.mean()), float(np.mean(stated))


def eye_correlation(aligner: Aligner, faces: Sequence[Sample]) -> float:
    """Return the correlation of the eyes' mean openness with that of the true points."""
    truth = aspect_ratios(np.array([face.points for face in faces])).mean(1)
    measured = [np.mean(aligner.measure(face.image, face.box).openness[:2]) for face in faces]
    return float(np.corrcoef(truth, measured)[0, 1])


def _track(aligner: Aligner, frames: Iterator[np.ndarray], settle: int) -> np.ndarray | None:
    tracker = Tracker(aligner, most_faces=1)
    found: list[list[Face]] = [tracker.update(frame, index / 30) for index, frame in enumerate(frames)][settle:]
    return np.array([faces[0].points for faces in found]) if all(found) else None


def jitter(aligner: Aligner, faces: Sequence[Sample]) -> float:
    """Return the median still face's tracked motion a frame under noise of sd 3, in % of the eye distance."""
    random, moves = np.random.default_rng(0), []
    noise = random.normal(0, 3, (1200, 1200)).astype(np.float32)
    for image, _, truth in faces:
        grains = (noise[y:, x:][: len(image), : image.shape[1]] for y, x in random.integers(300, size=(60, 2)))
        points = _track(aligner, ((image + each).round().clip(0, 255).astype(np.uint8) for each in grains), 30)
        if points is not None:
            moves.append(np.linalg.norm(np.diff(points, axis=0), axis=2).mean() / np.linalg.norm(truth[36] - truth[45]))
    return float(100 * np.median(moves))


def lag(aligner: Aligner, faces: Sequence[Sample]) -> float:
    """Return by how many frames, at worst, the tracked points trail a face that moves 5 pixels a frame."""
    lags = []
    for image, box, _ in faces:
        wide = cv2.copyMakeBorder(image, 0, 0, 200, 200, cv2.BORDER_REPLICATE)
        points = _track(aligner, (wide[:, 200 - 5 * index :][:, : image.shape[1] + 200] for index in range(40)), 20)
        if points is not None:
            still = _track(aligner, iter([image] * 20), 19)
            start = (aligner.align(image, box) if still is None else still[0])[:, 0].mean()
            lags.append((start + 5 * np.arange(20, 40) - points[..., 0].mean(1)).mean() / 5)
    return float(max(lags))


def pasted_recall(detector: Detector, faces: Sequence[Sample], photos: Sequence[Path]) -> float:
    """Return the recall, in %, with each picture pasted at random on another photo that is stretched to 640 x 480."""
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
    some, ours, others = common[::10], our_boxes(full), {"dlib": hog_boxes(full), "tight": tight_boxes(full)}
    for model in models or STUDENTS:
        aligner = load_aligner(model)
        ratio = partial(error_ratio, aligner, full, given=given_errors(aligner, full))
        print(f"{model}:\n  error on full from find_faces {ratio(ours) - 1:+.1%}")
        for name, boxes in others.items():
            plain, framed = ratio(boxes) - 1, ratio(boxes, framing=name) - 1
            print(f"  from {name} boxes {plain:+.1%}, with their framing named {framed:+.1%}")
        print("  from boxes 10%", ", ".join(f"{name} {ratio(boxes) - 1:+.1%}" for name, boxes in moved_boxes(full)))
        area, good, stated = confidence_quality(aligner, full)
        print(f"  confidence: AUC {area:.3f}; {good:.1%} are good, and it says {stated:.1%}")
        print(f"  eye openness on common correlates at {eye_correlation(aligner, common):.3f}")
        if isinstance(aligner, KernelAligner):
            print(f"  tracked: jitter {jitter(aligner, some):.3f}%, worst lag {lag(aligner, some):.2f} frames")


if __name__ == "__main__":
    typer.run(main)
