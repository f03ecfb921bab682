"""What the tracker's search costs on a Cortex-A9 in still and moving scenes, and how soon it finds a new face.

python -m edge_align.benchmarks.tracking DATA

DATA holds 300w/train and open/scenes. In brackets are the faces found by a search that never sleeps.
"""

import subprocess
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import typer

from edge_align import Tracker
from edge_align.benchmarks import building, scenes
from edge_align.benchmarks.emulation import counting
from edge_align.benchmarks.faces import FaceChoice, Sample, chosen_faces
from edge_align.benchmarks.protocol import TRACKING_DETECTOR, packed_face, parse_run
from edge_align.benchmarks.scenes import HEIGHT, WIDTH, Person, Sensor
from edge_align.converters.toolchain import find_toolchain
from edge_align.data.faces import Tally
from edge_align.data.images import read_image, to_grey
from edge_align.kernels.layout import DEFAULT_INTERVAL, IDLE_SLOWNESS
from edge_align.runtime.loading import DEFAULT_DETECTOR, open_file

MODEL = "lbf"
SETTLING, SLOW_SWEEP = 30, IDLE_SLOWNESS * DEFAULT_INTERVAL  # In frames.
SENSORS = {
    "noise 3": Sensor(),
    "noise 10": Sensor(10),
    "dark": Sensor(4, 0.25),
    "clipped": Sensor(1, 2),
    "flicker": Sensor(light=scenes.flicker),
    "exposure steps": Sensor(light=scenes.exposure_steps),
    "exposure ramps": Sensor(light=scenes.exposure_ramps),
}

Pictures = Iterator[np.ndarray]


class Arrival(NamedTuple):
    pictures: Pictures
    frame: int  # The first in which the face is whole and upright.
    place: Callable[[int], complex]


def somewhere(person: Person, random: np.random.Generator) -> complex:
    return complex(*random.uniform(0.7 * person.size, np.subtract((WIDTH, HEIGHT), 0.7 * person.size)))


def walks_in(wall: np.ndarray, person: Person, random: np.random.Generator, walls: Pictures | None = None) -> Arrival:
    speed, end, start = random.uniform(3, 15), somewhere(person, random), int(random.integers(90, 102))
    edge, heading = (person.size / 2, 1) if end.real > WIDTH / 2 else (WIDTH - person.size / 2, -1)

    def place(frame: int) -> complex:
        return complex(edge + heading * min(speed * (frame - start), abs(end.real - edge)), end.imag)

    return Arrival((person.before(each, place(at)) for at, each in enumerate(walls or repeat(wall))), start, place)


def walks_past_a_moving_camera(wall: np.ndarray, person: Person, random: np.random.Generator) -> Arrival:
    return walks_in(wall, person, random, scenes.panning(wall))


def _stays(lead: Callable[[complex], list[np.ndarray]], wall: np.ndarray, person: Person, place: complex) -> Arrival:
    first = lead(place)
    return Arrival(chain(first, repeat(person.before(wall, place))), len(first), lambda frame: place)


def appears(wall: np.ndarray, person: Person, random: np.random.Generator) -> Arrival:
    return _stays(lambda place: [wall] * random.integers(40, 52), wall, person, somewhere(person, random))


def is_there_at_first(wall: np.ndarray, person: Person, random: np.random.Generator) -> Arrival:
    return _stays(lambda place: [], wall, person, somewhere(person, random))


def fades_in(wall: np.ndarray, person: Person, random: np.random.Generator) -> Arrival:
    def lead(place: complex) -> list[np.ndarray]:
        steps = (person.before(wall, place, opacity=step / 75) for step in range(75))
        return [wall] * SETTLING + [each for each in steps for _ in range(4)]

    return _stays(lead, wall, person, somewhere(person, random))


def sits_up(wall: np.ndarray, person: Person, random: np.random.Generator) -> Arrival:
    def lead(place: complex) -> list[np.ndarray]:
        return [person.before(wall, place, 80)] * 70 + [person.before(wall, place, roll) for roll in range(80, 0, -4)]

    return _stays(lead, wall, person, somewhere(person, random))


