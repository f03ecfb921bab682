"""Faces to try things on with no data: random warps of portraits that our dependencies ship."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from edge_align.data.images import read_image

# Each one's package, file and Viola-Jones box.
_KNOWN = (
    ("matplotlib", "mpl-data/sample_data/grace_hopper.jpg", (155, 104, 221, 221)),
    ("skimage", "data/astronaut.png", (176, 65, 97, 97)),
)


@dataclass(frozen=True)
class Portrait:
    image: np.ndarray
    box: np.ndarray


def portraits() -> list[Portrait]:
    """matplotlib's, and scikit-image's if that is installed."""
    found = [(importlib.util.find_spec(package), file, box) for package, file, box in _KNOWN]
    return [
        Portrait(read_image(Path(spec.origin).parent / file), np.array(box, float))
        for spec, file, box in found
        if spec and spec.origin
    ]


def warped_portrait(
    portrait: Portrait, size: tuple[int, int], face_size: float, random: np.random.Generator, tilt: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """A picture of that width and height, and the face's box. `tilt` is the perspective of a camera below the face."""
    angle, stretch, mirror = random.normal(0, 0.15), np.exp(random.normal(0, 0.05)), random.choice([-1, 1])
    to_face = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 0]]) / portrait.box[2]
    to_face[:, 2] = (*(-portrait.box[:2] / portrait.box[2] - 0.5), 1)
    seen = np.array(
        [[mirror * stretch, 0, 0], [0, 1 / stretch, 0], [random.normal(0, 0.1), random.normal(-tilt, 0.1), 1]]
    )
    centre = np.array(size) / 2 + random.uniform(-0.4, 0.4, 2) * np.maximum(np.array(size) - 1.6 * face_size, 0)
    cos, sin = face_size * np.cos(angle), face_size * np.sin(angle)
    placed = np.array([[cos, -sin, centre[0]], [sin, cos, centre[1]], [0, 0, 1]])
    image = cv2.warpPerspective(portrait.image, placed @ seen @ to_face, size, borderMode=cv2.BORDER_REPLICATE)
    return image, np.array([*(centre - face_size / 2), face_size, face_size])
