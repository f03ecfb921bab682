"""Slim networks that LiteRT runs, or tflite-runtime on a 32-bit board.

The graph holds the convolutions alone, so that it can be wholly int8. The file is also a zip archive, as TFLite files
with attachments are, which holds the card, the crop convention and the decoder's arrays.
"""

import importlib.util
import io
import math
import sys
import zipfile
import zlib
from typing import Any

import numpy as np

from edge_align.errors import EdgeAlignError, needing
from edge_align.kernels.layout import INPUT_SIGMAS
from edge_align.runtime.binding import Library
from edge_align.runtime.card import Card
from edge_align.runtime.decoder import Decoder
from edge_align.runtime.graph_aligner import Answer, Convention, GraphAligner, refuse_detector

CARD_FILE, CONVENTION_FILE, DECODER_ARRAYS = "card.json", "convention.json", ("heatmaps", "dense", "basis")


def open_interpreter(content: bytes) -> Any:
    """Use whichever runtime is installed. LiteRT has no 32-bit build, so a board is told of tflite-runtime."""
    usual = "tflite_runtime" if sys.maxsize < 2**32 else "ai_edge_litert"
    package = next(filter(importlib.util.find_spec, ("ai_edge_litert", "tflite_runtime", "tensorflow")), usual)
    with needing("a TFLite model", package.replace("_", "-"), "tflite"):
        module = importlib.import_module(package if package == "tensorflow" else f"{package}.interpreter")
    interpreter = getattr(module, "lite", module).Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


class TfliteGraph:
    """A graph from a standardised crop to hidden tensors, which any number of threads may run."""

    def __init__(self, content: bytes) -> None:
        self._content, self._idle = content, [open_interpreter(content)]
        (self.input,), self._outputs = self._idle[0].get_input_details(), self._idle[0].get_output_details()

    def network_input(self, crop: np.ndarray) -> np.ndarray:
        centred = crop - crop.mean()
        values = (centred / (math.sqrt(np.vdot(centred, centred) / crop.size) + 1)).clip(-INPUT_SIGMAS, INPUT_SIGMAS)
        scale, zero_point = self.input["quantization"]
        quantised = (values / scale + zero_point).round().clip(-128, 127).astype(np.int8) if scale else values
        return quantised[None, :, :, None]

    def run(self, crop: np.ndarray) -> list[np.ndarray]:
        try:  # An interpreter serves one thread at a time.
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = open_interpreter(self._content)
        interpreter.set_tensor(self.input["index"], self.network_input(crop))
        interpreter.invoke()
        tensors = [
            (interpreter.get_tensor(each["index"]).astype(np.float32) - each["quantization"][1])
            * (each["quantization"][0] or 1)
            for each in self._outputs
        ]
        self._idle.append(interpreter)
        return tensors


class TfliteAligner(GraphAligner):
    def __init__(self, content: bytes, origin: str, library: Library | None = None) -> None:
        self._arguments = content, origin, library
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as attached:
                card = Card.from_bytes(attached.read(CARD_FILE))
                refuse_detector(card, origin)
                convention = Convention.from_json(attached.read(CONVENTION_FILE))
                arrays = [np.load(io.BytesIO(attached.read(f"{name}.npy"))) for name in DECODER_ARRAYS]
                # TFLite has no checksum, and a damaged graph can crash its interpreter.
                if attached.comment != graph_checksum(content[: attached.infolist()[0].header_offset]):
                    raise ValueError("its checksum does not match")
            self._decoder = Decoder(convention.context, convention.mean.astype(np.float32), *arrays)
            self.graph = TfliteGraph(content)
            super().__init__(card, zlib.adler32(content), convention, int(self.graph.input["shape"][1]), library)
        except EdgeAlignError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise EdgeAlignError(
                f"{origin} is not a valid TFLite file from `edge-align export` ({error}). Copy or export it again."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return TfliteAligner, self._arguments

    def infer(self, crop: np.ndarray) -> Answer:
        return Answer(self._decoder.points(*self.graph.run(crop))[0])


def graph_checksum(graph: bytes) -> bytes:
    return f"adler32 {zlib.adler32(graph):08x}".encode()
