from dataclasses import replace

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge_align.kernels.layout import Tag
from edge_align.runtime.aligner import KernelAligner
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex
from edge_align.runtime.model_file import ModelFile
from edge_align.training.trees.cascade import Cascade, Probes, Stage, pack_splits

CARD = Card("test", "ert", "custom")


def open_cascade(cascade):
    return KernelAligner(ModelFile(cascade.to_model(CARD), desktop_library()))


@given(
    st.integers(2, 40), st.integers(1, 3), st.integers(1, 5), st.integers(1, 7), st.integers(1, 4), st.integers(0, 999)
)
def test_a_stage_adds_the_leaves_that_its_pixels_lead_to(
    landmarks, anchor_blocks, tree_blocks, depth, component_blocks, seed
):
    random = np.random.default_rng(seed)
    anchors, trees, components = 8 * anchor_blocks, 4 * tree_blocks, 16 * component_blocks
    # With two grey pixels and points on whole pixels, no comparison is near a tie.
    image = random.choice(np.array([40, 200], np.uint8), (64, 64))
    start = as_complex(random.permutation(32 * 32)[:landmarks, None] // [1, 32] % 32) / 32
    mean = (start - start.mean()) * 2
    probes = Probes(
        random.integers(landmarks, size=(anchors, 2)),
        random.integers(2, size=anchors),
        as_complex(random.integers(-40, 40, (anchors, 4, 2))) / 16,
    )
    first, second = random.integers(4 * anchors, size=(2, (trees << depth) - trees))
    threshold = random.choice([-20, -1, 0, 20], len(first))
    stage = Stage.idle(probes, landmarks, pack_splits(first, second, threshold), trees)
    stage = stage.with_regression(
        random.normal(0, 0.02, (trees << depth, components)), random.normal(0, 0.1, (components, 2 * landmarks))
    )

    shape = start * 32 + (10 + 12j)
    places = 16 * probes.places(shape / 16)
    pixels = image[places.imag.round().clip(0, 63).astype(int), places.real.round().clip(0, 63).astype(int)].astype(int)
    nodes = np.arange(trees, 2 * trees)
    for _ in range(depth):
        nodes = 2 * nodes + (pixels[first[nodes - trees]] - pixels[second[nodes - trees]] > threshold[nodes - trees])
    values, directions = stage.regression()
    expected = shape + 16 * as_complex((values[nodes - (trees << depth)].sum(0) @ directions).reshape(2, -1).T)

    points = open_cascade(Cascade(start, mean, (stage,))).align(image, (10, 12, 32, 32))
    np.testing.assert_allclose(as_complex(points), expected, atol=1e-3)


def test_a_cascade_survives_unpacking_and_packing(ert, face):
    again = open_cascade(Cascade.from_model(ert.file))
    assert len(again.file.section(Tag.TREES)) == len(ert.file.section(Tag.TREES))
    np.testing.assert_allclose(again.align(face.image, face.box), ert.align(face.image, face.box), atol=1e-3)


def test_a_denoising_cascade_reads_the_means_that_its_trainer_does(ert, face):
    cascade = Cascade.from_model(ert.file)
    exported = ModelFile(open_cascade(replace(cascade, denoises=True)).file.deployed(), desktop_library())
    expected = open_cascade(cascade).align(cv2.blur(face.image, (3, 3)), face.box)
    np.testing.assert_allclose(KernelAligner(exported).align(face.image, face.box), expected, atol=1e-3)
    assert abs(expected - ert.align(face.image, face.box)).max() > 0.1


def test_quantised_leaves_cannot_overflow_however_many_trees():
    probes = Probes(np.zeros((8, 2), int), np.zeros(8), np.zeros((8, 4), complex))
    stage = Stage.idle(probes, 8, np.zeros(1000, np.uint32), 1000).with_regression(
        np.full((2000, 16), 1e-4), np.eye(16)
    )
    start = np.arange(8) * (1 + 1j) / 8
    points = open_cascade(Cascade(start, start - start.mean(), (stage,))).align(
        np.zeros((9, 9), np.uint8), (0, 0, 8, 8)
    )
    np.testing.assert_allclose(as_complex(points), 8 * (start + 0.1 + 0.1j), atol=0.03)
