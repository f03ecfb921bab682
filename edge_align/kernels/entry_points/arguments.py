"""Validating the entry points' arguments. Each check passes on an earlier failure, so that they can be chained."""

from typing import Any

from edge_align.kernels import layout
from edge_align.kernels.layout import Engine, Status
from edge_align.kernels.model.settings import settings_are_valid
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import address
from edge_align.kernels.records import Model, Settings
from edge_align.kernels.types import uint64


@kernel
def check_pointer(pointer: Any, so_far: Status) -> Status:
    if so_far != Status.OK:
        return so_far
    misaligned = address(pointer) & uint64(layout.BUFFER_ALIGNMENT - 1) != 0
    return Status.BAD_ARGUMENT if address(pointer) == 0 else Status.MISALIGNED if misaligned else Status.OK


@kernel
def is_open(model: Model) -> bool:
    return check_pointer(model, Status.OK) == Status.OK and model.magic == layout.MAGIC_LOW


@kernel
def check_model(model: Model, is_detector: bool, so_far: Status) -> Status:
    status = check_pointer(model, so_far)
    if status != Status.OK:
        return status
    if not is_open(model):
        return Status.NOT_OPEN
    return Status.OK if (model.engine == Engine.DETECTOR) == is_detector else Status.WRONG_KIND


@kernel
def check_settings(settings: Settings, so_far: Status) -> Status:
    status = check_pointer(settings, so_far)
    return Status.BAD_SETTING if status == Status.OK and not settings_are_valid(settings) else status
