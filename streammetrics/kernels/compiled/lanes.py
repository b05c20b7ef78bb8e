"""Explicit vectors. LLVM vectorises only an innermost loop, and these serve an outer one.

They take ``+ & | < > ==`` lane by lane, and a comparison gives a vector of booleans.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from streammetrics.runtime.aliases import Array

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.datamodel import DataModelManager
    from numba.core.typing import Signature

    from streammetrics.kernels.compiled.intrinsics import Definition, Values

LANES = 8
_INT32 = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), LANES))


def _define(function: Callable[..., object], on_integers: str, on_floats: str, *sign: str) -> None:
    """The names are those of LLVM's instructions. With a sign, they compare."""

    def result(a: types.Type, b: types.Type) -> Vector | None:
        if not (isinstance(a, Vector) and a == b):
            return None
        return Vector(types.boolean) if sign else a

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        name = on_floats if isinstance(signature.args[0].dtype, types.Float) else on_integers
        return getattr(builder, name)(*sign, *arguments)

    type_callable(function)(lambda context: result)
    lower_builtin(function, Vector, Vector)(build)


def _repeated(typing_context: object, value: types.Type) -> Definition:
    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Values
    ) -> ir.Value:
        blank = ir.Constant(ir.VectorType(arguments[0].type, LANES), None)
        first = builder.insert_element(blank, arguments[0], _INT32(0))
        return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT32, LANES), None))

    return Vector(value)(value), build


def _lane(typing_context: object, vector: Vector, lane: types.Integer) -> Definition:
    return vector.dtype(vector, lane), lambda _, builder, __, given: builder.extract_element(*given)


def _with_lane(
    typing_context: object, vector: Vector, value: types.Type, lane: types.Integer
) -> Definition:
    signature = vector(vector, vector.dtype, lane)
    return signature, lambda _, builder, __, given: builder.insert_element(*given)


def _where(typing_context: object, mask: Vector, a: Vector, b: Vector) -> Definition:
    return a(mask, a, a), lambda _, builder, __, given: builder.select(*given)


register_model(Vector)(_Model)
_define(operator.add, "add", "fadd")
_define(operator.and_, "and_", "")
_define(operator.or_, "or_", "")
_define(operator.lt, "icmp_signed", "fcmp_ordered", "<")
_define(operator.gt, "icmp_signed", "fcmp_ordered", ">")
_define(operator.eq, "icmp_signed", "fcmp_ordered", "==")

# To a type checker, a vector is an array.
repeated: Callable[[object], Array] = intrinsic(_repeated)
lane: Callable[[Array, int], int] = intrinsic(_lane)
with_lane: Callable[[Array, object, int], Array] = intrinsic(_with_lane)
where: Callable[[Array, Array, Array], Array] = intrinsic(_where)
