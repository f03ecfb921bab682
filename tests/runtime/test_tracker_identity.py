"""An id stays with one person. The people are faces from 300W's test set, pasted on a noisy wall."""

import cv2
import numpy as np
import pytest

from edge_align import Tracker, find_faces
from edge_align.data.images import read_image, to_grey

TRIALS, SIDE = 40, 220


@pytest.fixture(scope="module")
def people(shared_data):
    images = [to_grey(read_image(path)) for path in sorted(shared_data.glob("300w/common/*.jpg"))[::8]]
    return [(image, face.box) for image in images for face in find_faces(image)[:1] if face.confidence > 0.9]


@pytest.fixture(scope="module")
def draw(stage):
    wall, noise = stage()[:300], np.random.default_rng(0).normal(0, 3, (8, 300, 640)).astype(np.int16)

    def draw(number, *placed):
        frame = np.pad(wall, SIDE)
        for (image, mask), place in placed:
            left, top = int(place.real) + SIDE // 2, int(place.imag) + SIDE // 2
            cv2.copyTo(image, mask, frame[top : top + SIDE, left : left + SIDE])
        return cv2.add(frame[SIDE:-SIDE, SIDE:-SIDE], noise[number % 8], dtype=cv2.CV_8U)

    return draw


def two_heads(people, random):
    size = random.uniform(80, 120)
    for index in random.choice(len(people), 2, replace=False):
        image, (left, top, side, _) = people[index]
        middle, mask = (left + side / 2, top + side / 2), np.zeros_like(image)
        cv2.ellipse(mask, (middle, (1.25 * side, 1.6 * side), 0), 255, -1)
        placing = cv2.getRotationMatrix2D(middle, 0, size * random.uniform(1, 1.1) / side)
        placing[:, 2] += np.subtract(SIDE / 2, middle)
        yield [cv2.warpAffine(each, placing, (SIDE, SIDE)) for each in (cv2.blur(image, (2, 2)), mask)]


def ids_at(faces, place):
    return {face.id for face in faces if abs(complex(*face.box[:2]) + face.box[2] * (0.5 + 0.5j) - place) < 35}


@pytest.mark.parametrize("model", ["dsn-slim", "ert"])
@pytest.mark.parametrize(("speed", "most_faces"), [(7, 4), (10, 4), (14, 4), (10, 1)])
@pytest.mark.slow
def test_someone_who_walks_in_front_takes_no_id(people, draw, model, speed, most_faces):
    """With room for one face, the walker is not being tracked when they meet."""
    random, swapped, kept = np.random.default_rng(speed), 0, 0
    for _ in range(TRIALS):
        (still, walker), tracker, start = (
            two_heads(people, random),
            Tracker(model, most_faces=most_faces),
            90 + 1j * random.uniform(130, 170),
        )
        own, others = set(), set()
        for number in range(20 + 460 // speed):
            place = start + speed * max(number - 20, 0)
            placed = [(still, 320 + 150j), (walker, place)][: most_faces if number < 15 else 2]
            faces = tracker.update(draw(number, *placed), number / 30)
            if abs(place.real - 320) > 70:
                own, others = own | ids_at(faces, 320 + 150j), others | ids_at(faces, place)
        swapped, kept = swapped + bool(own & others), kept + (len(own) == len(others) == 1)
    print(f"{model} at {speed} pixels a frame, {most_faces=}: {swapped} swapped and {kept} kept of {TRIALS}")
    assert swapped <= 0.1 * TRIALS if most_faces == 1 else (swapped <= 0.05 * TRIALS and kept >= 0.8 * TRIALS)


@pytest.mark.parametrize("model", ["dsn-slim", "ert"])
def test_after_a_cut_another_person_has_another_id(people, draw, model):
    random, carried, found = np.random.default_rng(0), 0, 0
    for shift in np.linspace(0, 150, 2 * TRIALS):
        (first, second), tracker = two_heads(people, random), Tracker(model)
        frames = [draw(0, (first, 260 + 150j))] * 20 + [draw(0, (second, 260 + shift + 150j))] * 20
        faces = [tracker.update(frame, number / 30) for number, frame in enumerate(frames)]
        after = set().union(*(ids_at(each, 260 + shift + 150j) for each in faces[20:]))
        carried, found = carried + bool(after & {face.id for face in faces[19]}), found + bool(after)
    print(f"{model}: {carried} ids carried over {2 * TRIALS} cuts")
    assert carried <= 0.05 * 2 * TRIALS and found >= 0.95 * 2 * TRIALS


@pytest.mark.parametrize("model", ["dsn-slim", "ert"])
def test_a_light_that_is_switched_changes_no_id(stage, model):
    frame = stage((320 + 240j, 140, 0))
    side_lit = (frame * np.linspace(0.1, 1.3, 640)).clip(0, 255).astype(np.uint8)
    assert keeps_its_id(model, [frame] * 20 + [frame // 5] * 5 + [side_lit] * 5 + [frame] * 5)


@pytest.mark.parametrize(("model", "least"), [("dsn-slim", 190), ("ert", 100)])
def test_a_passing_hand_changes_few_ids(stage, model, least):
    """Only a model with a visibility head can tell a hand from another face."""
    kept = 0
    for trial in range(240):
        frame, height = stage((320 + trial % 5 + 240j, 120 + 0.4 * trial, 0)), 285 - 10 * (trial % 4)
        hands = [cv2.ellipse(frame.copy(), (x, height), (45, 32), 0, 0, 360, 170, -1) for x in range(200, 440, 12)]
        kept += keeps_its_id(model, [frame] * 20 + hands + [frame] * 5)
    print(f"{model}: {kept} of 240 ids outlast a hand")
    assert kept >= least


def keeps_its_id(model, frames):
    tracker = Tracker(model)
    found = [tracker.update(frame, number / 30) for number, frame in enumerate(frames)]
    return {face.id for faces in found for face in faces} == {1} and bool(found[-1])
