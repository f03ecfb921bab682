"""Figures for the eye network: lids, closure, occlusion, irises and gaze.

python -m edge_align.benchmarks.eyes DATA [MODEL...]

DATA holds 300w/common, 300w/challenging, aflw/test and video/talking.mp4.
"""

import pickle
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from edge_align import Face, Tracker, find_faces
from edge_align.benchmarks.faces import Sample, labelled
from edge_align.data.faces import Label, OpenPicture
from edge_align.data.layout_300w import training_set
from edge_align.data.video.source import Video
from edge_align.runtime.frames import as_complex, as_points, fit_frame
from edge_align.runtime.loading import DEFAULT_MODEL, load_aligner
from edge_align.training.augmentation.accessories import draw_glasses

Measure = Callable[[np.ndarray, np.ndarray], Face]
_OPEN_FRAME, _SHUT_FRAMES = 210, range(221, 268)  # Of talking.mp4.
_MEDIAPIPE = """import pickle, sys, mediapipe, numpy
mesh = mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=True, max_num_faces=5, refine_landmarks=True)
for pixels, height, width in pickle.load(sys.stdin.buffer):
    faces = mesh.process(numpy.frombuffer(pixels, "u1").reshape(height, width, 3)).multi_face_landmarks or ()
    irises = (face.landmark[index] for face in faces for index in (468, 473))
    print("nan nan", *(complex(each.x * width - 0.5, each.y * height - 0.5) for each in irises))
"""


def aspect_ratios(points: np.ndarray) -> np.ndarray:
    """Return the (faces, 2) heights over widths of the eyes in (faces, 68, 2) points."""
    eyes = as_complex(points[:, 36:48]).reshape(-1, 2, 6)
    return abs(eyes[..., 1:3] - eyes[..., :3:-1]).mean(2) / abs(eyes[..., 0] - eyes[..., 3])


def lid_figures(found: Sequence[Face], truth: np.ndarray) -> str:
    """`truth` is (faces, 68, 2), with NaN for a point that is not to be scored."""
    points = np.array([face.points for face in found])
    read, true = aspect_ratios(points), aspect_ratios(truth)
    whole, known, apart = np.isfinite(true).all(1), np.isfinite(true), abs(as_complex(truth[:, 36] - truth[:, 45]))
    return (
        f"lid error {100 * (abs(as_complex(points - truth))[:, 36:48] / apart[:, None])[whole].mean():.2f}; "
        f"openness correlates at {np.corrcoef(read[whole].mean(1), true[whole].mean(1))[0, 1]:.3f} a face, "
        f"{np.corrcoef(read[known], true[known])[0, 1]:.3f} an eye; {(read[true < 0.1] < 0.15).sum()} of "
        f"{(true < 0.1).sum()} shut eyes read under 0.15, and {(read[true > 0.2] < 0.15).mean():.1%} of open ones"
    )


def wink_share(measure: Measure, open_eyes: np.ndarray, shut_eyes: np.ndarray) -> float:
    """Paste each shut eye into the open-eyed frame. Return the readings' mean gap, over that of open and shut eyes."""
    box, shut_box = (np.array(find_faces(image, eyes=False)[0].box) for image in (open_eyes, shut_eyes))
    first, second, gaps = measure(open_eyes, box), measure(shut_eyes, shut_box), []
    centre, x_axis = fit_frame(as_complex(second.points), as_complex(first.points))
    moved = cv2.warpAffine(shut_eyes, as_points(np.array([x_axis, 1j * x_axis, centre])).T, open_eyes.shape[::-1])
    rows, columns = np.indices(open_eyes.shape)
    for side, eye in enumerate(as_complex(first.points[36:48]).reshape(2, 6)):
        alpha = np.clip(4 - 4 * abs(columns + 1j * rows - eye.mean()) / abs(eye[0] - eye[3]), 0, 1)
        read = measure((alpha * moved + (1 - alpha) * open_eyes).round().astype(np.uint8), box).openness
        gaps.append(read[1 - side] - read[side])
    return float(np.mean(gaps) / np.subtract(first.openness, second.openness)[:2].mean())


def with_glasses(faces: Sequence[Sample], opaque: bool) -> list[Sample]:
    random, drawn = np.random.default_rng(0), []
    for face in faces:
        side = max(face.image.shape)
        square = np.pad(face.image, [(0, side - each) for each in face.image.shape]).astype(np.float32)
        draw_glasses(square, as_complex(face.points), opaque, random)
        drawn.append(face._replace(image=square.clip(0, 255).astype(np.uint8)))
    return drawn


def mediapipe_irises(python: Path, faces: Sequence[Sample]) -> np.ndarray:
    """Return complex (faces, 2) centres for BGR `faces`, by an interpreter that has MediaPipe. NaN for a miss."""
    images = pickle.dumps([(face.image[..., ::-1].tobytes(), *face.image.shape[:2]) for face in faces])
    lines = subprocess.run([python, "-c", _MEDIAPIPE], input=images, stdout=subprocess.PIPE, check=True).stdout
    found = [np.array(line.split(), complex).reshape(-1, 2) for line in lines.decode().splitlines()]
    offsets = [
        abs(each.mean(1) - as_complex(face.points[36:48]).mean()) for each, face in zip(found, faces, strict=True)
    ]
    return np.array(
        [each[np.nan_to_num(offset, nan=1e9).argmin()] for each, offset in zip(found, offsets, strict=True)]
    )


