"""Synthetic clips for the tracker's search: people pasted on photos, seen through a noisy sensor in changing light."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

import cv2
import numpy as np

from edge_align.benchmarks.faces import Sample

WIDTH, HEIGHT = 640, 480

Light = Callable[[int], float | np.ndarray]  # A frame's gain, which may differ from row to row.


def steady(frame: int) -> float:
    return 1.0


def flicker(frame: int) -> np.ndarray:
    """100 Hz, at 29.97 frames a second with a rolling shutter."""
    return 1 + 0.15 * np.sin(2 * np.pi * (100 / 29.97 * frame + 3 * np.arange(HEIGHT)[:, None] / HEIGHT))


def exposure_steps(frame: int) -> float:
    return (1, 1.8, 0.9, 0.5)[frame // 41 % 4]


def exposure_ramps(frame: int) -> float:
    return float(2 ** np.sin(frame / 25))


@cache
def _unit_noise() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((2 * HEIGHT, 2 * WIDTH), np.float32)


@dataclass(frozen=True)
class Sensor:
    noise: float = 3  # The standard deviation, in grey levels.
    gain: float = 1
    light: Light = steady

    def record(self, pictures: Iterator[np.ndarray], random: np.random.Generator) -> Iterator[np.ndarray]:
        for frame, picture in enumerate(pictures):
            noise = _unit_noise()[random.integers(HEIGHT) :, random.integers(WIDTH) :][:HEIGHT, :WIDTH]
            lit = picture * np.asarray(self.gain * self.light(frame), np.float32)
            yield cv2.addWeighted(lit, 1, noise, self.noise, 0, dtype=cv2.CV_8U)


def backdrop(photos: Sequence[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """Four of the grey photos, side by side."""
    parts = [cv2.resize(photos[index], (WIDTH // 2, HEIGHT // 2)) for index in random.integers(len(photos), size=4)]
    return np.block([parts[:2], parts[2:]])


def panning(picture: np.ndarray, speed: int = 3) -> Iterator[np.ndarray]:
    return (np.roll(picture, (frame * speed // 3, frame * speed), (0, 1)) for frame in count())


class Person:
    """An oval head whose face is `size` pixels wide, on a torso."""

    def __init__(self, face: Sample, size: float, contrast: float = 1) -> None:
        left, top, side, _ = face.box
        self.size, placing = size, np.array([[1, 0, 1.3 * side - left], [0, 1, 0.5 * side - top]]) * size / side
        shape, self._centre = (int(3.6 * size), int(5 * size)), (1.8 * size, size)
        smooth = cv2.GaussianBlur(face.image, (0, 0), 0.4 * max(side / size, 1))
        image, self._mask = cv2.warpAffine(smooth, placing, shape, borderMode=cv2.BORDER_REFLECT), np.zeros(shape[::-1])
        cv2.ellipse(self._mask, ((1.8 * size, 3.9 * size), (2.6 * size, 4.4 * size), 0), (1,), -1)
        cv2.ellipse(self._mask, (self._centre, (1.25 * size, 1.6 * size), 0), (1,), -1)
        image[int(1.8 * size) :] = cv2.blur(image[int(1.8 * size) :], (int(size), int(size)))  # No second face.
        self._image = cv2.addWeighted(image, contrast, image, 0, 120 * (1 - contrast))
        self._mask = (255 * self._mask).astype(np.uint8)

    def before(self, picture: np.ndarray, centre: complex, degrees: float = 0, opacity: float = 1) -> np.ndarray:
        placing = cv2.getRotationMatrix2D(self._centre, degrees, 1)
        placing[:, 2] += np.subtract((centre.real, centre.imag), self._centre)
        image, mask = (cv2.warpAffine(each, placing, (WIDTH, HEIGHT)) for each in (self._image, self._mask))
        return cv2.addWeighted(cv2.copyTo(image, mask // 255, picture.copy()), opacity, picture, 1 - opacity, 0)

    def swaying(self, picture: np.ndarray, centre: complex) -> Iterator[np.ndarray]:
        for frame in count():
            sway = 0.15 * np.sin(frame / 11) + 0.04j * np.sin(frame / 7)
            yield self.before(picture, centre + self.size * sway, 4 * np.sin(frame / 17))
