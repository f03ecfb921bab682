"""Raw pointers for kernels, and the decorator that every kernel uses."""

import operator
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, overload

from edge_align.kernels.layout import Signature

Pointer: TypeAlias = Any
Typed: TypeAlias = tuple[Any, Callable[..., Any]]  # An intrinsic's signature and its code generator.

WORD = ir.IntType(32)


_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}

# A function that neither allocates nor raises, and is inlined into its caller.
kernel = njit(forceinline=True, **_OPTIONS)

# One that stays a function of its own, so that its loops get all of a small processor's registers.
# It must call `not_inlined()`, as Numba has no option for that.
separate_kernel = njit(forceinline=False, **_OPTIONS)


def numba_signature(signature: Signature) -> Any:
    result, *arguments = (
        types.CPointer(getattr(types, name[:-1])) if name.endswith("*") else getattr(types, name)
        for name in (signature.result, *signature.arguments)
    )
    return result(*arguments)


@intrinsic
def not_inlined(typing: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), emit


# Fields are named by enumerations, which Numba does not take as indices. It compares each signature with its lambda's.
@overload(operator.getitem, jit_options={"_nrt": False})
def _read_field(record, field):  # type: ignore[no-untyped-def]
    if isinstance(record, types.CPointer) and isinstance(field, types.IntEnumMember):
        return lambda record, field: record[field.value]


@overload(operator.setitem, jit_options={"_nrt": False})
def _write_field(record, field, value):  # type: ignore[no-untyped-def]
    if isinstance(record, types.CPointer) and isinstance(field, types.IntEnumMember):
        return lambda record, field, value: operator.setitem(record, field.value, value)


@intrinsic
def advance(typing: Any, pointer: Any, count: Any) -> Typed:
    """`pointer + count` elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [context.cast(builder, args[1], signature.args[1], types.intp)])

    return pointer(pointer, count), emit


@intrinsic
def as_pointer(typing: Any, pointer: Any, element: Any) -> Typed:
    """The same address, holding another type."""
    result = types.CPointer(element.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(pointer, element), emit


@intrinsic
def data_of(typing: Any, array: Any) -> Typed | None:
    """A contiguous array's first element, for the trainer. The pointer does not keep the array alive."""
    if array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, element: Any, count: Any) -> Typed:
    """Room for a fixed, small number of elements, which lasts as long as the kernel."""
    result = types.CPointer(element.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(context.get_value_type(result.dtype), count.literal_value))
            room.align = 8
        return builder.bitcast(room, context.get_value_type(result))

    return result(element, count), emit


@intrinsic
def address(typing: Any, pointer: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], ir.IntType(64))

    return types.uint64(pointer), emit


@intrinsic
def at_address(typing: Any, number: Any) -> Typed:
    """The bytes at an address kept as 64 bits, which is how structures stay the same on every target."""
    result = types.CPointer(types.uint8)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.uint64), emit


@intrinsic
def constant_bytes(typing: Any, text: Any) -> Typed | None:
    """A string literal as read-only bytes that end in zero."""
    if not isinstance(text, types.StringLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        content = text.literal_value.encode() + b"\0"
        return context.insert_const_bytes(builder.module, content, name=f"{zlib.crc32(content):x}")

    return types.CPointer(types.uint8)(text), emit


def constant_floats(name: str, numbers: Any) -> Any:
    """A function for kernels that gives these as read-only float32."""
    values = [float(each) for each in numbers]

    @intrinsic
    def pointer(typing: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            table = context.insert_unique_const(builder.module, name, ir.ArrayType(ir.FloatType(), len(values))(values))
            return builder.bitcast(table, ir.FloatType().as_pointer())

        return types.CPointer(types.float32)(), emit

    return pointer


@kernel
def section(base: Pointer, offset: int, element: Any) -> Pointer:
    """The elements that begin `offset` bytes after `base`."""
    return as_pointer(advance(base, offset), element)
