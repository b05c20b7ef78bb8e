"""Things that Numba has no spelling for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from llvmlite import ir
from numba import carray, types
from numba.core import cgutils
from numba.extending import intrinsic

from streammetrics.runtime.aliases import Array, Memory

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.typing import Signature

    Values = list[ir.Value]
    Definition = tuple[Signature, Callable[..., object]]

STACK_CELLS = 1024
_CACHE_LINE = 64
_INT32 = ir.IntType(32)


def _on_stack(alignment: int) -> Callable[[], object]:
    """Reserve uint32s on the stack. LLVM knows that they alias nothing, and drops its checks."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        cells = cgutils.alloca_once(builder, _INT32, size=STACK_CELLS)
        cells.align = alignment
        return cells

    def cells(typing_context: object) -> Definition:
        return types.CPointer(types.uint32)(), build

    return cast("Callable[[], object]", intrinsic(cells))


def _prefetch(
    typing_context: object, array: types.Type, start: types.Type, length: types.Type
) -> Definition | None:
    """Start loading a constant `length` of `array`, unless None. Past its end is harmless."""
    if not isinstance(length, types.IntegerLiteral):
        return None

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> None:
        if isinstance(array, types.NoneType):
            return
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], shape)
        read, keep_close, as_data = _INT32(0), _INT32(3), _INT32(1)
        item_bytes = context.get_abi_sizeof(context.get_data_type(array.dtype))
        for offset in range(0, length.literal_value * item_bytes, _CACHE_LINE):
            line = builder.gep(address, [_INT32(offset)])
            builder.call(function, [line, read, keep_close, as_data])

    return types.void(array, start, length), build


def _borrowed(typing_context: object, array: types.Type) -> Definition:
    """A kernel's argument, which its caller keeps alive, without the counting of references."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        place = context.data_model_manager[array].get_field_position("meminfo")
        return builder.insert_value(arguments[0], arguments[0].type.elements[place](None), place)

    return array(array), build


def _viewed(typing_context: object, given: types.Type) -> Definition:
    """An array as it is, or a view of `Memory`."""
    if isinstance(given, types.Array):
        return _borrowed(typing_context, given)

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        address, length, _ = cgutils.unpack_tuple(builder, arguments[0])
        pointer = builder.inttoptr(address, cgutils.voidptr_t)
        viewing = signature.return_type(types.voidptr, given[1])
        dtype = given[2].dtype
        return context.compile_internal(
            builder, lambda at, length: carray(at, length, dtype), viewing, [pointer, length]
        )

    return types.Array(given[2].dtype, 1, "C")(given), build


viewed: Callable[[Array | Memory], Array] = intrinsic(_viewed)
borrowed: Callable[[Array], Array] = intrinsic(_borrowed)
stack_cells = _on_stack(4)
# For a loop that keeps to the first 64, and loses a third if they cross a page.
aligned_stack_cells = _on_stack(256)
prefetch: Callable[[object, int, int], None] = intrinsic(_prefetch)
