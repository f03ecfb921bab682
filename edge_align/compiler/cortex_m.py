"""The dot products of Cortex-M cores. See `dot_products` for the weights' layout.

These cores have too few registers for a tile, so its sums live on the stack, and a step takes 16 inputs to pay for
loading them.
"""

from edge_align.compiler.tile_builder import WORD, TileBuilder, Value, vector

_GROUP_BYTES = 64  # 16 channels' weights for 4 inputs.


def helium(code: TileBuilder) -> None:
    """`vmladav` sums 16 products into a core register, so one channel's weights are gathered from 4 groups."""
    words, groups = vector(4, 32), code.depth // 4
    offsets = words([_GROUP_BYTES * (group % groups) for group in range(4)])

    def row(channel: int) -> Value:
        arguments = code.after(code.weights, 4 * channel), offsets, WORD(32), WORD(0), WORD(0)
        return code.as_bytes(code.intrinsic("arm.mve.vldr.gather.offset.v4i32.p0.v4i32", words, *arguments))

    def inputs_at(pointer: Value) -> Value:
        if groups == 4:
            return code.read(pointer, vector(16, 8))
        return code.as_bytes(code.insert_element(words(0), code.read(pointer, WORD), WORD(0)))

    inputs = [inputs_at(each) for each in code.inputs]
    for quad in range(4):
        rows = [row(4 * quad + lane) for lane in range(4)]
        for sums, xs in zip(code.sums, inputs, strict=True):
            products = words(0)
            for lane, weights in enumerate(rows):
                total = code.intrinsic("arm.mve.vmldava.v16i8", WORD, *[WORD(0)] * 4, weights, xs)
                products = code.insert_element(products, total, WORD(lane))
            sums[quad] = code.add(sums[quad], products)
    code.advance()


def dsp(code: TileBuilder) -> None:
    """`sxtb16` widens a word's even bytes, or after a rotation its odd ones, for `smlad` to multiply in pairs."""

    def widened(pointer: Value) -> list[Value]:
        word = code.read(pointer, WORD)
        rotated = code.intrinsic("fshr.i32", WORD, word, word, WORD(8))
        return [code.intrinsic("arm.sxtb16", WORD, each) for each in (word, rotated)]

    groups = range(code.depth // 4)
    inputs = [[widened(code.after(each, 4 * group)) for group in groups] for each in code.inputs]
    for channel in range(16):
        totals = [code.bitcast(sums[channel], WORD) for sums in code.sums]
        for group in groups:
            weights = widened(code.after(code.weights, _GROUP_BYTES * group + 4 * channel))
            for pixel in code.pixels:
                for pair in zip(weights, inputs[pixel][group], strict=True):
                    totals[pixel] = code.intrinsic("arm.smlad", WORD, *pair, totals[pixel])
        for sums, total in zip(code.sums, totals, strict=True):
            sums[channel] = code.bitcast(total, vector(1, 32))
    code.advance()
