"""The stages trained so far. Training is decided by its inputs, so a run with the same ones goes on from them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edge_align.errors import EdgeAlignError
from edge_align.files import write_atomically
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.card import Card
from edge_align.runtime.model_file import ModelFile
from edge_align.training.examples import Example
from edge_align.training.trees.cascade import Cascade
from edge_align.training.trees.gram_prior import StageMemory, pack_memory, read_memory


class Checkpoint:
    def __init__(self, path: Path, examples: Sequence[Example], settings: object) -> None:
        digest = hashlib.sha256(repr(settings).encode())
        for example in examples:
            digest.update(example.patch.tobytes() + example.box.tobytes() + example.points.tobytes())
        self._path, self._card = path, Card(digest.hexdigest(), "unfinished", "")

    def write(self, cascade: Cascade, memory: Sequence[StageMemory]) -> None:
        write_atomically(self._path, replace(cascade, guide=None).to_model(self._card, pack_memory(memory)))

    def restore(self, untrained: Cascade) -> tuple[Cascade, list[StageMemory]]:
        with suppress(EdgeAlignError):  # There is none, or it is damaged.
            file = ModelFile.read(self._path, desktop_library())
            if file.card == self._card:
                stored = Cascade.from_model(file)
                return replace(untrained, stages=stored.stages), read_memory(file, stored)
        return untrained, []
