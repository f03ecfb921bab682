"""Imitations of other cameras. See `drawing` for the arguments' forms."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_align.kernels.layout import IRIS
from edge_align.training.augmentation.drawing import (
    CIRCLE,
    EYES,
    blend,
    coverage,
    face_axes,
    pixels_at,
    smooth_noise,
    strokes,
)
from edge_align.training.augmentation.photometric import NOISE_OFFSETS
from edge_align.training.augmentation.pixel_loops import noise_table


@dataclass(frozen=True)
class Sensors:
    """Shares of all samples, which exclude each other. `infrared` and `thermal` apply only to the 68-point scheme."""

    tone_curves: float = 0.0  # Most are not monotonic.
    inverted: float = 0.0
    infrared: float = 0.0
    thermal: float = 0.0  # A quarter of these wear glasses.
    low_light: float = 0.0


def random_tones(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the image through a random piecewise linear curve, which spans the image's own range."""
    knots = random.permutation(random.integers(3, 7)).astype(float)
    knots = (np.sort(knots) if random.random() < 0.35 else knots) + random.uniform(-0.5, 0.5, len(knots))
    low, high = random.uniform((0, 150), (70, 255))
    curve = np.interp(np.linspace(0, len(knots) - 1, 256), range(len(knots)), (knots - knots.min()) / np.ptp(knots))
    return cv2.LUT(
        cv2.normalize(image, np.empty(image.shape, np.uint8), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U),
        (low + (high - low) * curve).astype(np.float32),
    )


def in_low_light(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the image underexposed, with shot and read noise and quantisation at a sensor's own resolution."""
    side, resolution = len(image), random.uniform(80, 200)
    pixels = min(int(resolution), side)
    mean, gamma, shot, read = random.uniform((6, 1, 0.3, 0.5), (50, 1.5, 1.8, 6)).tolist()
    signal = (cv2.resize(image, (pixels, pixels)) + 1) ** gamma
    signal *= mean / signal.mean()
    # A small sample averages several of the sensor's pixels.
    deviation = np.sqrt(shot**2 * signal + read**2) * (min(mean / 20, 1) ** 0.5 * pixels / resolution)
    signal += deviation * noise_table(side)[random.integers(NOISE_OFFSETS) :][: signal.size].reshape(signal.shape)
    return cv2.resize(np.rint(signal).clip(0, 255), (side, side))


def as_infrared(image: np.ndarray, shape: np.ndarray, visibility: np.ndarray, random: np.random.Generator) -> None:
    """Light the face from beside the lens: pale skin, dark surroundings, and a bright pupil in each open eye."""
    size, ticks = face_axes(shape)[1], np.arange(len(image), dtype=np.float32)
    middle, spread = complex(shape[[0, 16, 30]].mean()), float(size * random.uniform(1, 2.2))
    falloff = np.outer(*(np.exp(-0.5 * ((ticks - at) / spread) ** 2) for at in (middle.imag, middle.real)))
    skin = float(pixels_at(image, shape[27:36]).mean()) + 10
    image[:] = np.minimum(((image + 3) / skin) ** random.uniform(0.45, 0.9) * falloff * random.uniform(110, 220), 255)
    if eyes := [shape[eye] for eye in EYES if (visibility[eye] == 0).sum() < 3]:
        pupil = size * (random.uniform(0.02, 0.045) * CIRCLE + random.normal(0, 0.02))
        open_eyes = [eye for eye in eyes if abs(eye[1:3].sum() - eye[4:].sum()) > 0.08 * size]
        centres = shape[68 + IRIS :][:1] if len(shape) > 68 else map(np.mean, open_eyes)  # Eye samples mark the iris.
        alpha = coverage(image, *(centre + pupil for centre in centres)) * coverage(image, *open_eyes)
        blend(image, random.uniform(190, 255), alpha)


def as_thermal(image: np.ndarray, shape: np.ndarray, random: np.random.Generator) -> None:
    """Paint warm, smooth skin with a trace of its texture, and a cooler nose, brows, hair and background."""
    # A thermal camera has few pixels.
    side = min(int(random.integers(56, 96)), len(image))
    small = cv2.resize(image, (side, side))
    _paint_heat(small, (shape + 0.5 + 0.5j) * side / len(image) - (0.5 + 0.5j), random)
    cv2.resize(small.clip(0, 255), image.shape, image)


def _paint_heat(image: np.ndarray, shape: np.ndarray, random: np.random.Generator) -> None:
    (down, size), side = face_axes(shape), len(image)

    def soft(layer: np.ndarray, radius: float) -> np.ndarray:
        box = (2 * int(radius * size) + 1,) * 2
        return cv2.blur(cv2.blur(layer, box), box)

    middle, half = (shape[0] + shape[16]) / 2, (shape[16] - shape[0]) / 2
    dome = (shape[27] + 2 * middle) / 3 + 0.95 * half * CIRCLE.real - random.uniform(0.7, 1.3) * down * abs(CIRCLE.imag)
    skull = np.r_[shape[:28], shape[36:48], dome, shape[17:27] - 0.3 * down]
    neck = middle + np.array([-0.7, 0.7]) * -1j * down + np.array([[0.5], [random.uniform(1.9, 3)]]) * down
    skin, hair, background = random.uniform((170, 50, 10), (240, 170, 70)).tolist()
    smooth = soft(image, random.uniform(0.01, 0.05))
    texture = (smooth - soft(smooth, 0.25)) / (float(smooth[side // 4 : -side // 4].std()) + 5)
    blotches = smooth_noise(side, 8, random)

    image[:] = background + random.uniform(-0.1, 0.25) * (smooth - smooth.mean())
    shoulders = middle + 2 * down + np.array([-0.8, 0.8, -2.5 + 0.8j, 2.5 + 0.8j, 4j]) * -1j * down
    hairdo = middle + (dome - middle) * random.uniform(1.05, 1.35)
    blend(image, hair + 15 * texture, soft(coverage(image, np.r_[hairdo, shape[[2, 14]]], shoulders), 0.04))
    blend(image, skin + random.uniform(-25, 15) + 6 * blotches, soft(coverage(image, neck.ravel()), 0.025))
    warm = coverage(
        image, *(shape[eye] for eye in EYES), *(shape[at] + 0.07 * size * CIRCLE for at in (39, 42)), shape[60:]
    )
    cold = coverage(image, shape[29:36]) * random.uniform(-10, 100)
    cold += strokes(image, 0.06 * size, shape[17:22], shape[22:27]) * random.uniform(0, 45)
    face = skin + random.uniform(2, 9) * blotches + random.uniform(5, 18) * texture
    face += soft(warm * random.uniform(5, 35) - cold, 0.06)
    # The nose and the lips stand out of a profile.
    alpha = coverage(image, skull, np.r_[shape[27:36], middle], np.r_[shape[48:60], shape[[8, 33]], middle])
    # Skin that is seen at a grazing angle reads cooler.
    blend(image, face - random.uniform(20, 80) * (1 - soft(alpha, 0.15)), soft(alpha, 0.025))
