"""Reading and checking an `ea_settings`."""

from numpy import complex64, float32, int32

from edge_align.kernels import layout
from edge_align.kernels.landmarks.shapes import point
from edge_align.kernels.layout import Setting
from edge_align.kernels.primitives.pointers import Pointer, advance, as_pointer, kernel

_FAR = 1e6


@kernel
def numbers(settings: Pointer, first: Setting) -> Pointer:
    return advance(as_pointer(settings, float32), first.value)


@kernel
def set_defaults(settings: Pointer) -> None:
    for index in range(layout.SETTINGS_WORDS):
        settings[index] = 0
    settings[Setting.MOST_FACES], settings[Setting.INTERVAL] = layout.DEFAULT_MOST_FACES, layout.DEFAULT_INTERVAL
    numbers(settings, Setting.SMOOTHING)[0] = 1


@kernel
def settings_are_sound(settings: Pointer) -> bool:
    degrees, smallest = settings[Setting.ROTATION], numbers(settings, Setting.SMALLEST_FACE)[0]
    region, camera, good = numbers(settings, Setting.REGION), numbers(settings, Setting.CAMERA), True
    for index in range(4):
        good &= abs(region[index]) <= float32(_FAR) and abs(camera[index]) <= float32(_FAR)
    zero, one = float32(0), float32(1)
    return bool(
        good
        and 1 <= settings[Setting.MOST_FACES] <= layout.MAX_FACES
        and 1 <= settings[Setting.INTERVAL] <= layout.MAX_INTERVAL
        and (degrees == 0 or degrees == 90 or degrees == 180 or degrees == 270)
        and (smallest == zero or float32(layout.MIN_FACE) <= smallest <= float32(layout.MAX_BOX_SIDE))
        and abs(numbers(settings, Setting.STRICTNESS)[0]) <= float32(10)
        and zero <= numbers(settings, Setting.SMOOTHING)[0] <= float32(100)
        and ((region[2] == zero and region[3] == zero) or (region[2] >= one and region[3] >= one))
        and ((camera[0] == zero and camera[1] == zero) or (camera[0] >= one and camera[1] >= one))
    )


@kernel
def rightwards(settings: Pointer) -> complex64:
    """Where right lies in the frames, which a clockwise turn by the rotation would set upright."""
    degrees = int32(settings[Setting.ROTATION])
    return (
        point(1, 0)
        if degrees == 0
        else point(0, -1)
        if degrees == 90
        else point(-1, 0)
        if degrees == 180
        else point(0, 1)
    )
