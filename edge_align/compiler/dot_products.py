"""The one primitive with a body for each instruction set: 16 int32 sums, each gaining 4 int8 products.

Weights come as 16 rows of 4. The 4 inputs are 0 to 127, so they are the same signed or unsigned and no pair of
products overflows 16 bits. Every body therefore gives the same integers. This module imports no Numba.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from edge_align.kernels.signatures import MULTIPLY_ADD, TILE_PIXELS

_SUMS = "<16 x i32>"


class Body(NamedTuple):
    pixels: int  # How many pixels' sums fit in the registers at once: 2, 4 or 8.
    code: str  # From %sums, %weights and %inputs to %result.
    declarations: str


def _lanes(count: int, kind: str) -> str:
    return f"<{count} x {kind}>"


def _shuffle(name: str, vector: str, first: str, second: str, order: range) -> str:
    indices = ", ".join(f"i32 {index}" for index in order)
    return f"%{name} = shufflevector {vector} {first}, {vector} {second}, <{len(order)} x i32> <{indices}>\n"


def _repeated(name: str, kind: str, pointer: str, count: int, as_vector: str) -> str:
    vector = _lanes(count, kind)
    return (
        f"%{name}.one = load {_lanes(1, kind)}, ptr {pointer}, align 1\n"
        f"%{name}.all = shufflevector <1 x {kind}> %{name}.one, <1 x {kind}> poison, <{count} x i32> zeroinitializer\n"
        f"%{name} = bitcast {vector} %{name}.all to {as_vector}\n"
    )


def _by_registers(lanes: int, step: str) -> str:
    """`step` takes %sum# to %new# with the weights at %at#, for each register # of `lanes` sums."""
    code, parts = "", []
    for index, first in enumerate(range(0, 16, lanes)):
        code += _shuffle(f"sum{index}", _SUMS, "%sums", "poison", range(first, first + lanes))
        code += f"%at{index} = getelementptr i8, ptr %weights, i32 {4 * first}\n" + step.replace("#", str(index))
        parts.append(f"new{index}")
    while len(parts) > 1:
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
        code += "".join(_shuffle(a + b, _lanes(lanes, "i32"), f"%{a}", f"%{b}", range(2 * lanes)) for a, b in pairs)
        parts, lanes = [a + b for a, b in pairs], 2 * lanes
    return code + f"%result = bitcast {_SUMS} %{parts[0]} to {_SUMS}\n"


def _dot_instruction(name: str, lanes: int, pixels: int) -> Body:
    """VNNI and ARM's sdot do the whole job."""
    words, octets = _lanes(lanes, "i32"), _lanes(4 * lanes, "i8")
    step = (
        f"%w# = load {octets}, ptr %at#, align 1\n"
        f"%new# = call {words} @{name}({words} %sum#, {octets} %x, {octets} %w#)\n"
    )
    code = _repeated("x", "i32", "%inputs", lanes, octets) + _by_registers(lanes, step)
    return Body(pixels, code, f"declare {words} @{name}({words}, {octets}, {octets})")


def _avx2() -> Body:
    step = (
        "%w# = load <32 x i8>, ptr %at#, align 1\n"
        "%pairs# = call <16 x i16> @llvm.x86.avx2.pmadd.ub.sw(<32 x i8> %x, <32 x i8> %w#)\n"
        "%fours# = call <8 x i32> @llvm.x86.avx2.pmadd.wd(<16 x i16> %pairs#, <16 x i16> splat (i16 1))\n"
        "%new# = add <8 x i32> %sum#, %fours#\n"
    )
    declarations = (
        "declare <16 x i16> @llvm.x86.avx2.pmadd.ub.sw(<32 x i8>, <32 x i8>)\n"
        "declare <8 x i32> @llvm.x86.avx2.pmadd.wd(<16 x i16>, <16 x i16>)"
    )
    return Body(4, _repeated("x", "i32", "%inputs", 8, "<32 x i8>") + _by_registers(8, step), declarations)


