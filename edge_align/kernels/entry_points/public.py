"""The entry points of every library. `edge_align.h` states their contracts."""

from ctypes import sizeof

from edge_align.kernels import layout
from edge_align.kernels.detection.detector import detect_all
from edge_align.kernels.entry_points.arguments import check_model, check_pointer, check_settings, is_open
from edge_align.kernels.imaging.cropping import TAPS_BY_SIZE, crop
from edge_align.kernels.imaging.pixels import Image, check_box, check_image, describe_image
from edge_align.kernels.landmarks.alignment import assess, find_landmarks, frame_around, paired, point_at, write_points
from edge_align.kernels.landmarks.eyes import describe_eyes, refine_eyes
from edge_align.kernels.landmarks.face import describe_estimate, describe_geometry, marks_ibug_points
from edge_align.kernels.landmarks.shapes import reoriented, upright
from edge_align.kernels.layout import Engine, Status
from edge_align.kernels.model.opening import attach_eyes, clear_model, open_eyes, open_model
from edge_align.kernels.model.settings import upright_x_axis
from edge_align.kernels.network.tensors import fill
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.functions import exp
from edge_align.kernels.primitives.pointers import address, advance, as_pointer, constant_table, on_stack
from edge_align.kernels.records import Box, Detection, Estimate, Face, Frame, Model, ScoredBox, Settings, Tracker
from edge_align.kernels.tracking.tracker import report, start_tracker, update
from edge_align.kernels.tracking.tracks import tracker_bytes
from edge_align.kernels.types import Bytes, Pointer, complex64, float32, int32, int64, uint8, uint16, uint32

_SETTINGS_BYTES, _STATUSES = sizeof(Settings), len(Status)
_MESSAGE_BYTES = max(map(len, layout.MESSAGES.values())) + 1
_TEXTS = *(layout.MESSAGES[status] for status in Status), "unknown status"
_messages = constant_table(b"".join(text.encode().ljust(_MESSAGE_BYTES, b"\0") for text in _TEXTS), uint8)

Landmarks = Pointer[complex64]


def ea_status_message(status: int32) -> Bytes:
    return advance(_messages(), _MESSAGE_BYTES * (status if 0 <= status < _STATUSES else _STATUSES))


def ea_open(model: Model, data: Bytes, size: uint32) -> int32:
    status = check_pointer(model, Status.OK)
    if status == Status.OK:
        clear_model(model)
    status = check_pointer(data, status)
    status = open_model(model, data, size) if status == Status.OK else status
    if status == Status.OK and model.engine != Engine.DETECTOR:
        model.is_ibug = marks_ibug_points(model)
        status = open_eyes(model, data)
    return status.value


def ea_set_eyes(model: Model, eyes: Model) -> int32:
    status = check_model(model, False, Status.OK)
    if status == Status.OK and address(eyes) == 0:
        model.eyes.section = model.eyes.workspace_bytes = 0
        return status.value
    status = check_model(eyes, False, status)
    return (Status.WRONG_KIND if status == Status.OK and not attach_eyes(model, eyes) else status).value


def ea_landmark_count(model: Model) -> uint32:
    return uint32(model.output_landmarks if is_open(model) else 0)


def ea_workspace_size(model: Model) -> uint32:
    return max(model.workspace_bytes, model.eyes.workspace_bytes) if is_open(model) else uint32(0)


def ea_default_settings(settings: Settings) -> int32:
    status = check_pointer(settings, Status.OK)
    if status == Status.OK:
        fill(as_pointer(settings, uint8), _SETTINGS_BYTES, 0)
        settings.most_faces, settings.interval = layout.DEFAULT_MOST_FACES, layout.DEFAULT_INTERVAL
        settings.smoothing = 1
    return status.value


@kernel
def check_alignment(
    model: Model, pixels: Bytes, image: Image, pixel_format: int32, box: Pointer[Box],
    workspace: Bytes, workspace_size: uint32, points: Landmarks, capacity: uint32,
) -> Status:  # fmt: skip
    status = check_model(model, False, check_pointer(box, check_pointer(workspace, check_pointer(points, Status.OK))))
    if status != Status.OK:
        return status
    if workspace_size < model.workspace_bytes or capacity < model.output_landmarks:
        return Status.BUFFER_TOO_SMALL
    status = check_image(pixels, image, pixel_format)
    return check_box(box[0], image) if status == Status.OK else status


def ea_align(
    model: Model, pixels: Bytes, width: int32, height: int32, stride: int32, pixel_format: int32, box: Pointer[Box],
    workspace: Bytes, workspace_size: uint32, points: Landmarks, capacity: uint32,
) -> int32:  # fmt: skip
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_alignment(model, pixels, image, pixel_format, box, workspace, workspace_size, points, capacity)
    if status == Status.OK:
        write_points(model, find_landmarks(model, image, upright(box[0]), workspace)[0], points)
    return status.value


