"""Decoding JPEG strictly. Other decoders paint over damage, which shifts the rest of the picture sideways."""

import io
import re

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags
from PIL.JpegImagePlugin import JpegImageFile

# For each EXIF orientation: whether to transpose, and then OpenCV's code for the flip.
_UPRIGHT = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}
_SECTOR = bytes(512)
_STRAY_BYTES = 16  # Cameras leave a few between segments.


class CorruptJpegError(ValueError):
    pass


def decode_jpeg(content: bytes, oriented: bool) -> np.ndarray | None:
    """Return grey or BGR uint8, or None for an undamaged file that only a lenient decoder takes, as with padding."""
    if _has_zeroed_sector(content):
        raise CorruptJpegError
    try:
        colours = simplejpeg.decode_jpeg_header(content)[2]
        image = simplejpeg.decode_jpeg(content, "gray" if colours == "Gray" else "bgr", strict=True)
    except ValueError as warning:
        if _means_damage(str(warning), content):
            raise CorruptJpegError from None
        return None
    image = image[..., 0] if colours == "Gray" else image
    transposed, flip = _UPRIGHT.get(_orientation(content) if oriented else 1, (False, None))
    image = cv2.transpose(image) if transposed else image
    return image if flip is None else cv2.flip(image, flip)


def _has_zeroed_sector(content: bytes) -> bool:
    """Whether a disk sector of the scan is all zeros. Zeros are valid Huffman codes, so the decoder can miss that.

    An encoder writes a sector of them only for a flat area, and only if the all-zero code means "end of block".
    """
    if _SECTOR not in content:
        return False
    at, zero_code_ends_block, sequential = 2, False, False
    while content[at : at + 1] == b"\xff" and at + 4 < len(content):
        marker, end = content[at + 1], at + 2 + int.from_bytes(content[at + 2 : at + 4])
        sequential |= marker in (0xC0, 0xC1)
        if marker == 0xDA:  # The scan.
            scan = content[end:].partition(b"\xff\xd9")[0].rstrip(b"\0")
            return sequential and not zero_code_ends_block and _SECTOR in scan
        table = at + 4
        while marker == 0xC4 and table + 17 < min(end, len(content)):  # Each: its class, 16 counts, then the symbols.
            zero_code_ends_block |= content[table] == 0x10 and content[table + 17] == 0
            table += 17 + sum(content[table + 1 : table + 17])
        at = end
    return False


def _means_damage(warning: str, content: bytes) -> bool:
    if stray := re.search(r"(\d+) extraneous bytes before marker 0x(..)", warning):
        count, end = int(stray[1]), content.rfind(b"\xff\xd9")
        is_padding = stray[2] == "d9" and len(set(content[end - count + _STRAY_BYTES : end])) <= 1
        return count > _STRAY_BYTES and not is_padding
    return warning.startswith(("Corrupt JPEG data", "Premature end")) and "ICC" not in warning


def _orientation(content: bytes) -> int:
    if b"Exif\0\0" not in content:
        return 1
    try:
        return int(JpegImageFile(io.BytesIO(content)).getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, OSError, ValueError, TypeError):  # Pillow's errors for a broken tag.
        return 1