def delays(arrival: Arrival, frames: Pictures, size: float, trackers: list[Tracker], patience: int) -> np.ndarray:
    """Return how many frames after its arrival each tracker has the face: 0 if before, and inf if not in `patience`."""
    found = np.full(len(trackers), np.inf)
    for at, frame in enumerate(islice(frames, arrival.frame + patience)):
        for index in np.flatnonzero(np.isinf(found)):
            boxes = (face.box for face in trackers[index].update(frame, at / 30))
            if any(abs(complex(x + side / 2, y + side / 2) - arrival.place(at)) < size / 2 for x, y, side, _ in boxes):
                found[index] = max(at - arrival.frame + 1, 0)
        if np.isfinite(found).all():
            break
    return found


def instructions(frames: Pictures) -> np.ndarray:
    """Return the Cortex-A9's count for each frame, from the harness's C runner."""
    toolchain = find_toolchain("cortex-a9")
    with TemporaryDirectory() as scratch:
        for name, model in (("model", MODEL), (TRACKING_DETECTOR, DEFAULT_DETECTOR)):
            Path(scratch, name).write_bytes(open_file(model).deployed())
        with Path(scratch, "frames").open("wb") as stream:
            stream.writelines(packed_face(frame, (0, 0, 1, 1)) for frame in frames)
        runner = counting(toolchain.target).command(str(building.linux_runner(toolchain)))
        done = subprocess.run([*runner, "model", "frames", "1", "mark"], cwd=scratch, capture_output=True, text=True)
    return np.array(parse_run((done.stdout + done.stderr).splitlines(), MODEL).calls)


def print_costs(photos: list[np.ndarray], faces: list[Sample], clips: int) -> None:
    def empty(wall: np.ndarray, clip: int) -> Pictures:
        return repeat(wall)

    def one_face(wall: np.ndarray, clip: int) -> Pictures:
        return Person(faces[clip], 100 + 40 * (clip % 3)).swaying(wall, 300 + 200j)

    rows = [(f"empty, {name}", empty, sensor) for name, sensor in SENSORS.items()]
    rows += [("one face", one_face, Sensor()), ("moving camera", lambda wall, clip: scenes.panning(wall), Sensor())]
    for name, pictures, sensor in rows:
        counts = []
        for clip in range(clips):
            random = np.random.default_rng(clip)
            frames = sensor.record(pictures(scenes.backdrop(photos, random), clip), random)
            counts.append(instructions(islice(frames, SETTLING + SLOW_SWEEP)) / 1e6)
        settled = np.array(counts)[:, SETTLING:]
        print(f"{name}: mean {settled.mean():.3f} M, least frame {settled.min():.3f} M, worst {np.max(counts):.2f} M")


def print_delays(photos: list[np.ndarray], faces: list[Sample], patience: int = 60) -> None:
    kinds = appears, is_there_at_first, fades_in, sits_up, walks_past_a_moving_camera
    rows: list[tuple[str, Any, Sensor, float, float]] = [  # With the largest face, and its contrast.
        *((f"walks in, {name}", walks_in, sensor, 160, 1) for name, sensor in SENSORS.items()),
        *((kind.__name__.replace("_", " "), kind, Sensor(), 160, 1) for kind in kinds),
        ("appears, small and faint", appears, Sensor(5), 64, 0.3),
    ]
    for name, kind, sensor, largest, contrast in rows:
        found = []
        for trial, face in enumerate(faces):
            random = np.random.default_rng(trial)
            person = Person(face, random.uniform(64, largest), contrast)
            arrival = kind(scenes.backdrop(photos, random), person, random)
            trackers = [Tracker(MODEL, idle_interval=idle, eyes=False) for idle in (None, DEFAULT_INTERVAL)]
            found.append(delays(arrival, sensor.record(arrival.pictures, random), person.size, trackers, patience))
        soon, ever = (np.sum(np.array(found) <= frames, axis=0) for frames in (8, patience))
        print(f"{name}: of {len(faces)}, {soon[0]} ({soon[1]}) in 8 frames and {ever[0]} ({ever[1]}) in {patience}")


def main(data: Path, clips: int = 3, trials: int = 30) -> None:
    photos = [to_grey(read_image(path)) for path in sorted((data / "open/scenes").glob("*.jpg"))[::5]]
    faces = list(chosen_faces(FaceChoice([data / "300w/train"], trials), Tally()))
    print_costs(photos, faces, clips)
    print_delays(photos, faces)


if __name__ == "__main__":
    typer.run(main)
