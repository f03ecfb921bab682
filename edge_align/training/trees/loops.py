"""The trainer's inner loops. Rows of values are float32, in whole blocks. No sum depends on the number of threads."""

import numpy as np

from edge_align.kernels.primitives.pointers import address, advance, data_of
from edge_align.kernels.primitives.vectors import broadcast, load, store, sum_lanes
from edge_align.training.compiling import loop

BLOCK = 16
TRIED_TOGETHER = 4  # Candidate splits whose outcomes index one histogram.
_EMPTY_NODE_WEIGHT = 10.0


@loop
def _blocks(count: int) -> np.ndarray:
    """Return (count, BLOCK) zeros, one block to a cache line; blocks that straddle two take twice as long."""
    storage = np.zeros((count + 1) * BLOCK, np.float32)
    skip = -np.int64(address(data_of(storage))) % 64 // 4
    return storage[skip : skip + count * BLOCK].reshape(count, BLOCK)


@loop
def sum_by_leaf(leaves: np.ndarray, rows: np.ndarray, leaf_count: int) -> np.ndarray:
    """Sum (samples, BLOCK) `rows` into each of the (samples, trees) `leaves`. Returns (leaf_count, BLOCK)."""
    result = _blocks(leaf_count)
    sums = data_of(result)
    for sample in range(len(leaves)):
        row = load(data_of(rows), sample * BLOCK, BLOCK)
        for leaf in leaves[sample]:
            store(sums, leaf * BLOCK, load(sums, leaf * BLOCK, BLOCK) + row)
    return result


@loop
def gram_times(leaves: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each sample sums its leaves' (leaves, BLOCK) `values`, weighs the sum, and adds it to those leaves' results."""
    both = _blocks(2 * len(values))
    both[: len(values)] = values
    given = data_of(both)
    sums = advance(given, len(values) * BLOCK)
    for sample in range(len(leaves)):
        reached = leaves[sample]
        even, odd = broadcast(np.float32(0), BLOCK), broadcast(np.float32(0), BLOCK)
        for pair in range(len(reached) // 2):
            even += load(given, reached[2 * pair] * BLOCK, BLOCK)
            odd += load(given, reached[2 * pair + 1] * BLOCK, BLOCK)
        row = (even + odd) * weights[sample]
        for leaf in reached:
            store(sums, leaf * BLOCK, load(sums, leaf * BLOCK, BLOCK) + row)
    return both[len(values) :]


@loop
def split_gains(
    pixels: np.ndarray, residuals: np.ndarray, node_of: np.ndarray, nodes: int, candidates: np.ndarray
) -> np.ndarray:
    """Return (candidates, nodes): the squared residual that each split (first, second, threshold) explains.

    `pixels` is uint8 (pixels, samples), `residuals` is (blocks, samples, BLOCK), and `node_of` is uint16 (samples,).
    """
    gains = np.zeros((len(candidates), nodes), np.float32)
    for group in range(len(candidates) // TRIED_TOGETHER):
        chosen = slice(group * TRIED_TOGETHER, (group + 1) * TRIED_TOGETHER)
        _add_gains(pixels, residuals, node_of, candidates[chosen], gains[chosen])
    return gains


@loop
def _add_gains(
    pixels: np.ndarray, residuals: np.ndarray, node_of: np.ndarray, candidates: np.ndarray, gains: np.ndarray
) -> None:
    """A sample adds its residual once for all these candidates, to the bin of its node and their outcomes."""
    nodes, outcomes = gains.shape[1], 1 << TRIED_TOGETHER
    bins = node_of * np.uint16(outcomes)
    for bit in range(TRIED_TOGETHER):
        ones, others, threshold = pixels[candidates[bit, 0]], pixels[candidates[bit, 1]], candidates[bit, 2]
        for sample in range(len(bins)):
            difference = np.int16(np.int16(ones[sample]) - np.int16(others[sample]))
            bins[sample] |= np.uint16(1 << bit) if difference > threshold else np.uint16(0)
    sizes = np.zeros(nodes * outcomes, np.int32)
    for each in bins:
        sizes[each] += 1
    for block in range(len(residuals)):
        histogram = sum_by_leaf(bins.reshape(-1, 1), residuals[block], nodes * outcomes)
        for node in range(nodes):
            for bit in range(TRIED_TOGETHER):
                for side in range(2):
                    sums, size = broadcast(np.float32(0), BLOCK), _EMPTY_NODE_WEIGHT
                    for outcome in range(outcomes):
                        if outcome >> bit & 1 == side:
                            sums += load(data_of(histogram), (node * outcomes + outcome) * BLOCK, BLOCK)
                            size += sizes[node * outcomes + outcome]
                    gains[bit, node] += sum_lanes(sums * sums) / size


@loop
def split_nodes(pixels: np.ndarray, node_of: np.ndarray, splits: np.ndarray) -> None:
    """Send each sample one level down a growing tree, whose last level has these splits."""
    for sample in range(len(node_of)):
        node = node_of[sample]
        first, second = np.uint16(splits[node, 0]), np.uint16(splits[node, 1])
        difference = np.int16(pixels[first, sample]) - np.int16(pixels[second, sample])
        node_of[sample] = 2 * node + (difference > splits[node, 2])


@loop
def subtract_tree(pixels: np.ndarray, residuals: np.ndarray, splits: np.ndarray, values: np.ndarray) -> None:
    """Take a tree off the residuals. Its splits go level by level; `values` is (blocks, leaves, BLOCK)."""
    reached = np.zeros(pixels.shape[1], np.uint16)
    nodes = 1
    while nodes < values.shape[1]:
        split_nodes(pixels, reached, splits[nodes - 1 :])
        nodes *= 2
    for block in range(len(residuals)):
        rows, leaves = residuals[block], values[block]
        for sample, leaf in enumerate(reached):
            row = load(data_of(rows), sample * BLOCK, BLOCK) - load(data_of(leaves), leaf * BLOCK, BLOCK)
            store(data_of(rows), sample * BLOCK, row)


@loop
def in_blocks(rows: np.ndarray) -> np.ndarray:
    """Copy (count, blocks * BLOCK) `rows` into an aligned (blocks, count, BLOCK) array."""
    count, blocks = len(rows), rows.shape[1] // BLOCK
    result = _blocks(blocks * count).reshape(blocks, count, BLOCK)
    for block in range(blocks):
        for row in range(count):
            for lane in range(BLOCK):
                result[block, row, lane] = rows[row, block * BLOCK + lane]
    return result
