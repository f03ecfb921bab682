"""The overlapping tiles of an image pyramid. They are only positions and scales: no image is ever resized."""

from typing import NamedTuple

from edge_align.kernels import layout
from edge_align.kernels.imaging.pixels import Image
from edge_align.kernels.primitives.decorators import kernel, separate_kernel
from edge_align.kernels.primitives.functions import to_float32, to_int32
from edge_align.kernels.primitives.geometry import point
from edge_align.kernels.records import Box, Detection, Settings
from edge_align.kernels.types import complex64, float32, int32


class Pyramid(NamedTuple):
    region: Box  # The part of the image that is searched.
    finest_scale: float32  # A level's scale is the image pixels across one pixel of its tiles.
    largest_face: float32


@kernel
def plan_pyramid(image: Image, settings: Settings, default_smallest_face: float32) -> Pyramid:
    zero, (left, top, width, height) = float32(0), settings.region
    region = Box(zero, zero, float32(image.width), float32(image.height))
    if width > zero:
        x, y = max(left, zero), max(top, zero)
        region = Box(x, y, min(left + width, region.width) - x, min(top + height, region.height) - y)
    in_tile, smallest = float32(layout.TILE_MIN_FACE), settings.smallest_face
    smallest = smallest if smallest > zero else max(default_smallest_face, in_tile)
    return Pyramid(region, smallest / in_tile, float32(1.1) * float32(min(image.width, image.height)))


@kernel
def tiles_along(extent: float32, scale: float32) -> int32:
    uncovered = extent / scale - float32(layout.TILE_SIDE + layout.CELL_STRIDE // 2)
    step = float32(layout.TILE_SIDE - layout.TILE_OVERLAP)
    return int32(1 if uncovered <= float32(0) else 2 + to_int32(uncovered / step))


@kernel
def tile_centre(start: float32, extent: float32, scale: float32, index: int32, count: int32) -> float32:
    """Along one axis. The `count` tiles are spread evenly from edge to edge."""
    fraction = to_float32(index) / to_float32(count - 1) if count > 1 else float32(0.5)
    span = scale * float32(layout.TILE_SIDE)
    return start + span * float32(0.5) + fraction * (extent - span) - float32(0.5)


@separate_kernel
def find_tile(pyramid: Pyramid, index: int32) -> tuple[complex64, float32, int32]:
    """Return the centre and scale of tile `index`, counting from the coarsest level, and the number of tiles."""
    (left, top, width, height), levels, scale = pyramid.region, int32(0), pyramid.finest_scale
    while scale * float32(layout.TILE_MIN_FACE) <= pyramid.largest_face and min(width, height) > float32(0):
        levels, scale = int32(levels + 1), scale * float32(layout.PYRAMID_STEP)
    centre, tile_scale, count = point(0, 0), scale, int32(0)
    for _ in range(levels):
        scale /= float32(layout.PYRAMID_STEP)
        columns, rows = tiles_along(width, scale), tiles_along(height, scale)
        if count <= index < count + columns * rows:
            # In floats, as the A9 cannot divide integers.
            row = to_int32((to_float32(index - count) + float32(0.5)) / to_float32(columns))
            x = tile_centre(left, width, scale, int32(index - count - row * columns), columns)
            centre, tile_scale = point(x, tile_centre(top, height, scale, row, rows)), scale
        count = int32(count + columns * rows)
    return centre, tile_scale, count


@kernel
def count_tiles(pyramid: Pyramid) -> int32:
    return find_tile(pyramid, int32(-1))[2]


@kernel
def in_region(pyramid: Pyramid, detection: Detection) -> bool:
    """Whether its centre is within a tenth of its size of the region."""
    region, margin = pyramid.region, float32(0.1) * detection.size
    x, y = detection.centre.real - region.left, detection.centre.imag - region.top
    return -margin <= x <= region.width + margin and -margin <= y <= region.height + margin
