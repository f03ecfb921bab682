import cv2
import numpy as np

import edge_align
from edge_align.data.images import write_image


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
