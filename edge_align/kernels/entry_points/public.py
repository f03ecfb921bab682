"""The C entry points. `layout` has their signatures, and `edge_align.h` their contracts."""

from numpy import complex64, float32, int32, int64, uint8, uint16, uint32

from edge_align.kernels import layout
from edge_align.kernels.detection.detector import detect_all
from edge_align.kernels.imaging.cropping import crop
from edge_align.kernels.imaging.pixels import Image, check_box, check_image, describe_image, exactly
from edge_align.kernels.landmarks.alignment import (
    Points,
    confidence_from,
    eye_distance,
    find_landmarks,
    frame_around,
    point_at,
    second_opinion,
)
from edge_align.kernels.landmarks.face import describe, marks_ibug_points
from edge_align.kernels.landmarks.shapes import length, turned, upright
from edge_align.kernels.layout import Engine, FaceField, Handle, Setting, Status
from edge_align.kernels.model.handle import is_open, kept_landmark, misaligned, open_model
from edge_align.kernels.primitives.functions import exponential
from edge_align.kernels.primitives.pointers import Pointer, address, advance, as_pointer, constant_bytes, kernel
from edge_align.kernels.settings import rightwards, set_defaults, settings_are_sound
from edge_align.kernels.tracking.tracker import report, update
from edge_align.kernels.tracking.tracks import Word, start_tracker, tracker_bytes, tracker_in

_MESSAGE_ROOM = max(map(len, layout.MESSAGES.values())) + 1
_MESSAGES = "".join(
    text.ljust(_MESSAGE_ROOM, "\0") for text in (*(layout.MESSAGES[status] for status in Status), "unknown status")
)
_STATUSES = len(Status)


@kernel
def usable(pointer: Pointer, so_far: Status) -> Status:
    if so_far != Status.OK:
        return so_far
    return Status.BAD_ARGUMENT if address(pointer) == 0 else Status.MISALIGNED if misaligned(pointer) else Status.OK


@kernel
def usable_model(handle: Pointer, detector: bool, so_far: Status) -> Status:
    status = usable(handle, so_far)
    if status != Status.OK:
        return status
    if not is_open(handle):
        return Status.NOT_OPEN
    return Status.OK if (handle[Handle.ENGINE] == Engine.DETECTOR) == detector else Status.WRONG_KIND


@kernel
def usable_settings(settings: Pointer, so_far: Status) -> Status:
    status = usable(settings, so_far)
    return Status.BAD_SETTING if status == Status.OK and not settings_are_sound(settings) else status


@kernel
def check_alignment(
    handle: Pointer,
    pixels: Pointer,
    image: Image,
    pixel_format: int,
    box: Pointer,
    workspace: Pointer,
    size: int,
    points: Pointer,
    capacity: int,
) -> Status:
    status = usable_model(handle, False, usable(box, usable(workspace, usable(points, Status.OK))))
    if status != Status.OK:
        return status
    if size < handle[Handle.WORKSPACE_BYTES] or capacity < handle[Handle.KEPT]:
        return Status.BUFFER_TOO_SMALL
    status = check_image(pixels, image, pixel_format)
    return check_box(box, image) if status == Status.OK else status


@kernel
def write_points(handle: Pointer, found: Points, out: Pointer) -> None:
    for index in range(int32(handle[Handle.KEPT])):
        as_pointer(out, complex64)[index] = point_at(found, kept_landmark(handle, index))


def ea_status_message(status: int) -> Pointer:
    return advance(constant_bytes(_MESSAGES), _MESSAGE_ROOM * (status if 0 <= status < _STATUSES else _STATUSES))


def ea_open(handle: Pointer, data: Pointer, size: int) -> int:
    status = usable(handle, Status.OK)
    if status == Status.OK:
        for index in range(layout.HANDLE_WORDS):
            handle[index] = 0
    status = usable(data, status)
    status = open_model(handle, data, size) if status == Status.OK else status
    if status == Status.OK and handle[Handle.ENGINE] != Engine.DETECTOR:
        handle[Handle.IBUG] = marks_ibug_points(handle)
    return status.value


def ea_landmark_count(handle: Pointer) -> uint32:
    return handle[Handle.KEPT] if is_open(handle) else uint32(0)


def ea_workspace_size(handle: Pointer) -> uint32:
    return handle[Handle.WORKSPACE_BYTES] if is_open(handle) else uint32(0)


def ea_align(
    handle: Pointer,
    pixels: Pointer,
    width: int32,
    height: int32,
    stride: int32,
    pixel_format: int,
    box: Pointer,
    workspace: Pointer,
    workspace_size: int,
    points: Pointer,
    capacity: int,
) -> int:
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_alignment(handle, pixels, image, pixel_format, box, workspace, workspace_size, points, capacity)
    if status == Status.OK:
        write_points(handle, find_landmarks(handle, image, upright(box), workspace)[0], points)
    return status.value


def ea_default_settings(settings: Pointer) -> int:
    status = usable(settings, Status.OK)
    if status == Status.OK:
        set_defaults(settings)
    return status.value


