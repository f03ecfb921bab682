"""Choosing a stage's pixels and growing its trees, each on what the ones before it left unexplained."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import NamedTuple

import cv2
import numpy as np

from edge_align.kernels.layout import PIXELS_PER_ANCHOR, TREE_BLOCK
from edge_align.parallel import in_threads
from edge_align.training.trees import loops
from edge_align.training.trees.cascade import Probes, pack_splits

_LEARNING_RATE = 0.15
_LEAF_DAMPING = 20
_SIDE_BY_SIDE = TREE_BLOCK
_FEWEST_LOCAL_PIXELS = 32


@dataclass(frozen=True)
class Growth:
    trees: int
    depth: int
    candidates: int  # Splits tried for each node.
    window: int  # Samples that each tree sees.
    windows: int
    reach: float  # The usual distance between a split's two pixels, in the face's frame.


@dataclass(frozen=True)
class Focus:
    """What one tree attends to: the pixels that it may compare, and the residuals' directions that judge its splits."""

    pixels: np.ndarray
    directions: np.ndarray | None = None  # (components, one block); None for all of the residual.


@dataclass(frozen=True)
class Forest:
    splits: np.ndarray
    usefulness: np.ndarray  # Of each pixel.


def scatter_probes(mean: np.ndarray, anchors: int, groups: int, radius: float, random: np.random.Generator) -> Probes:
    """Anchors on landmarks or between near ones, each repeated `groups` times with other pixels around it."""
    first = np.resize(random.permutation(len(mean)), anchors)
    nearness = -abs(mean[first, None] - mean) / 0.3
    second = (nearness + random.gumbel(size=nearness.shape)).argmax(1)
    blends = np.where(random.random(anchors) < 0.5, random.uniform(0, 0.5, anchors), 0)
    shape = (anchors * groups, PIXELS_PER_ANCHOR)
    offsets = radius * np.sqrt(random.random(shape)) * np.exp(2j * np.pi * random.random(shape))
    return Probes(np.stack([first, second], 1).repeat(groups, 0), blends.repeat(groups), offsets)


def best_probes(pool: Probes, groups: int, usefulness: np.ndarray, anchors: int) -> Probes:
    """Regroup each anchor's pixels by how useful a trial forest found them, and keep the best groups."""
    scores = pool.by_anchor(usefulness).reshape(-1, groups * PIXELS_PER_ANCHOR)
    order = np.argsort(-scores, axis=1, kind="stable")
    offsets = np.take_along_axis(pool.offsets.reshape(scores.shape), order, 1).reshape(pool.offsets.shape)
    totals = np.take_along_axis(scores, order, 1).reshape(pool.offsets.shape).sum(1)
    kept = np.sort(np.argsort(-totals, kind="stable")[:anchors])
    return Probes(pool.pairs[kept], pool.blends[kept], offsets[kept])


def landmark_foci(mean: np.ndarray, places: np.ndarray, directions: np.ndarray, radius: float) -> list[Focus]:
    """LBF's forests: each reads the pixels around one landmark, and is grown to place that landmark alone."""
    foci = []
    for index, landmark in enumerate(mean):
        distance = abs(places - landmark)
        near = np.flatnonzero(distance <= max(radius, np.sort(distance)[:_FEWEST_LOCAL_PIXELS][-1]))
        moves = directions[:, index :: len(mean)]
        foci.append(Focus(near, np.pad(moves, [(0, 0), (0, loops.BLOCK - moves.shape[1])])))
    return foci


