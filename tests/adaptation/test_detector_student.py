import cv2
import numpy as np

import edge_align
from edge_align.data.images import write_image


def doll(random):
    """A blurred drawing that the bundled detector takes for a face."""
    image, (x, y) = np.full((240, 320), random.integers(60, 120), np.uint8), random.integers(70, 170, 2).tolist()
    parts = [
        (0, 0, 38, 50, 190),
        (-16, -10, 8, 4, 70),
        (16, -10, 8, 4, 70),
        (0, 25, 14, 4, 90),
        (0, 10, 6, 3, 130),
        (0, -42, 36, 12, 30),
    ]
    for across, down, width, height, shade in parts:
        cv2.ellipse(image, (x + across, y + down), (width, height), 0, 0, 360, shade, -1)
    return cv2.GaussianBlur(image, (0, 0), 4)


def test_the_detector_learns_what_is_in_an_empty_scene_and_forgets_little(make_clip, face, cli, tmp_path):
    make_clip(tmp_path / "clip.avi", 40)
    random = np.random.default_rng(0)
    for index in range(60):
        write_image(tmp_path / f"empty/{index}.png", doll(random))
    command = ["distill", "clip.avi", "--student", "detector", "--empty", "empty", "--teacher", "dsn-medium"]
    report = cli(*command, "--out", "mine.eam", "--json").json
    assert report["improved"] and report["false_finds_after"] <= report["false_finds_before"] / 2
    assert report["recall_after"] == 100 and len(edge_align.find_faces(face.image, detector="mine.eam")) == 1
    assert cli("export", "ert", "--detector", "mine.eam", "--out", "board").status == 0
    assert edge_align.load("board/detector.eam").card.parent == edge_align.load("detector").identity


def test_a_student_carries_its_adapted_detector_to_every_call(make_clip, cli, tmp_path):
    make_clip(tmp_path / "clip.avi", 40)
    random = np.random.default_rng(0)
    for index in range(60):
        write_image(tmp_path / f"empty/{index}.png", doll(random))
    report = cli("distill", "clip.avi", "--empty", "empty", "--teacher", "dsn-medium", "--out", "my.eam", "--json").json
    assert report["detector_adapted"]
    own, dolls = edge_align.Tracker("my.eam").detector, [doll(random) for _ in range(20)]
    assert own.card.parent == edge_align.load("detector").identity
    assert cli("info", "my.eam", "--json").json["detector"] == own.identity
    found, by_bundled = (
        sum(len(edge_align.find_faces(each, "my.eam", detector=named)) for each in dolls)
        for named in (None, "detector")
    )
    assert found < by_bundled / 2
    assert cli("export", "my.eam", "--out", "board").status == 0
    assert (tmp_path / "board/detector.eam").read_bytes() == own.file.deployed()
    assert cli("info", "board/model.eam", "--json").json["detector"] is None
