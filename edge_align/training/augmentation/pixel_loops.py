"""The compiled loops that resample a source image and apply the photometric effects to it."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy import float32

from edge_align.training.augmentation.photometric import NOISE_OFFSETS
from edge_align.training.compiling import loop


def augment(
    sources: Sequence[np.ndarray],
    maps: np.ndarray,
    gains: np.ndarray,
    effects: np.ndarray,
    out: np.ndarray,
    nearest: bool = False,
    paint: Callable[[int, np.ndarray], None] | None = None,
) -> None:
    """Fill (count, side, side) `out`, which is float32 or uint8, with a sample of each uint8 grey source.

    `maps` (count, nodes * nodes, 2) and `gains` (count, nodes, nodes) are grids from edge to edge of each sample. They
    hold positions in the source's pixels, and brightness gains. `effects` has an EFFECTS record for each sample.
    `paint(index, image)` may change each float32 image after its resampling, and before its occluder, blur and light.
    """
    count, side, nodes = len(out), out.shape[1], gains.shape[1]
    positions = (np.arange(side) + 0.5) / side * (nodes - 1)
    interpolation = np.maximum(1 - abs(positions[:, None] - np.arange(nodes)), 0).astype(float32)
    grids = np.stack([maps[..., 0], maps[..., 1], gains.reshape(count, -1)], 1).astype(float32)
    rows = (grids.reshape(-1, nodes) @ interpolation.T).reshape(count, 3, nodes, side)
    workspace, rounding = np.empty((4, side, side), float32), float32(0.5 if out.dtype == np.uint8 else 0)
    for index, source in enumerate(map(np.ascontiguousarray, sources)):
        _warp(source, rows[index], effects[index:], nearest, workspace)
        if paint:
            paint(index, workspace[3])
        _degrade(workspace, effects[index:], noise_table(side), rounding, out[index])


@cache
def noise_table(side: int) -> np.ndarray:
    """Return standard normal values, enough for a sample from any offset. Drawing new ones would be slow."""
    return np.random.default_rng(0).standard_normal(NOISE_OFFSETS + side * side, float32)


@loop
def _warp(source: np.ndarray, rows: np.ndarray, effects: np.ndarray, nearest: bool, workspace: np.ndarray) -> None:
    """Leave each pixel's gain in `workspace[2]`, and the resampled image in `workspace[3]`."""
    effect, xs, ys = effects[0], workspace[0].ravel(), workspace[1].ravel()
    _interpolate_rows(rows, workspace)
    if effect.reflected:
        bottom, right = float32(source.shape[0] - 1), float32(source.shape[1] - 1)
        for index in range(len(xs)):
            xs[index], ys[index] = right - abs(right - abs(xs[index])), bottom - abs(bottom - abs(ys[index]))
    _resample(source, xs, ys, effect.gamma, nearest, workspace[3].ravel())


@loop
def _degrade(workspace: np.ndarray, effects: np.ndarray, noise: np.ndarray, rounding: float32, out: np.ndarray) -> None:
    effect, spare, gains, image = effects[0], workspace[0], workspace[2], workspace[3]
    if effect.occluder_width > 0:
        _occlude(image, effect, spare)
        image, spare = spare, image
    rounds = int(np.ceil(2 * effect.blur))
    for _ in range(2 * rounds):
        _blur_and_transpose(image, float32(effect.blur / rounds / 2), spare)
        image, spare = spare, image
    _expose(image, gains, effect, noise[effect.noise_offset :], rounding, out)


@loop
def _interpolate_rows(rows: np.ndarray, fields: np.ndarray) -> None:
    """Enlarge each (nodes, side) plane of `rows` into a (side, side) plane of `fields`."""
    side = fields.shape[1]
    for field in range(len(rows)):
        for y in range(side):
            position = (y + 0.5) / side * (rows.shape[1] - 1)
            node, down = int(position), float32(position % 1)
            for x in range(side):
                upper = rows[field, node, x]
                fields[field, y, x] = upper + down * (rows[field, node + 1, x] - upper)


