"""How faces are searched for, followed and measured: an `ea_settings`, with errors that name the setting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

from edge_align.errors import EdgeAlignError
from edge_align.kernels import layout, records

_FAR = 1e6

ROTATIONS = (0, 90, 180, 270)


class Camera(NamedTuple):
    """A pinhole camera's intrinsics, in the pixels of its frames as they are given."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_field_of_view(cls, degrees: float, width: int, height: int) -> "Camera":
        """`degrees` is across the frame's width."""
        if not 1 <= degrees <= 170:
            raise EdgeAlignError(f"a field of view is 1 to 170 degrees, not {degrees}.")
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)


@dataclass(frozen=True)
class Settings:
    most_faces: int = layout.DEFAULT_MOST_FACES
    interval: int = layout.DEFAULT_INTERVAL
    rotation: int = 0
    smallest_face: float | None = None
    strictness: float = 0.0
    smoothing: float = 1.0
    region: Sequence[float] | None = None
    camera: Sequence[float] | None = None
    idle_interval: int | None = None
    record: records.Settings = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        _check("most_faces", self.most_faces, 1, layout.MAX_FACES, Integral)
        _check("interval", self.interval, 1, layout.MAX_INTERVAL, Integral)
        if self.idle_interval is not None:
            _check("idle_interval", self.idle_interval, 1, layout.MAX_IDLE_INTERVAL, Integral)
        if self.rotation not in ROTATIONS:
            raise EdgeAlignError(f"the rotation must be 0, 90, 180 or 270, not {self.rotation!r}.")
        if self.smallest_face is not None:
            _check("smallest_face", self.smallest_face, layout.MIN_FACE, layout.MAX_BOX_SIDE)
        _check("strictness", self.strictness, -10, 10)
        _check("smoothing", self.smoothing, 0, 100)
        region = _four("region (left, top, width, height)", self.region, (2, 3))
        camera = _four("camera (fx, fy, cx, cy)", self.camera, (0, 1))
        counts = self.most_faces, self.interval, int(self.rotation)
        floats = self.smallest_face or 0, self.strictness, self.smoothing
        record = records.Settings(*counts, *floats, tuple(region), tuple(camera), self.idle_interval or 0)
        object.__setattr__(self, "record", record)

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, tuple(getattr(self, each.name) for each in fields(self) if each.init)


def _check(name: str, value: float, least: float, most: float, kind: type = Real) -> None:
    if not (isinstance(value, kind) and least <= value <= most):
        number = "a whole number" if kind is Integral else "a number"
        raise EdgeAlignError(f"{name} must be {number} from {least:.7g} to {most:.7g}, not {value!r}.")


def _four(name: str, given: Sequence[float] | None, sizes: tuple[int, int]) -> list[float]:
    if given is None:
        return [0] * 4
    try:
        numbers = [float(each) for each in given]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) != 4 or not all(abs(each) <= _FAR for each in numbers) or min(numbers[at] for at in sizes) < 1:
        raise EdgeAlignError(f"the {name} must be 4 finite numbers with sizes of 1 or more, not {given!r}.")
    return numbers
