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

_FLASH = {"mps3-an547": "0x28000000", "mps2-an500": "0x00001000"}


def example(target: Target) -> Files:
    assert target.emulator
    return templates(TEMPLATES / "bare-metal", BOARD=target.emulator.board, FLASH=_FLASH[target.emulator.board])


def _build(parts: Parts) -> Files:
    libraries = {STATIC_LIBRARY: parts.archive(parts.kernels()), MODEL_LIBRARY: parts.archive(*parts.model_objects())}
    return libraries | templates(C_FILES, HEADER) | example(parts.target)


PACKAGE = Package(_build, MODEL_LIBRARY, ("example/main.c", "example/board.c", "example/board.h", "example/board.ld"))
