"""What each output cell of the detector's networks should say: its label, and its face's box."""

import numpy as np

from edge_align.kernels import layout
from edge_align.kernels.layout import CELL_STRIDE, TILE_ANCHOR_SIZE, TILE_SIDE
from edge_align.runtime.frames import as_points
from edge_align.training.detector.scenes import Crops

POSITIVE, NEGATIVE, IGNORED = 1, 0, -1
MOST_ROLL = np.radians(55)
LEAST_FACE = 18  # In a scene's pixels. A smaller face enlarges to a blur, which would teach false positives.
TILE_FACE_SIZES = np.array([0.85, 1.08 * layout.PYRAMID_STEP]) * layout.TILE_MIN_FACE  # One pyramid level's, and more.
_TICKS = (np.arange(TILE_SIDE // CELL_STRIDE) + 0.5) * CELL_STRIDE - TILE_SIDE / 2
CELL_CENTRES = (_TICKS + 1j * _TICKS[:, None]).ravel()  # In pixels from a tile's centre, row by row.


def proposal_targets(centres: np.ndarray, sizes: np.ndarray, crops: Crops) -> tuple[np.ndarray, np.ndarray]:
    """Return the (crops, cells, 3) boxes and (crops, cells) labels for tiles whose faces `faces_in` has given."""
    boxes, near, distances = _nearest_faces(CELL_CENTRES, centres, sizes, TILE_ANCHOR_SIZE)
    size, (smallest, largest) = TILE_ANCHOR_SIZE * np.exp(boxes[..., 2]), TILE_FACE_SIZES
    suited = (0.99 * smallest < size) & (size < 1.01 * largest) & _learnable(crops, size)
    central = distances < np.maximum(0.22 * size, 0.72 * CELL_STRIDE)
    return boxes, np.where(suited & central, POSITIVE, np.where(near & (size < 1.6 * largest), IGNORED, NEGATIVE))


def refinement_targets(centres: np.ndarray, sizes: np.ndarray, crops: Crops) -> tuple[np.ndarray, np.ndarray]:
    """The same for the refinement network, which has one cell."""
    boxes, near, _ = _nearest_faces(np.zeros(1, complex), centres, sizes, layout.REFINEMENT_FACE_SIZE)
    size = layout.REFINEMENT_FACE_SIZE * np.exp(boxes[..., 2])
    offset, scale = np.hypot(boxes[..., 0], boxes[..., 1]) / np.exp(boxes[..., 2]), abs(boxes[..., 2])
    framed = (offset < 0.35) & (scale < 0.45) & _learnable(crops, size)
    return boxes, np.where(framed, POSITIVE, np.where(near & (scale < 0.8), IGNORED, NEGATIVE))


def _learnable(crops: Crops, sizes: np.ndarray) -> np.ndarray:
    steps = crops.steps[:, None]
    return (abs(np.angle(steps)) < MOST_ROLL + 0.1) & (sizes * abs(steps) > 0.99 * LEAST_FACE)


def _nearest_faces(
    cells: np.ndarray, centres: np.ndarray, sizes: np.ndarray, anchor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match each cell to a face. Returns the face's box, whether the cell lies on the face, and their distance."""
    sizes = np.maximum(sizes, 1e-6)[:, None]
    gaps, scales = centres[:, None] - cells[:, None], np.log(sizes / anchor)
    best = (abs(gaps) / sizes + 0.3 * abs(scales)).argmin(2)[..., None]
    gaps, scales = (np.take_along_axis(each, best, 2)[..., 0] for each in np.broadcast_arrays(gaps, scales))
    boxes = np.dstack([as_points(gaps / anchor), scales]).astype(np.float32)
    return boxes, abs(gaps) < np.maximum(0.55 * anchor * np.exp(scales), 0.2 * anchor), abs(gaps)
