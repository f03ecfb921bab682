from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

import edge_align
from edge_align import EdgeAlignError
from edge_align.data.images import to_grey


@pytest.fixture(params=["ert", "dsn-slim", "dan"])
def aligner(request):
    return edge_align.load(request.param)


def share_of_eyes(points, reference):
    return np.linalg.norm(points - reference, axis=1).mean() / np.linalg.norm(reference[36] - reference[45])


def test_student_and_teacher_agree_on_a_portrait(ert, dan, face):
    points = ert.align(face.image, face.box)
    assert (points.dtype, points.shape) == (np.float32, (68, 2))
    assert share_of_eyes(points, dan.align(face.image, face.box)) < 0.05
    assert (points != points.round()).mean() > 0.9


def test_every_pixel_format_gives_the_same_points(aligner, face):
    grey, colour = face.image, face.colour
    other = np.random.default_rng(0).integers(256, size=grey.shape, dtype=np.uint8)
    planar = np.vstack([grey, other[: len(grey) // 2]])
    images = {"grey": grey[..., None], "nv12": planar, "NV21": planar, "i420": planar, "bgr": colour, None: colour}
    images |= {"yuyv": np.dstack([grey, other]), "uyvy": np.dstack([other, grey]), "rgb": colour[..., ::-1].copy()}
    images |= {"bgra": np.dstack([colour, other]), "rgba": np.dstack([colour[..., ::-1], other])}
    expected = aligner.align(grey, face.box)
    for name, image in images.items():
        np.testing.assert_array_equal(aligner.align(image, face.box, name), expected, err_msg=str(name))


@pytest.mark.parametrize(
    "view",
    [
        lambda image: np.pad(image, ((0, 0), (0, 13), (0, 0)))[:, :-13],
        lambda image: image[::-1].copy()[::-1],
        lambda image: image[:, ::-1].copy()[:, ::-1],
        lambda image: image[..., ::-1].copy()[..., ::-1],
        lambda image: np.dstack([image, image])[..., :3],
        np.asfortranarray,
        lambda image: np.frombuffer(image.tobytes(), np.uint8).reshape(image.shape),
        lambda image: image.repeat(2, 0).repeat(2, 1)[::2, ::2],
        lambda image: Image.fromarray(image[..., ::-1]),
        lambda image: Image.fromarray(image[..., ::-1]).convert("RGBA"),
        lambda image: Image.fromarray(image[..., ::-1]).convert("CMYK"),
        lambda image: Image.fromarray(to_grey(image)).convert("P"),
    ],
)
def test_memory_layout_does_not_matter(ert, face, view):
    np.testing.assert_array_equal(ert.align(view(face.colour), face.box), ert.align(face.colour, face.box))


def test_a_face_gives_the_same_answer_anywhere_in_a_frame(ert, face):
    frame = cv2.copyMakeBorder(face.image, 700, 100, 1500, 100, cv2.BORDER_REPLICATE)
    box = np.round(face.box)
    moved = ert.align(frame, box + np.array([1500, 700, 0, 0]))
    np.testing.assert_allclose(moved - (1500, 700), ert.align(face.image, box), atol=1e-3)


def test_video_range_luma_gives_the_full_range_answer(aligner, face):
    video = np.round(16 + face.image * (219 / 255)).astype(np.uint8)
    # The lost grey levels flip a few branches, as any noise does, so the answers agree on average.
    boxes = face.box + np.random.default_rng(0).normal(0, 2, (4 if aligner.card.kind == "dan" else 100, 4))
    from_video, from_full = (np.mean([aligner.align(each, box) for box in boxes], 0) for each in (video, face.image))
    assert share_of_eyes(from_video, from_full) < 0.004


def test_threads_share_an_aligner(aligner, face):
    boxes = face.box + np.random.default_rng(0).normal(0, 8, (16 if aligner.card.kind == "dan" else 400, 4))
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda box: aligner.align(face.image, box), boxes))
    np.testing.assert_array_equal(together, [aligner.align(face.image, box) for box in boxes])


@pytest.mark.parametrize("count", [0, 3, 50])
def test_a_batch_gives_each_boxs_points(slim, face, monkeypatch, count):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    boxes = face.box + np.random.default_rng(0).normal(0, 8, (count, 4))
    images = [np.roll(face.image, index, 1) for index in range(count)]
    for given, each in ((face.image, [face.image] * count), (images, images)):
        expected = np.reshape(list(map(slim.align, each, boxes)), (count, 68, 2))
        np.testing.assert_array_equal(slim.align_batch(given, boxes), expected)
    with pytest.raises(EdgeAlignError, match="one a box"):
        slim.align_batch([*images, face.image], boxes)
    for bad, cause in (((900, 0, 50, 50), "900.*off the image"), ((1, 2, 3), "4 numbers")):
        with pytest.raises(EdgeAlignError, match=cause):
            slim.align_batch(face.image, [*boxes, bad])


def test_a_padded_nv21_frame_of_odd_size_gives_its_lumas_points(slim, face):
    luma = face.image[:269, :319]
    frame = np.pad(luma, ((0, 135), (0, 65)))[:, :319]
    box = (*face.box[:2], 200, 200)  # Past the last row, where chroma begins.
    np.testing.assert_array_equal(slim.align(frame, box, "nv21"), slim.align(luma, box))


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_16_bit_grey_of_any_depth_gives_the_points_of_its_top_8_bits(aligner, face, bits):
    spare = np.random.default_rng(bits).integers(0, 1 << bits - 8, face.image.shape, np.uint16)
    deep, expected = face.image.astype(np.uint16) << bits - 8 | spare, aligner.align(face.image, face.box)
    for image in (deep, np.pad(deep, ((0, 0), (0, 3)))[:, :-3], np.asfortranarray(deep), Image.fromarray(deep)):
        np.testing.assert_array_equal(aligner.align(image, face.box), expected)


@pytest.mark.parametrize(("floor", "gain"), [(29_000, 1), (7_900, 3), (65_000, 2)])
def test_a_narrow_band_of_16_bits_with_stuck_pixels_and_a_border_is_read_in_full(face, floor, gain):
    thermal, (expected,) = floor + gain * face.image.astype(np.uint16), edge_align.find_faces(face.image)
    thermal[4, 4::20], thermal[-5, 4::20] = 0, 65535
    thermal[-15:-8], thermal[:, :7] = 0, 0
    (found,) = edge_align.find_faces(thermal)
    assert share_of_eyes(found.points, expected.points) < 0.015
    assert np.corrcoef(found.crop(thermal).ravel(), found.crop(face.image).ravel())[0, 1] > 0.999


@pytest.mark.parametrize("model", ["lbf", "ert", "dsn-slim", "dsn-trees"])
def test_a_huge_faces_noise_and_texture_cost_little(model, dan, face):
    aligner, random, zoom = edge_align.load(model), np.random.default_rng(0), 3000 / face.box[2]
    left, top = (np.array(face.box[:2]) - 30).clip(0).astype(int)
    small, box = face.image[top : top + 220, left : left + 200], face.box - np.array([left, top, 0, 0])
    huge = cv2.resize(small, None, fx=zoom, fy=zoom)
    weave = 12 * (np.add.outer(*map(np.arange, huge.shape)) % 4 < 2)
    huge = (huge + weave + random.integers(-30, 31, huge.shape, np.int16)).clip(0, 255).astype(np.uint8)
    shrunk, truth = cv2.resize(huge, small.shape[::-1], interpolation=cv2.INTER_AREA), dan.align(small, box)
    boxes = box + random.normal(0, 4, (150, 4))
    from_huge = (
        aligner.align_batch(huge, (boxes + np.array([0.5, 0.5, 0, 0])) * zoom - (0.5, 0.5, 0, 0)) + 0.5
    ) / zoom - 0.5
    on_huge, on_shrunk = (
        np.mean([share_of_eyes(points, truth) for points in found])
        for found in (from_huge, aligner.align_batch(shrunk, boxes))
    )
    assert on_huge < 1.1 * on_shrunk


def test_a_tiny_face_and_one_partly_outside_are_aligned(aligner, dan, face):
    truth, zoom = dan.align(face.image, face.box), 24 / face.box[2]
    tiny = cv2.resize(face.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    assert share_of_eyes((aligner.align(tiny, np.array(face.box) * zoom) + 0.5) / zoom - 0.5, truth) < 0.09
    edge = round(face.box[0] + 0.22 * face.box[2])
    found = aligner.align(face.image[:, edge:], face.box - np.array([edge, 0, 0, 0])) + np.array([edge, 0])
    assert np.linalg.norm(found - truth, axis=1)[truth[:, 0] > edge].mean() < 0.04 * face.box[2]


@pytest.mark.parametrize("box", [(-100, -100, 120, 120), (0, 0, 1, 1), (-8000, -8000, 16384, 16384)])
def test_odd_boxes_and_a_black_frame_give_finite_points(aligner, face, box):
    assert np.isfinite(aligner.align(face.image, box)).all()
    assert np.isfinite(aligner.align(np.zeros((1, 1), np.uint8), box)).all()


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((np.nan, 0, 50, 50), "nan.*finite"),
        ((0, 0, -50, 50), "width and height"),
        ((0, 0, 1e9, 1e9), "16384"),
        ((900, 0, 50, 50), "900.*off the image"),
        ((0, 0, 50), "4 numbers"),
        (None, "4 numbers"),
        ("abcd", "4 numbers"),
    ],
)
def test_a_bad_box_is_named(aligner, face, box, cause):
    with pytest.raises(EdgeAlignError, match=cause):
        aligner.align(face.image, box)


