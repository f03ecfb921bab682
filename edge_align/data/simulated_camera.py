"""A simulated camera for the demo: mounted low, with a lamp to one side and a noisy sensor.

python -m edge_align.data.simulated_camera FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from edge_align.data.images import to_grey, write_image
from edge_align.data.portraits import Portrait, portraits, warped_portrait

FRAME_SIZE = (320, 240)
DEMO_FRAMES = 160


def simulated_frame(portrait: Portrait, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a grey frame and the face's box."""
    image, box = warped_portrait(portrait, FRAME_SIZE, random.uniform(95, 130), random, tilt=0.35)
    across = (np.arange(FRAME_SIZE[0]) - box[0]) / box[2] - random.uniform(0.45, 0.65)
    lamp = 0.06 + 0.94 / (1 + np.exp(14 * across))
    photons = random.poisson(cv2.GaussianBlur(to_grey(image) / 255, (0, 0), 0.6) ** 2.2 * lamp * 120 + 0.3)
    return (110 * (photons / 120) ** (1 / 2.2)).clip(0, 255).astype(np.uint8), box


def record(folder: Path, frames: int = DEMO_FRAMES) -> None:
    random, people = np.random.default_rng(0), portraits()
    for frame in range(frames):
        write_image(folder / f"{frame:03}.png", simulated_frame(people[frame % len(people)], random)[0])


if __name__ == "__main__":
    record(Path(sys.argv[1]))
    print(
        f"Wrote {DEMO_FRAMES} frames of a SIMULATED camera to {sys.argv[1]}: "
        f"warps of {len(portraits())} portraits, side-lit and noisy.\n"
        "The same people are on both sides of the split, so expect a smaller gain from a real camera.\n"
        "For your own pictures: make demo IMAGES=folder"
    )
