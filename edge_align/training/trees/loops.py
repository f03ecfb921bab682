"""The trainer's inner loops. Rows of values are float32, in whole blocks. No sum depends on the number of threads."""

import numpy as np

from edge_align.kernels.primitives.pointers import address, advance, data_of
from edge_align.kernels.primitives.vectors import broadcast, load, store, sum_lanes
from edge_align.training.compiling import loop

BLOCK = 16
TRIED_TOGETHER = 4  # Candidate splits whose answers index one histogram.
_EMPTY_NODE_WEIGHT = 10.0


@loop
def _blocks(count: int) -> np.ndarray:
    """Zeroed blocks, one to a cache line; blocks that straddle two take twice as long."""
    room = np.zeros((count + 1) * BLOCK, np.float32)
    skip = -np.int64(address(data_of(room))) % 64 // 4
    return room[skip : skip + count * BLOCK].reshape(count, BLOCK)


@loop
def spread_to_leaves(leaves: np.ndarray, rows: np.ndarray, leaf_count: int) -> np.ndarray:
    """For each leaf, the sum of the one-block rows of the samples that reached it."""
    result = _blocks(leaf_count)
    sums = data_of(result)
    for sample in range(len(leaves)):
        row = load(data_of(rows), sample * BLOCK, BLOCK)
        for leaf in leaves[sample]:
            store(sums, leaf * BLOCK, load(sums, leaf * BLOCK, BLOCK) + row)
    return result


@loop
def gram_times(leaves: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each sample sums its leaves' one-block values, weighs the sum, and adds it to the same leaves."""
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
    levels: np.ndarray, residuals: np.ndarray, node_of: np.ndarray, nodes: int, candidates: np.ndarray
) -> np.ndarray:
    """How much of each node's residual each candidate (first, second, threshold) explains.

    `levels` has a row for each pixel, and `residuals` is (blocks, samples, BLOCK).
    """
    gains = np.zeros((len(candidates), nodes), np.float32)
    for group in range(len(candidates) // TRIED_TOGETHER):
        chosen = slice(group * TRIED_TOGETHER, (group + 1) * TRIED_TOGETHER)
        _add_gains(levels, residuals, node_of, candidates[chosen], gains[chosen])
    return gains


@loop
def _add_gains(
    levels: np.ndarray, residuals: np.ndarray, node_of: np.ndarray, candidates: np.ndarray, gains: np.ndarray
) -> None:
    """A sample adds its residual once for all these candidates, to the bin of its node and their answers."""
    nodes, answers = gains.shape[1], 1 << TRIED_TOGETHER
    bins = node_of * np.uint16(answers)
    for bit in range(TRIED_TOGETHER):
        ones, others, threshold = levels[candidates[bit, 0]], levels[candidates[bit, 1]], candidates[bit, 2]
        for sample in range(len(bins)):
            difference = np.int16(np.int16(ones[sample]) - np.int16(others[sample]))
            bins[sample] |= np.uint16(1 << bit) if difference > threshold else np.uint16(0)
    sizes = np.zeros(nodes * answers, np.int32)
    for each in bins:
        sizes[each] += 1
    for block in range(len(residuals)):
        histogram = spread_to_leaves(bins.reshape(-1, 1), residuals[block], nodes * answers)
        for node in range(nodes):
            for bit in range(TRIED_TOGETHER):
                for side in range(2):
                    sums, size = broadcast(np.float32(0), BLOCK), _EMPTY_NODE_WEIGHT
                    for answer in range(answers):
                        if answer >> bit & 1 == side:
                            sums += load(data_of(histogram), (node * answers + answer) * BLOCK, BLOCK)
                            size += sizes[node * answers + answer]
                    gains[bit, node] += sum_lanes(sums * sums) / size


@loop
def split_nodes(levels: np.ndarray, node_of: np.ndarray, splits: np.ndarray) -> None:
    """Send each sample one level down a growing tree, whose last level has these splits."""
    for sample in range(len(node_of)):
        node = node_of[sample]
        first, second = np.uint16(splits[node, 0]), np.uint16(splits[node, 1])
        difference = np.int16(levels[first, sample]) - np.int16(levels[second, sample])
        node_of[sample] = 2 * node + (difference > splits[node, 2])


@loop
def subtract_tree(levels: np.ndarray, residuals: np.ndarray, splits: np.ndarray, values: np.ndarray) -> None:
    """Take a tree off the residuals. Its splits go level by level; `values` is (blocks, leaves, BLOCK)."""
    reached = np.zeros(levels.shape[1], np.uint16)
    nodes = 1
    while nodes < values.shape[1]:
        split_nodes(levels, reached, splits[nodes - 1 :])
        nodes *= 2
    for block in range(len(residuals)):
        rows, leaves = residuals[block], values[block]
        for sample, leaf in enumerate(reached):
            row = load(data_of(rows), sample * BLOCK, BLOCK) - load(data_of(leaves), leaf * BLOCK, BLOCK)
            store(data_of(rows), sample * BLOCK, row)


@loop
def in_blocks(rows: np.ndarray) -> np.ndarray:
    """(count, width) as (blocks, count, BLOCK)."""
    count, blocks = len(rows), rows.shape[1] // BLOCK
    result = _blocks(blocks * count).reshape(blocks, count, BLOCK)
    for block in range(blocks):
        for row in range(count):
            for lane in range(BLOCK):
                result[block, row, lane] = rows[row, block * BLOCK + lane]
    return result
