"""Register tiles: 16 channels' int32 accumulators for as many output pixels as the processor's registers hold."""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from edge_align.kernels.primitives.pointers import Typed
from edge_align.kernels.primitives.records import WORD
from edge_align.kernels.primitives.vectors import VectorType
from edge_align.kernels.signatures import (
    ACTIVATIONS,
    BOUNDED_DEPTH,
    MULTIPLY_ADD,
    PACK,
    TILE_DEPTH,
    TILE_PIXELS,
    UNPACK,
)

Tile: TypeAlias = Any  # A tuple with one item for each pixel: its accumulators, or a pointer to its inputs.


def _call_primitive(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _constant(name: str) -> Any:
    @intrinsic
    def constant(typing: Any) -> Typed:
        return types.int32(), lambda context, builder, signature, args: _call_primitive(builder, name, WORD, [])

    return constant


def _step(name: str) -> Any:
    @intrinsic
    def step(typing: Any, tile: Any, weights: Any, inputs: Any, depth: Any, bounded: Any) -> Typed:
        result = types.Tuple((tile, weights, inputs))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _call_primitive(builder, f"{name}.{len(tile)}", context.get_value_type(result), args)

        return result(tile, weights, inputs, types.int32, types.boolean), emit

    return step


# Constants once the target is known: a tile's pixels (2, 4 or 8), and the most inputs of each in one step (4 or 16).
tile_pixels, tile_depth = _constant(TILE_PIXELS), _constant(TILE_DEPTH)
# The inputs in a step that makes use of bounded weights (8 or 16), or 0 if the target has no such step.
bounded_depth = _constant(BOUNDED_DEPTH)
# Add `depth` inputs times (depth / 4, 16, 4) weights to each pixel's sums. Returns the tile and the advanced pointers.
multiply_add = _step(MULTIPLY_ADD)
# With the same arguments and results: put the sums in the order in which `multiply_add` keeps them, and back.
pack, unpack = _step(PACK), _step(UNPACK)


@intrinsic
def activations(typing: Any, values: Any) -> Typed:
    """16 float32, truncated and clamped to uint8 from 0 to MAX_ACTIVATION."""
    result = VectorType(types.uint8, 16)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call_primitive(builder, ACTIVATIONS, context.get_value_type(result), args)

    return result(values), emit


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
def store_tile(typing: Any, out: Any, tile: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for pixel, sums in enumerate(cgutils.unpack_tuple(builder, args[1])):
            place = builder.bitcast(builder.gep(args[0], [WORD(16 * pixel)]), sums.type.as_pointer())
            builder.store(sums, place, align=4)
        return context.get_dummy_value()

    return types.none(out, tile), emit
