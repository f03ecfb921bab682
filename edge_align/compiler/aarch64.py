"""The dot products for 64-bit ARM. With 32 registers, each takes a whole tile and up to 16 inputs a pixel at once."""

from llvmlite import ir

from edge_align.compiler.tile_builder import TileBuilder, Value, vector

_BYTES, _HALVES, _WORDS = vector(16, 8), vector(8, 16), vector(4, 32)
_PRODUCTS = ("{v8}", "{v9}", "{v10}", "{v11}")  # Left to choose, LLVM scatters them where `ld4` needs four in a row.


def _load_pairs(code: TileBuilder, load: str, pointer: Value, count: int) -> list[Value]:
    loaded = code.intrinsic(f"aarch64.neon.{load}.v8i16.p0", ir.LiteralStructType([_HALVES] * count), pointer)
    return [code.as_bytes(code.extract_value(loaded, index)) for index in range(count)]


def _products(code: TileBuilder, weights: list[Value], inputs: Value) -> list[Value]:
    pairs = (pair for each in weights for pair in zip(code.split(each, 8), code.split(inputs, 8), strict=True))
    return [code.intrinsic("aarch64.neon.smull.v8i16", _HALVES, *pair) for pair in pairs]


def _widen(code: TileBuilder, sums: list[Value], products: list[Value]) -> None:
    pairs = [code.intrinsic("aarch64.neon.saddlp.v4i32.v8i16", _WORDS, each) for each in products]
    sums[:] = code.pinned(list(map(code.add, sums, pairs)))


def neon(code: TileBuilder) -> None:
    """It fills the registers: 16 of sums, 8 of weights, 4 of inputs and 4 of products.

    `ld4` parts the first two of each 4 weights from the last two, and the even channels from the odd. Products are
    widened only after the next loads, so that an in-order core has work while it waits for those.
    """
    groups, sums, products = min(code.depth // 4, 2), list[Value](), list[Value]()
    for _ in range(code.depth // 4 // groups):
        weights: list[list[Value]] = []
        for pixel in code.pixels:
            for group in range(groups):
                if pixel == 0:
                    weights.append(_load_pairs(code, "ld4", code.weights, 4))
                    code.weights = code.stepped(code.weights, 64)
                if group == 0:
                    inputs = _load_pairs(code, f"ld{2 * groups}r", code.inputs[pixel], 2 * groups)
                    code.inputs[pixel] = code.stepped(code.inputs[pixel], 4 * groups)
                code.barrier()
                accumulates = code.bounded and group > 0
                if products and not accumulates:
                    _widen(code, sums, products)
                first = _products(code, weights[group][::2], inputs[2 * group])
                first = code.pinned(list(map(code.add, products, first)) if accumulates else first)
                last = _products(code, weights[group][1::2], inputs[2 * group + 1])
                sums, products = code.sums[pixel], code.pinned(list(map(code.add, first, last)), _PRODUCTS)
    _widen(code, sums, products)


def part(code: TileBuilder) -> None:
    """To the order of `neon`'s sums: the even channels, and then the odd."""
    for sums in code.sums:
        sums[:] = [code.shuffle(range(odd, 8, 2), *sums[at : at + 2]) for odd in (0, 1) for at in (0, 2)]


def merge(code: TileBuilder) -> None:
    """And back. It is pinned, or LLVM would use `st2`, whose need for adjacent registers makes the loop spill."""
    code.sums = [code.pinned([*_zipped(code, *sums[::2]), *_zipped(code, *sums[1::2])]) for sums in code.sums]


def _zipped(code: TileBuilder, first: Value, second: Value) -> list[Value]:
    return [code.shuffle((low, low + 4, low + 1, low + 5), first, second) for low in (0, 2)]


def _read_inputs(code: TileBuilder) -> list[Value]:
    words = [code.read(pointer, vector(code.depth // 4, 32)) for pointer in code.inputs]
    code.inputs = [code.stepped(pointer, code.depth) for pointer in code.inputs]
    return words


def _read_weights(code: TileBuilder, group: int, register: int) -> Value:
    return code.read(code.after(code.weights, 64 * group + 16 * register), _WORDS)


def sdot(code: TileBuilder) -> None:
    """One load takes all of a pixel's inputs, and each `sdot` picks its 4 by their lane."""
    inputs = _read_inputs(code)
    for group in range(code.depth // 4):
        for register in range(4):
            weights = code.as_bytes(_read_weights(code, group, register))
            for sums, words in zip(code.sums, inputs, strict=True):
                operands = sums[register], weights, code.repeated(words, 4, group)
                sums[register] = code.intrinsic("aarch64.neon.sdot.v4i32.v16i8", _WORDS, *operands)
    code.weights = code.after(code.weights, 16 * code.depth)


def _uses_matrices(code: TileBuilder) -> bool:
    return code.depth == 16 and len(code.pixels) > 1


def _transposed(code: TileBuilder, first: Value, second: Value) -> list[Value]:
    """The low halves of two registers, and their high halves."""
    return [code.shuffle((low, low + 1, low + 4, low + 5), first, second) for low in (0, 2)]


def pair_pixels(code: TileBuilder) -> None:
    """To or from the order of `smmla`'s sums, in which a register holds two channels of two pixels."""
    for pixel in code.pixels[::2] if _uses_matrices(code) else ():
        first, second = code.sums[pixel : pixel + 2]
        for register in range(4):
            first[register], second[register] = _transposed(code, first[register], second[register])


def smmla(code: TileBuilder) -> None:
    """It multiplies 8 inputs of two pixels by 8 weights of two channels, which are zipped from two groups of 4."""
    if not _uses_matrices(code):
        return sdot(code)
    inputs = _read_inputs(code)
    pairs = [_transposed(code, *inputs[pixel : pixel + 2]) for pixel in code.pixels[::2]]
    for half in range(2):
        for register in range(4):
            zipped = _zipped(code, *(_read_weights(code, 2 * half + group, register) for group in range(2)))
            for pixel, sums in enumerate(code.sums):
                operands = map(code.as_bytes, (pairs[pixel // 2][half], zipped[pixel % 2]))
                sums[register] = code.intrinsic("aarch64.neon.smmla.v4i32.v16i8", _WORDS, sums[register], *operands)
    code.weights = code.after(code.weights, 16 * code.depth)
