"""The primitive with a body for each instruction set: for each pixel of a tile, 16 int32 sums gain int8 products.

Weights come in groups of 16 rows of 4, a group for every 4 inputs. The inputs are 0 to 127, so they are the same signed
or unsigned and no pair of products overflows 16 bits. With bounded weights nor do 4, so a body may widen half
as often. Every body gives the same integers. This module imports no Numba.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite import ir

from edge_align.compiler import aarch64, armv7, cortex_m
from edge_align.compiler.tile_builder import POINTER, WORD, Builder, TileBuilder, Value, vector
from edge_align.kernels.layout import MAX_ACTIVATION
from edge_align.kernels.signatures import (
    ACTIVATIONS,
    BOUNDED_DEPTH,
    MULTIPLY_ADD,
    PACK,
    TILE_DEPTH,
    TILE_PIXELS,
    UNPACK,
)

Step = Callable[[TileBuilder], None]


def _activations(code: Builder, values: Value) -> Value:
    # Frozen, or the optimiser would assume that the conversion was in range.
    words = ir.Instruction(code.block, vector(16, 32), "freeze", [code.fptosi(values, vector(16, 32))])
    code._insert(words)
    for name, limit in (("smax", 0), ("smin", MAX_ACTIVATION)):
        words = code.intrinsic(f"{name}.v16i32", words.type, words, words.type(limit))
    return code.trunc(words, vector(16, 8))


def _neon_activations(code: Builder, values: Value, family: str) -> Value:
    """Converting to fixed point with 24 fraction bits saturates at 128, and leaves the integer in the top byte."""
    convert = f"{family}.neon.vcvtfp2fxs.v4i32.v4f32"
    parts = [code.intrinsic(convert, vector(4, 32), each, WORD(24)) for each in code.split(values, 4)]
    for kind in (vector(8, 16), vector(16, 8)):
        parts = [code.bitcast(each, kind) for each in parts]
        parts = [code.shuffle(range(1, 2 * len(kind), 2), *parts[at : at + 2]) for at in range(0, len(parts), 2)]
    return code.intrinsic("smax.v16i8", parts[0].type, parts[0], parts[0].type(0))


class Body(NamedTuple):
    pattern: str  # For the triple and the listing of `_PROBE`, on a processor that can run it.
    pixels: int  # How many pixels' sums fit in the registers at once: 2, 4 or 8.
    lanes: int  # How many sums it handles at once.
    multiply_add: Step
    depth: int = 4  # The inputs of each pixel that one step takes: 4, or 16 where a filter's row allows.
    bounded_depth: int = 0  # Those of a step that makes use of bounded weights, if it has one: 8 or 16.
    pack: Step = lambda _: None  # From the sums' stored order to the one in which `multiply_add` keeps them,
    unpack: Step = lambda _: None  # and back.
    activations: Callable[[Builder, Value], Value] = _activations


def _by_registers(add: Callable[[TileBuilder, Value, Value, Value], Value]) -> Step:
    """`add` takes one register of sums and pointers to its weights and its inputs. LLVM merges repeated loads."""

    def step(code: TileBuilder) -> None:
        for sums, inputs in zip(code.sums, code.inputs, strict=True):
            for index, old in enumerate(sums):
                sums[index] = add(code, old, code.after(code.weights, 4 * len(old.type) * index), inputs)
        code.advance()

    return step


def _operands(code: TileBuilder, lanes: int, weights: Value, inputs: Value) -> tuple[Value, Value]:
    return code.repeated(code.read(inputs, vector(1, 32)), lanes), code.read(weights, vector(4 * lanes, 8))


@_by_registers
def _vnni(code: TileBuilder, sums: Value, weights: Value, inputs: Value) -> Value:
    lanes = len(sums.type)
    return code.intrinsic(
        f"x86.avx512.vpdpbusd.{32 * lanes}", sums.type, sums, *_operands(code, lanes, weights, inputs)
    )


@_by_registers
def _pmaddubsw(code: TileBuilder, sums: Value, weights: Value, inputs: Value) -> Value:
    lanes = len(sums.type)
    by_bytes, by_words = ("avx2.pmadd.ub.sw", "avx2") if lanes == 8 else ("ssse3.pmadd.ub.sw.128", "sse2")
    groups = (
        _operands(code, lanes, code.after(weights, 16 * at), code.after(inputs, at)) for at in range(0, code.depth, 4)
    )
    pairs = reduce(code.add, (code.intrinsic(f"x86.{by_bytes}", vector(2 * lanes, 16), *each) for each in groups))
    return code.add(sums, code.intrinsic(f"x86.{by_words}.pmadd.wd", sums.type, pairs, pairs.type(1)))


def _halves(code: TileBuilder, lanes: Value) -> list[Value]:
    """Shifts take the signed halves out of each lane, as any vector unit can."""
    bits = lanes.type(lanes.type.element.width // 2)
    return [code.ashr(code.shl(lanes, bits), bits), code.ashr(lanes, bits)]


def _widened(code: TileBuilder, weights: Value, inputs: Value) -> Iterator[tuple[Value, Value]]:
    """The even weights and inputs as int16, and then the odd ones."""
    xs, ws = (code.bitcast(each, vector(8, 16)) for each in _operands(code, 4, weights, inputs))
    return zip(_halves(code, ws), (code.and_(xs, xs.type(255)), code.lshr(xs, xs.type(8))), strict=True)


@_by_registers
def _wasm(code: TileBuilder, sums: Value, weights: Value, inputs: Value) -> Value:
    even, odd = (code.intrinsic("wasm.dot", sums.type, *pair) for pair in _widened(code, weights, inputs))
    return code.add(sums, code.add(even, odd))


@_by_registers
def _portable(code: TileBuilder, sums: Value, weights: Value, inputs: Value) -> Value:
    pairs = code.add(*(code.mul(*pair) for pair in _widened(code, weights, inputs)))
    return code.add(sums, code.add(*_halves(code, code.bitcast(pairs, sums.type))))


_aarch64 = partial(Body, pixels=4, lanes=4, depth=16, activations=partial(_neon_activations, family="aarch64"))
BODIES = {
    "avx512-vnni": Body(r"vpdpbusd.*zmm", 8, 16, _vnni),
    "avx-vnni": Body(r"vpdpbusd", 4, 8, _vnni),
    "avx2": Body(r"vpm\w+\s.*[yz]mm", 4, 8, _pmaddubsw, bounded_depth=8),
    "ssse3": Body(r"pmov[zs]x\w+\s.*xmm", 2, 4, _pmaddubsw, bounded_depth=8),
    # Not for Apple's cores, of which there is no model to show that it gains.
    "smmla": _aarch64(
        r"(?s)linux.*\busdot", multiply_add=aarch64.smmla, pack=aarch64.pair_pixels, unpack=aarch64.pair_pixels
    ),
    "sdot": _aarch64(r"\bsdot", multiply_add=aarch64.sdot),
    "armv8-neon": _aarch64(
        r"^(aarch64|arm64)", multiply_add=aarch64.neon, bounded_depth=16, pack=aarch64.part, unpack=aarch64.merge
    ),
    "armv7-neon": Body(
        r"^armv7", 2, 8, armv7.neon, bounded_depth=8, activations=partial(_neon_activations, family="arm")
    ),
    "wasm-simd": Body(r"^wasm", 2, 4, _wasm),
    "helium": Body(r"^thumbv8.1m", 4, 4, cortex_m.helium, depth=16),
    "arm-dsp": Body(r"^thumb", 2, 1, cortex_m.dsp, depth=16),
    "portable": Body(r"", 2, 4, _portable),
}

# LLVM will not list a named processor's features, but it shows them in how it compiles dot products.
_PROBE = """
define i32 @KIND(<64 x i8> %a, <64 x i8> %b) {
  %wide.a = KIND <64 x i8> %a to <64 x i32>
  %wide.b = sext <64 x i8> %b to <64 x i32>
  %products = mul <64 x i32> %wide.a, %wide.b
  %sum = call i32 @llvm.vector.reduce.add.v64i32(<64 x i32> %products)
  ret i32 %sum
}
"""


def best_body(machine: Any, candidates: Sequence[str]) -> str:
    """The first of these keys of `BODIES` that the machine's processor can run."""
    import llvmlite.binding as llvm

    probe = llvm.parse_assembly(_PROBE.replace("KIND", "zext") + _PROBE.replace("KIND", "sext"))
    listing = f"{machine.triple}\n{machine.emit_assembly(probe)}"
    return next(name for name in (*candidates, "portable") if re.search(BODIES[name].pattern, listing))