def ea_measure(
    model: Model, pixels: Bytes, width: int32, height: int32, stride: int32, pixel_format: int32, box: Pointer[Box],
    settings: Settings, workspace: Bytes, workspace_size: uint32, points: Landmarks, capacity: uint32, face: Face,
) -> int32:  # fmt: skip
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_alignment(model, pixels, image, pixel_format, box, workspace, workspace_size, points, capacity)
    status = check_settings(settings, check_pointer(face, status))
    if status == Status.OK and workspace_size < model.eyes.workspace_bytes:
        return Status.BUFFER_TOO_SMALL.value
    if status == Status.OK:
        start = reoriented(upright(box[0]), upright_x_axis(settings)) if settings.rotation else upright(box[0])
        (found, scale), estimate = find_landmarks(model, image, start, workspace), on_stack(Estimate, 1)
        write_points(model, found, points)
        estimate.frame, whole = frame_around(model, found), on_stack(complex64, 68)
        if model.eyes.section:  # The points must outlast the workspace, and `points` may hold only some.
            for index in range(68):
                whole[index] = point_at(found, index)
        else:
            describe_geometry(found, model.is_ibug != 0, estimate.frame, settings, face)
        assess(model, image, workspace, found, scale, points, False, estimate)
        refine_eyes(model.eyes, image, whole, workspace, estimate.eyes)
        if model.eyes.section:
            write_points(model, paired(whole), points)
            describe_geometry(paired(whole), model.is_ibug != 0, estimate.frame, settings, face)
        describe_estimate(model, estimate, 0, face)
        describe_eyes(estimate.eyes, settings, face)
    return status.value


def ea_detect(
    detector: Model, pixels: Bytes, width: int32, height: int32, stride: int32, pixel_format: int32, settings: Settings,
    workspace: Bytes, workspace_size: uint32, found: ScoredBox, capacity: uint32, count: Pointer[uint32],
) -> int32:  # fmt: skip
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_pointer(found, check_pointer(count, check_image(pixels, image, pixel_format)))
    status = check_settings(settings, check_model(detector, True, check_pointer(workspace, status)))
    if status != Status.OK:
        return status.value
    if workspace_size < detector.workspace_bytes or capacity == 0:
        return Status.BUFFER_TOO_SMALL.value
    # Detections are gathered in the caller's array, and then widened to its records in place, from the last back.
    detections = as_pointer(found, Detection)
    index = detect_all(detector, image, settings, workspace, detections, int32(min(int64(capacity), int64(1 << 20))))
    count[0] = index
    while index:
        index = int32(index - 1)
        (centre, size, logit), out = detections[index], advance(found, index)
        out.box = Box(centre.real - size * float32(0.5), centre.imag - size * float32(0.5), size, size)
        out.score = float32(1) / (float32(1) + exp(-logit))
    return Status.OK.value


def ea_crop_face(
    pixels: Bytes, width: int32, height: int32, stride: int32, pixel_format: int32, frame: Pointer[Frame], side: int32,
    workspace: Bytes, workspace_size: uint32, out: Bytes,
) -> int32:  # fmt: skip
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_pointer(frame, check_pointer(workspace, check_image(pixels, image, pixel_format)))
    if status != Status.OK or address(out) == 0:
        return (Status.BAD_ARGUMENT if status == Status.OK else status).value
    if not layout.CROP_BLOCK <= side <= layout.MAX_CROP_SIDE or side & layout.CROP_BLOCK - 1:
        return Status.BAD_SETTING.value
    centre, x_axis = frame[0]
    reach = abs(centre.real) + abs(centre.imag) + abs(x_axis.real) + abs(x_axis.imag)
    if not reach < float32(4 * layout.MAX_IMAGE_SIDE):
        return Status.BAD_BOX.value
    if workspace_size < 2 * side * side:
        return Status.BUFFER_TOO_SMALL.value
    cropped, channels = as_pointer(workspace, uint16), int32(3 if image.first_weight else 1)
    for channel in range(channels):
        plane = Image(advance(image.pixels, channel), width, height, stride, image.step, int32(0), image.window)
        crop(plane, int32(0), int32(0), Frame(centre, x_axis), side, cropped, TAPS_BY_SIZE)
        for index in range(int32(side * side)):
            out[channels * index + channel] = uint8(cropped[index] + layout.CROP_UNIT // 2 >> 5)  # Over CROP_UNIT.
    return Status.OK.value


@kernel
def check_tracker_parts(model: Model, detector: Model, settings: Settings) -> Status:
    return check_settings(settings, check_model(detector, True, check_model(model, False, Status.OK)))


def ea_tracker_size(model: Model, detector: Model, settings: Settings) -> uint32:
    valid = check_tracker_parts(model, detector, settings) == Status.OK
    return tracker_bytes(model, detector, settings) if valid else uint32(0)


def ea_tracker_start(tracker: Tracker, size: uint32, model: Model, detector: Model, settings: Settings) -> int32:
    status = check_pointer(tracker, check_tracker_parts(model, detector, settings))
    if status != Status.OK:
        return status.value
    if size < tracker_bytes(model, detector, settings):
        return Status.BUFFER_TOO_SMALL.value
    start_tracker(tracker, model, detector, settings)
    return Status.OK.value


def ea_track(
    tracker: Tracker, pixels: Bytes, width: int32, height: int32, stride: int32, pixel_format: int32,
    microseconds: int64, faces: Face, points: Landmarks, capacity: uint32, count: Pointer[uint32],
) -> int32:  # fmt: skip
    image = describe_image(pixels, width, height, stride, pixel_format)
    status = check_pointer(points, check_pointer(count, check_image(pixels, image, pixel_format)))
    status = check_pointer(tracker, check_pointer(faces, status))
    if status != Status.OK:
        return status.value
    if tracker.magic != layout.MAGIC_HIGH:
        return Status.NOT_OPEN.value
    if capacity < tracker.settings.most_faces:
        return Status.BUFFER_TOO_SMALL.value
    update(tracker, image, microseconds)
    count[0] = report(tracker, faces, points)
    return Status.OK.value
