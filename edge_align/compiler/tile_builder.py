"""Building the LLVM function for one step of a register tile, with what the instruction sets' bodies share."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

Value: TypeAlias = Any
BYTE, WORD, POINTER = ir.IntType(8), ir.IntType(32), ir.IntType(8).as_pointer()


def vector(lanes: int, bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), lanes)


class Builder(ir.IRBuilder):
    def intrinsic(self, name: str, result: Any, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        return self.call(self.module.declare_intrinsic(f"llvm.{name}", (), kind), arguments)

    def after(self, pointer: Value, count: int) -> Value:
        return self.gep(pointer, [WORD(count)])

    def stepped(self, pointer: Value, count: int) -> Value:
        """`after`, hidden from the optimiser by empty assembly, so that on ARM the load before it post-increments."""
        return self.asm(ir.FunctionType(POINTER, [POINTER]), "", "=r,0", [self.after(pointer, count)], True)

    def pinned(self, values: list[Value], registers: Sequence[str] = ()) -> list[Value]:
        """The same vectors, computed at this point. LLVM would overlap products until it ran out of registers.

        `registers` are constraints of inline assembly. By default, any of NEON's will do.
        """
        pairs = zip(values, registers or "w" * len(values), strict=True)
        values = [self.asm(ir.FunctionType(it.type, [it.type]), "", f"={where},0", [it], True) for it, where in pairs]
        self.barrier()
        return values

    def barrier(self) -> None:
        """This emits only a label, across which LLVM's schedulers move nothing."""
        self.intrinsic("codeview.annotation", ir.VoidType(), self.module.add_metadata([]))

    def read(self, pointer: Value, kind: Any, align: int = 1) -> Value:
        return self.load(self.bitcast(pointer, kind.as_pointer()), align=align)

    def shuffle(self, order: Iterable[int], first: Value, second: Value = None) -> Value:
        indices = list(order)
        return self.shuffle_vector(first, second or first.type(ir.Undefined), vector(len(indices), 32)(indices))

    def split(self, value: Value, lanes: int) -> list[Value]:
        return [self.shuffle(range(first, first + lanes), value) for first in range(0, len(value.type), lanes)]

    def join(self, parts: list[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        low, high = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        return self.shuffle(range(2 * len(low.type)), low, high)

    def as_bytes(self, value: Value) -> Value:
        return self.bitcast(value, vector(len(value.type) * value.type.element.width // 8, 8))

    def repeated(self, words: Value, lanes: int, index: int = 0) -> Value:
        """The bytes of one of the int32 `words`, `lanes` times."""
        return self.as_bytes(self.shuffle([index] * lanes, words))


class TileBuilder(Builder):
    """A body updates `sums`, which is each pixel's list of registers, and moves `weights` and `inputs` on."""

    def __init__(self, block: Any, lanes: int, depth: int, bounded: bool) -> None:
        super().__init__(block)
        tile, self.weights, inputs = self.function.args[:3]
        self.depth, self.bounded, self.pixels = depth, bounded, range(len(tile.type))
        self.inputs = [self.extract_value(inputs, pixel) for pixel in self.pixels]
        self.sums = [self.split(self.extract_value(tile, pixel), lanes) for pixel in self.pixels]

    def advance(self) -> None:
        self.weights = self.after(self.weights, 16 * self.depth)
        self.inputs = [self.after(each, self.depth) for each in self.inputs]

    def finish(self) -> None:
        result = self.insert_value(self.function.ftype.return_type(ir.Undefined), self.weights, 1)
        for pixel in self.pixels:
            result = self.insert_value(result, self.join(self.sums[pixel]), [0, pixel])
            result = self.insert_value(result, self.inputs[pixel], [2, pixel])
        self.ret(result)
