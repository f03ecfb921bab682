"""Tiles: 16 channels' int32 sums for as many pixels as the processor's registers hold."""

from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from edge_align.kernels.dot_products import MULTIPLY_ADD
from edge_align.kernels.pointers import WORD, Typed

Tile: TypeAlias = Any  # A tuple with something for each pixel.

pixels = 1  # `codegen` sets it for its target before anything is compiled.


@intrinsic
def start_tile(typing: Any, sums: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, [args[0]] * pixels)

    return types.UniTuple(sums, pixels)(sums), emit


@intrinsic
def tile_inputs(typing: Any, corner: Any, starts: Any) -> Typed:
    """`corner + starts[pixel]` for each pixel."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offsets = [builder.load(builder.gep(args[1], [WORD(pixel)])) for pixel in range(pixels)]
        return cgutils.pack_array(builder, [builder.gep(args[0], [offset]) for offset in offsets])

    return types.UniTuple(corner, pixels)(corner, starts), emit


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
        sums, pointers = cgutils.unpack_tuple(builder, args[0]), cgutils.unpack_tuple(builder, args[2])
        # `codegen` links in the body. Numba first links each kernel for this machine, never to run it.
        binding.add_symbol(MULTIPLY_ADD, 1)
        kind = ir.FunctionType(sums[0].type, [sums[0].type, args[1].type, pointers[0].type])
        primitive = cgutils.get_or_insert_function(builder.module, kind, MULTIPLY_ADD)
        pairs = zip(sums, pointers, strict=True)
        return cgutils.pack_array(builder, [builder.call(primitive, [old, args[1], under]) for old, under in pairs])

    return tile(tile, weights, inputs), emit


@intrinsic
def store_tile(typing: Any, out: Any, tile: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        for pixel, sums in enumerate(cgutils.unpack_tuple(builder, args[1])):
            place = builder.bitcast(builder.gep(args[0], [WORD(16 * pixel)]), sums.type.as_pointer())
            builder.store(sums, place, align=4)
        return context.get_dummy_value()

    return types.none(out, tile), emit
