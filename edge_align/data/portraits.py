"""Sample faces that need no data set: random warps of portraits that our dependencies ship."""

import importlib.util
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.data.images import read_image

# Each one's package, file and Viola-Jones box.
_KNOWN = (
    ("matplotlib", "mpl-data/sample_data/grace_hopper.jpg", (155, 104, 221, 221)),
    ("skimage", "data/astronaut.png", (176, 65, 97, 97)),
)


class Portrait(NamedTuple):
    image: np.ndarray
    box: np.ndarray


def portraits() -> list[Portrait]:
    """Return matplotlib's portrait, and scikit-image's if that is installed."""
    found = [(importlib.util.find_spec(package), file, box) for package, file, box in _KNOWN]
    return [
        Portrait(read_image(Path(spec.origin).parent / file), np.array(box, float))
        for spec, file, box in found
        if spec and spec.origin
    ]


def warped_portrait(
    portrait: Portrait, size: tuple[int, int], face_size: float, random: np.random.Generator, tilt: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return a BGR image of that (width, height), and the face's box. `tilt` simulates a camera below the face."""
    angle, stretch, mirror = random.normal(0, 0.15), np.exp(random.normal(0, 0.05)), random.choice([-1, 1])
    to_face = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 0]]) / portrait.box[2]
    to_face[:, 2] = (*(-portrait.box[:2] / portrait.box[2] - 0.5), 1)
    seen = np.diag([mirror * stretch, 1 / stretch, 1])
    seen[2, :2] = random.normal((0, -tilt), 0.1)
    centre = np.array(size) / 2 + random.uniform(-0.4, 0.4, 2) * np.maximum(np.array(size) - 1.6 * face_size, 0)
    cos, sin = face_size * np.cos(angle), face_size * np.sin(angle)
    placed = np.array([[cos, -sin, centre[0]], [sin, cos, centre[1]], [0, 0, 1]])
    image = cv2.warpPerspective(portrait.image, placed @ seen @ to_face, size, borderMode=cv2.BORDER_REPLICATE)
    return image, np.array([*(centre - face_size / 2), face_size, face_size])
