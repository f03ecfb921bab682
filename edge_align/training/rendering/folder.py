"""Reading the open data, and writing renders of it as a labelled folder."""

import shutil
from pathlib import Path
from zipfile import BadZipFile

import cv2
import numpy as np

from edge_align.errors import EdgeAlignError
from edge_align.files import make_folder, read_bytes, unfinished_path
from edge_align.parallel import in_threads
from edge_align.training.rendering.head import Head
from edge_align.training.rendering.portrait import person_from
from edge_align.training.rendering.scene import Labels, Render, random_pose, render

_VALIDATION_STRIDE = 20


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
        self.scenes, self.size, self.most_yaw = sorted(data.glob("scenes/*.jpg")), size, most_yaw
        if not self.scenes or not self.portraits:
            raise EdgeAlignError(f"{data} needs portraits, and backgrounds in scenes/*.jpg.")

    def render(self, seed: int, index: int) -> Render:
        random = np.random.default_rng((seed, index))
        path, points = self.portraits[random.integers(len(self.portraits))]
        person, scene = (
            person_from(self.head, _read(path), points),
            _read(self.scenes[random.integers(len(self.scenes))]),
        )
        return render(self.head, person, scene, random_pose(random, self.most_yaw), 2 * self.size, random)


def _read(path: Path) -> np.ndarray:
    content = np.frombuffer(read_bytes(path, 20, "Shrink it"), np.uint8)
    if not len(content) or (image := cv2.imdecode(content, cv2.IMREAD_GRAYSCALE)) is None:
        raise EdgeAlignError(f"{path} is not a picture. Replace it.")
    return image


def write_renders(renderer: Renderer, out: Path, count: int, seed: int, quality: int) -> None:
    """Write JPEGs, `boxes.csv` and `labels.npz` into a new folder, which appears only once it is complete."""
    if out.exists():
        raise EdgeAlignError(f"{out} already exists. Remove it, or name a new folder.")
    scratch, names = unfinished_path(out, "renders"), [f"{seed}-{index:06}.jpg" for index in range(count)]

    def write(index: int) -> tuple[str, Labels]:
        image, box, labels = renderer.render(seed, index)
        options = cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1
        (scratch / names[index]).write_bytes(cv2.imencode(".jpg", image, options)[1].tobytes())
        return ",".join([names[index], *(f"{value:.1f}" for value in box)]), labels

    shutil.rmtree(scratch, ignore_errors=True)
    make_folder(scratch)
    try:
        rows, labels = zip(*in_threads(write, range(count)), strict=True)
        (scratch / "boxes.csv").write_text("\n".join(["image,left,top,width,height", *rows, ""]))
        arrays = {
            name: np.array(column, bool if name == "hidden" else np.float32)
            for name, column in zip(Labels._fields, zip(*labels, strict=True), strict=True)
        }
        np.savez_compressed(scratch / "labels.npz", image=names, **arrays)
        scratch.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
