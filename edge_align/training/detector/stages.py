"""What the detector's trainer and its adapter share: its networks as stored, and their thresholds."""

from dataclasses import replace

import numpy as np

from edge_align.converters.network import DetectorStage
from edge_align.kernels.layout import Tag
from edge_align.runtime.model_file import ModelFile
from edge_align.training.detector.samples import UNSURE, Marked
from edge_align.training.networks.deployed import run_layers


def cell_features(file: ModelFile, tag: Tag, marked: Marked) -> np.ndarray:
    """What the head reads, and a 1 for its bias, as (views, cells, channels + 1)."""
    (last,) = run_layers(file, tag, [-1], marked.levels)
    return np.dstack([last.reshape(*marked.kinds.shape, -1), np.ones(marked.kinds.shape, np.float32)])


def closeness(logits: np.ndarray, marked: Marked) -> np.ndarray:
    """How much each cell has to say about where the threshold lies."""
    return (marked.kinds != UNSURE) / (1 + (logits / 2) ** 4)


def with_threshold(spotter: DetectorStage, logit: float) -> DetectorStage:
    """The kernels take a logit over 0 for a face."""
    head = spotter.head.copy()
    head[-1, 0] -= logit
    return replace(spotter, head=head)