@pytest.mark.parametrize(
    ("image", "pixel_format", "cause"),
    [
        (None, None, "NoneType"),
        (np.zeros((9, 9)), None, "float64.*Scale it"),
        (np.zeros((9, 9, 3), np.uint16), None, "uint16.*Scale it"),
        (Image.new("F", (9, 9)), None, "mode F.*Scale it"),
        (Image.new("RGB", (9, 9)), "bgr", "Leave out"),
        (np.zeros((3, 9, 9), np.uint8), None, "shape"),
        (np.zeros(9, np.uint8), None, "dimensions"),
        (np.zeros((0, 9), np.uint8), None, "9 x 0"),
        (np.zeros((9, 9, 2), np.uint8), None, "pixel_format"),
        (np.zeros((9, 9), np.uint8), "rgb", "3 values"),
        (np.zeros((9, 9), np.uint8), "p010", "not a pixel format"),
        (np.zeros((10, 9), np.uint8), "nv12", "rows"),
        (np.broadcast_to(np.uint8(0), (10**6, 10**6)), None, "limit"),
    ],
)
def test_a_bad_image_is_named(ert, image, pixel_format, cause):
    with pytest.raises(EdgeAlignError, match=cause):
        ert.align(image, (0, 0, 5, 5), pixel_format)


def test_an_unknown_model_lists_the_bundled_ones():
    with pytest.raises(EdgeAlignError, match=r"erx.*dan, .*ert"):
        edge_align.load("erx")
