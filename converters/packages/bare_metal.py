"""Static libraries for a Cortex-M, with the models as constants, and an example for Arm's MPS boards."""

from edge_align.compiler.targets import Target
from edge_align.converters.packages.parts import (
    C_FILES,
    HEADER,
    MODEL_LIBRARY,
    STATIC_LIBRARY,
    TEMPLATES,
    Files,
    Package,
    Parts,
    templates,
)
from edge_align.runtime.binding import desktop_library
from edge_align.runtime.model_file import ModelFile
from edge_align.runtime.settings import Settings

_FLASH = {"mps3-an547": "0x28000000", "mps2-an500": "0x00001000"}


def example(target: Target, tracker_bytes: int = 0) -> Files:
    assert target.emulator
    board = target.emulator.board
    return templates(TEMPLATES / "bare-metal", BOARD=board, FLASH=_FLASH[board], TRACKER_BYTES=str(tracker_bytes))


def _tracker_bytes(models: Files) -> int:
    """For one face. It is the same on every target."""
    model, detector = (ModelFile(content, desktop_library()) for content in models.values())
    return model.library.ea_tracker_size(model.with_eyes(model.own_eyes), detector.handle, Settings(1).record)


def _build(parts: Parts) -> Files:
    libraries = {STATIC_LIBRARY: parts.archive(parts.kernels()), MODEL_LIBRARY: parts.archive(*parts.model_objects())}
    return libraries | templates(C_FILES, HEADER) | example(parts.target, _tracker_bytes(parts.models))


PACKAGE = Package(_build, ("example/main.c", "example/board.c", "example/board.h", "example/board.ld"))
