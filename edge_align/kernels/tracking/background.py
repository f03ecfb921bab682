"""Background subtraction on a thumbnail of the frame, with a chi-square test on each 3 x 3 window of its cells.

The background is kept as logarithms and follows the illumination. Otherwise a cell keeps its value until it is found to
have changed, so a slow change adds up. Grey levels are times CROP_UNIT.
"""

import math

from edge_align.kernels import layout
from edge_align.kernels.imaging.cropping import fixed_point, sample_grid
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import log2, to_float32, to_int32
from edge_align.kernels.primitives.geometry import point
from edge_align.kernels.primitives.pointers import advance, as_pointer
from edge_align.kernels.primitives.vectors import (
    Vector,
    broadcast,
    clamp,
    convert,
    load,
    maximum,
    minimum,
    store,
    sum_lanes,
)
from edge_align.kernels.records import MAX_CELLS, Background, Box, Thumbnail
from edge_align.kernels.tracking.illumination import (
    STOP,
    Cells,
    count_cells,
    fit_illumination,
    magnitude,
    weighted_median,
)
from edge_align.kernels.types import float32, int16, int32, uint16

_GREY = layout.CROP_UNIT
_BLACK = 2 * _GREY  # Added before the logarithm.
_LOG_TO_LINEAR = round(math.log(2) / STOP * (1 << 16))
_CLIPPED = 232  # A tap this bright may be clipped, in video range too.
_CLIPPED_WEIGHT, _LEAST_WEIGHT = 1, 2  # In the medians. Other cells weigh up to 65, by their brightness.
# What the gains do not explain, such as a black level or a tone curve, may be a share of the change in illumination.
_GAIN_NOISE, _MOST_GAIN = STOP // 32, 3 * STOP // 2
_LEAST_SHARE, _SHARE_PER_STOP, _DARK = 48, 70, round(STOP * math.log2(16 * _GREY + _BLACK))  # Shares are of 256.
_LEAST_NOISE, _MOST_NOISE = _GREY, 10 * _GREY  # As standard deviations of the difference between two thumbnails.
# Squared z-scores, in sixteenths. One cell alone cannot reach a window's threshold.
_CELL_THRESHOLD, _CELL_CAP, _WINDOW_THRESHOLD = 16 * 4, 16 * 30, 16 * 54


@kernel
def under(vector: Vector, limit: int) -> Vector:
    """A mask of the int16 lanes that are under `limit`: all bits set or none. Neither may be negative."""
    return vector - limit >> 15


@kernel
def inverted(mask: Vector) -> Vector:
    return mask * -1 - 1


@kernel
def to_floats(cells: Vector) -> Vector:
    return convert(convert(cells, int32), float32)


@kernel
def to_cells(floats: Vector) -> Vector:
    return convert(convert(floats, int32), int16)


@kernel
def plan_grid(background: Background, area: Box, pitch: float32) -> None:
    """Divide the area into cells of about `pitch` pixels, or larger ones if those would be too many."""
    while True:
        columns, rows = to_int32(area.width / pitch + float32(7.5)) & -8, to_int32(area.height / pitch + float32(0.5))
        background.columns, background.rows = max(columns, 8), max(rows, 1)
        if columns <= layout.TILE_SIDE and count_cells(background) <= MAX_CELLS:
            break
        pitch *= float32(1.05)
    background.origin = point(area.left, area.top)
    background.pitch = point(area.width / to_float32(background.columns), area.height / to_float32(background.rows))


@separate_kernel
def take_thumbnail(background: Background, image: Image, thumbnail: Thumbnail) -> int32:
    """Write its levels, logarithms, ratios to the background and weights. Return the sum of the levels."""
    pitch, footprint = background.pitch, point(min(background.pitch.real, background.pitch.imag), 0)
    first = fixed_point(background.origin + point(float32(0.5) * pitch.real, float32(0.5) * pitch.imag))
    across, down, out = fixed_point(point(pitch.real, 0)), fixed_point(point(0, pitch.imag)), thumbnail.levels
    columns, rows, total = background.columns, background.rows, broadcast(int32(0), 8)
    sample_grid(image, first, across, down, footprint, columns, rows, as_pointer(out, uint16), thumbnail.peaks)
    for block in range(int32(count_cells(background) >> 3)):
        at = 8 * block
        levels, unclipped = load(out, at, 8) + _BLACK, under(convert(load(thumbnail.peaks, at, 8), int16), _CLIPPED)
        logs = to_cells(log2(to_floats(levels)) * float32(STOP))
        weights = maximum((levels >> 7) + _LEAST_WEIGHT & unclipped, _CLIPPED_WEIGHT)
        # A cell on a tracked person says little of the illumination.
        trusted = minimum(weights, (under(load(thumbnail.tracked, at, 8), 1) & 0xFF) + _LEAST_WEIGHT)
        store(thumbnail.weights, at, minimum(trusted, load(background.weights, at, 8)))
        store(background.weights, at, weights)
        store(thumbnail.ratios, at, logs - load(background.logs, at, 8))
        store(thumbnail.logs, at, logs)
        store(out, at, levels)
        total += convert(levels, int32)
    return sum_lanes(total)


