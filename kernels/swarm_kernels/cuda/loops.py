"""`each(first, end, stride)` is `range` for numbers from 0 to 2**31 that count upwards.

numba's `range` divides in 64 bits to learn its length, which takes a card longer than most of the kernels' loops do.
"""

from typing import Any

from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.extending import intrinsic, lower_builtin, models, register_model


class _Loop(types.SimpleIteratorType):  # type: ignore[misc]
    pass


_LOOP = _Loop("each", types.int64)


@register_model(_Loop)
class _LoopModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Loop) -> None:
        members = ("next", types.CPointer(types.int32)), ("end", types.int32), ("stride", types.int32)
        super().__init__(manager, kind, members)


def _each(_: Any, first: Any, end: Any, stride: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return cgutils.make_anonymous_struct(
            builder, [cgutils.alloca_once_value(builder, arguments[0]), *arguments[1:]], context.get_value_type(_LOOP)
        )

    return _LOOP(*[types.int32] * 3), emit


def _advance(_context: Any, builder: Any, _signature: Any, arguments: Any, result: Any) -> None:
    place, end, stride = cgutils.unpack_tuple(builder, arguments[0], 3)
    number = builder.load(place)
    result.set_valid(builder.icmp_signed("<", number, end))
    result.yield_(builder.zext(number, ir.IntType(64)))
    builder.store(builder.add(number, stride, flags=["nsw"]), place)


each = intrinsic(_each)
lower_builtin("iternext", _Loop)(iternext_impl(RefType.UNTRACKED)(_advance))
