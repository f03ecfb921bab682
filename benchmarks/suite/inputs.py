"""Frames, folders and videos of warped portraits."""

from pathlib import Path

import cv2
import numpy as np

from edge_align.data.images import to_grey, write_image
from edge_align.data.portraits import portraits, warped_portrait

Size = tuple[int, int]


def faces_in(size: Size, count: int) -> list[tuple[np.ndarray, tuple[float, ...]]]:
    """BGR frames, each with one face a third as high, and its box."""
    random, portrait = np.random.default_rng(1), portraits()[0]
    warps = (warped_portrait(portrait, size, size[1] / 3, random) for _ in range(count))
    return [(image, tuple(box.tolist())) for image, box in warps]


def crowd() -> tuple[np.ndarray, list[tuple[float, ...]]]:
    """Fifty faces in a 1080p frame."""
    random, portrait, frame, boxes = np.random.default_rng(2), portraits()[0], np.zeros((1080, 1920, 3), np.uint8), []
    for row, column in np.ndindex(5, 10):
        top, left = 216 * row, 192 * column
        frame[top : top + 216, left : left + 192], box = warped_portrait(portrait, (192, 216), 110, random)
        boxes.append(tuple((box + np.array([left, top, 0, 0])).tolist()))
    return frame, boxes


def in_each_format(colour: np.ndarray) -> dict[str, np.ndarray]:
    grey, alpha = to_grey(colour), cv2.cvtColor(colour, cv2.COLOR_BGR2BGRA)
    planar, paired = np.vstack([grey, grey[::2]]), np.dstack([grey, grey])
    images = {"grey": grey} | dict.fromkeys(("nv12", "nv21", "i420"), planar) | dict.fromkeys(("yuyv", "uyvy"), paired)
    return images | dict.fromkeys(("rgb", "bgr"), colour) | dict.fromkeys(("rgba", "bgra"), alpha)


def write_folder(folder: Path, size: Size, count: int) -> Path:
    random, portrait = np.random.default_rng(3), portraits()[0]
    for index in range(count):
        write_image(folder / f"{index:04}.jpg", warped_portrait(portrait, size, size[1] / 3, random)[0])
    return folder


def write_video(path: Path, size: Size, frames: int) -> Path:
    ((image, _),), writer = faces_in(size, 1), cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for index in range(frames):
        writer.write(np.roll(image, round(size[0] / 30 * np.sin(index / 20)), 1))
    writer.release()
    return path
