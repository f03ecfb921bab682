"""Explaining the log ratios of a thumbnail to the background as a change of illumination.

Three models are fitted, by weighted medians. A gain for each row covers exposure, and the bands that a rolling shutter
makes of mains flicker. A gain for each column covers those in frames that were rotated after capture. A gain for each
range of brightness covers a change of tone curve.
"""

from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import to_float32, to_int32
from edge_align.kernels.primitives.pointers import advance, on_stack
from edge_align.kernels.primitives.vectors import Vector, broadcast, clamp, convert, load, maximum, store, sum_lanes
from edge_align.kernels.records import Background, Thumbnail
from edge_align.kernels.types import Pointer, int16, int32

STOP = 512  # What doubling a grey level adds to its logarithm.
_FIRST_STEP = 2 * STOP  # Medians are found by bisection, within twice this of 0.
_BINS, _BIN_SHIFT, _BIN_SAMPLES = 16, 8, 12  # The tone curve's bins are half a stop wide.
_TABLE, _SCATTER = _BINS * _BIN_SAMPLES, 29  # A bin's samples are taken this many cells apart, to spread them out.

Cells = Pointer[int16]


@kernel
def count_cells(background: Background) -> int32:
    return int32(background.columns * background.rows)


@kernel
def magnitude(vector: Vector) -> Vector:
    return maximum(vector, vector * -1)


@kernel
def balance(values: Cells, weights: Cells, blocks: int32, stride: int32, guess: Vector) -> Vector:
    """In each of 8 lanes, the weight of the values over `guess` less that of those under it. It must fit 16 bits."""
    total = broadcast(int16(0), 8)
    while blocks:
        total += clamp(load(values, 0, 8) - guess, -1, 1) * load(weights, 0, 8)
        values, weights, blocks = advance(values, stride), advance(weights, stride), int32(blocks - 1)
    return total


@separate_kernel
def weighted_median(values: Cells, weights: Cells, blocks: int32, stride: int32) -> int32:
    """Of `blocks` runs of 8 values, which are `stride` apart."""
    guess, step = int32(0), int32(_FIRST_STEP)
    while step:
        total = int32(sum_lanes(convert(balance(values, weights, blocks, stride, broadcast(int16(guess), 8)), int32)))
        guess, step = int32(guess + (step if total > 0 else -step if total < 0 else 0)), int32(step >> 1)
    return guess


@separate_kernel
def column_medians(values: Cells, weights: Cells, columns: int32, rows: int32, out: Cells) -> None:
    for block in range(int32(columns >> 3)):
        at, medians, step = 8 * block, broadcast(int16(0), 8), int32(_FIRST_STEP)
        while step:
            medians += clamp(balance(advance(values, at), advance(weights, at), rows, columns, medians), -1, 1) * step
            step = int32(step >> 1)
        store(out, at, medians)


@separate_kernel
def fit_rows(background: Background, thumbnail: Thumbnail, gains: Cells) -> int32:
    """Return the size of the mean gain."""
    total, blocks = int32(0), int32(background.columns >> 3)
    for row in range(background.rows):
        at = int32(row * background.columns)
        median = weighted_median(advance(thumbnail.ratios, at), advance(thumbnail.weights, at), blocks, int32(8))
        for block in range(blocks):
            store(gains, at + 8 * block, broadcast(int16(median), 8))
        total = int32(total + median)
    return to_int32(abs(to_float32(total)) / to_float32(background.rows))


@separate_kernel
def fit_columns(background: Background, thumbnail: Thumbnail, gains: Cells) -> None:
    column_medians(thumbnail.ratios, thumbnail.weights, background.columns, background.rows, gains)
    for block in range(int32(count_cells(background) - background.columns >> 3)):
        store(gains, background.columns + 8 * block, load(gains, 8 * block, 8))


@separate_kernel
def fit_tone_curve(background: Background, thumbnail: Thumbnail, gains: Cells) -> None:
    ratios, weights, next_slots = on_stack(int16, _TABLE), on_stack(int16, _TABLE), on_stack(int16, _BINS)
    cells, bins, medians = count_cells(background), gains, on_stack(int16, _BINS)
    for block in range(int32(cells >> 3)):
        store(bins, 8 * block, load(background.logs, 8 * block, 8) >> _BIN_SHIFT & _BINS - 1)
    for row in range(_BIN_SAMPLES):
        store(weights, _BINS * row, broadcast(int16(0), _BINS))
    for index in range(_BINS):
        next_slots[index] = index
    for first in range(int32(_SCATTER)):
        at = first
        while at < cells:
            slot = next_slots[bins[at]]
            if slot < _TABLE:
                ratios[slot], weights[slot] = thumbnail.ratios[at], thumbnail.weights[at]
                next_slots[bins[at]] = slot + _BINS
            at = int32(at + _SCATTER)
    column_medians(ratios, weights, int32(_BINS), int32(_BIN_SAMPLES), medians)
    for block in range(int32(cells >> 3)):
        for lane in range(8):
            gains[8 * block + lane] = medians[bins[8 * block + lane]]


@separate_kernel
def misfit(background: Background, thumbnail: Thumbnail, gains: Cells) -> int32:
    """The weighted sum of what the gains leave of the ratios. Each is capped, so that moving things count little."""
    total = broadcast(int32(0), 8)
    for block in range(int32(count_cells(background) >> 3)):
        left = magnitude(load(thumbnail.ratios, 8 * block, 8) - load(gains, 8 * block, 8))
        total += convert(clamp(left, 0, STOP // 4) * load(thumbnail.weights, 8 * block, 8), int32)
    return sum_lanes(total)


@kernel
def fit_illumination(background: Background, thumbnail: Thumbnail) -> tuple[Cells, int32]:
    """Return each cell's log gain by the best model, and the size of the change in exposure."""
    best, spare = thumbnail.gains, thumbnail.changed
    exposure = fit_rows(background, thumbnail, best)
    least = misfit(background, thumbnail, best)
    # The others must do clearly better, and are seldom tried while the rows fit as well as the best has lately.
    needed, usual = int32(least * 7 >> 3), int32(background.misfit * 31 >> 5)
    for model in range(int32(0 if needed < usual else 2 if exposure > 1 else 1)):
        if model == 0:
            fit_columns(background, thumbnail, spare)
        else:
            fit_tone_curve(background, thumbnail, spare)
        error = misfit(background, thumbnail, spare)
        if error < min(least, needed):
            best, spare, least = spare, best, error
    background.misfit = min(least, usual) if needed < usual else least
    return best, exposure
