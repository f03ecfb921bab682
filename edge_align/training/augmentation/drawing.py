"""Drawing on a float32 grey image of a face. A shape is the 68 iBUG points, as complex pixel positions."""

import cv2
import numpy as np

EYES = slice(36, 42), slice(42, 48)
CIRCLE = np.exp(2j * np.pi * np.arange(20) / 20)
_SHIFT = 4  # Fractional bits of OpenCV's coordinates.


def face_axes(shape: np.ndarray) -> tuple[complex, float]:
    """Return the vector down the face, and its length, which is about half a frontal face's width at any yaw."""
    down = complex(shape[8] - shape[27]) / 1.6
    size = max(abs(down), abs(shape[0] - shape[16]) / 2.4, 1e-3)
    return np.exp(1j * np.angle(down)) * size, size


def coverage(image: np.ndarray, *polygons: np.ndarray) -> np.ndarray:
    """Return the anti-aliased union of the convex hulls of `polygons`, from 0 to 1, in the shape of `image`."""
    layer = np.zeros(image.shape, np.uint8)
    for polygon in polygons:
        cv2.fillConvexPoly(layer, cv2.convexHull(_fixed_point(polygon)), 255, cv2.LINE_AA, _SHIFT)
    return layer * np.float32(1 / 255)


def strokes(image: np.ndarray, width: float, *lines: np.ndarray) -> np.ndarray:
    """As `coverage`, for polylines. One that is thinner than OpenCV can draw is fainter instead."""
    layer = np.zeros(image.shape, np.uint8)
    cv2.polylines(layer, [_fixed_point(line) for line in lines], False, 255, max(int(width), 1), cv2.LINE_AA, _SHIFT)
    return layer * np.float32(min(width, 1) / 255)


def blend(image: np.ndarray, paint: np.ndarray | float, alpha: np.ndarray) -> None:
    cv2.accumulateProduct(alpha, paint - image, image)


def pixels_at(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the pixel nearest to each point."""
    x, y = (np.rint(each).clip(0, len(image) - 1).astype(int) for each in (points.real, points.imag))
    return image[y, x]


def smooth_noise(side: int, cells: int, random: np.random.Generator) -> np.ndarray:
    """Return (side, side) noise of about unit variance, with `cells` features across."""
    return cv2.resize(random.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def _fixed_point(points: np.ndarray) -> np.ndarray:
    return (np.asarray(points, complex) * (1 << _SHIFT)).view(float).reshape(-1, 2).astype(np.int32)
