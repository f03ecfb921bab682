import numpy as np
import pytest

from edge_align import EdgeAlignError, find_faces, load
from edge_align.data.faces import Label
from edge_align.data.images import write_image
from edge_align.kernels.layout import EYEBALL, IRIS
from edge_align.runtime.frames import as_complex
from edge_align.training.augmentation.faces import Augmentation, CropFormat
from edge_align.training.augmentation.geometric import Geometric
from edge_align.training.augmentation.photometric import Photometric
from edge_align.training.examples import make_example
from edge_align.training.eye_samples import EyeSampler, eye_examples, with_eye_points


@pytest.fixture(scope="module")
def label(face):
    (found,) = find_faces(face.image)
    return Label(found.points, np.array(found.box), irises=found.irises, gaze=np.array(found.gaze))


def examples_of(face, label):
    return eye_examples([make_example(face.image, label.box, with_eye_points(label))])


@pytest.mark.parametrize("eye", [0, 1])
def test_samples_show_an_eye_as_the_kernels_do(face, label, eye):
    sampler = EyeSampler([examples_of(face, label)[eye]] * 20, CropFormat(32, 1))
    batch = sampler.draw(Augmentation(Geometric(), Photometric()), 1, (0,))
    found = load("eyes").align(batch.pixels[0].astype(np.uint8), (-3.06, -8.63, 37.12, 37.12))  # The whole sample.
    np.testing.assert_allclose((found + 0.5) / 16 - 1, batch.points[0], atol=0.08)


def test_the_gaze_is_mirrored_with_the_left_eye(face, label):
    examples = examples_of(face, Label(label.points, label.box, irises=label.irises, gaze=np.array([30, 0])))
    right, left = (as_complex(each.points[68 + IRIS] - each.points[68 + EYEBALL]) for each in examples)
    assert right.real > 5 and left == pytest.approx(-right.conjugate(), abs=0.01)


def test_data_without_gaze_is_refused(face, label):
    with pytest.raises(EdgeAlignError, match="Add a folder of renders"):
        examples_of(face, Label(label.points, label.box))


def test_a_trained_one_replaces_the_bundled_one(cli, face, label, tmp_path):
    write_image(tmp_path / "faces/0.png", face.image)
    for index in range(1, 10):
        (tmp_path / f"faces/{index}.png").symlink_to("0.png")
    arrays = {name: [getattr(label, name)] * 10 for name in ("points", "irises", "gaze")}
    np.savez(tmp_path / "faces/labels.npz", image=[f"{index}.png" for index in range(10)], **arrays)
    assert cli("train", "eyes", "faces", "--effort", 0.003, "--batch", 32, "--out", "mine.eam").status == 0
    assert 0 < abs(find_faces(face.image, eyes="mine.eam")[0].irises - label.irises).max() < 4
