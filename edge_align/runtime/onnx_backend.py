"""Networks that ONNX Runtime runs.

The graph takes `view`, the square [-context, context] of a face's frame as (1, 1, side, side) grey
levels, and answers with `points` in that frame, and perhaps their `visibility`. Its metadata holds the convention and,
outside an `.eam`, the card.
"""

import os
import zlib
from typing import Any

import numpy as np

from edge_align.errors import EdgeAlignError, needing
from edge_align.runtime.binding import Library
from edge_align.runtime.card import Card
from edge_align.runtime.frames import as_complex
from edge_align.runtime.graph_aligner import Answer, Convention, GraphAligner, refuse_detector

METADATA_KEY, CARD_KEY = "edge_align", "edge_align_card"


def import_onnxruntime() -> Any:
    """Nothing else may import it: unless told beforehand, it stores a device id and reports to its makers."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with needing("an ONNX model", "onnxruntime"):
        import onnxruntime  # noqa: TID251
    onnxruntime.disable_telemetry_events()  # For the Windows builds that ignore that variable.
    return onnxruntime


def open_session(graph: bytes) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    # One thread a call: callers spread faces over threads, and the answer never depends on their number.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Failures are raised.
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxAligner(GraphAligner):
    def __init__(
        self, graph: bytes, origin: str, library: Library | None = None,
        card: Card | None = None, adler: int | None = None, initialiser: bytes = b"",
    ) -> None:  # fmt: skip
        """`initialiser` is the graph of a quick network that frames each face for this one."""
        self._arguments = graph, origin, library, card, adler, initialiser
        try:
            self._session = open_session(graph)
            metadata = self._session.get_modelmeta().custom_metadata_map
            if METADATA_KEY not in metadata:
                raise ValueError("it does not say how to crop a face, so edge-align did not write it")
            refuse_detector(card := card or Card.from_bytes(metadata[CARD_KEY].encode()), origin)
            super().__init__(
                card,
                zlib.adler32(graph) if adler is None else adler,
                Convention.from_json(metadata[METADATA_KEY]),
                int(self._session.get_inputs()[0].shape[-1]),
                library,
            )
        except EdgeAlignError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            reason = str(error).partition("\n")[0]
            raise EdgeAlignError(f"{origin}: its network does not load ({reason}). Copy or export it again.") from None
        if initialiser:
            self.start_from(OnnxAligner(initialiser, origin))

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxAligner, self._arguments

    def infer(self, crop: np.ndarray) -> Answer:
        points, *visibility = (each[0] for each in self._session.run(None, {"view": crop[None, None]}))
        return Answer(as_complex(points), *visibility)
