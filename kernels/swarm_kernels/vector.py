"""Arithmetic that writes LLVM IR, so that a kernel reads like the loop it stands for.

A kernel is a Python function that runs once, at compile time. Operators on `Value` emit instructions, `loop` emits a
run-time loop, and an ordinary `for` unrolls. LLVM splits a vector that is wider than the CPU's registers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
F16, BF16 = ir.HalfType(), I16  # kinds of pointer only: see `floats`
LANES = 16  # the width that kernels compute in: the rows of a panel, and a cache line of float32

builder: ContextVar[ir.IRBuilder] = ContextVar("builder")


def _operator(on_integers: str, on_floats: str = "", *, swap: bool = False) -> Callable[[Value, Value | float], Value]:
    def apply(self: Value, other: Value | float) -> Value:
        a, b = _alike(other, self) if swap else _alike(self, other)
        return Value(getattr(builder.get(), on_floats if a.kind == F32 else on_integers)(a.ir, b.ir))

    return apply


def _comparison(symbol: str) -> Callable[[Value, Value | float], Value]:
    def apply(self: Value, other: Value | float) -> Value:
        a, b = _alike(self, other)
        compare = builder.get().fcmp_ordered if a.kind == F32 else builder.get().icmp_signed
        return Value(compare(symbol, a.ir, b.ir))

    return apply


class Value:
    """A number or a vector. Numbers spread over the lanes of a vector that they meet. `>>` shifts zeros in."""

    def __init__(self, value: ir.Value) -> None:
        self.ir = value
        self.lanes: int = value.type.count if isinstance(value.type, ir.VectorType) else 0
        self.kind: ir.Type = value.type.element if self.lanes else value.type

    __add__, __radd__ = _operator("add", "fadd"), _operator("add", "fadd", swap=True)
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", swap=True)
    __mul__, __rmul__ = _operator("mul", "fmul"), _operator("mul", "fmul", swap=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", swap=True)
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __bool__(self) -> bool:
        raise TypeError("a Value is known only at run time: use `when` or `select`")

    def __getitem__(self, lanes: slice) -> Value:
        return self.shuffle(range(self.lanes)[lanes])

    def shuffle(self, lanes: Sequence[int], more: Value | None = None) -> Value:
        """Picks lanes of this vector followed by `more`."""
        picks = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return Value(builder.get().shuffle_vector(self.ir, (self if more is None else more).ir, picks))

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        single = ir.Constant(ir.VectorType(self.kind, 1), ir.Undefined)
        return Value(builder.get().insert_element(single, self.ir, I32(0))).shuffle([0] * lanes)

    def to(self, kind: ir.Type, *, signed: bool = True) -> Value:
        """Converts integers to floats or to integers of another width."""
        b = builder.get()
        widen = b.sext if signed else b.zext
        convert = b.sitofp if kind == F32 else b.trunc if kind.width < self.kind.width else widen
        return Value(convert(self.ir, _shaped(kind, self.lanes)))

    def view(self, kind: ir.Type) -> Value:
        """The same bits, as lanes of another kind."""
        return Value(builder.get().bitcast(self.ir, _shaped(kind, self.lanes * _bits(self.kind) // _bits(kind))))

    def fold(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Reduces the lanes to one number, halves against halves: the same order on every CPU."""
        if self.lanes == 1:
            return Value(builder.get().extract_element(self.ir, I32(0)))
        return combine(self[: self.lanes // 2], self[self.lanes // 2 :]).fold(combine)

    def sum(self) -> Value:
        return self.fold(Value.__add__)


def _bits(kind: ir.Type) -> int:
    return 32 if kind == F32 else int(kind.width)


def _shaped(kind: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(kind, lanes) if lanes else kind


def constant(number: float | Sequence[float], kind: ir.Type = I64, lanes: int = 0) -> Value:
    if isinstance(number, Sequence):
        return Value(ir.Constant(ir.VectorType(kind, len(number)), list(number)))
    return constant([number] * lanes, kind) if lanes else Value(ir.Constant(kind, number))


def joined(parts: Sequence[Value]) -> Value:
    """One vector from 1, 2, 4 or more of the same length."""
    if len(parts) == 1:
        return parts[0]
    low, high = joined(parts[: len(parts) // 2]), joined(parts[len(parts) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)


def _alike(*operands: Value | float) -> list[Value]:
    values = [each for each in operands if isinstance(each, Value)]
    kind, lanes = values[0].kind if values else I64, max((each.lanes for each in values), default=0)
    return [each.spread(lanes) if isinstance(each, Value) else constant(each, kind, lanes) for each in operands]


def call(name: str, kind: ir.Type, lanes: int, *arguments: Value) -> Value:
    """Calls an LLVM intrinsic or a C library function that returns `lanes` of `kind`."""
    b = builder.get()
    signature = ir.FunctionType(_shaped(kind, lanes), [each.ir.type for each in arguments])
    function = b.module.globals.get(name) or ir.Function(b.module, signature, name)
    return Value(b.call(function, [each.ir for each in arguments]))


def generic(name: str, *operands: Value | float) -> Value:
    """Calls an LLVM intrinsic that exists for every type, such as sqrt."""
    first, *rest = _alike(*operands)
    suffix = (f"v{first.lanes}" if first.lanes else "") + first.kind.intrinsic_name
    return call(f"llvm.{name}.{suffix}", first.kind, first.lanes, first, *rest)


def fma(a: Value | float, b: Value | float, c: Value | float) -> Value:
    return generic("fmuladd", a, b, c)


def select(condition: Value, yes: Value | float, no: Value | float) -> Value:
    a, b = (each.spread(condition.lanes) if condition.lanes else each for each in _alike(yes, no))
    return Value(builder.get().select(condition.ir, a.ir, b.ir))


def maximum(a: Value, b: Value | float) -> Value:
    """A NaN in `a` is kept, so that clamping hides no fault."""
    return select(a < b, b, a)


def minimum(a: Value, b: Value | float) -> Value:
    return select(a > b, b, a)


def pinned(value: Value, register_class: str, *kept: Value) -> Value:
    """The same value, computed here and in this order: left free, LLVM regroups long sums and spills registers.

    The values to be `kept` stay in their own registers until here.
    """
    operands, classes = [each.ir for each in (value, *kept)], [f"={register_class}", "0", *[register_class] * len(kept)]
    signature = ir.FunctionType(value.ir.type, [each.type for each in operands])
    return Value(builder.get().asm(signature, "", ",".join(classes), operands, True))


class Pointer:
    """An address of elements of one kind. Offsets count elements."""

    def __init__(self, address: ir.Value, kind: ir.Type) -> None:
        self.ir, self.kind = builder.get().bitcast(address, kind.as_pointer()), kind

    def __add__(self, offset: Value | int) -> Pointer:
        return Pointer(builder.get().gep(self.ir, [_alike(offset)[0].ir], inbounds=True), self.kind)

    def __getitem__(self, offset: Value | int) -> Value:
        return (self + offset).load(0)

    def __setitem__(self, offset: Value | int, value: Value) -> None:
        builder.get().store(value.ir, builder.get().bitcast((self + offset).ir, value.ir.type.as_pointer()), align=1)

    @property
    def address(self) -> Value:
        return Value(builder.get().ptrtoint(self.ir, I64))

    def load(self, lanes: int = LANES) -> Value:
        return Value(
            builder.get().load(builder.get().bitcast(self.ir, _shaped(self.kind, lanes).as_pointer()), align=1)
        )

    def view(self, kind: ir.Type) -> Pointer:
        return Pointer(self.ir, kind)

    def prefetch(self, size_bytes: int, ahead_bytes: Value | int = 0, *, keep: bool = True) -> None:
        """It may reach past the array. Lines that are not to be kept leave the outer caches alone."""
        for offset in range(0, size_bytes, 64):
            line = Value(builder.get().gep(self.view(I8).ir, [_alike(ahead_bytes + offset)[0].ir]))
            call("llvm.prefetch.p0", ir.VoidType(), 0, line, *(constant(flag, I32) for flag in (0, 3 * keep, 1)))


def pointer(address: Value, kind: ir.Type) -> Pointer:
    return Pointer(builder.get().inttoptr(address.ir, kind.as_pointer()), kind)


def local(kind: ir.Type, count: int) -> Pointer:
    """An array on the stack."""
    b = builder.get()
    with b.goto_entry_block():
        b.position_at_start(b.block)
        memory = b.alloca(ir.ArrayType(kind, count))
        memory.align = 64
    return Pointer(memory, kind)


class Variable:
    """A value that changes inside a run-time loop. LLVM keeps it in registers."""

    def __init__(self, initial: Value) -> None:
        self._slot, self._lanes = local(initial.kind, initial.lanes or 1), initial.lanes
        self.value = initial

    @property
    def value(self) -> Value:
        return self._slot.load(self._lanes)

    @value.setter
    def value(self, new: Value) -> None:
        self._slot[0] = new


def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """`while` at run time. The body of the `for` is emitted once."""
    b = builder.get()
    test, body, done = (b.append_basic_block(name) for name in ("test", "body", "done"))
    b.branch(test)
    b.position_at_end(test)
    b.cbranch(condition().ir, body, done)
    b.position_at_end(body)
    yield
    _keep_rolled(b.branch(test))
    b.position_at_end(done)


def loop(start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """`range` at run time."""
    index = Variable(_alike(start)[0])
    for _ in repeat(lambda: index.value < stop):
        yield index.value
        index.value += step


def _keep_rolled(back_edge: ir.Instruction) -> None:
    """Kernels unroll and vectorise for themselves. LLVM doing so again only costs compile time."""
    module = back_edge.module
    hints = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", I32(1)]]
    node: Any = module.add_metadata([f"loop {len(module.metadata)}"])
    node.operands = (node, *map(module.add_metadata, hints))  # a loop's metadata starts with itself
    back_edge.set_metadata("llvm.loop", node)


def tiles(start: Value | int, stop: Value | int, sizes: Sequence[int]) -> Iterator[tuple[Value, int]]:
    """Covers a run-time range with tiles of compile-time sizes, largest first. The body is emitted once per size."""
    start, stop = _alike(start, stop)
    for size in sizes:
        end = stop - (stop - start) % size
        for first in loop(start, end, size):
            yield first, size
        start = end


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with builder.get().if_then(condition.ir):
        yield
