"""The dot product for 32-bit ARM with NEON. See `dot_products` for the weights' layout."""

from itertools import product

from llvmlite import ir

from edge_align.compiler.tile_builder import WORD, TileBuilder, Value, vector

# LLVM's register coalescer allows a block few loads of several registers for each 100 instructions, and then adds
# copies. Empty labels count as instructions. 200 of them are too few, and 400 are enough.
_PADDING = 500


def _inputs(code: TileBuilder, pointer: Value) -> list[Value]:
    """A register filled with the first two of 4 inputs, and one with the last two."""
    spread = code.intrinsic("arm.neon.vld2dup.v4i16.p0", ir.LiteralStructType([vector(4, 16)] * 2), pointer, WORD(1))
    return [code.as_bytes(code.extract_value(spread, at)) for at in (0, 1)]


def _weights(code: TileBuilder, pointer: Value) -> list[list[Value]]:
    """A de-interleaving load parts the first two of each 4 weights from the last two, for 8 channels."""
    pairs = code.read(pointer, vector(16, 16), 2)
    return [code.split(code.as_bytes(code.shuffle(range(at, 16, 2), pairs)), 8) for at in (0, 1)]


def _products(code: TileBuilder, weights: list[Value], inputs: Value, earlier: list[Value]) -> list[Value]:
    products = [code.intrinsic("arm.neon.vmulls.v8i16", vector(8, 16), each, inputs) for each in weights]
    return list(map(code.add, earlier, products)) if earlier else products


def _widened(code: TileBuilder, sums: Value, products: list[Value]) -> Value:
    halves = zip(code.split(sums, 4), products, strict=True)
    return code.join([code.intrinsic("arm.neon.vpadals.v4i32.v8i16", old.type, old, new) for old, new in halves])


def neon(code: TileBuilder) -> None:
    """It fills the registers: 8 of sums and, for half of the channels, 4 of products, 2 of weights and 2 of inputs.

    The 4 registers of products take turns, so that an in-order core has work while it waits for one.
    """
    for _ in range(_PADDING):
        code.barrier()
    inputs = list[list[Value]]()
    for half in range(2):
        products = [list[Value]() for _ in code.pixels]
        for start in range(0, code.depth, 4):
            # After the first half's last group, the pointers go back to the first group.
            back = start if half == 0 and start + 4 == code.depth else 0
            to_next = 64 if start + 4 < code.depth else 32 - 16 * back  # A group has 64 bytes, and a half 32.
            weights, code.weights = _weights(code, code.weights), code.stepped(code.weights, to_next)
            if half == 0 or code.depth > 4:  # More than 4 inputs do not fit, and so are loaded for each half.
                inputs = [_inputs(code, each) for each in code.inputs]
                code.inputs = [code.stepped(each, -back or 4) for each in code.inputs]
            for pair, pixel in product(range(2), code.pixels):
                products[pixel] = code.pinned(_products(code, weights[pair], inputs[pixel][pair], products[pixel]))
        for sums, each in zip(code.sums, products, strict=True):
            sums[half] = _widened(code, sums[half], each)
