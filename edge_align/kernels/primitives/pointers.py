"""Pointer arithmetic, stack arrays and constant tables for kernels."""

import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from edge_align.kernels.primitives.records import BYTE, RecordPointer, numba_type

Typed: TypeAlias = tuple[Any, Callable[..., Any]]  # An intrinsic's signature and its code generator.


def _pointer_to(element: Any) -> Any:
    """`element` is the Numba type of a class: a number's, a NamedTuple's or a record's."""
    kind = element.instance_type if isinstance(element, types.NumberClass) else numba_type(element.instance_class)
    return kind if isinstance(kind, RecordPointer) else types.CPointer(kind)


@intrinsic
def advance(typing: Any, pointer: Any, count: Any) -> Typed:
    """`pointer + count` elements, or records."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [context.cast(builder, args[1], signature.args[1], types.intp)])

    return pointer(pointer, count), emit


@intrinsic
def as_pointer(typing: Any, pointer: Any, element: Any) -> Typed:
    """The same address, holding another type."""
    to = _pointer_to(element)
    return to(pointer, element), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(to))


@intrinsic
def at_offset(typing: Any, pointer: Any, offset: Any, element: Any) -> Typed:
    """The elements that begin `offset` bytes after any pointer."""
    result = _pointer_to(element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.gep(builder.bitcast(args[0], BYTE.as_pointer()), [args[1]])
        return builder.bitcast(start, context.get_value_type(result))

    return result(pointer, types.intp, element), emit


@intrinsic
def data_of(typing: Any, array: Any) -> Typed | None:
    """A contiguous array's first element, for the trainer. The pointer does not keep the array alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return (types.CPointer(array.dtype)(array), emit) if array.layout == "C" else None


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, element: Any, count: Any) -> Typed:
    """Uninitialised space for `count` elements, until the kernel returns. `count` is a compile-time constant."""
    result = _pointer_to(element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        held = context.get_data_type(result.dtype) if isinstance(result, types.CPointer) else None
        with builder.goto_entry_block():
            array = builder.alloca(ir.ArrayType(held or context.get_value_type(result).pointee, count.literal_value))
            array.align = 8
        return builder.bitcast(array, context.get_value_type(result))

    return result(element, count), emit


@intrinsic
def address(typing: Any, pointer: Any) -> Typed:
    return types.uint64(pointer), lambda context, builder, _, args: builder.ptrtoint(args[0], ir.IntType(64))


@intrinsic
def at_address(typing: Any, number: Any) -> Typed:
    """The bytes at an address. Records hold addresses as 64 bits, so that they are the same on every target."""
    signature = types.CPointer(types.uint8)(types.uint64)
    return signature, lambda context, builder, _, args: builder.inttoptr(args[0], BYTE.as_pointer())


def constant_table(content: bytes, element: Any) -> Any:
    """Return a function for kernels, which gives a pointer to `content` as read-only elements."""
    result = types.CPointer(numba_type(element))

    @intrinsic
    def pointer(typing: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = ir.ArrayType(BYTE, len(content))(bytearray(content))
            table = context.insert_unique_const(builder.module, f"table.{zlib.crc32(content):x}", data)
            table.align = 4
            return builder.bitcast(table, context.get_value_type(result))

        return result(), emit

    return pointer
