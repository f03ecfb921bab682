"""MediaPipe's face mesh as a 68-point aligner, so that its error can stand beside ours."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edge_align.benchmarks.pipeline import Labelled
from edge_align.evaluation.drawing import in_colour
from edge_align.runtime.frames import as_complex, as_points
from edge_align.runtime.tflite_backend import open_interpreter

PASSES = 2
_SIDE, _MARGIN, _EYE_CORNERS, _RIDGE = 192, 1.5, [33, 263], 1e-2


class MeshAligner:
    """Each of our points is a blend of the mesh's, fitted on training faces."""

    def __init__(self, model: Path, training: Sequence[Labelled]) -> None:
        self._interpreter = open_interpreter(model.read_bytes())
        meshes, truths = [], []
        for image, box, truth in training:
            mesh = self._mesh(image, box)
            meshes.append((mesh - mesh.mean()) / mesh.std())
            truths.append((as_complex(truth) - mesh.mean()) / mesh.std())
        # Where the mesh has lost the face, it says nothing of the blends.
        sound = abs(np.mean(truths, 1)) < 3 * np.median(abs(np.mean(truths, 1)))
        given, wanted = (
            np.vstack([each.real, each.imag]) for each in (np.array(meshes)[sound], np.array(truths)[sound])
        )
        self._blends = np.linalg.solve(given.T @ given + _RIDGE * np.eye(given.shape[1]), given.T @ wanted)

    def align(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        mesh = self._mesh(image, box)
        return as_points(mesh.mean() + (mesh - mesh.mean()) @ self._blends)

    def _mesh(self, image: np.ndarray, box: np.ndarray) -> np.ndarray:
        """As MediaPipe tracks: the second crop is levelled by the eyes, and is half as wide again as the points."""
        centre, span = complex(box[0] + box[2] / 2, box[1] + 0.55 * box[3]), complex(_MARGIN * box[2])
        (given,), (found, _) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        for _ in range(PASSES):
            step, corner = span / _SIDE, centre - span * (0.5 + 0.5j)
            placing = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
            crop = cv2.warpAffine(
                in_colour(image), placing, (_SIDE, _SIDE), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
            )
            self._interpreter.set_tensor(given["index"], crop[None, ..., ::-1] / np.float32(255))
            self._interpreter.invoke()
            mesh = corner + step * as_complex(self._interpreter.get_tensor(found["index"]).reshape(-1, 3).astype(float))
            right = np.exp(1j * np.angle(np.diff(mesh[_EYE_CORNERS])[0]))
            level = as_points(mesh / right)
            centre, span = (
                right * as_complex(level.min(0) + level.max(0)) / 2,
                right * _MARGIN * np.ptp(level, axis=0).max(),
            )
        return mesh
