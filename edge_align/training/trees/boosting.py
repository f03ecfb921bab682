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
_TREES_PER_ROUND = TREE_BLOCK
_FEWEST_LOCAL_PIXELS = 32


@dataclass(frozen=True)
class ForestSettings:
    trees: int
    depth: int
    candidates: int  # Splits tried for each node.
    window: int  # Samples that each tree sees.
    windows: int
    reach: float  # The usual distance between a split's two pixels, in the face's frame.


@dataclass(frozen=True)
class Scope:
    """The pixels that one tree may compare, and the directions of the residual on which its splits are scored."""

    pixels: np.ndarray
    directions: np.ndarray | None = None  # (components, one block); None for all of the residual.


@dataclass(frozen=True)
class Forest:
    splits: np.ndarray
    importance: np.ndarray  # Of each pixel.


def scatter_probes(mean: np.ndarray, anchors: int, groups: int, radius: float, random: np.random.Generator) -> Probes:
    """Draw anchors on landmarks or between near ones, each repeated `groups` times with other pixels around it."""
    first = np.resize(random.permutation(len(mean)), anchors)
    nearness = -abs(mean[first, None] - mean) / 0.3
    second = (nearness + random.gumbel(size=nearness.shape)).argmax(1)
    blends = np.where(random.random(anchors) < 0.5, random.uniform(0, 0.5, anchors), 0)
    shape = (anchors * groups, PIXELS_PER_ANCHOR)
    offsets = radius * np.sqrt(random.random(shape)) * np.exp(2j * np.pi * random.random(shape))
    return Probes(np.stack([first, second], 1).repeat(groups, 0), blends.repeat(groups), offsets)


def best_probes(pool: Probes, groups: int, importance: np.ndarray, anchors: int) -> Probes:
    """Regroup each anchor's pixels by their importance in a trial forest, and keep the best groups."""
    scores = pool.by_anchor(importance).reshape(-1, groups * PIXELS_PER_ANCHOR)
    order = np.argsort(-scores, axis=1, kind="stable")
    offsets = np.take_along_axis(pool.offsets.reshape(scores.shape), order, 1).reshape(pool.offsets.shape)
    totals = np.take_along_axis(scores, order, 1).reshape(pool.offsets.shape).sum(1)
    kept = np.sort(np.argsort(-totals, kind="stable")[:anchors])
    return Probes(pool.pairs[kept], pool.blends[kept], offsets[kept])


def landmark_scopes(mean: np.ndarray, positions: np.ndarray, directions: np.ndarray, radius: float) -> list[Scope]:
    """Return LBF's scopes. Each has the pixels around one landmark, and scores splits on that landmark alone."""
    scopes = []
    for index, landmark in enumerate(mean):
        distance = abs(positions - landmark)
        near = np.flatnonzero(distance <= max(radius, np.sort(distance)[:_FEWEST_LOCAL_PIXELS][-1]))
        moves = directions[:, index :: len(mean)]
        scopes.append(Scope(near, np.pad(moves, [(0, 0), (0, loops.BLOCK - moves.shape[1])])))
    return scopes


