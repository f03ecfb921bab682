"""Telling pictures and videos from the other files in a folder."""

import re
from contextlib import closing
from enum import Enum, auto
from pathlib import Path

from edge_align.data.annotations.formats import may_hold_annotations
from edge_align.data.images import IMAGE_SUFFIXES, looks_like_picture

VIDEO_SUFFIXES = (
    *(".264", ".265", ".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg"),
    *(".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"),
)
RAW_SUFFIXES = (".bin", ".raw", ".yuv")
# These are TIFF files, of which a TIFF reader would give only the thumbnail.
_CAMERA_RAW_SUFFIXES = (".arw", ".cr2", ".dng", ".nef", ".orf", ".pef", ".rw2")
_COMPANIONS = re.compile(
    r"contact-sheet(-\d+)?\.jpg|.*\.(before-after|drawn)\.jpg|.*\.(pts|eam|checkpoint)"
    r"|(boxes|faces)\.csv|labels\.(jsonl|ledger|npz)|source\.txt|clip\.record|thumbs\.db|desktop\.ini"
    r"|cvat-labels\.json|image_metadata_stylesheet\.xsl",
    re.IGNORECASE | re.DOTALL,
)


class Kind(Enum):
    PICTURE = auto()
    VIDEO = auto()
    ANNOTATIONS = auto()  # What may be another tool's label file.
    COMPANION = auto()  # Labels, our own outputs, and a file manager's notes.
    OTHER = auto()


def kind_of(path: Path) -> Kind:
    """Classify a file by its name where that is enough, and otherwise by its content."""
    suffix = path.suffix.lower()
    if _COMPANIONS.fullmatch(path.name):
        return Kind.COMPANION
    if suffix in IMAGE_SUFFIXES:
        return Kind.PICTURE
    if suffix in VIDEO_SUFFIXES:
        return Kind.VIDEO
    if may_hold_annotations(path):
        return Kind.ANNOTATIONS
    if suffix in _CAMERA_RAW_SUFFIXES or not path.is_file():
        return Kind.OTHER
    return Kind.PICTURE if looks_like_picture(path) else Kind.VIDEO if _looks_like_video(path) else Kind.OTHER


def _looks_like_video(path: Path) -> bool:
    import av  # Most folders never need it.

    from edge_align.data.video.decoding import Decoder

    try:
        with closing(Decoder(path)) as decoder:
            is_still = decoder.format == "image2" or decoder.format.endswith("_pipe")
            return not is_still and next(iter(decoder), None) is not None
    except (av.FFmpegError, ValueError):
        return False
