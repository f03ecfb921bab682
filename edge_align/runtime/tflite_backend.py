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
from collections.abc import Callable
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
        (self.input,), outputs = self._idle[0].get_input_details(), self._idle[0].get_output_details()
        self._input_scale = self.input["quantization"][0]  # 0 for a float graph. The zero point is always 0.
        self._outputs = [(each["index"], _dequantised(*each["quantization"])) for each in outputs]

    def network_input(self, crop: np.ndarray) -> np.ndarray:
        """It works in place, as NumPy's calls and temporaries would take as long as a small network."""
        values, scale = crop - crop.sum() / crop.size, self._input_scale or 1
        values *= 1 / ((math.sqrt(np.vdot(values, values) / crop.size) + 1) * scale)
        np.minimum(np.maximum(values, -INPUT_SIGMAS / scale, out=values), INPUT_SIGMAS / scale, out=values)
        return (np.rint(values, out=values).astype(np.int8) if self._input_scale else values)[None, :, :, None]

    def run(self, crop: np.ndarray) -> list[np.ndarray]:
        try:  # An interpreter serves one thread at a time.
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = open_interpreter(self._content)
        interpreter.set_tensor(self.input["index"], self.network_input(crop))
        interpreter.invoke()
        tensors = [as_floats(interpreter.get_tensor(index)) for index, as_floats in self._outputs]
        self._idle.append(interpreter)
        return tensors


def _dequantised(scale: float, zero_point: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives a tensor's real values. That of an int8 one looks them up in a table."""
    if not scale:
        return np.asarray
    values = (np.arange(256).astype(np.int8).astype(np.float32) - zero_point) * scale
    return lambda tensor: values.take(tensor.view(np.uint8))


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
