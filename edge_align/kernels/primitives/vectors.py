"""Short vectors for kernels: LLVM maps them onto NEON, SSE or AVX, with the same result on each.

Lanes keep their type and wrap. Float lanes are never fused or reordered. `+ - * / & | >> <<` work
between two vectors of one type, or between a vector and a number, which takes the lanes' type.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from edge_align.kernels.primitives.decorators import kernel
from edge_align.kernels.primitives.pointers import Typed
from edge_align.kernels.primitives.records import WORD

Vector: TypeAlias = Any  # Its lanes' type and number are a `VectorType`, which only Numba sees.


class VectorType(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"{element}x{count}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.count))


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(order))(order))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    number = context.cast(builder, value, given, vector.element)
    single = builder.insert_element(context.get_value_type(vector)(ir.Undefined), number, WORD(0))
    return _shuffle(builder, single, single, [0] * vector.count)


@intrinsic(prefer_literal=True)
def load(typing: Any, pointer: Any, start: Any, count: Any) -> Typed:
    """`pointer[start : start + count]`, at any alignment."""
    vector = VectorType(pointer.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(builder.gep(args[0], [args[1]]), context.get_value_type(vector).as_pointer())
        return builder.load(place, align=pointer.dtype.bitwidth // 8)

    return vector(pointer, types.intp, count), emit


@intrinsic
def store(typing: Any, pointer: Any, start: Any, vector: Any) -> Typed | None:
    if pointer.dtype != vector.element:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(builder.gep(args[0], [args[1]]), args[2].type.as_pointer())
        builder.store(args[2], place, align=pointer.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def broadcast(typing: Any, number: Any, count: Any) -> Typed:
    vector = VectorType(types.unliteral(number), count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], signature.args[0], vector)

    return vector(number, count), emit


@intrinsic
def convert(typing: Any, vector: Any, element: Any) -> Typed:
    """Each lane as another type. Floats are truncated; one out of range gives some integer."""
    old, new = vector.element, element.instance_type
    result = VectorType(new, vector.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = context.get_value_type(result)
        if isinstance(old, types.Float):
            return _freeze(builder, builder.fptosi(args[0], wanted))
        if isinstance(new, types.Float):
            return (builder.sitofp if old.signed else builder.uitofp)(args[0], wanted)
        if new.bitwidth < old.bitwidth:
            return builder.trunc(args[0], wanted)
        return (builder.sext if old.signed else builder.zext)(args[0], wanted)

    return result(vector, element), emit


def _freeze(builder: Any, value: Any) -> Any:
    """Stop the optimiser from assuming that a conversion was in range, and dropping a later clamp."""
    instruction = ir.Instruction(builder.block, value.type, "freeze", [value])
    builder._insert(instruction)
    return instruction


@intrinsic
def sum_lanes(typing: Any, vector: Any) -> Typed:
    """The sum of the lanes, added pairwise, so that floats add in one order everywhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        add = builder.fadd if isinstance(vector.element, types.Float) else builder.add
        value, count = args[0], vector.count
        while count > 1:
            count //= 2
            value = add(*(_shuffle(builder, value, value, range(first, first + count)) for first in (0, count)))
        return builder.extract_element(value, WORD(0))

    return vector.element(vector), emit


@intrinsic
def square_root(typing: Any, number: Any) -> Typed:
    """As an instruction, never a call to libm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [kind], ir.FunctionType(kind, [kind])), args)

    return number(number), emit


def _lanewise(emit_lanes: Callable[[Any, Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Typed | None:
        if isinstance(right, VectorType) and right != left:
            return None

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            other = _as_vector(context, builder, args[1], signature.args[1], left)
            return emit_lanes(builder, left.element, args[0], other)

        return left(left, right), emit

    return apply


def _define(operation: Any, in_place: Any, signed: str, unsigned: str, floating: str = "") -> None:
    def emit_lanes(builder: Any, element: Any, left: Any, right: Any) -> Any:
        name = floating if isinstance(element, types.Float) else signed if element.signed else unsigned
        return getattr(builder, name)(left, right)

    apply = _lanewise(emit_lanes)

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's.
        return (lambda left, right: apply(left, right)) if isinstance(left, VectorType) else None

    for each in (operation, in_place):
        overload(each, jit_options={"forceinline": True, "_nrt": False})(choose)


_define(operator.add, operator.iadd, "add", "add", "fadd")
_define(operator.sub, operator.isub, "sub", "sub", "fsub")
_define(operator.mul, operator.imul, "mul", "mul", "fmul")
_define(operator.truediv, operator.itruediv, "", "", "fdiv")
_define(operator.and_, operator.iand, "and_", "and_")
_define(operator.or_, operator.ior, "or_", "or_")
_define(operator.lshift, operator.ilshift, "shl", "shl")
_define(operator.rshift, operator.irshift, "ashr", "lshr")


def _chooser(comparison: str) -> Any:
    def emit_lanes(builder: Any, element: Any, left: Any, right: Any) -> Any:
        compare = builder.icmp_signed if element.signed else builder.icmp_unsigned
        return builder.select(compare(comparison, left, right), left, right)

    return _lanewise(emit_lanes)


# For integer lanes only: processors disagree about the minimum of a NaN.
minimum, maximum = _chooser("<"), _chooser(">")


@kernel
def clamp(vector: Vector, low: int, high: int) -> Vector:
    return minimum(maximum(vector, low), high)
