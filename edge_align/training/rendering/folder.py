"""Reading the open data, and writing renders of it as a labelled folder."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import cv2
import numpy as np

from edge_align.data.boxes import BOXES_FILE, format_boxes
from edge_align.data.npz import NPZ_FILE
from edge_align.errors import EdgeAlignError
from edge_align.files import make_folder, read_bytes, unfinished_path
from edge_align.parallel import in_threads
from edge_align.training.rendering.head import Head
from edge_align.training.rendering.portrait import Person, person_from
from edge_align.training.rendering.scene import Labels, Render, as_photographed, random_pose, render, with_neighbour

_VALIDATION_STRIDE = 20
_FEWEST_VISIBLE = 17


class Renderer:
    """Renders the training portraits of an open data folder or, with `validation`, every twentieth, which they omit."""

    def __init__(self, data: Path, size: int = 110, most_yaw: float = 95, validation: bool = False) -> None:
        try:
            self.head = Head(data / "head.npz")
            with np.load(data / "portraits/labels.npz") as file:
                people = zip(file["image"], file["points"].astype(float), strict=True)
        except (OSError, KeyError, ValueError, EOFError, BadZipFile) as error:
            raise EdgeAlignError(f"{data} needs a whole head.npz and portraits/labels.npz: {error}.") from None
        self.portraits = [
            (data / "portraits" / name, points)
            for index, (name, points) in enumerate(people)
            if (index % _VALIDATION_STRIDE == 0) == validation
        ]
        self.scenes, self.side, self.most_yaw = sorted(data.glob("scenes/*.jpg")), 2 * size, most_yaw
        if not self.scenes or not self.portraits:
            raise EdgeAlignError(f"{data} needs portraits, and backgrounds in scenes/*.jpg.")

    def renders(self, count: int, seed: int) -> Iterator[Render]:
        """Yield the same renders on any number of cores. Portraits take equal turns, and each is fitted once."""
        order = np.random.default_rng(seed).permutation(len(self.portraits))[:count]

        def of_person(turn: int) -> list[Render]:
            random, (path, points) = np.random.default_rng((seed, turn, 1)), self.portraits[order[turn]]
            person = person_from(self.head, _read(path), points)
            return [self._legible(person, random) for _ in range(turn, count, len(order))]

        return chain.from_iterable(in_threads(of_person, range(len(order))))

    def photographs(self, seed: int) -> Iterator[Render]:
        """Yield each portrait as it is, with its points placed as on the renders."""
        random = np.random.default_rng(seed)
        return (as_photographed(_read(path), points, random) for path, points in self.portraits)

    def sequence(self, portrait: int, poses: Iterable[Sequence[float]]) -> list[Render]:
        """Render one person in each pose, with the same expression, clothes, light and background."""
        (path, points), scene = self.portraits[portrait], _read(self.scenes[portrait % len(self.scenes)])
        person = person_from(self.head, _read(path), points)
        return [
            render(self.head, person, scene, np.array(pose, float), self.side, np.random.default_rng(portrait))
            for pose in poses
        ]

    def _legible(self, person: Person, random: np.random.Generator) -> Render:
        """Draw a pose, then render it again while hair or a hand leaves almost nothing of the face."""
        scene, pose = _read(self.scenes[random.integers(len(self.scenes))]), random_pose(random, self.most_yaw)
        if random.random() < 0.12:
            path, picks = self.portraits[random.integers(len(self.portraits))]
            scene = with_neighbour(scene, _read(path), picks, random)
        for _ in range(5):
            result = render(self.head, person, scene, pose, self.side, random)
            if (~result.labels.hidden).sum() >= _FEWEST_VISIBLE:
                break
        return result


def _read(path: Path) -> np.ndarray:
    content = np.frombuffer(read_bytes(path, 20, "Shrink it"), np.uint8)
    if not len(content) or (image := cv2.imdecode(content, cv2.IMREAD_GRAYSCALE)) is None:
        raise EdgeAlignError(f"{path} is not a picture. Replace it.")
    return image


def write_renders(renders: Iterable[Render], out: Path, seed: int, quality: int) -> int:
    """Write JPEGs, `boxes.csv` and `labels.npz` into a new folder, which appears only once it is complete.

    Returns the number of faces. `seed` goes into their names, so that folders can be merged.
    """
    if out.exists():
        raise EdgeAlignError(f"{out} already exists. Remove it, or name a new folder.")
    scratch = unfinished_path(out, "renders")
    options = cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1
    rows, labels = [], []
    shutil.rmtree(scratch, ignore_errors=True)
    make_folder(scratch)
    try:
        for index, each in enumerate(renders):
            name = f"{seed}-{index:06}.jpg"
            (scratch / name).write_bytes(cv2.imencode(".jpg", each.image, options)[1].tobytes())
            rows.append([name, *(f"{value:.1f}" for value in each.box)])
            labels.append(each.labels)
        (scratch / BOXES_FILE).write_bytes(format_boxes(rows))
        arrays: dict[str, Any] = {
            name: np.array(column, bool if name == "hidden" else np.float32)
            for name, column in zip(Labels._fields, zip(*labels, strict=True), strict=True)
        }
        np.savez_compressed(scratch / NPZ_FILE, image=[row[0] for row in rows], **arrays)
        scratch.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return len(rows)