def ea_measure(
    handle: Pointer,
    pixels: Pointer,
    width: int32,
    height: int32,
    stride: int32,
    pixel_format: int,
    box: Pointer,
    settings: Pointer,
    workspace: Pointer,
    workspace_size: int,
    points: Pointer,
    capacity: int,
    face: Pointer,
) -> int:
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_alignment(handle, pixels, image, pixel_format, box, workspace, workspace_size, points, capacity)
    status = usable_settings(settings, usable(face, status))
    if status != Status.OK:
        return status.value
    start = turned(upright(box), rightwards(settings)) if settings[Setting.ROTATION] else upright(box)
    found, doubt = find_landmarks(handle, image, start, workspace)
    write_points(handle, found, points)
    centre, turn = frame_around(handle, found)
    describe(found, handle[Handle.IBUG] != 0, centre, turn, settings, face)
    eyes = eye_distance(handle, found, turn)
    if handle[Handle.ENGINE] == Engine.TREES:
        second, gap, kept = (
            second_opinion(handle, image, centre, turn, workspace),
            float32(0),
            int32(handle[Handle.KEPT]),
        )
        for index in range(kept):
            gap += length(point_at(second, kept_landmark(handle, index)) - as_pointer(points, complex64)[index])
        doubt = gap / exactly(kept)
    as_pointer(face, uint32)[FaceField.ID], face[FaceField.CONFIDENCE] = 0, confidence_from(handle, doubt / eyes)
    return Status.OK.value


def ea_detect(
    handle: Pointer,
    pixels: Pointer,
    width: int32,
    height: int32,
    stride: int32,
    pixel_format: int,
    settings: Pointer,
    workspace: Pointer,
    workspace_size: int,
    found: Pointer,
    capacity: int,
    count: Pointer,
) -> int:
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = usable(workspace, usable(found, usable(count, check_image(pixels, image, pixel_format))))
    status = usable_settings(settings, usable_model(handle, True, status))
    if status != Status.OK:
        return status.value
    if workspace_size < handle[Handle.WORKSPACE_BYTES] or capacity == 0:
        return Status.BUFFER_TOO_SMALL.value
    count[0] = detect_all(handle, image, settings, workspace, found, int32(min(int64(capacity), int64(1 << 20))))
    for index in range(int32(count[0])):
        find = advance(found, layout.DETECTION_WORDS * index)
        half, score = find[2] * float32(0.5), float32(1) / (float32(1) + exponential(-find[3]))
        find[0], find[1], find[3], find[4] = find[0] - half, find[1] - half, find[2], score
    return Status.OK.value


def ea_crop_face(
    pixels: Pointer,
    width: int32,
    height: int32,
    stride: int32,
    pixel_format: int,
    frame: Pointer,
    side: int32,
    workspace: Pointer,
    workspace_size: int,
    out: Pointer,
) -> int:
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = usable(frame, usable(workspace, check_image(pixels, image, pixel_format)))
    if status != Status.OK or address(out) == 0:
        return (Status.BAD_ARGUMENT if status == Status.OK else status).value
    if not layout.CROP_BLOCK <= side <= layout.MAX_CROP_SIDE or side & layout.CROP_BLOCK - 1:
        return Status.BAD_SETTING.value
    if not abs(frame[0]) + abs(frame[1]) + abs(frame[2]) + abs(frame[3]) < float32(4 * layout.MAX_IMAGE_SIDE):
        return Status.BAD_BOX.value
    if workspace_size < 2 * side * side:
        return Status.BUFFER_TOO_SMALL.value
    levels, channels = as_pointer(workspace, uint16), int32(3 if image.first_weight else 1)
    for channel in range(channels):
        plane = Image(advance(image.pixels, channel), width, height, stride, image.step, int32(0), int32(0))
        crop(plane, int32(0), int32(0), (frame[0], frame[1], frame[2], frame[3]), side, levels, False)
        for index in range(int32(side * side)):
            out[channels * index + channel] = uint8(levels[index] + layout.CROP_UNIT // 2 >> 5)
    return Status.OK.value


@kernel
def check_tracker_parts(model: Pointer, detector: Pointer, settings: Pointer) -> Status:
    return usable_settings(settings, usable_model(detector, True, usable_model(model, False, Status.OK)))


def ea_tracker_size(model: Pointer, detector: Pointer, settings: Pointer) -> uint32:
    sound = check_tracker_parts(model, detector, settings) == Status.OK
    return uint32(tracker_bytes(model, detector, settings) if sound else 0)


def ea_tracker_start(words: Pointer, size: int, model: Pointer, detector: Pointer, settings: Pointer) -> int:
    status = usable(words, check_tracker_parts(model, detector, settings))
    if status != Status.OK:
        return status.value
    if size < tracker_bytes(model, detector, settings):
        return Status.BUFFER_TOO_SMALL.value
    start_tracker(words, model, detector, settings)
    return Status.OK.value


def ea_track(
    words: Pointer,
    pixels: Pointer,
    width: int32,
    height: int32,
    stride: int32,
    pixel_format: int,
    microseconds: int64,
    faces: Pointer,
    points: Pointer,
    capacity: int,
    count: Pointer,
) -> int:
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = usable(words, usable(faces, usable(points, usable(count, check_image(pixels, image, pixel_format)))))
    if status != Status.OK:
        return status.value
    if words[Word.STARTED] != layout.MAGIC_HIGH:
        return Status.NOT_OPEN.value
    tracker = tracker_in(words)
    if capacity < tracker.settings[Setting.MOST_FACES]:
        return Status.BUFFER_TOO_SMALL.value
    update(tracker, image, microseconds)
    count[0] = report(tracker, faces, points)
    return Status.OK.value
