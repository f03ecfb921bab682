import cv2
import numpy as np
import pytest

from edge_align.data.images import write_image
from edge_align.data.pts import format_pts

HOUSE = np.array([[-1, 1], [1, 1], [1, -0.2], [0, -1], [-1, -0.2]])


def _draw_houses(folder, count, seed):
    random, rows = np.random.default_rng(seed), ["image,left,top,width,height"]
    for index in range(count):
        corners = 64 + 30 * (HOUSE + random.normal(0, 0.15, HOUSE.shape))
        image = random.normal(60, 8, (128, 128)).astype(np.uint8)
        cv2.fillPoly(image, [np.round(corners * 16).astype(np.int32)], 190, cv2.LINE_AA, 4)
        write_image(folder / f"{index}.png", image)
        (folder / f"{index}.pts").write_text(format_pts(corners))
        rows.append(f"{index}.png,30,30,68,68")
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="session")
def draw_houses():
    """Writes a labelled folder of shapes that are not faces."""
    return _draw_houses
