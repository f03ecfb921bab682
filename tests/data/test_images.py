from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pillow_heif import register_heif_opener

from edge_align import EdgeAlignError, find_faces
from edge_align.data.faces import OpenPicture
from edge_align.data.images import decode_image, read_image, to_grey, write_image
from edge_align.data.pictures import find_pictures

ORIENTATION = 0x0112


@pytest.fixture
def photo(face):
    return Image.fromarray(face.colour[..., ::-1])


def gap(path, expected):
    return abs(to_grey(read_image(path)) - expected.astype(float)).mean()


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a b.JPG", "RGB"),
        ("\u00e9\u6f22.jpeg", "CMYK"),
        ("a.tif", "CMYK"),
        ("a.png", "P"),
        ("a.png", "RGBA"),
        ("a.png", "LA"),
        ("a.pgm", "L"),
        ("a.ppm", "RGB"),
        ("a.bmp", "P"),
        ("a.webp", "RGBA"),
        ("really-a-png.jpg", "RGB"),
    ],
)
def test_each_kind_of_file_gives_the_picture(tmp_path, photo, face, name, mode):
    (photo.quantize() if mode == "P" else photo.convert(mode)).save(tmp_path / name, "PNG" if "png" in name else None)
    assert gap(tmp_path / name, face.image) < 4


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize(("orientation", "stored"), [(3, "ROTATE_180"), (6, "ROTATE_90"), (8, "ROTATE_270")])
def test_a_phones_picture_is_set_upright(tmp_path, photo, face, suffix, orientation, stored):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    photo.transpose(Image.Transpose[stored]).save(tmp_path / f"a{suffix}", exif=exif)
    assert gap(tmp_path / f"a{suffix}", face.image) < 4


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pgm"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_pictures_keep_their_contrast(tmp_path, face, suffix, bits):
    write_image(tmp_path / f"deep{suffix}", face.image.astype(np.uint16) << bits - 8)
    assert gap(tmp_path / f"deep{suffix}", face.image * (255 / face.image.max())) < 0.5


@pytest.mark.parametrize(("dtype", "stray"), [(np.uint16, 65535), (np.float32, np.nan), (np.float32, 1e9)])
def test_a_hot_pixel_does_not_black_out_the_rest(tmp_path, face, dtype, stray):
    deep = 4 * face.image.astype(dtype)
    deep[5, 5] = stray
    write_image(tmp_path / "deep.tiff", deep)
    assert read_image(tmp_path / "deep.tiff").std() > 0.45 * face.image.std()


@pytest.mark.parametrize(
    ("gain", "floor", "lamp"), [(16, 0, 0), (1, 0, 4095), (3, 29_500, 0)], ids=["lit face", "lamp", "thermal"]
)
def test_a_small_face_in_a_deep_frame_keeps_its_contrast(tmp_path, face, gain, floor, lamp):
    frame, small = np.full((1080, 1920), floor + 10, np.uint16), face.image[::3, ::3]
    frame[:90, :107] = floor + gain * small.astype(np.uint16)
    frame[500:530, 500:530] += np.uint16(lamp)
    write_image(tmp_path / "deep.tiff", frame)
    read = read_image(tmp_path / "deep.tiff")[:90, :107]
    assert read.std() > 12 and np.corrcoef(read.ravel(), small.ravel())[0, 1] > 0.97


def test_a_black_border_does_not_flatten_a_thermal_picture(tmp_path, face):
    thermal = np.pad(29_500 + 3 * face.image.astype(np.uint16), 20)
    write_image(tmp_path / "deep.tiff", cv2.blur(thermal, (3, 3)))
    assert read_image(tmp_path / "deep.tiff")[25:-25, 25:-25].std() > 0.7 * face.image.std()


