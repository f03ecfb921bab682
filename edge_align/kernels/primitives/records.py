"""Teaches Numba the types of `kernels.types`, so that kernels reach a record's fields by name."""

import ctypes
from typing import Annotated, Any, get_args, get_origin

from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core.typing.templates import AttributeTemplate

from edge_align.kernels.types import Pointer, Record

BYTE, WORD = ir.IntType(8), ir.IntType(32)


class RecordPointer(types.Type):
    def __init__(self, record: type[Record]) -> None:
        self.record = record
        super().__init__(f"{record.__name__}*")


class RecordClass(types.Dummy):
    """The type of a record's class, where a kernel names it, as in `as_pointer(data, Header)`."""

    def __init__(self, record: type[Record]) -> None:
        self.instance_class = record
        super().__init__(record.__name__)


@extending.register_model(RecordPointer)
class _RecordPointerModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: RecordPointer) -> None:
        super().__init__(manager, pointer, ir.ArrayType(BYTE, ctypes.sizeof(pointer.record)).as_pointer())


extending.register_model(RecordClass)(extending.models.OpaqueModel)
extending.typeof_impl.register(type(Record), lambda cls, _: RecordClass(cls))


def numba_type(kind: Any) -> Any:
    """The Numba type that an annotation stands for. An array decays to a pointer, as in C."""
    if kind is None:
        return types.void
    if get_origin(kind) in (Annotated, Pointer):
        inner = numba_type(get_args(kind)[0])
        return inner if get_origin(kind) is Annotated else types.CPointer(inner)
    if issubclass(kind, tuple):
        return types.BaseTuple.from_types([numba_type(each) for each in kind.__annotations__.values()], kind)
    return RecordPointer(kind) if issubclass(kind, Record) else from_dtype(kind)


def numba_signature(signature: tuple[Any, ...]) -> Any:
    result, *arguments = map(numba_type, signature)
    return result(*arguments)


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = RecordPointer

    def generic_resolve(self, pointer: RecordPointer, name: str) -> Any:
        kind = pointer.record.__annotations__.get(name)
        return None if kind is None else numba_type(kind)


def _field(builder: Any, pointer: RecordPointer, base: Any, name: str, as_type: Any) -> Any:
    offset = getattr(pointer.record, name).offset
    return builder.bitcast(builder.gep(builder.bitcast(base, BYTE.as_pointer()), [WORD(offset)]), as_type)


@extending.lower_getattr_generic(RecordPointer)
def _read_field(context: Any, builder: Any, pointer: RecordPointer, base: Any, name: str) -> Any:
    kind = numba_type(pointer.record.__annotations__[name])
    held = context.get_value_type(kind)
    if isinstance(kind, RecordPointer | types.CPointer):
        return _field(builder, pointer, base, name, held)
    # Callers align their buffers to 4 bytes only, even where a field has 8.
    alignment = min(getattr(pointer.record, name).size, 4)
    return builder.load(_field(builder, pointer, base, name, held.as_pointer()), align=alignment)


@extending.lower_setattr_generic(RecordPointer)
def _write_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    (pointer, given), (base, value) = signature.args, args
    kind, size = numba_type(pointer.record.__annotations__[name]), getattr(pointer.record, name).size
    assert not isinstance(kind, types.CPointer), f"{name} is an array, so assign to its elements"
    value = context.cast(builder, value, given, kind)
    if isinstance(kind, RecordPointer):  # Copied as one vector, since there is no memcpy to call.
        value = builder.load(builder.bitcast(value, ir.VectorType(WORD, size // 4).as_pointer()), align=4)
    builder.store(value, _field(builder, pointer, base, name, value.type.as_pointer()), align=min(size, 4))
