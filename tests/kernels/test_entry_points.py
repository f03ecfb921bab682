import ctypes
import re

import numpy as np
import pytest

from edge_align.converters.c_library import C_FILES
from edge_align.kernels import layout
from edge_align.kernels.layout import Status

HEADER = (C_FILES / "edge_align.h").read_text()


def test_the_header_agrees_with_the_layout():
    constants = {name: int(value) for name, value in re.findall(r"EA_(\w+) = (\d+)", HEADER)}
    expected = {member.name: member.value for member in (*Status, *layout.PixelFormat)}
    expected |= {
        name: getattr(layout, name)
        for name in ("MAX_LANDMARKS", "MAX_IMAGE_SIDE", "MAX_BOX_SIDE", "MAX_FACES", "MAX_NETWORK_WORKSPACE")
    }
    assert expected.items() <= constants.items()
    assert f"uint64_t opaque[{layout.HANDLE_WORDS // 2}]" in HEADER
    declared = dict(re.findall(r"^\w[\w ]* \*?(ea_\w+)\(([^)]*)\);", HEADER, re.MULTILINE))
    assert declared.keys() == layout.PUBLIC_ENTRY_POINTS.keys()
    for name, arguments in declared.items():
        kinds = [
            "*"
            if re.search(r"[*[]", each)
            else "uint32"
            if "uint32_t" in each
            else "int64"
            if "int64_t" in each
            else "int32"
            for each in arguments.split(",")
        ]
        assert kinds == ["*" if "*" in each else each for each in layout.PUBLIC_ENTRY_POINTS[name].arguments]


def test_every_status_has_its_message(ert):
    message = ert.file.library.message
    assert {status: message(status) for status in Status} == layout.MESSAGES
    assert message(-1) == message(len(Status)) == "unknown status"


@pytest.mark.parametrize(
    ("argument", "value", "status"),
    [
        *((name, None, Status.BAD_ARGUMENT) for name in ("model", "pixels", "box", "workspace", "points")),
        ("model", (ctypes.c_uint64 * 8)(), Status.NOT_OPEN),
        ("workspace", 4098, Status.MISALIGNED),
        *(("width", value, Status.BAD_IMAGE) for value in (0, -5, 51, 2**31 - 1)),
        *(("height", value, Status.BAD_IMAGE) for value in (0, 16385)),
        *(("stride", value, Status.BAD_IMAGE) for value in (49, -49, 2**30, -(2**31))),
        *(("format", value, Status.BAD_IMAGE) for value in (-1, 10, layout.PixelFormat.BGR)),
        ("box", (ctypes.c_float * 4)(0, 0, 0, 10), Status.BAD_BOX),
        ("box", (ctypes.c_float * 4)(50, 0, 10, 10), Status.BOX_OFF_IMAGE),
        ("size", 100, Status.BUFFER_TOO_SMALL),
        ("capacity", 67, Status.BUFFER_TOO_SMALL),
        ("capacity", 68, Status.OK),
    ],
)
def test_a_wrong_argument_gives_its_status_and_leaves_the_points(ert, argument, value, status):
    points, image = np.full((68, 2), -7, np.float32), np.zeros((50, 50), np.uint8)
    arguments = {
        "model": ert.file.handle,
        "pixels": image.ctypes.data,
        "width": 50,
        "height": 50,
        "stride": 50,
        "format": 0,
    }
    arguments |= {"box": (ctypes.c_float * 4)(5, 5, 40, 40), "workspace": (ctypes.c_uint32 * 8192)(), "size": 32768}
    arguments |= {"points": points.ctypes.data, "capacity": 68, argument: value}
    assert ert.file.library.ea_align(*arguments.values()) == status
    assert (points == -7).all() == (status != Status.OK)
