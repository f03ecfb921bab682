"""The pixel loops behind the networks' training views."""

from functools import cache

import numpy as np
from numpy import float32

from edge_align.training.compiling import loop

NOISE_STARTS = 1 << 16

# Places are in a view that spans [-1, 1]. `blur` is a variance in pixels; `noise` is a share of the mean level.
_FLOATS = "gamma bearing cover_x cover_y cover_width cover_height shadow_edge shadow blur noise"
FAULTS = np.dtype([*((name, "f4") for name in _FLOATS.split()), ("noise_from", "i4")])


def paint(
    pixels: np.ndarray, patches: np.ndarray, maps: np.ndarray, light: np.ndarray, faults: np.ndarray, out: np.ndarray
) -> None:
    """A patch is its start in `pixels`, its height and its width. `maps` and `light` are grids over each view."""
    side, nodes = out.shape[1], maps.shape[1]
    places = (np.arange(side) + 0.5) / side * (nodes - 1)
    blend = np.maximum(1 - abs(places[:, None] - np.arange(nodes)), 0).astype(float32)
    rows = np.stack([maps[..., 0], maps[..., 1], light], 1).astype(float32).reshape(-1, nodes) @ blend.T
    _paint(pixels, patches, rows.reshape(len(out), 3, nodes, side), faults, _noise(side), out)


@cache
def _noise(side: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(NOISE_STARTS + side * side, float32)


@loop
def _paint(
    pixels: np.ndarray, patches: np.ndarray, rows: np.ndarray, faults: np.ndarray, noise: np.ndarray, out: np.ndarray
) -> None:
    side = out.shape[1]
    fields, spare = np.empty((3, side, side), float32), np.empty((side, side), float32)
    for index, view in enumerate(out):
        start, height, width = patches[index]
        fault = faults[index]
        _fill_in(rows[index], fields)
        _sample(pixels[start : start + height * width], height, width, fields[0], fields[1], fault.gamma, view)
        if fault.cover_width > 0:
            _cover(view, fault, spare)
        rounds = int(np.ceil(2 * fault.blur))
        for _ in range(2 * rounds):
            _blur_and_transpose(view, float32(fault.blur / rounds / 2), spare)
        _expose(view, fields[2], fault, noise[fault.noise_from :])


@loop
def _fill_in(rows: np.ndarray, fields: np.ndarray) -> None:
    side = fields.shape[1]
    for field in range(len(fields)):
        for y in range(side):
            place = (y + 0.5) / side * (rows.shape[1] - 1)
            upper, lower, down = rows[field, int(place)], rows[field, int(place) + 1], float32(place % 1)
            for x in range(side):
                fields[field, y, x] = upper[x] + down * (lower[x] - upper[x])


@loop
def _sample(
    patch: np.ndarray, height: int, width: int, xs: np.ndarray, ys: np.ndarray, gamma: float, view: np.ndarray
) -> None:
    curve = float32(255) * (np.arange(256).astype(float32) / float32(255)) ** float32(gamma)
    last_x, last_y = float32(max(width - 1.01, 0)), float32(max(height - 1.01, 0))
    right, below = np.uint64(width > 1), np.uint64(width * (height > 1))
    for row in range(len(view)):
        for column in range(len(view)):
            x, y = min(max(xs[row, column], float32(0)), last_x), min(max(ys[row, column], float32(0)), last_y)
            left, top = np.int32(x), np.int32(y)
            across, down, at = x - float32(left), y - float32(top), np.uint64(top * width + left)
            upper, lower = curve[patch[at]], curve[patch[at + below]]
            upper += across * (curve[patch[at + right]] - upper)
            lower += across * (curve[patch[at + below + right]] - lower)
            view[row, column] = upper + down * (lower - upper)


@loop
def _cover(view: np.ndarray, fault: np.record, spare: np.ndarray) -> None:
    """Hide an ellipse behind another part of the same view."""
    side, cos, sin = len(view), np.cos(fault.bearing), np.sin(fault.bearing)
    _copy(view, spare)
    for row in range(side):
        y = (row + 0.5) * 2 / side - 1 - fault.cover_y
        for column in range(side):
            x = (column + 0.5) * 2 / side - 1 - fault.cover_x
            u, v = (x * cos + y * sin) * fault.cover_height, (y * cos - x * sin) * fault.cover_width
            if u * u + v * v < (fault.cover_width * fault.cover_height) ** 2:
                view[row, column] = spare[(column + fault.noise_from) % side, (row + fault.noise_from // side) % side]


@loop
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(len(source)):
        for column in range(len(source)):
            target[row, column] = source[row, column]


@loop
def _blur_and_transpose(view: np.ndarray, share: float32, spare: np.ndarray) -> None:
    side = len(view)
    _copy(view, spare)
    for row in range(side):
        above, middle, below = spare[max(row - 1, 0)], spare[row], spare[min(row + 1, side - 1)]
        for column in range(side):
            view[column, row] = middle[column] + share * (above[column] + below[column] - float32(2) * middle[column])


@loop
def _expose(view: np.ndarray, light: np.ndarray, fault: np.record, noise: np.ndarray) -> None:
    """Uneven light, a cast shadow with a soft edge, and a sensor that is noisy and saturates."""
    side, cos, sin = len(view), np.cos(fault.bearing), np.sin(fault.bearing)
    tick, shadow, spread = float32(2 / side), fault.shadow, float32(fault.noise * view[side // 2].mean())
    for row in range(side):
        edge = float32(((row + 0.5) * tick - 1) * cos + sin - fault.shadow_edge)
        grain, gains, levels = noise[row * side :], light[row], view[row]
        for column in range(side):
            beyond = float32(8) * (edge - float32(column) * tick * sin)
            lit = float32(1) - shadow * min(max(beyond + float32(0.5), float32(0)), float32(1))
            level = levels[column] * gains[column] * lit + spread * grain[column]
            levels[column] = min(max(level, float32(0)), float32(255))
