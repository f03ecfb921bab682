"""The eye network's part in a face: refined lids, and each eye's iris, closure and gaze."""

import numpy as np

from edge_align.kernels import layout
from edge_align.kernels.file_records import NetworkHeader
from edge_align.kernels.imaging.cropping import FEWEST_TAPS
from edge_align.kernels.imaging.pixels import Image, on_image
from edge_align.kernels.landmarks.pose import Vector3, plus, ray_to, sight_axes
from edge_align.kernels.landmarks.shapes import box_of
from edge_align.kernels.layout import EYE_POINTS, EYEBALL, IRIS
from edge_align.kernels.model.settings import upright_x_axis
from edge_align.kernels.network.decoding import outputs_of, run_network
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import atan2_degrees, to_float32
from edge_align.kernels.primitives.geometry import divided, length, perpendicular, point, scaled, squared
from edge_align.kernels.primitives.pointers import advance, as_pointer, at_address, constant_table, on_stack
from edge_align.kernels.primitives.vectors import square_root
from edge_align.kernels.records import EyeNetwork, Eyes, Face, Frame, Settings
from edge_align.kernels.types import Bytes, Pointer, complex64, float32, int32, uint8

Landmarks = Pointer[complex64]

# The right eye's landmarks, and then their mirror images.
_lids = constant_table(bytes((36, 37, 38, 39, 40, 41, 45, 44, 43, 42, 47, 46)), uint8)
_OPEN_GAP, _SHUT_GAP = 0.26, 0.1  # Between the lids, in the eye's frame, where an eye is about 1.05 wide.
_SHUT = 0.8  # Past this closure the iris is hidden.
_FEWEST_PIXELS = 5  # In the unit of the eye's frame.


@kernel
def middle(points: Landmarks, first: int, second: int) -> complex64:
    return scaled(points[first] + points[second], 0.5)


@kernel
def eye_axis(points: Landmarks) -> complex64:
    """The x axis of both eyes' frames. The distance to the lips keeps its length when yaw shortens the eyes' own."""
    right, left = middle(points, 36, 39), middle(points, 42, 45)
    across, down = left - right, points[51] - scaled(left + right, 0.5)
    direction, size = across - perpendicular(down), max(length(across), length(down))
    return scaled(direction, size * float32(layout.EYE_FRAME_SCALE) / length(direction))


@kernel
def mark_eye(eyes: EyeNetwork, image: Image, frame: Frame, mirrored: bool, workspace: Bytes, out: Landmarks) -> bool:
    """Write an eye's EYE_POINTS, and return whether it is in view. The fewest taps keep the cost fixed."""
    network, bottom = as_pointer(at_address(eyes.section), NetworkHeader), point(0, to_float32(image.height - 1))
    if mirrored:  # The image read bottom-up and turned by a half is its mirror image.
        pixels, width, height, stride, step, weight, window = image
        image = Image(advance(pixels, (height - 1) * stride), width, height, int32(-stride), step, weight, window)
        frame = Frame(frame.centre.conjugate() + bottom, -frame.x_axis.conjugate())
    box = box_of(frame)
    shape = run_network(network, int32(EYE_POINTS), image, box, FEWEST_TAPS, workspace)[0]
    for index in range(EYE_POINTS):
        found = point(shape[index], shape[EYE_POINTS + index]) + point(to_float32(box.left), to_float32(box.top))
        out[index] = found.conjugate() + bottom if mirrored else found
    return outputs_of(network, int32(EYE_POINTS), workspace)[eyes.in_view_output] > float32(0)


@separate_kernel
def refine_eyes(eyes: EyeNetwork, image: Image, points: Landmarks, workspace: Bytes, out: Eyes) -> None:
    """Fill in `out`, and move the lids of each eye in view among iBUG's 68 `points`. With no network, they stay."""
    unknown, found = point(np.nan, np.nan), on_stack(complex64, EYE_POINTS)
    out.closure[0] = out.closure[1] = np.nan
    out.irises[0] = out.irises[1] = out.looking = unknown
    if eyes.section == 0:
        return
    x_axis, looking, irises = eye_axis(points), point(0, 0), float32(0)
    size = length(x_axis)
    for eye in range(int32(2 if float32(_FEWEST_PIXELS) <= size < float32(layout.MAX_BOX_SIDE) else 0)):
        lids = advance(_lids(), IRIS * eye)
        centre = middle(points, lids[0], lids[3])
        # As the head turns, the bridge of the nose passes in front of the far eye.
        clear = divided(points[27] - centre, -x_axis if eye else x_axis).real > float32(0)
        if not (clear and on_image(image, centre, float32(0))):
            continue
        if not mark_eye(eyes, image, Frame(centre, x_axis), eye == 1, workspace, found):
            continue
        for index in range(IRIS):
            points[lids[index]] = found[index]
        gap = divided(middle(found, 4, 5) - middle(found, 1, 2), x_axis).imag
        out.closure[eye] = min(max((float32(_OPEN_GAP) - gap) / float32(_OPEN_GAP - _SHUT_GAP), float32(0)), float32(1))
        if out.closure[eye] <= float32(_SHUT):
            out.irises[eye], looking, irises = found[IRIS], looking + found[IRIS] - found[EYEBALL], irises + float32(1)
    if irises > float32(0):
        out.looking = scaled(looking, float32(1) / (irises * size * float32(layout.EYEBALL_RADIUS)))


@separate_kernel
def describe_eyes(eyes: Eyes, settings: Settings, face: Face) -> None:
    """With intrinsics, the gaze is turned from the line of sight to the camera's axes."""
    for eye in range(2):
        as_pointer(face.irises, complex64)[eye], face.closure[eye] = eyes.irises[eye], eyes.closure[eye]
    looking, zero, one = eyes.looking * upright_x_axis(settings).conjugate(), float32(0), float32(1)
    iris, camera = eyes.irises[0] if eyes.irises[0].real == eyes.irises[0].real else eyes.irises[1], settings.camera
    ray = ray_to(iris, camera, settings) if camera.focal_lengths.real > zero else Vector3(zero, zero, one)
    (right, down, ahead), towards = sight_axes(ray), square_root(max(one - squared(looking), zero))
    gaze = plus(plus(plus(Vector3(zero, zero, zero), right, looking.real), down, looking.imag), ahead, -towards)
    known = looking.real == looking.real
    face.gaze_yaw = atan2_degrees(gaze.x, -gaze.z) if known else np.nan
    face.gaze_pitch = atan2_degrees(-gaze.y, length(point(gaze.x, gaze.z))) if known else np.nan