def definitions(name: str) -> str:
    """An LLVM module that defines the primitives of `kernels.network.tiles` with that body."""
    body, module = BODIES[name], ir.Module()

    def define(name: str, result: Any, *arguments: Any) -> Any:
        function = ir.Function(module, ir.FunctionType(result, arguments), name)
        function.linkage = "linkonce_odr"
        function.attributes.add("alwaysinline")
        return Builder(function.append_basic_block())

    define(TILE_PIXELS, WORD).ret(WORD(body.pixels))
    define(TILE_DEPTH, WORD).ret(WORD(body.depth))
    define(BOUNDED_DEPTH, WORD).ret(WORD(body.bounded_depth))
    code = define(ACTIVATIONS, vector(16, 8), ir.VectorType(ir.FloatType(), 16))
    code.ret(body.activations(code, *code.function.args))
    for pixels in (1, body.pixels):
        state = ir.ArrayType(vector(16, 32), pixels), POINTER, ir.ArrayType(POINTER, pixels)
        for primitive, step in ((MULTIPLY_ADD, body.multiply_add), (PACK, body.pack), (UNPACK, body.unpack)):
            entry = define(f"{primitive}.{pixels}", ir.LiteralStructType(state), *state, WORD, ir.IntType(1))
            versions = (4, False), (body.depth, False), (body.bounded_depth or 4, body.bounded_depth > 0)
            codes = [TileBuilder(entry.append_basic_block(), body.lanes, *each) for each in versions]
            # These two arguments are constants once this is inlined.
            (depth, bounded), plain = entry.function.args[3:], Builder(entry.append_basic_block())
            entry.cbranch(bounded, codes[2].block, plain.block)
            plain.cbranch(plain.icmp_signed(">", depth, WORD(4)), codes[1].block, codes[0].block)
            for code in codes:
                step(code)
                code.finish()
    return str(module)
