"""What the docs state of the detector, other boxes, confidence and steadiness, on the face data."""

from functools import cache

import pytest

import edge_align
from edge_align.benchmarks import pipeline
from edge_align.benchmarks.faces import labelled
from edge_align.data.video.source import Video


@pytest.fixture(scope="module")
def common(shared_data):
    return labelled(shared_data / "300w/common")


@pytest.fixture(scope="module")
def full(shared_data, common):
    return common + labelled(shared_data / "300w/challenging")


@pytest.fixture(scope="module")
def our_boxes(full):
    return pipeline.our_boxes(full)


@pytest.fixture(scope="module")
def hog_boxes(full):
    pytest.importorskip("dlib")
    return pipeline.hog_boxes(full)


@pytest.fixture(scope="module")
def error_ratio(full):
    given = cache(lambda model: pipeline.given_errors(edge_align.load(model), full))
    return lambda model, boxes, *how: pipeline.error_ratio(edge_align.load(model), full, boxes, given(model), *how)


def test_the_detector_finds_hard_faces(shared_data):
    photos = sorted((shared_data / "frames/test").glob("*.jpg"))
    for domain in pipeline.HARD_DOMAINS:
        faces = labelled(shared_data / "domains" / domain)
        assert pipeline.pasted_recall(edge_align.load("detector"), faces, photos) >= 90


@pytest.mark.parametrize("model", ["lbf", "ert", "dsn-slim", pytest.param("dsn-medium", marks=pytest.mark.slow)])
def test_detected_and_tight_boxes_do_as_well_as_the_given_ones(full, our_boxes, error_ratio, model):
    assert error_ratio(model, our_boxes) < 1.1
    assert error_ratio(model, pipeline.tight_boxes(full)) < 1.1


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ert", "dsn-slim", "dsn-medium"])
def test_dlibs_boxes_do_as_well_as_the_given_ones(hog_boxes, error_ratio, model):
    assert error_ratio(model, hog_boxes) < 1.1


def test_the_default_model_barely_depends_on_its_box(full, error_ratio):
    assert max(error_ratio("dsn-slim", boxes) for _, boxes in pipeline.moved_boxes(full)) < 1.05


@pytest.mark.parametrize(
    ("model", "least"),
    [("ert", 0.9), ("lbf", 0.9), ("dsn-nano", 0.94), ("dsn-trees", 0.95), ("dsn-slim", 0.95), ("dsn-medium", 0.95)],
)
def test_confidence_sorts_out_failures_and_means_what_it_says(full, model, least):
    area, good, stated = pipeline.confidence_quality(edge_align.load(model), full)
    assert area >= least and stated == pytest.approx(good, abs=0.04)


@pytest.mark.parametrize("model", ["ert", "dsn-slim"])
def test_tracked_faces_are_steady_and_prompt(common, model):
    assert pipeline.jitter(edge_align.load(model), common[::40]) <= 0.2
    assert pipeline.lag(edge_align.load(model), common[::40]) < 1


@pytest.mark.parametrize(("model", "least"), [("dsn-slim", 0.83), ("dsn-trees", 0.85), ("dsn-medium", 0.85)])
def test_eye_openness_follows_the_true_points(common, model, least):
    assert pipeline.eye_correlation(edge_align.load(model), common) >= least


@pytest.mark.parametrize("clip", [pytest.param("talking", marks=pytest.mark.slow), "moving", "no-face"])
def test_the_clips(shared_data, clip):
    trackers = [edge_align.Tracker(model) for model in ("dsn-slim", "ert")]
    frames = Video(shared_data / f"video/{clip}.mp4")
    for ids in zip(
        *(
            [tuple(face.id for face in each.update(frame.pixels, frame.seconds)) for each in trackers]
            for frame in frames
        ),
        strict=True,
    ):
        assert ids.count(()) == len(ids) if clip == "no-face" else ids.count((1,)) >= 0.98 * len(ids)