def _neon(pixels: int, width: int, load: str, alignment: str, multiply: str, add_pairs: str, declarations: str) -> Body:
    """De-interleaving loads put the first two of each 4 weights or inputs in one register, the last two in another.

    `load` repeats the inputs over registers of `width` bytes. `add_pairs` adds %both$ to %old$.
    """
    pairs, inputs = _lanes(width // 2, "i16"), _lanes(width, "i8")
    spread = f"%x = call {{{pairs}, {pairs}}} @{load}(ptr %inputs{alignment})\n"
    declarations += f"\ndeclare {{{pairs}, {pairs}}} @{load}(ptr{alignment.removesuffix(' 1')})"
    step = "%w# = load <16 x i16>, ptr %at#, align 2\n"
    for start, name in enumerate(("first", "last")):
        spread += f"%x.{name} = extractvalue {{{pairs}, {pairs}}} %x, {start}\n"
        spread += f"%x.{name}.bytes = bitcast {pairs} %x.{name} to {inputs}\n"
        step += _shuffle(f"{name}.pairs#", "<16 x i16>", "%w#", "poison", range(start, 16, 2))
        step += f"%{name}# = bitcast <8 x i16> %{name}.pairs# to <16 x i8>\n"
    for half in range(2):
        step += _shuffle(f"old#.{half}", "<8 x i32>", "%sum#", "poison", range(4 * half, 4 * half + 4))
        for name in ("first", "last"):
            step += _shuffle(f"{name}#.{half}", "<16 x i8>", f"%{name}#", "poison", range(8 * half, 8 * half + 8))
            first = 8 * half % width
            step += _shuffle(f"x.{name}#.{half}", inputs, f"%x.{name}.bytes", "poison", range(first, first + 8))
            operands = f"<8 x i8> %{name}#.{half}, <8 x i8> %x.{name}#.{half}"
            step += f"%{name}.product#.{half} = call <8 x i16> @{multiply}({operands})\n"
    # The halves alternate, so that an in-order processor has work while it waits for a product.
    for line in ("%both$ = add <8 x i16> %first.product$, %last.product$\n", add_pairs):
        step += line.replace("$", "#.0") + line.replace("$", "#.1")
    step += _shuffle("new#", "<4 x i32>", "%added#.0", "%added#.1", range(8))
    declarations += f"\ndeclare <8 x i16> @{multiply}(<8 x i8>, <8 x i8>)"
    return Body(pixels, spread + _by_registers(8, step), declarations)


def _armv7() -> Body:
    add = "llvm.arm.neon.vpadals.v4i32.v8i16"
    add_pairs = f"%added$ = call <4 x i32> @{add}(<4 x i32> %old$, <8 x i16> %both$)\n"
    load, multiply = "llvm.arm.neon.vld2dup.v4i16.p0", "llvm.arm.neon.vmulls.v8i16"
    return _neon(2, 8, load, ", i32 1", multiply, add_pairs, f"declare <4 x i32> @{add}(<4 x i32>, <8 x i16>)")


def _armv8() -> Body:
    add = "llvm.aarch64.neon.saddlp.v4i32.v8i16"
    add_pairs = f"%long$ = call <4 x i32> @{add}(<8 x i16> %both$)\n%added$ = add <4 x i32> %old$, %long$\n"
    load, multiply = "llvm.aarch64.neon.ld2r.v8i16.p0", "llvm.aarch64.neon.smull.v8i16"
    return _neon(4, 16, load, "", multiply, add_pairs, f"declare <4 x i32> @{add}(<8 x i16>)")


def _portable() -> Body:
    """Shifts take bytes out of 16-bit lanes, as any vector unit can."""
    step = (
        "%w# = load <8 x i16>, ptr %at#, align 1\n"
        "%raised# = shl <8 x i16> %w#, splat (i16 8)\n"
        "%even# = ashr <8 x i16> %raised#, splat (i16 8)\n"
        "%odd# = ashr <8 x i16> %w#, splat (i16 8)\n"
        "%evens# = mul <8 x i16> %even#, %x.even\n"
        "%odds# = mul <8 x i16> %odd#, %x.odd\n"
        "%pairs# = add <8 x i16> %evens#, %odds#\n"
        "%words# = bitcast <8 x i16> %pairs# to <4 x i32>\n"
        "%up# = shl <4 x i32> %words#, splat (i32 16)\n"
        "%low# = ashr <4 x i32> %up#, splat (i32 16)\n"
        "%high# = ashr <4 x i32> %words#, splat (i32 16)\n"
        "%fours# = add <4 x i32> %low#, %high#\n"
        "%new# = add <4 x i32> %sum#, %fours#\n"
    )
    code = _repeated("x", "i32", "%inputs", 4, "<8 x i16>")
    code += "%x.even = and <8 x i16> %x, splat (i16 255)\n%x.odd = lshr <8 x i16> %x, splat (i16 8)\n"
    return Body(2, code + _by_registers(4, step), "")


# LLVM will not list a named processor's features, but it shows them in how it compiles a dot product.
_PROBE = """
define i32 @probe(<64 x i8> %a, <64 x i8> %b) {
  %wide.a = SIGNEDNESS <64 x i8> %a to <64 x i32>
  %wide.b = sext <64 x i8> %b to <64 x i32>
  %products = mul <64 x i32> %wide.a, %wide.b
  %sum = call i32 @llvm.vector.reduce.add.v64i32(<64 x i32> %products)
  ret i32 %sum
}
"""


# For each body: a pattern for the triple and that listing on a processor that can run it, and what writes it.
BODIES: dict[str, tuple[str, Callable[[], Body]]] = {
    "avx512-vnni": (r"vpdpbusd.*zmm", lambda: _dot_instruction("llvm.x86.avx512.vpdpbusd.512", 16, 8)),
    "avx-vnni": (r"vpdpbusd", lambda: _dot_instruction("llvm.x86.avx512.vpdpbusd.256", 8, 4)),
    "avx2": (r"vpm\w+\s.*[yz]mm", _avx2),
    "sdot": (r"\bsdot", lambda: _dot_instruction("llvm.aarch64.neon.sdot.v4i32.v16i8", 4, 4)),
    "armv8-neon": (r"^(aarch64|arm64)", _armv8),
    "armv7-neon": (r"^armv7", _armv7),
    "portable": (r"", _portable),
}


def definitions(machine: Any, candidates: Sequence[str]) -> str:
    """An LLVM module with the first of these bodies that the processor can run, and the size of its tiles."""
    import llvmlite.binding as llvm

    probe = llvm.parse_assembly(_PROBE.replace("SIGNEDNESS", "zext" if machine.triple.startswith("x86") else "sext"))
    listing = f"{machine.triple}\n{machine.emit_assembly(probe)}"
    usable = [name for name in candidates if re.search(BODIES[name][0], listing)]
    body = BODIES[usable[0] if usable else "portable"][1]()
    return (
        f"{body.declarations}\n"
        f"define linkonce_odr i32 @{TILE_PIXELS}() alwaysinline {{ ret i32 {body.pixels} }}\n"
        f"define linkonce_odr {_SUMS} @{MULTIPLY_ADD}({_SUMS} %sums, ptr %weights, ptr %inputs) alwaysinline {{\n"
        f"{body.code}ret {_SUMS} %result\n}}\n"
    )
