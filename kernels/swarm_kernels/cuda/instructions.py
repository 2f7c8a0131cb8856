"""What a card's thread can do beyond Python's arithmetic. `simulated` has the same names, for the simulator.

numba computes integers in 64 bits, and a float literal is a float64. So kernels wrap their constants in `float32`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

from swarm_kernels.cuda.loops import each as each

Function = TypeVar("Function", bound=Callable[..., Any])
_GLOBAL_SPACE, _SHARED_SPACE = 1, 3


def device(function: Function) -> Function:
    """Makes it callable from kernels."""
    return cast(Function, cuda.jit(device=True, forceinline=True)(function))


def _intrinsic(signature: Any, emit: Any) -> Any:
    typed = signature, emit
    by_count = lambda _: typed, lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed
    return intrinsic(by_count[len(signature.args)])


def _instruction(template: str, result: Any, *operands: Any) -> Any:
    registers = ("f" if kind == types.float32 else "h" if kind.bitwidth == 16 else "r" for kind in (result, *operands))
    constraints = "=" + ",".join(registers)

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(result), [each.type for each in arguments])
        return builder.asm(kind, template, constraints, arguments, side_effect=False)

    return _intrinsic(result(*operands), emit)


dp4a = _instruction("dp4a.s32.s32 $0, $1, $2, $3;", *[types.int32] * 4)  # c + the products of a's and b's signed bytes
pick_bytes = _instruction("prmt.b32 $0, $1, $2, $3;", *[types.int32] * 4)  # of a and b, as c's four nibbles say
shift_right = _instruction("shr.u32 $0, $1, $2;", *[types.int32] * 3)
from_half = _instruction("cvt.f32.f16 $0, $1;", types.float32, types.uint16)
to_half = _instruction("cvt.rn.f16.f32 $0, $1;", types.uint16, types.float32)


def _order(instruction: str) -> Any:
    """No read or write moves past it. `compiler.py` drops it for cards that lack it."""

    def emit(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), instruction, "~{memory}", [], side_effect=True)

    return _intrinsic(types.void(), emit)


let_next_start = _order("griddepcontrol.launch_dependents;")  # the next launch may begin beside this one
await_earlier = _order("griddepcontrol.wait;")  # before it, a kernel may read only what no launch writes


def _tensor_instruction(name: str, result: Any, *counts: int) -> Any:
    """It takes three tuples of so many numbers, the first two of words, and gives one like the last."""
    numbers, register = iter(range(sum(counts) + counts[2])), "f" if result == types.float32 else "r"
    operands = ("{" + ",".join(f"${next(numbers)}" for _ in range(count)) + "}" for count in (counts[2], *counts))
    template = f"mma.sync.aligned.{name} {','.join(operands)};"
    constraints = ",".join([f"={register}"] * counts[2] + ["r"] * (counts[0] + counts[1]) + [register] * counts[2])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [value for each in arguments for value in cgutils.unpack_tuple(builder, each)]
        kind = ir.FunctionType(ir.LiteralStructType([values[-1].type] * counts[2]), [each.type for each in values])
        sums = builder.asm(kind, template, constraints, values, side_effect=True)
        return context.make_tuple(builder, signature.return_type, cgutils.unpack_tuple(builder, sums, counts[2]))

    a, b, c = map(types.UniTuple, (types.int32, types.int32, result), counts)
    return _intrinsic(c(a, b, c), emit)


# A warp's matrix product on a tensor core, plus the sums. Threads 4n to 4n + 3 hold row n of the left factor and of the
# sums, and column n of the right factor. Floats have a second such row, and only their first 19 bits count.
byte_product = _tensor_instruction("m8n8k16.row.col.s32.s8.s8.s32", types.int32, 1, 1, 2)
float_product = _tensor_instruction("m16n8k8.row.col.f32.tf32.tf32.f32", types.float32, 4, 2, 4)


def _reinterpretation(result: Any, operand: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return _intrinsic(result(operand), emit)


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


def _on_card(_: Any, pointer: Any) -> Any:
    """The same pointer. The compiler forgets that it leads to the card's memory once it is one of several."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        return builder.addrspacecast(
            builder.inttoptr(builder.ptrtoint(arguments[0], ir.IntType(64)), kind.pointee.as_pointer(_GLOBAL_SPACE)),
            kind,
        )

    return pointer(pointer), emit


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


load_four, on_card, shared_floats = map(intrinsic, (_load_four, _on_card, _shared_floats))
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
