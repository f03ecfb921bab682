"""Whether the tracker keeps a face through a turn to full profile and back, on renders of validation portraits.

python -m edge_align.benchmarks.turning DATA [MODEL] [DETECTOR]

DATA holds `open`.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from edge_align import Tracker
from edge_align.runtime.loading import DEFAULT_DETECTOR, DEFAULT_MODEL
from edge_align.training.rendering.folder import Renderer
from edge_align.training.rendering.scene import Render

_YAWS = np.arange(0, 91, 5)  # At 30 frames a second, a brisk turn of 150 degrees a second.
_PEOPLE, _HELD_FRAMES, _FPS = 30, 15, 30


def turn(renderer: Renderer, person: int) -> list[Render]:
    """Return the frames of a turn to one side, a pause in profile, and the turn back."""
    away = renderer.sequence(person, [(yaw * (-1) ** person, 0, 0) for yaw in _YAWS])
    return [away[0]] * _HELD_FRAMES + away + [away[-1]] * _HELD_FRAMES + away[::-1]


def yaw_errors(tracker: Tracker, frames: list[Render]) -> np.ndarray:
    """Return the error in each frame of the turn, or NaN where the face that was there at its start is missing."""
    seen = [{face.id: face for face in tracker.update(each.image, at / _FPS)} for at, each in enumerate(frames)]
    first = next(iter(seen[_HELD_FRAMES - 1]), None)
    yaws = [faces[first].pose.yaw if first in faces else np.nan for faces in seen]
    return abs(yaws - np.array([each.labels.pose[0] for each in frames]))[_HELD_FRAMES:]


def main(
    data: Path,
    model: Annotated[str, typer.Argument()] = DEFAULT_MODEL,
    detector: Annotated[str, typer.Argument()] = DEFAULT_DETECTOR,
) -> None:
    renderer = Renderer(data / "open", validation=True)
    errors = np.array([yaw_errors(Tracker(model, detector=detector), turn(renderer, at)) for at in range(_PEOPLE)])
    kept, found = ~np.isnan(errors).any(1), ~np.isnan(errors[:, 0])
    print(f"Of {found.sum()} faces found from the front, {kept.sum()} kept their id in every frame.")
    print(f"Median yaw error in full profile: {np.nanmedian(errors[:, len(_YAWS)]):.1f} degrees")


if __name__ == "__main__":
    typer.run(main)
