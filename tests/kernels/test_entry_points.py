import ctypes
import re
from typing import get_origin

import numpy as np
import pytest

from edge_align.converters.packages.parts import C_FILES
from edge_align.kernels import layout, records, signatures
from edge_align.kernels.entry_points import desktop, public, python
from edge_align.kernels.layout import Status
from edge_align.kernels.types import ctypes_type

HEADER = (C_FILES / "edge_align.h").read_text()


def test_the_header_agrees_with_the_layout():
    constants = {name: int(value) for name, value in re.findall(r"EA_(\w+) = (\d+)", HEADER)}
    expected = {member.name: member.value for member in (*Status, *layout.PixelFormat)}
    expected |= {
        name: getattr(layout, name)
        for name in ("MAX_LANDMARKS", "MAX_IMAGE_SIDE", "MAX_BOX_SIDE", "MAX_FACES", "MAX_NETWORK_WORKSPACE")
    }
    expected["MAX_WORKSPACE"] = layout.MAX_WORKSPACE
    assert expected.items() <= constants.items()
    assert f"uint64_t opaque[{ctypes.sizeof(records.Model) // 8}];" in HEADER


C_NAMES = {ctypes.c_int32: "int32_t", ctypes.c_uint32: "uint32_t", ctypes.c_int64: "int64_t", ctypes.c_float: "float"}
STRUCTS = {records.Settings: "ea_settings", records.Face: "ea_face", records.ScoredBox: "ea_detection"}


@pytest.mark.parametrize("record", STRUCTS)
def test_the_headers_structs_have_the_records_fields(record):
    body = re.search(rf"typedef struct {STRUCTS[record]} {{(.*?)}}", re.sub(r"(?s)/\*.*?\*/", "", HEADER), re.DOTALL)
    expected = [
        f"{C_NAMES[kind._type_]} {name}[{kind._length_}]"
        if issubclass(kind, ctypes.Array)
        else f"{C_NAMES[kind]} {name}"
        for name, kind in record._fields_
    ]
    assert [each.strip() for each in body[1].split(";")[:-1]] == expected


def test_the_header_declares_the_public_signatures():
    def ours(kind):
        named = STRUCTS | {records.Model: "ea_model"}
        return (
            f"{named[kind]} *"
            if kind in named
            else "*"
            if get_origin(kind) or kind is records.Tracker
            else C_NAMES[ctypes_type(kind)]
        )

    def theirs(text):
        name = text.removeprefix("const ").split()[0]
        if re.search(r"[*[]", text):
            return f"{name} *" if name.startswith("ea_") else "*"
        return "int32_t" if name in ("ea_status", "ea_pixel_format") else name

    declared = re.findall(r"^(\w[\w ]* \*?)(ea_\w+)\(([^)]*)\);", HEADER, re.MULTILINE)
    found = {name: [theirs(each.strip()) for each in (result, *given.split(","))] for result, name, given in declared}
    assert found == {name: list(map(ours, signature)) for name, signature in signatures.PUBLIC.items()}


def test_each_entry_point_is_annotated_as_it_is_compiled():
    functions = vars(public) | vars(desktop) | vars(python)
    for name, (result, *arguments) in signatures.ENTRY_POINTS.items():
        assert list(functions[name].__annotations__.values()) == [*arguments, result], name


def test_every_status_has_its_message(ert):
    message = ert.file.library.message
    assert {status: message(status) for status in Status} == layout.MESSAGES
    assert message(-1) == message(len(Status)) == "unknown status"


@pytest.mark.parametrize(
    ("argument", "value", "status"),
    [
        *((name, None, Status.BAD_ARGUMENT) for name in ("model", "pixels", "box", "workspace", "points")),
        ("model", records.Model(), Status.NOT_OPEN),
        ("workspace", 4098, Status.MISALIGNED),
        *(("width", value, Status.BAD_IMAGE) for value in (0, -5, 51, 2**31 - 1)),
        *(("height", value, Status.BAD_IMAGE) for value in (0, 16385)),
        *(("stride", value, Status.BAD_IMAGE) for value in (49, -49, 2**30, -(2**31))),
        *(("format", value, Status.BAD_IMAGE) for value in (-1, 11, layout.PixelFormat.BGR, layout.PixelFormat.GREY16)),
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
