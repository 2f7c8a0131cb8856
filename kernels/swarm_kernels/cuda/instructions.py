"""What a card's thread can do beyond Python's arithmetic. `simulated` has the same names, for the simulator.

numba computes integers in 64 bits, and a float literal is a float64. So kernels wrap their constants in `float32`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
_SHARED_SPACE = 3


def device(function: Function) -> Function:
    """Makes it callable from kernels."""
    return cast(Function, cuda.jit(device=True, forceinline=True)(function))


def _instruction(template: str, result: Any, *operands: Any) -> Any:
    registers = (
        "f" if each == types.float32 else f"{'h' if each.bitwidth == 16 else 'r'}" for each in (result, *operands)
    )
    constraints = "=" + ",".join(registers)

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(result), [each.type for each in arguments])
        return builder.asm(kind, template, constraints, arguments, side_effect=False)

    typed = result(*operands), emit
    return intrinsic((lambda _, a: typed) if len(operands) == 1 else (lambda _, a, b, c: typed))


dp4a = _instruction("dp4a.s32.s32 $0, $1, $2, $3;", *[types.int32] * 4)  # c + the products of a's and b's signed bytes
pick_bytes = _instruction("prmt.b32 $0, $1, $2, $3;", *[types.int32] * 4)  # of a and b, as c's four nibbles say
from_half = _instruction("cvt.f32.f16 $0, $1;", types.float32, types.uint16)
to_half = _instruction("cvt.rn.f16.f32 $0, $1;", types.uint16, types.float32)


def _reinterpretation(result: Any, operand: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return intrinsic(lambda _, value: (result(operand), emit))


as_int, as_float = _reinterpretation(types.int32, types.float32), _reinterpretation(types.float32, types.int32)


def _load_four(_: Any, pointer: Any, index: Any) -> Any:
    """In one instruction. The index is a multiple of four."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(pointer.dtype), 4)
        address = builder.bitcast(builder.gep(arguments[0], arguments[1:]), vector.as_pointer())
        four = builder.load(address, align=pointer.dtype.bitwidth // 2)
        items = [builder.extract_element(four, cgutils.int32_t(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, items)

    return types.UniTuple(pointer.dtype, 4)(pointer, types.int64), emit


def _local(kind: Any) -> Any:
    """A constant number of zeros. They stay in registers if the loops that index them unroll."""

    def typed(_: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
            item = context.get_value_type(kind)
            memory = builder.bitcast(
                cgutils.alloca_once(builder, ir.ArrayType(item, count.literal_value)), item.as_pointer()
            )
            for index in range(count.literal_value):
                builder.store(item(0), builder.gep(memory, [cgutils.int32_t(index)]))
            return memory

        return (types.CPointer(kind)(count), emit) if isinstance(count, types.IntegerLiteral) else None

    return intrinsic(typed)


def _shared_floats(_: Any) -> Any:
    """All that the launch gave this block."""

    def emit(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        module, kind = builder.module, ir.FloatType()
        memory = module.globals.get("block") or ir.GlobalVariable(module, ir.ArrayType(kind, 0), "block", _SHARED_SPACE)
        memory.linkage, memory.align = "external", 16
        return builder.addrspacecast(builder.bitcast(memory, kind.as_pointer(_SHARED_SPACE)), kind.as_pointer())

    return types.CPointer(types.float32)(), emit


load_four, shared_floats = intrinsic(_load_four), intrinsic(_shared_floats)
local_floats, local_ints = _local(types.float32), _local(types.int32)


@device
def thread() -> Any:
    return cuda.threadIdx.x


@device
def threads() -> Any:
    return cuda.blockDim.x


@device
def block() -> Any:
    return cuda.blockIdx.x, cuda.blockIdx.y, cuda.blockIdx.z


@device
def blocks() -> Any:
    return cuda.gridDim.x, cuda.gridDim.y, cuda.gridDim.z


@device
def sync() -> None:
    cuda.syncthreads()


@device
def swap(value: Any, distance: int) -> Any:
    """The 32-bit value of the thread whose number differs from this one's in that bit. The whole warp takes part."""
    return cuda.shfl_xor_sync(0xFFFFFFFF, value, distance)
