"""Networks that ONNX Runtime runs.

The graph takes `view`, the square [-context, context] of a face's frame as (1, 1, side, side) grey
levels, and answers with `points` in that frame. Its metadata gives `context`, `mean` and `passes`.
"""

import ctypes
import json

import numpy as np
import onnxruntime

from edge_align.errors import EdgeAlignError
from edge_align.kernels.layout import Tag
from edge_align.runtime.aligner import Aligner, CBox
from edge_align.runtime.frames import as_complex, as_points, box_frame, fit_frame
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.pixels import View

METADATA_KEY = "edge_align"


class OnnxAligner(Aligner):
    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # One thread a call: callers spread faces over threads, and the answer never depends on their number.
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(file.section(Tag.GRAPH), options, ["CPUExecutionProvider"])
            convention = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            self._context, self._passes = float(convention["context"]), int(convention["passes"])
            self._mean = as_complex(np.reshape(convention["mean"], (self.landmarks, 2)))
            self._side = int(self._session.get_inputs()[0].shape[-1])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            reason = str(error).partition("\n")[0]
            raise EdgeAlignError(f"{file.origin}: its network does not load ({reason}). Copy it again.") from None

    def _align(self, view: View, box: ctypes.Array[ctypes.c_float]) -> np.ndarray:
        library = self.file.library
        if status := library.ea_check_view(*view[1:], box):
            raise self._refusal(status, view, box)
        centre, turn = box_frame(list(box))
        crop = np.empty((1, 1, self._side, self._side), np.float32)
        # A later pass starts from the frame fitted to the last answer.
        for _ in range(max(self._passes, 1)):
            reach = turn * self._context
            frame = CBox(centre.real, centre.imag, reach.real, reach.imag)
            library.ea_crop(*view[1:], frame, self._side, crop.ctypes.data)
            shape = centre + turn * as_complex(self._session.run(None, {"view": crop})[0][0].astype(float))
            centre, turn = map(complex, fit_frame(self._mean, shape))
        return as_points(shape)
