"""How each kind of network is trained, unless its user says otherwise. This needs no PyTorch."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from edge_align.training.augmentation.accessories import Accessories
from edge_align.training.augmentation.faces import Augmentation
from edge_align.training.augmentation.geometric import Geometric
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.augmentation.sensors import Sensors

_RANGER_RATE = 1e-5
_DSN_CONTEXT = 1.6


@dataclass(frozen=True)
class NetworkSettings:
    samples: int  # At effort 1.
    batch: int
    augmentation: Augmentation
    context: float  # The least half-side of its crop, in the face's frame.
    box_side: int  # The most pixels across a box that its examples keep.
    width: float = 1.0
    passes: int = 1  # How often the runtime applies it, each time in the frame of the last result.
    optimiser: str = "muon"
    rate: float = 0.007
    ends_mildly: bool = False  # Less augmentation in the last steps lets a small network fit plain faces better.


@dataclass(frozen=True)
class NetworkOptions:
    """The user's choices. None stands for the kind's own setting."""

    width: float | None = None
    optimiser: str | None = None
    rate: float | None = None
    start: tuple[str, ...] = ()  # A slim model, or files of tensors, to go on from.
    freeze: tuple[str, ...] = ()
    device: str | None = None
    resume: bool = False
    published: bool = False  # A Deep Shape Network's published widths, augmentation and optimiser.
    batch: int | None = None

    def resolve(self, width: float, optimiser: str, rate: float) -> tuple[float, str, float]:
        """Return the width, optimiser and learning rate to use, given the kind's own."""
        optimiser = self.optimiser or optimiser
        return self.width or width, optimiser, self.rate or (_RANGER_RATE if optimiser == "ranger" else rate)


def checkpoint_path(out: Path) -> Path:
    return out.with_suffix(".checkpoint")


GEOMETRIC = Geometric(roll=0.17, shift=0.07, scale=0.06, stretch=0.04, tracked=0.25, wide=0.2, warped=0.4)
PHOTOMETRIC = Photometric(occluded=0.15, unevenly_lit=0.2, shadowed=0.1, blurred=0.12, noisy=0.15, gamma=0.25)
_IN_ANY_POSE = replace(GEOMETRIC, roll=0.19, cropped=0.2, reflected=0.8, lost=0.02)
_student = partial(
    Augmentation,
    photometric=PHOTOMETRIC,
    accessories=Accessories(masks=0.03, sunglasses=0.02, glasses=0.01),
    sensors=Sensors(tone_curves=0.015, inverted=0.005, infrared=0.015, thermal=0.01, low_light=0.04),
)
_SLIM = _student(replace(_IN_ANY_POSE, tracked=0.15, shift=0.12, wide=0.12, tight=0.06))
_NANO = _student(replace(_SLIM.geometric, shift=0.09, warped=0.25))
_MEDIUM = _student(replace(_IN_ANY_POSE, tracked=0.55, shift=0.06, wide=0.2))
_DAN = Augmentation(replace(GEOMETRIC, tracked=0.7, wide=0.15), PHOTOMETRIC)
_DINOV2 = Augmentation(
    replace(GEOMETRIC, roll=0.3, shift=0.09, scale=0.09, tracked=0.55, tight=0.05, cropped=0.3, reflected=1),
    PHOTOMETRIC,
    accessories=Accessories(masks=0.05, sunglasses=0.03, glasses=0.03),
    sensors=Sensors(tone_curves=0.07, inverted=0.02, infrared=0.03, thermal=0.04, low_light=0.09),
)
_UPRIGHT = Augmentation(
    Geometric(roll=math.radians(9), shift=0.05, scale=0.05, stretch=0.04, wide=0.15, warped=0.3),
    Photometric(occluded=0.08, unevenly_lit=0.15, shadowed=0.075, blurred=0.05, noisy=0.05, gamma=0.2),
)
# One sample in 16 is rolled past 75 degrees.
_ROLLED = replace(_UPRIGHT, geometric=replace(_UPRIGHT.geometric, roll=math.radians(30), wide=0.25, about_box=0.6))
# As published: any roll within 90 degrees, and shifts within 30 of 224 pixels.
_PUBLISHED = Augmentation(Geometric(roll=math.pi / 2, shift=30 / 224 * 2 * _DSN_CONTEXT, uniform=True), Photometric())
# An eye's frame comes from a student's points, so it is off by much of the eye's size.
_EYES = Augmentation(
    Geometric(roll=0.06, shift=0.07, scale=0.06, stretch=0.06, wide=0.2, lost=0.01),
    replace(PHOTOMETRIC, occluded=0.05, noisy=0.2, most_blur=8),
    accessories=Accessories(masks=0.01, sunglasses=0.03, glasses=0.08),
    sensors=Sensors(infrared=0.03, low_light=0.02),
)

NETWORK_SETTINGS = {
    "eyes": NetworkSettings(1_000_000, 256, _EYES, 1.0, 180, rate=0.01),
    "dsn-nano": NetworkSettings(1_000_000, 128, _NANO, 1.3, 96, ends_mildly=True),
    "dsn-slim": NetworkSettings(1_000_000, 128, _SLIM, 1.3, 96, ends_mildly=True),
    "dsn-medium": NetworkSettings(1_000_000, 96, _MEDIUM, 1.25, 144, passes=2),
    "dan": NetworkSettings(250_000, 32, _DAN, 1.25, 176, width=0.5, passes=2, rate=0.003),
    "dinov2": NetworkSettings(250_000, 16, _DINOV2, 1.35, 176, passes=2, rate=0.0015),
    "dsn": NetworkSettings(250_000, 48, _UPRIGHT, _DSN_CONTEXT, 176, rate=0.003, ends_mildly=True),
    "dsn-stn": NetworkSettings(250_000, 48, _ROLLED, _DSN_CONTEXT, 176, rate=0.002, ends_mildly=True),
    "dsn-cascade": NetworkSettings(250_000, 48, _UPRIGHT, _DSN_CONTEXT, 176, passes=2, rate=0.003, ends_mildly=True),
}
PUBLISHED_SETTINGS = {
    kind: NetworkSettings(250_000, 16, _PUBLISHED, _DSN_CONTEXT, 176, width, optimiser="ranger")
    for kind, width in (("dsn", 1), ("dsn-stn", 1), ("dsn-cascade", 0.3))
}