def iris_error(found: Sequence[Face], truth: np.ndarray) -> str:
    """A face with an iris that only `truth` has counts as infinitely far off."""
    errors = abs(as_complex(np.array([face.irises for face in found])) - truth).mean(1) / abs(truth[:, 0] - truth[:, 1])
    errors = np.nan_to_num(errors, nan=np.inf)[np.isfinite(truth).all(1)]
    return f"the median face of {len(errors)} is {np.median(errors):.2%} of the pupil distance off"


def gaze_error(found: Sequence[Face], labels: Sequence[Label]) -> str:
    true_yaw, true_pitch = np.radians(np.array([label.gaze for label in labels])).T

    def angles(gazes: Sequence[tuple[float, ...]]) -> np.ndarray:
        yaw, pitch = np.radians(gazes).T
        cosine = np.sin(pitch) * np.sin(true_pitch) + np.cos(pitch) * np.cos(true_pitch) * np.cos(yaw - true_yaw)
        return np.degrees(np.arccos(cosine.clip(-1, 1)))

    errors, by_head = angles([face.gaze for face in found]), angles([face.pose[:2] for face in found])
    known = np.isfinite(errors)
    return (
        f"median error {np.median(errors[known]):.1f} degrees, mean {errors[known].mean():.1f}, on {known.sum()} of "
        f"{np.isfinite(by_head).sum()} faces; the head's pose alone is {np.median(by_head[known]):.1f} off"
    )


def _labels(folder: Path) -> tuple[list[Sample], list[Label]]:
    pairs = [(each.image, label) for each in map(OpenPicture, training_set(folder).pictures) for label in each.labels]
    return [Sample(image, label.some_box, label.points) for image, label in pairs], [label for _, label in pairs]


def _unknown(found: Sequence[Face]) -> np.ndarray:
    return np.isnan([face.closure for face in found])


def report(model: str, eyes: str, data: Path, renders: Path | None, irises: np.ndarray | None) -> None:
    aligner, common, (aflw, labels) = load_aligner(model), labelled(data / "300w/common"), _labels(data / "aflw/test")
    hidden = np.array([label.visibility for label in labels]) == 0
    sets = {"common": common, "challenging": labelled(data / "300w/challenging"), "aflw/test": aflw}
    frames = [frame.pixels.copy() for frame in islice(Video(data.absolute() / "video/talking.mp4"), _SHUT_FRAMES.stop)]

    def measured(faces: Sequence[Sample], network: bool | str = eyes) -> list[Face]:
        return [aligner.measure(face.image, face.box, eyes=network) for face in faces]

    for network in (False, eyes):
        print(f"{model}, {'with' if network else 'without'} the eye network:")
        for name, faces in sets.items():
            truth = np.array([face.points for face in faces])
            truth[hidden if faces is aflw else slice(0)] = np.nan
            print(f"  {name}: {lid_figures(measured(faces, network), truth)}")
        share = wink_share(partial(aligner.measure, eyes=network), frames[_OPEN_FRAME], frames[_SHUT_FRAMES[10]])
        print(f"  a pasted wink keeps {share:.0%} of the gap")
    tracker = Tracker(aligner, eyes=eyes)
    tracked = [tracker.update(frame, index / 24) for index, frame in enumerate(frames)]
    print(f"  the least closure in the long one: {np.min([tracked[index][0].closure for index in _SHUT_FRAMES]):.2f}")
    shares = [
        _unknown(measured(each)).mean() for each in (common, *(with_glasses(common, dark) for dark in (False, True)))
    ]
    print(
        "  closure is NaN on common for {:.1%} of eyes; in drawn clear glasses {:.1%}, sunglasses {:.1%}".format(
            *shares
        )
    )
    unknown, counts = _unknown(measured(aflw)), hidden[:, 36:48].reshape(-1, 2, 6).sum(2)
    print(f"  on aflw/test for {unknown[counts == 0].mean():.1%} in view, and {unknown[counts == 6].mean():.1%} hidden")
    if irises is not None:
        print(f"  irises against MediaPipe's on common: {iris_error(measured(common), irises)}")
    if renders:
        faces, labels = _labels(renders)
        found, truth = measured(faces), as_complex(np.array([each.irises for each in labels]))
        print(f"  irises on renders: {iris_error(found, truth)}\n  gaze on renders: {gaze_error(found, labels)}")


def main(
    data: Path,
    models: Annotated[list[str] | None, typer.Argument()] = None,
    eyes: Annotated[str, typer.Option(help="The eye network.")] = "eyes",
    renders: Annotated[Path | None, typer.Option(help="Renders of held-out portraits, for the gaze.")] = None,
    mediapipe: Annotated[Path | None, typer.Option(help="A Python interpreter that has MediaPipe 0.10.21.")] = None,
) -> None:
    irises = mediapipe_irises(mediapipe, labelled(data / "300w/common", grey=False)) if mediapipe else None
    for model in models or [DEFAULT_MODEL]:
        report(model, eyes, data, renders, irises)


if __name__ == "__main__":
    typer.run(main)