def grow_forest(
    read_pixels: Callable[[np.ndarray], np.ndarray],
    residuals: np.ndarray,
    positions: np.ndarray,
    settings: ForestSettings,
    scopes: Sequence[Scope],
    random: np.random.Generator,
) -> Forest:
    """Trees grow in rounds, side by side, each on a window of the samples that is small enough to stay in the cache.

    `read_pixels` maps sample indices to their uint8 (samples, pixels) values, and `positions` holds each pixel's
    complex position on the mean shape. Trees cycle through the `scopes`.
    """
    used = np.arange(0, len(residuals), max(1, len(residuals) // (settings.windows * settings.window)))
    step = max(1, len(used) // settings.window)
    count = max(_TREES_PER_ROUND, step)  # Where samples are few, windows share them.
    mean_pixels = read_pixels(used[:: max(1, len(used) // 500)]).mean(0)
    pairs = [_SplitSampler(positions, scope, settings.reach, mean_pixels) for scope in scopes]
    members = (used[at % step :: step] for at in range(count))
    windows = [_Window(read_pixels(chosen), residuals[chosen]) for chosen in members]
    trees: list[_Tree] = []
    while len(trees) < settings.trees:
        earlier = tuple(trees)
        jobs = [
            partial(windows[index % count].grow, earlier, pairs[index % len(pairs)], settings, own_random)
            for index, own_random in enumerate(random.spawn(_TREES_PER_ROUND), len(trees))
        ]
        trees += in_threads(call, jobs)

    splits, importance = np.array([tree.splits for tree in trees]), np.zeros(len(positions))
    heap = [splits[:, (1 << level) - 1 : (2 << level) - 1].reshape(-1, 3) for level in range(settings.depth)]
    for level, nodes in enumerate(heap):
        np.add.at(importance, nodes[:, :2], 0.6**level)
    return Forest(pack_splits(*np.concatenate(heap).T), importance)


class _Tree(NamedTuple):
    splits: np.ndarray  # (first, second, threshold), level by level.
    values: np.ndarray


class _Window:
    def __init__(self, pixels: np.ndarray, residuals: np.ndarray) -> None:
        self._columns = cv2.transpose(pixels)
        self._residuals = loops.in_blocks(residuals)
        self._subtracted = 0

    def grow(
        self, earlier: Sequence[_Tree], pairs: "_SplitSampler", settings: ForestSettings, random: np.random.Generator
    ) -> _Tree:
        for tree in earlier[self._subtracted :]:
            loops.subtract_tree(self._columns, self._residuals, *tree)
        self._subtracted = len(earlier)
        node_of, splits, leaves = np.zeros(self._columns.shape[1], np.uint16), [], 1 << settings.depth
        drawn = pairs.draw(self._columns, settings.depth * settings.candidates, random)
        scored = self._residuals
        if pairs.scope.directions is not None:
            scored = loops.in_blocks((scored @ pairs.scope.directions.reshape(-1, loops.BLOCK, loops.BLOCK)).sum(0))
        for level, candidates in enumerate(drawn.reshape(settings.depth, -1, 3)):
            gains = loops.split_gains(self._columns, scored, node_of, 1 << level, candidates)
            splits.append(candidates[gains.argmax(0)])
            loops.split_nodes(self._columns, node_of, splits[-1])
        sums = np.array([loops.sum_by_leaf(node_of.reshape(-1, 1), block, leaves) for block in self._residuals])
        values = _LEARNING_RATE * sums / (np.bincount(node_of, minlength=leaves)[:, None] + _LEAF_DAMPING)
        return _Tree(np.concatenate(splits), values.astype(np.float32))


class _SplitSampler:
    """Draws candidate splits. Pixels near each other are the likelier pair, as light changes them alike."""

    def __init__(self, positions: np.ndarray, scope: Scope, reach: float, mean_pixels: np.ndarray) -> None:
        self.scope, positions = scope, positions[scope.pixels].astype(np.complex64)
        nearness = np.exp(np.maximum(abs(positions[:, None] - positions) / -reach, -30))
        np.fill_diagonal(nearness, 0)
        self._cumulative = np.cumsum(nearness / nearness.sum(1, keepdims=True), dtype=float)
        self._mean_pixels = mean_pixels

    def draw(self, columns: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        drawn = np.searchsorted(self._cumulative, random.random(count) * self._cumulative[-1])
        first, second = self.scope.pixels[np.array(np.divmod(drawn, len(self.scope.pixels)))]
        sample = random.integers(columns.shape[1], size=count)
        # Halfway from the usual difference to one sample's, so that most splits are fairly even.
        seen = columns[first, sample].astype(float) - columns[second, sample]
        threshold = np.floor((seen + self._mean_pixels[first] - self._mean_pixels[second]) / 2)
        return np.stack([first, second, threshold], 1).astype(np.int16)
