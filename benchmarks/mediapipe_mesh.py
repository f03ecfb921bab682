"""MediaPipe's face mesh as a 68-point aligner, so that its error can stand beside ours."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge_align.benchmarks.faces import Sample
from edge_align.benchmarks.linear_map import LinearMap
from edge_align.data.images import in_colour, resample
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.tflite_backend import open_interpreter

PASSES = 2
_SIDE, _MARGIN, _EYE_CORNERS = 192, 1.5, [33, 263]


class MeshAligner:
    def __init__(self, model: Path, training: Sequence[Sample]) -> None:
        self._interpreter = open_interpreter(model.read_bytes())
        self._map = LinearMap(np.array([self._mesh(image, box) for image, box, _ in training]), training)

    def align(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        return self._map.points(self._mesh(image, box))

    def _mesh(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        """Return 468 complex points. As when MediaPipe tracks, the second crop is levelled and sized by the first."""
        centre, span = complex(box[0] + box[2] / 2, box[1] + 0.55 * box[3]), complex(_MARGIN * box[2])
        (given,), (found, _) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        for _ in range(PASSES):
            step, corner = span / _SIDE, centre - span * (0.5 + 0.5j)
            crop = resample(in_colour(image), corner, step, (_SIDE, _SIDE))
            self._interpreter.set_tensor(given["index"], crop[None, ..., ::-1] / np.float32(255))
            self._interpreter.invoke()
            mesh = corner + step * as_complex(self._interpreter.get_tensor(found["index"]).reshape(-1, 3).astype(float))
            right = np.exp(1j * np.angle(np.diff(mesh[_EYE_CORNERS])[0]))
            upright = as_points(mesh / right)
            centre = right * as_complex(upright.min(0) + upright.max(0)) / 2
            span = right * _MARGIN * np.ptp(upright, axis=0).max()
        return mesh
