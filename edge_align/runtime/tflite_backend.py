"""Slim networks that LiteRT runs, or tflite-runtime on a 32-bit board.

The graph holds the convolutions alone, so that it can be wholly int8. The file is also a zip archive, as TFLite files
with attachments are, which holds the card, the crop convention and the decoder's arrays.
"""

import importlib
import io
import math
import platform
import zipfile
import zlib
from typing import Any

import numpy as np

from edge_align.errors import EdgeAlignError, needing
from edge_align.kernels.layout import INPUT_SIGMAS
from edge_align.runtime.card import Card
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.graph_aligner import Convention, GraphAligner

CARD_FILE, CONVENTION_FILE, DECODER_ARRAYS = "card.json", "convention.json", ("heatmaps", "dense", "basis")


def open_interpreter(content: bytes) -> Any:
    on_board = platform.machine() in ("armv7l", "armv8l")
    package = "tflite_runtime" if on_board else "ai_edge_litert"
    with needing("a TFLite model", package.replace("_", "-"), "tflite"):
        module = importlib.import_module(f"{package}.interpreter")
    interpreter = module.Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


class TfliteAligner(GraphAligner):
    def __init__(self, content: bytes, origin: str) -> None:
        self._content, self._origin = content, origin
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as attached:
                card = Card.from_bytes(attached.read(CARD_FILE))
                convention = Convention.from_json(attached.read(CONVENTION_FILE))
                arrays = [np.load(io.BytesIO(attached.read(f"{name}.npy"))) for name in DECODER_ARRAYS]
                # TFLite has no checksum, and a damaged graph can crash its interpreter.
                if attached.comment != graph_checksum(content[: attached.infolist()[0].header_offset]):
                    raise ValueError("its checksum does not match")
            self._decoder = Decoder(convention.context, convention.mean.astype(np.float32), *arrays)
            self._idle = [open_interpreter(content)]
            (self._input,), self._outputs = self._idle[0].get_input_details(), self._idle[0].get_output_details()
            super().__init__(card, zlib.adler32(content), convention, int(self._input["shape"][1]))
        except EdgeAlignError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise EdgeAlignError(
                f"{origin} is not a valid TFLite file from `edge-align export` ({error}). Copy or export it again."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return TfliteAligner, (self._content, self._origin)

    def network_input(self, crop: np.ndarray) -> np.ndarray:
        centred = crop - crop.mean()
        values = (centred / (math.sqrt(np.vdot(centred, centred) / crop.size) + 1)).clip(-INPUT_SIGMAS, INPUT_SIGMAS)
        scale, zero_point = self._input["quantization"]
        quantised = (values / scale + zero_point).round().clip(-128, 127).astype(np.int8) if scale else values
        return quantised[None, :, :, None]

    def infer(self, crop: np.ndarray) -> np.ndarray:
        try:  # An interpreter serves one thread at a time.
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = open_interpreter(self._content)
        interpreter.set_tensor(self._input["index"], self.network_input(crop))
        interpreter.invoke()
        last, summary = (
            (interpreter.get_tensor(each["index"]).astype(np.float32) - each["quantization"][1])
            * (each["quantization"][0] or 1)
            for each in self._outputs
        )
        self._idle.append(interpreter)
        return self._decoder.points(last, summary)[0]


def graph_checksum(graph: bytes) -> bytes:
    return f"adler32 {zlib.adler32(graph):08x}".encode()
