import cv2
import numpy as np

import edge_align
from edge_align.converters.network_file import DETECTOR_TAGS, read_detector
from edge_align.data.faces import Tally
from edge_align.data.images import to_grey, write_image
from edge_align.runtime.loading import open_file
from edge_align.training.detector.annotated_data import AnnotatedData
from edge_align.training.detector.networks import DetectorNetwork
from edge_align.training.detector.samples import tone_curve
from edge_align.training.detector.training import split_scenes
from edge_align.training.networks.deployed import cell_features


def draw_targets(folder, count, seed):
    """Rings among squares."""
    random, rows = np.random.default_rng(seed), ["image,left,top,width,height"]
    for index in range(count):
        image = random.normal(90, 6, (240, 320)).astype(np.uint8)
        for _ in range(4):
            cv2.rectangle(
                image, (*random.integers(0, 240, 2), *random.integers(20, 70, 2)), int(random.integers(255)), -1
            )
        x, y, radius = random.integers((50, 50, 30), (270, 190, 45)).tolist()
        for shade, share in ((230, 1), (20, 0.65), (230, 0.3)):
            cv2.circle(image, (x, y), round(share * radius), shade, -1)
        write_image(folder / f"{index}.png", image)
        rows.append(f"{index}.png,{x - radius},{y - radius},{2 * radius},{2 * radius}")
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder


def test_a_detector_is_trained_from_a_users_boxes_alone(cli, refused, tmp_path):
    draw_targets(tmp_path / "train", 60, 0), draw_targets(tmp_path / "test", 20, 1)
    assert cli("train", "detector", "train", "--effort", "0.008", "--width", "0.4", "--out", "rings.eam").status == 0
    (score,) = cli("evaluate", "rings.eam", "test", "--json").json["sets"].values()
    assert score["recall"] >= 90 and score["false_finds"] <= 0.3
    assert "non-commercial" not in " ".join(edge_align.load("rings.eam").card.terms)
    assert "finds faces, not landmarks" in refused("align", "test", "--model", "rings.eam")
    assert "not a detector" in refused("label", "test", "--detector", "ert", "--out", "labels")


def test_an_unfolded_stage_computes_what_the_kernel_does(face):
    file, grey = open_file("detector"), to_grey(face.image)
    for tag, stage in zip(DETECTOR_TAGS, read_detector(file), strict=True):
        pixels = tone_curve(np.float32([cv2.resize(grey[cut:, cut:], (stage.side,) * 2) for cut in range(0, 80, 10)]))
        expected = cell_features(file, tag, pixels) @ stage.head + (-1.4, 0, 0, 0)
        errors = abs(DetectorNetwork.unfold(stage, pixels, -1.4).predict(pixels) - expected).mean((0, 1))
        assert (errors < (0.15, 0.02, 0.02, 0.02)).all()


def test_a_detector_goes_on_from_another(cli, refused, face, tmp_path):
    draw_targets(tmp_path / "train", 12, 0)
    command = "train", "detector", "train", "--effort", "0.0001", "--rate", "1e-6", "--out", "next.eam"
    assert "goes on from one detector" in refused(*command, "--start", "dsn-slim")
    assert "at its own width" in refused(*command, "--start", "detector", "--width", "0.5")
    assert cli(*command, "--start", "detector").status == 0
    parent, child = edge_align.load("detector"), edge_align.load("next.eam")
    assert child.card.parent == parent.identity and set(parent.card.terms) <= set(child.card.terms)
    np.testing.assert_allclose(child.detect(face.image)[0].box, parent.detect(face.image)[0].box, atol=8)


def test_faces_too_small_to_learn_from_are_refused(refused, tmp_path):
    rows = (f"{index}.png,50,50,12,12" for index in range(12))
    (draw_targets(tmp_path / "train", 12, 0) / "boxes.csv").write_text(
        "\n".join(["image,left,top,width,height", *rows])
    )
    assert "12 are too small" in refused("train", "detector", "train", "--out", "small.eam")


def test_a_repeated_folder_keeps_its_validation_pictures_out_of_training(tmp_path):
    folder = draw_targets(tmp_path / "train", 23, 0)
    training, validation = split_scenes(AnnotatedData([folder] * 3, Tally()).scenes)
    assert (len(training), len(validation)) == (63, 2)
    assert not any(np.array_equal(each.image, other.image) for each in training for other in validation)