def test_xml_as_dlib_writes_it_is_read_but_a_rotation_that_it_ignores_is_named(tmp_path, photo):
    for name, orientation in (("Zoë.jpg", 1), ("rotated.jpg", 3)):
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        photo.save(tmp_path / name, exif=exif)
    images = [
        f"<image file='{name}'><box top='5' left='5' width='50' height='50'/></image>"
        for name in ("Zoë.jpg", "rotated.jpg")
    ]
    for encoding in ("utf-8", "latin-1"):
        text = f"<?xml version='1.0' encoding='ISO-8859-1'?><dataset>{''.join(images)}</dataset>"
        (tmp_path / "set.xml").write_text(text, encoding)
        upright, rotated = find_pictures(tmp_path / "set.xml").pictures
        assert len(OpenPicture(upright).boxes) == 1
    with pytest.raises(EdgeAlignError, match="EXIF rotation"):
        OpenPicture(rotated)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_cut_picture_is_refused(tmp_path, face, suffix, kept):
    content = cv2.imencode(suffix, face.image)[1].tobytes()
    (tmp_path / f"cut{suffix}").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(EdgeAlignError, match=r"cut\..*damaged"):
        read_image(tmp_path / f"cut{suffix}")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_gives_the_pixels_that_opencv_reads(tmp_path, photo, orientation, mode):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    photo.convert(mode).save(tmp_path / "a.jpg", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "a.jpg"), cv2.imread(tmp_path / "a.jpg", cv2.IMREAD_ANYCOLOR))


@pytest.mark.parametrize("name", ["a.avif", "a.HEIC", "a.jfif", "a.gif", "no-suffix"])
def test_other_formats_are_found_and_set_upright(tmp_path, photo, face, name):
    register_heif_opener()
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    stored = photo if name == "a.gif" else photo.transpose(Image.Transpose.ROTATE_90)
    stored.save(tmp_path / name, None if "." in name else "JPEG", exif=exif.tobytes())
    (picture,) = find_pictures(tmp_path).pictures
    assert gap(picture.path, face.image) < 4


def test_a_jpeg_with_any_one_sector_zeroed_is_refused(tmp_path, face):
    content = cv2.imencode(".jpg", face.colour)[1].tobytes()
    for start in range(1024, len(content) - 1024, 512):
        (tmp_path / "a.jpg").write_bytes(content[:start] + bytes(512) + content[start + 512 :])
        with pytest.raises(EdgeAlignError, match="damaged"):
            read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("padding", [b"\x12\x34" * 6, bytes(700)], ids=["stray bytes", "zeros"])
def test_a_webcams_padding_is_no_damage(tmp_path, face, padding):
    content = cv2.imencode(".jpg", face.colour)[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(content[:-2] + padding + content[-2:])
    assert gap(tmp_path / "a.jpg", face.image) < 2


def test_a_pil_image_is_set_upright_too(tmp_path, photo):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    (rotated,), (upright,) = find_faces(Image.open(tmp_path / "a.png")), find_faces(photo)
    np.testing.assert_array_equal(rotated.points, upright.points)


@pytest.mark.parametrize("progressive", [False, True])
def test_the_zeros_of_a_flat_border_are_no_damage(tmp_path, face, progressive):
    framed = np.pad(face.image[:64, :64], 800)
    Image.fromarray(framed).save(tmp_path / "a.jpg", optimize=True, progressive=progressive)
    assert bytes(512) in (tmp_path / "a.jpg").read_bytes() and gap(tmp_path / "a.jpg", framed) < 1


@given(st.lists(st.tuples(st.integers(2, 700), st.binary(max_size=4)), max_size=4), st.integers(2, 3000))
def test_an_edited_jpeg_is_read_or_refused(face, edits, zeros_at):
    content = bytearray(cv2.imencode(".jpg", face.image[:99, :99])[1].tobytes())
    for at, new in [*edits, (zeros_at, bytes(512))]:
        content[at : at + len(new)] = new
    try:
        assert decode_image(bytes(content), Path("a.jpg")).dtype == np.uint8
    except EdgeAlignError as error:
        assert "a.jpg" in str(error)