@separate_kernel
def follow_illumination(background: Background, thumbnail: Thumbnail) -> None:
    """Bring the background to the thumbnail's illumination, and write each cell's residual and how far that moved."""
    (gains, exposure), blocks = fit_illumination(background, thumbnail), int32(count_cells(background) >> 3)
    largest = broadcast(int16(0), 8)
    for block in range(blocks):
        largest = maximum(largest, magnitude(load(gains, 8 * block, 8)))
    swing = int32(sum_lanes(largest) >> 3)
    for block in range(blocks):
        at = 8 * block
        logs, gain = load(thumbnail.logs, at, 8), load(gains, at, 8)
        ratios, gain = load(thumbnail.ratios, at, 8) - gain, magnitude(gain)
        share = clamp(((logs - _DARK >> 3) * -_SHARE_PER_STOP >> 6) + 256, _LEAST_SHARE, 256)
        slack = clamp(gain - _GAIN_NOISE, exposure, _MOST_GAIN) * (share >> 3) >> 5
        # A clipped cell may have followed any part of the gain, and where many are clipped the gain itself is unsure.
        slack = maximum(slack, under(load(thumbnail.weights, at, 8), _LEAST_WEIGHT) & swing)
        ratios -= maximum(minimum(ratios, slack), slack * -1)
        store(background.logs, at, logs - ratios)
        linear = (convert(ratios, int32) * convert(load(thumbnail.levels, at, 8), int32) >> 6) * _LOG_TO_LINEAR >> 10
        residuals = convert(clamp(linear, -255 * _GREY, 255 * _GREY), int16)
        store(thumbnail.ratios, at, magnitude(residuals - load(background.residuals, at, 8)))
        store(background.residuals, at, residuals)


@separate_kernel
def score_cells(background: Background, thumbnail: Thumbnail, scores: Cells) -> None:
    """Update the noise from how far the residuals moved, and write their squared z-scores.

    The frame's noise is known at once, from a median. A cell's own is a running mean, and is bounded by the frame's so
    that lasting motion is not taken for noise.
    """
    cells, seen = count_cells(background), to_float32(background.thumbnails)
    measured = weighted_median(thumbnail.ratios, thumbnail.weights, int32(max(cells >> 4, 1)), int32(16)) * 3 >> 1
    # It falls slowly, as a camera may repeat a frame.
    background.noise = min(max(measured, background.noise * 15 >> 4, _LEAST_NOISE), _MOST_NOISE)
    least, most = background.noise, int32(min(background.noise * 5 >> 1, _MOST_NOISE))
    rate = to_int32(float32(32) / min(seen, float32(16)))  # In 32nds.
    unit = float32(4) / (float32(1) + float32(1) / seen)  # The first estimates get a margin.
    for block in range(int32(cells >> 3)):
        at = 8 * block
        own = load(background.cell_noise, at, 8)
        own += ((minimum(load(thumbnail.ratios, at, 8), 2 * most) * 5 >> 2) - own) * rate + 16 >> 5
        store(background.cell_noise, at, own)
        noise = to_floats(clamp(own, least, most) + (load(thumbnail.levels, at, 8) >> 8))
        z = to_cells(to_floats(load(background.residuals, at, 8)) * unit / noise)
        z = minimum(magnitude(z), 100)
        store(scores, at, minimum(z * z, _CELL_CAP))


@separate_kernel
def find_changes(background: Background, image: Image, thumbnail: Thumbnail) -> int32:
    """Set all bits of `thumbnail.changed` where the image has left the background, and take those cells into it.

    `thumbnail.tracked` is positive in the cells that tracked people cover. While `background.thumbnails` is 0, the
    image becomes the background. Return the sum of the cells' grey levels.
    """
    brightness, cells, columns = (
        take_thumbnail(background, image, thumbnail),
        count_cells(background),
        background.columns,
    )
    scores, zeros = advance(thumbnail.scores, columns + 8), broadcast(int16(0), 8)
    for block in range(int32((cells + 2 * columns >> 3) + 2)):
        store(thumbnail.scores, 8 * block, zeros)
    if background.thumbnails:
        follow_illumination(background, thumbnail)
        score_cells(background, thumbnail, scores)
    else:
        background.noise = background.misfit = 0
    for block in range(int32(cells >> 3)):
        at, window = 8 * block, zeros
        for row in range(-1, 2):
            for column in range(-1, 2):
                window += load(scores, at + row * columns + column, 8)
        same = under(window, _WINDOW_THRESHOLD) | under(load(scores, at, 8), _CELL_THRESHOLD)
        store(thumbnail.changed, at, inverted(same))
        kept, logs = same if background.thumbnails else zeros, load(thumbnail.logs, at, 8)
        store(background.logs, at, logs + (load(background.logs, at, 8) - logs & kept))
        store(background.residuals, at, load(background.residuals, at, 8) & kept)
        if not background.thumbnails:
            store(background.cell_noise, at, zeros)
    background.thumbnails = min(background.thumbnails + 1, 1000)
    return brightness
