"""Register tiles: 16 channels' int32 accumulators for as many output pixels as the processor's registers hold."""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from edge_align.kernels.primitives.pointers import Typed
from edge_align.kernels.primitives.records import WORD
from edge_align.kernels.signatures import MULTIPLY_ADD, TILE_PIXELS

Tile: TypeAlias = Any  # A tuple with one item for each pixel: its accumulators, or a pointer to its inputs.


def _call_primitive(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def tile_pixels(typing: Any) -> Typed:
    """2, 4 or 8. It becomes a constant once the target is known."""
    return types.int32(), lambda context, builder, signature, args: _call_primitive(builder, TILE_PIXELS, WORD, [])


@intrinsic(prefer_literal=True)
def start_tile(typing: Any, sums: Any, pixels: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [args[0]] * pixels.literal_value)

    return types.UniTuple(sums, pixels.literal_value)(sums, pixels), emit


@intrinsic
def tile_inputs(typing: Any, tile: Any, corner: Any, starts: Any) -> Typed:
    """`corner + starts[pixel]` for each of the tile's pixels."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offsets = [builder.load(builder.gep(args[2], [WORD(pixel)])) for pixel in range(len(tile))]
        return cgutils.pack_array(builder, [builder.gep(args[1], [offset]) for offset in offsets])

    return types.UniTuple(corner, len(tile))(tile, corner, starts), emit


@intrinsic
def advance_all(typing: Any, inputs: Any, count: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        moved = [builder.gep(each, [args[1]]) for each in cgutils.unpack_tuple(builder, args[0])]
        return cgutils.pack_array(builder, moved)

    return inputs(inputs, types.intp), emit


@intrinsic
def multiply_add(typing: Any, tile: Any, weights: Any, inputs: Any) -> Typed:
    """Each pixel's sums, plus 16 rows of 4 weights times its 4 inputs."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(cgutils.unpack_tuple(builder, args[0]), cgutils.unpack_tuple(builder, args[2]), strict=True)
        sums = [_call_primitive(builder, MULTIPLY_ADD, old.type, [old, args[1], under]) for old, under in pairs]
        return cgutils.pack_array(builder, sums)

    return tile(tile, weights, inputs), emit


@intrinsic
def store_tile(typing: Any, out: Any, tile: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for pixel, sums in enumerate(cgutils.unpack_tuple(builder, args[1])):
            place = builder.bitcast(builder.gep(args[0], [WORD(16 * pixel)]), sums.type.as_pointer())
            builder.store(sums, place, align=4)
        return context.get_dummy_value()

    return types.none(out, tile), emit
