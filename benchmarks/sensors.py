"""What `distill` gains on simulated sensors that are unlike anything in training, beside its teacher.

python -m edge_align.benchmarks.sensors DATA [--teacher dan] [--student dsn-slim]

The unlabelled pictures are 300 of 300w/train, and the test faces are those of 300w/common.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import typer

import edge_align
from edge_align.benchmarks.faces import Sample, labelled
from edge_align.benchmarks.pipeline import given_errors
from edge_align.benchmarks.report import markdown_table
from edge_align.data.boxes import BOXES_FILE, format_boxes
from edge_align.data.images import write_image
from edge_align.data.pts import format_pts
from edge_align.runtime.loading import DEFAULT_MODEL, DEFAULT_TEACHER

_PICTURES, _TRUE_LABELS = 300, 20


def _folded(grey: np.ndarray, size: float, random: np.random.Generator) -> np.ndarray:
    """Highlights turn dark, as in a sensor that wraps around."""
    return 255 * abs(np.sin(grey / 255 * 1.15 * np.pi))


def _embossed(grey: np.ndarray, size: float, random: np.random.Generator) -> np.ndarray:
    """Only a gradient remains, as from an event camera that moves."""
    smooth = cv2.GaussianBlur(np.log(grey + 8), (0, 0), size / 90)
    return 128 + 128 * np.tanh(size / 14 * (np.gradient(smooth, axis=0) + np.gradient(smooth, axis=1)))


def _striped(grey: np.ndarray, size: float, random: np.random.Generator) -> np.ndarray:
    """Faint and inverted, under strong column noise, as from an uncalibrated bolometer."""
    return 170 - 0.35 * grey + random.normal(0, 14, grey.shape[1]) + random.normal(0, 4, grey.shape)


SENSORS: dict[str, Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "folded": _folded,
    "embossed": _embossed,
    "striped": _striped,
}


def through(sensor: str, faces: list[Sample]) -> list[Sample]:
    random = np.random.default_rng(0)
    images = (SENSORS[sensor](face.image.astype(np.float32), face.box[2], random) for face in faces)
    return [face._replace(image=image.clip(0, 255).astype(np.uint8)) for face, image in zip(faces, images, strict=True)]


def write_folder(faces: list[Sample], true_labels: int, folder: Path) -> None:
    for index, face in enumerate(faces):
        write_image(folder / f"{index:03}.png", face.image)
        if index < true_labels:
            (folder / f"{index:03}.pts").write_text(format_pts(face.points))
    rows = ((f"{index:03}.png", *map(str, face.box.tolist())) for index, face in enumerate(faces))
    (folder / BOXES_FILE).write_bytes(format_boxes(rows))


def main(data: Path, teacher: str = DEFAULT_TEACHER, student: str = DEFAULT_MODEL) -> None:
    every, test = labelled(data / "300w/train"), labelled(data / "300w/common")
    training = [every[index] for index in np.random.default_rng(0).permutation(len(every))[:_PICTURES]]
    rows = [["Sensor", "Teacher", "Student", "Adapted", f"With {_TRUE_LABELS} true labels"]]
    for sensor in SENSORS:
        seen, models = through(sensor, test), [edge_align.load(teacher), edge_align.load(student)]
        for true_labels in (0, _TRUE_LABELS):
            with TemporaryDirectory() as scratch:
                write_folder(through(sensor, training), true_labels, Path(scratch, "pictures"))
                out = Path(scratch, "my.eam")
                edge_align.distill(Path(scratch, "pictures"), student, out=out, teacher=teacher)
                models.append(edge_align.load(out))
        rows.append([sensor, *(f"{given_errors(model, seen).mean():.2f}" for model in models)])
    print(markdown_table(rows))


if __name__ == "__main__":
    typer.run(main)
