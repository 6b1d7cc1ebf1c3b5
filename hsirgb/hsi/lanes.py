"""A numba type for 32 floats side by side, which stay in vector registers on any processor.

Left to vectorise plain loops, the compiler stores every partial sum, and the scorer takes twice as long.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

LANES = 32
VECTOR, INDEX = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


lanes = LanesType()
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, kind, name), values, **options)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of the element of a contiguous array that is that many from its start. No bound is checked."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    """From an array of float32, or of unsigned counts."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), LANES)
        address = builder.bitcast(_address(context, builder, signature, values), stored.as_pointer())
        loaded = builder.load(address, align=1)
        return loaded if stored == VECTOR else builder.uitofp(loaded, VECTOR)

    return lanes(array, types.intp), code


@intrinsic
def store(_: Any, array: Any, place: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), VECTOR.as_pointer())
        builder.store(values[2], address, align=4)

    return types.void(array, types.intp, lanes), code


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start bringing it into the cache. A place beyond the array does no harm."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INDEX(0), INDEX(2), INDEX(1))

    return types.void(array, types.intp), code


@intrinsic
def spread(_: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(VECTOR(None), values[0], INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(INDEX, LANES)(None))

    return lanes(types.float32), code


@intrinsic
def if_above(_: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return lanes(lanes, lanes, lanes, lanes), code


@intrinsic
def root(_: Any, value: Any) -> Any:
    return lanes(lanes), lambda _, builder, __, values: _call(builder, f"llvm.sqrt.v{LANES}f32", VECTOR, *values)


@intrinsic
def total(_: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, VECTOR.element, VECTOR.element(-0.0), *values, fastmath=("reassoc",))

    return types.float32(lanes), code


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return lanes(lanes, lanes), lambda _, builder, __, pair: getattr(builder, instruction)(
            *pair, flags=["contract"]
        )

    overload(operation)(
        lambda left, right: (lambda left, right: apply(left, right)) if left == right == lanes else None
    )


for _operation, _instruction in {
    operator.add: "fadd",
    operator.iadd: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
}.items():
    _define(_operation, _instruction)
