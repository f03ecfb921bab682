import cv2
import numpy as np
import pytest
from PIL import Image

from edge_align import EdgeAlignError
from edge_align.data.images import read_image, to_grey, write_image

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


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_cut_picture_is_refused(tmp_path, face, suffix, kept):
    content = cv2.imencode(suffix, face.image)[1].tobytes()
    (tmp_path / f"cut{suffix}").write_bytes(content[: int(kept * len(content))])
    with pytest.raises(EdgeAlignError, match=r"cut\..*damaged"):
        read_image(tmp_path / f"cut{suffix}")
