"""Face masks and glasses, drawn to fit a face's own points. See `drawing` for the arguments' forms."""

from dataclasses import dataclass

import numpy as np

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

_CLOTHS = (205, 255), (130, 200), (8, 55), (50, 200)  # The grey of white, blue, black and patterned masks.
# For each side of the face: its sign, the jaw from ear to chin, and the outer corners of the eye and the mouth.
_SIDES = (-1, np.arange(9), 36, 48), (1, np.arange(16, 7, -1), 45, 54)
_FROM_CHIN = np.linspace(1, 0, 7)  # For each jaw point that a mask covers on one side.


@dataclass(frozen=True)
class Accessories:
    """Shares of all samples. They apply only to the 68-point scheme."""

    masks: float = 0.0
    sunglasses: float = 0.0  # Opaque.
    glasses: float = 0.0  # Clear or tinted, so the eyes stay visible.


def draw_mask(image: np.ndarray, shape: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw a mask with its straps, and return which of the points it covers."""
    down, size = face_axes(shape)
    # One in eight is worn under the nose.
    below_nose, height = random.random() < 0.125, random.random()
    top = shape[33] + 0.12 * down if below_nose else shape[29] + (1.3 * height - 0.2) * (shape[28] - shape[29])
    centre, slack = shape[51], random.uniform(0, 0.1)
    front = np.r_[top, shape[48:60], shape[:0] if below_nose else shape[30:36]]
    front += 0.07 * size * np.exp(1j * np.angle(front - centre))
    panels, straps, cheeks = [], [], []
    for outward, jaw, eye, mouth in _SIDES:
        # The cloth ends well before the ear, which shows on the near side of a turned head.
        inset = np.clip(0.6 * (abs(shape[jaw[3]] - shape[33]) / size - 1.2), 0, 0.35) * _FROM_CHIN**2
        edge = shape[jaw[2:]] + (inset - 0.04 - slack * (1 - _FROM_CHIN)) * (centre - shape[jaw[2:]])
        edge[0] += (0.15 if below_nose else -0.18 * height) * down
        cheeks.append(shape[eye] + (0.72 if below_nose else 0.5 - 0.17 * height) * (shape[mouth] - shape[eye]))
        panels.append(np.r_[cheeks[-1], edge, centre])
        if outward * ((shape[jaw[0]] - shape[eye]) / down).imag < 0:  # Otherwise the head hides this ear.
            straps += [np.r_[edge[0], shape[jaw[0]]], np.r_[edge[2], shape[jaw[2]]]]
    panels.append(np.r_[front, cheeks, edge[-1]])

    kind, light = random.integers(len(_CLOTHS)), np.clip(pixels_at(image, shape[27:36]).mean() / 130, 0.3, 1)
    grey = float(light * random.uniform(*_CLOTHS[kind]))
    blend(
        image,
        grey if random.random() < 0.6 else 220 * float(light),
        strokes(image, size * random.uniform(0.012, 0.04), *straps),
    )
    alpha = coverage(image, *panels)
    blend(image, _cloth(len(image), complex(shape[30]), complex(down), grey, kind == 3, random), alpha)
    return pixels_at(alpha, shape) > 0.5


def _cloth(
    side: int, nose: complex, down: complex, grey: float, patterned: bool, random: np.random.Generator
) -> np.ndarray:
    """Return a (side, side) texture that is brightest near the nose, with pleats that sag below it."""
    ticks = np.arange(side, dtype=np.float32)
    x, y, unit = ticks - nose.real, ticks[:, None] - nose.imag, 1j / down
    across, along = x * unit.real - y * unit.imag, x * unit.imag + y * unit.real
    wrinkles, (sag, pitch, depth, tilt) = smooth_noise(side, 7, random), random.random(4).tolist()
    phase = along * (1 + 0.5 * sag * across**2) * (14 + 16 * pitch) + 0.7 * wrinkles
    pleats = np.sin(phase) + 0.5 * np.sin(2 * phase)
    shade = 1 + 0.3 * (tilt - 0.5) * across - 0.1 * (across**2 + along**2) + 0.03 * wrinkles + 0.11 * depth**2 * pleats
    if patterned:
        frequency = random.uniform(8, 35)
        checks = np.sin(frequency * across + wrinkles) * np.sin(frequency * along * random.integers(2).item() + 1)
        pattern = checks if random.random() < 0.5 else smooth_noise(side, int(frequency), random)
        shade *= 1 + random.uniform(0.2, 0.7) * np.clip(4 * pattern, -1, 1)
    return np.clip((grey + 25) * shade - 25, 0, 255)  # Even black cloth has a sheen.


def draw_glasses(image: np.ndarray, shape: np.ndarray, opaque: bool, random: np.random.Generator) -> np.ndarray:
    """Draw lenses, their glints and a frame, and return which of the points they hide."""
    down, size = face_axes(shape)
    centres = np.array([shape[eye].mean() for eye in EYES])
    # Lenses narrow with the eyes' distance as the head turns, but wrap around far enough to cover an eye in profile.
    across = -1j * down / size
    apart, forward = (centres[1] - centres[0]) / across, ((shape[30] - shape[[1, 15]].mean()) / across).real
    across *= np.exp(1j * np.angle(apart + 0.3 * size))
    width, height, squareness, droop = random.uniform((0.36, 0.18, 0.5, 0), (0.45, 0.3, 1, 0.25))
    x, y = (np.sign(each) * abs(each) ** squareness for each in (CIRCLE.real, CIRCLE.imag))
    offset = 0.06 * forward * across + random.uniform(0, 0.08) * down
    lenses, lines = [], []
    for eye, centre, outward, ear in zip(EYES, centres, (-1, 1), shape[[0, 16]], strict=True):
        reach = max(width * apart.real, 0.9 * np.ptp((shape[eye] / across).real) + 0.06 * abs(forward))
        outline = outward * reach * x * (1 - 0.4 * droop * y) + 1j * (height + 0.04 * opaque) * size * y * (
            1 + droop * x * (y > 0)
        )
        lens = centre + offset + across * outline
        lenses.append(lens)
        lines.append(np.r_[lens, lens[0]])
        if outward * ((ear - lens[-1]) / across).real > 0:  # Otherwise the head hides this temple.
            lines.append(np.r_[lens[-1], ear - 0.08 * down])
    lines.append(np.array([lenses[0][11], (lenses[0][11] + lenses[1][11]) / 2 - 0.03 * down, lenses[1][11]]))

    alpha = coverage(image, *lenses)
    transmittance = 0 if opaque else min(random.uniform(0.4, 1.4), 0.97)
    reflection = np.maximum(smooth_noise(len(image), 9, random) + random.uniform(0, 2), 0) * (30 * random.random() ** 2)
    blend(image, transmittance * image + (reflection + random.uniform(0, 50) if opaque else 0.5 * reflection), alpha)
    if random.random() < 0.6:
        spot, *axes = random.uniform((0, 0.02, 0.02), (20, 0.12, 0.05))
        glint = axes[0] * CIRCLE.real * across * size + axes[1] * CIRCLE.imag * down
        glints = (0.65 * lens[int(spot)] + 0.35 * lens.mean() + glint for lens in lenses)
        blend(image, 255, coverage(image, *glints) * alpha * random.uniform(0.3, 1))
    frame = random.uniform(5, 60) if random.random() < 0.7 else random.uniform(60, 230)
    blend(image, frame, strokes(image, size * random.uniform(0.01, 0.07), *lines))
    return (pixels_at(alpha, shape) > 0.5) & opaque