def grow_forest(
    levels_of: Callable[[np.ndarray], np.ndarray],
    residuals: np.ndarray,
    places: np.ndarray,
    growth: Growth,
    foci: Sequence[Focus],
    random: np.random.Generator,
) -> Forest:
    """Trees grow in rounds, side by side, each on a window of the samples that is small enough to stay in the cache.

    `levels_of` reads the pixels of the samples with the given indices. Trees take the `foci` in turn.
    """
    used = np.arange(0, len(residuals), max(1, len(residuals) // (growth.windows * growth.window)))
    step = max(1, len(used) // growth.window)
    count = max(_SIDE_BY_SIDE, step)  # Where samples are few, windows share them.
    usual_levels = levels_of(used[:: max(1, len(used) // 500)]).mean(0)
    pairs = [_PairPrior(places, focus, growth.reach, usual_levels) for focus in foci]
    members = (used[at % step :: step] for at in range(count))
    windows = [_Window(levels_of(chosen), residuals[chosen]) for chosen in members]
    trees: list[_Tree] = []
    while len(trees) < growth.trees:
        earlier = tuple(trees)
        jobs = [
            partial(windows[index % count].grow, earlier, pairs[index % len(pairs)], growth, own_random)
            for index, own_random in enumerate(random.spawn(_SIDE_BY_SIDE), len(trees))
        ]
        trees += in_threads(call, jobs)

    splits, usefulness = np.array([tree.splits for tree in trees]), np.zeros(len(places))
    heap = [splits[:, (1 << level) - 1 : (2 << level) - 1].reshape(-1, 3) for level in range(growth.depth)]
    for level, nodes in enumerate(heap):
        np.add.at(usefulness, nodes[:, :2], 0.6**level)
    return Forest(pack_splits(*np.concatenate(heap).T), usefulness)


class _Tree(NamedTuple):
    splits: np.ndarray  # (first, second, threshold), level by level.
    values: np.ndarray


class _Window:
    def __init__(self, levels: np.ndarray, residuals: np.ndarray) -> None:
        self._columns = cv2.transpose(levels)
        self._residuals = loops.in_blocks(residuals)
        self._subtracted = 0

    def grow(self, earlier: Sequence[_Tree], pairs: "_PairPrior", growth: Growth, random: np.random.Generator) -> _Tree:
        for tree in earlier[self._subtracted :]:
            loops.subtract_tree(self._columns, self._residuals, *tree)
        self._subtracted = len(earlier)
        node_of, splits, leaves = np.zeros(self._columns.shape[1], np.uint16), [], 1 << growth.depth
        drawn = pairs.draw(self._columns, growth.depth * growth.candidates, random)
        judged = self._residuals
        if pairs.focus.directions is not None:
            judged = loops.in_blocks((judged @ pairs.focus.directions.reshape(-1, loops.BLOCK, loops.BLOCK)).sum(0))
        for level, candidates in enumerate(drawn.reshape(growth.depth, -1, 3)):
            gains = loops.split_gains(self._columns, judged, node_of, 1 << level, candidates)
            splits.append(candidates[gains.argmax(0)])
            loops.split_nodes(self._columns, node_of, splits[-1])
        sums = np.array([loops.spread_to_leaves(node_of.reshape(-1, 1), block, leaves) for block in self._residuals])
        values = _LEARNING_RATE * sums / (np.bincount(node_of, minlength=leaves)[:, None] + _LEAF_DAMPING)
        return _Tree(np.concatenate(splits), values.astype(np.float32))


class _PairPrior:
    """Draws candidate splits. Pixels near each other are the likelier pair, as light changes them alike."""

    def __init__(self, places: np.ndarray, focus: Focus, reach: float, usual_levels: np.ndarray) -> None:
        self.focus, places = focus, places[focus.pixels].astype(np.complex64)
        nearness = np.exp(np.maximum(abs(places[:, None] - places) / -reach, -30))
        np.fill_diagonal(nearness, 0)
        self._cumulative = np.cumsum(nearness / nearness.sum(1, keepdims=True), dtype=float)
        self._usual = usual_levels

    def draw(self, columns: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        drawn = np.searchsorted(self._cumulative, random.random(count) * self._cumulative[-1])
        first, second = self.focus.pixels[np.array(np.divmod(drawn, len(self.focus.pixels)))]
        sample = random.integers(columns.shape[1], size=count)
        # Halfway from the usual difference to one sample's, so that most splits are fairly even.
        seen = columns[first, sample].astype(float) - columns[second, sample]
        threshold = np.floor((seen + self._usual[first] - self._usual[second]) / 2)
        return np.stack([first, second, threshold], 1).astype(np.int16)