@loop
def _resample(source: np.ndarray, xs: np.ndarray, ys: np.ndarray, gamma: float, nearest: bool, out: np.ndarray) -> None:
    """Read `source` through the tone curve at each position, clamped to its edges. `xs` and `ys` are overwritten."""
    (height, width), pixels, offsets = source.shape, source.ravel(), np.empty(len(out), np.uint32)
    curve = float32(255) * (np.arange(256).astype(float32) / float32(255)) ** float32(gamma)
    last_x, last_y = float32(max(width - 1.01, 0)), float32(max(height - 1.01, 0))
    rounding = float32(0.5 * nearest)
    for index in range(len(out)):  # Apart from the reads below, so that it is vectorised.
        x, y = min(max(xs[index], float32(0)), last_x), min(max(ys[index], float32(0)), last_y)
        left, top = np.int32(x + rounding), np.int32(y + rounding)
        xs[index], ys[index], offsets[index] = x - float32(left), y - float32(top), top * width + left
    if nearest:
        for index in range(len(out)):
            out[index] = curve[pixels[offsets[index]]]
        return
    right, below = np.uint64(width > 1), np.uint64(width * (height > 1))
    for index in range(len(out)):
        at = np.uint64(offsets[index])
        upper, lower = curve[pixels[at]], curve[pixels[at + below]]
        upper += xs[index] * (curve[pixels[at + right]] - upper)
        lower += xs[index] * (curve[pixels[at + below + right]] - lower)
        out[index] = upper + ys[index] * (lower - upper)


@loop
def _occlude(image: np.ndarray, effect: np.record, out: np.ndarray) -> None:
    """Copy `image` to `out`, with an ellipse filled from another part of it, transposed."""
    side, cos, sin, shift = len(image), np.cos(effect.angle), np.sin(effect.angle), effect.noise_offset
    for row in range(side):
        y = (row + 0.5) * 2 / side - 1 - effect.occluder_y
        for column in range(side):
            x = (column + 0.5) * 2 / side - 1 - effect.occluder_x
            u, v = (x * cos + y * sin) * effect.occluder_height, (y * cos - x * sin) * effect.occluder_width
            if u * u + v * v < (effect.occluder_width * effect.occluder_height) ** 2:
                out[row, column] = image[(column + shift) % side, (row + shift // side) % side]
            else:
                out[row, column] = image[row, column]


@loop
def _blur_and_transpose(image: np.ndarray, weight: float32, out: np.ndarray) -> None:
    """Filter the columns by (weight, 1 - 2 weight, weight). Two calls blur both ways and restore the orientation."""
    side = len(image)
    for row in range(side):
        above, middle, below = image[max(row - 1, 0)], image[row], image[min(row + 1, side - 1)]
        for x in range(side):
            out[x, row] = middle[x] + weight * (above[x] + below[x] - float32(2) * middle[x])


@loop
def _expose(
    image: np.ndarray, gains: np.ndarray, effect: np.record, noise: np.ndarray, rounding: float32, out: np.ndarray
) -> None:
    """Apply the gains, a cast shadow with a soft edge, and a sensor that adds noise and saturates."""
    side, cos, sin = len(image), np.cos(effect.angle), np.sin(effect.angle)
    step, shadow, deviation = float32(2 / side), effect.shadow, float32(effect.noise * image[side // 2].mean())
    for row in range(side):
        edge, row_noise = float32(((row + 0.5) * step - 1) * cos + sin - effect.shadow_edge), noise[row * side :]
        for column in range(side):
            beyond = float32(8) * (edge - float32(column) * step * sin)
            lit = float32(1) - shadow * min(max(beyond + float32(0.5), float32(0)), float32(1))
            pixel = image[row, column] * gains[row, column] * lit + deviation * row_noise[column]
            out[row, column] = min(max(pixel, float32(0)), float32(255)) + rounding
