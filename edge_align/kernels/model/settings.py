"""Reading and validating an `ea_settings`."""

from edge_align.kernels import layout
from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.geometry import point
from edge_align.kernels.records import Settings
from edge_align.kernels.types import complex64, float32, int32

_FAR = 1e6


@kernel
def unset_or_sized(position: complex64, size: complex64) -> bool:
    """Whether all four numbers are within bounds, and both sizes are 0 or both at least 1."""
    far, zero, one = float32(_FAR), float32(0), float32(1)
    sized = (size.real == zero and size.imag == zero) or (one <= size.real <= far and one <= size.imag <= far)
    return sized and abs(position.real) <= far and abs(position.imag) <= far


@kernel
def settings_are_valid(settings: Settings) -> bool:
    degrees, smallest, region = settings.rotation, settings.smallest_face, settings.region
    return (
        1 <= settings.most_faces <= layout.MAX_FACES
        and 1 <= settings.interval <= layout.MAX_INTERVAL
        and settings.idle_interval <= layout.MAX_IDLE_INTERVAL
        and (degrees == 0 or degrees == 90 or degrees == 180 or degrees == 270)
        and (smallest == float32(0) or float32(layout.MIN_FACE) <= smallest <= float32(layout.MAX_BOX_SIDE))
        and abs(settings.strictness) <= float32(10)
        and float32(0) <= settings.smoothing <= float32(100)
        and unset_or_sized(point(region.left, region.top), point(region.width, region.height))
        and unset_or_sized(settings.camera.principal_point, settings.camera.focal_lengths)
    )


@kernel
def idle_interval(settings: Settings) -> int32:
    """The frames that the slow sweep takes. At an interval of 1, every frame is searched in full by default."""
    default = layout.IDLE_SLOWNESS * settings.interval if settings.interval > 1 else 1
    return int32(settings.idle_interval if settings.idle_interval else default)


@kernel
def upright_x_axis(settings: Settings) -> complex64:
    """The unit vector that points right in the upright scene, in the coordinates of the image as it is given."""
    if settings.rotation == 0 or settings.rotation == 180:
        return point(1, 0) if settings.rotation == 0 else point(-1, 0)
    return point(0, -1) if settings.rotation == 90 else point(0, 1)
