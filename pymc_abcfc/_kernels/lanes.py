"""Arithmetic on SIMD lanes, written as ordinary Python.

Operators on a `Value` compute nothing: they add an instruction to the kernel being traced. A
value is either one number shared by all lanes or a vector with one number for each lane, and the
two mix freely. Vectors are explicit, so no loop depends on the compiler choosing to vectorise it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

# Several registers wide, so that the CPU has independent work while it waits on each result.
LANES = 16

F64, F32 = ir.DoubleType(), ir.FloatType()
I64, I32, BOOL = ir.IntType(64), ir.IntType(32), ir.IntType(1)

BUILDER: ContextVar[ir.IRBuilder] = ContextVar("builder")

# A `Value`, or a Python number that is known while tracing.
Number = Any


def vector(element: ir.Type, width: int | None = LANES) -> ir.Type:
    return element if width is None else ir.VectorType(element, width)


def _operator(on_floats: str, on_integers: str, *, reflected: bool = False) -> Callable[..., Any]:
    def apply(left: Number, right: Number) -> "Value":
        a, b = align(right, left) if reflected else align(left, right)
        if a.is_float:
            return Value(getattr(BUILDER.get(), on_floats)(a.ir, b.ir, flags=("contract",)))
        return Value(getattr(BUILDER.get(), on_integers)(a.ir, b.ir))

    return apply


def _comparison(sign: str) -> Callable[..., Any]:
    def apply(left: Number, right: Number) -> "Value":
        a, b = align(left, right)
        builder = BUILDER.get()
        on_floats = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
        return Value((on_floats if a.is_float else builder.icmp_signed)(sign, a.ir, b.ir))

    return apply


class Value:
    """The result of an instruction."""

    __array_ufunc__ = None  # NumPy's scalars then defer to the reflected operators.

    def __init__(self, instruction: Any) -> None:
        self.ir = instruction
        is_vector = isinstance(instruction.type, ir.VectorType)
        self.width: int | None = instruction.type.count if is_vector else None
        self.element = instruction.type.element if is_vector else instruction.type
        self.is_float = self.element in (F64, F32)

    __add__, __radd__ = _operator("fadd", "add"), _operator("fadd", "add", reflected=True)
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _operator("fmul", "mul"), _operator("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return Value(BUILDER.get().fneg(self.ir))

    def __invert__(self) -> "Value":
        return self ^ True

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("A traced value has no truth yet. Use `where` or `when`.")

    def to(self, element: ir.Type) -> "Value":
        """Convert the number. Integers are signed."""
        if element == self.element:
            return self
        if element == BOOL:
            return self.differs(0)
        to_float = element in (F64, F32)
        if self.element == BOOL:
            return where(self, constant(1, element), 0)
        if self.is_float:
            name = ("fpext" if element == F64 else "fptrunc") if to_float else "fptosi"
        else:
            name = "sitofp" if to_float else ("sext" if element == I64 else "trunc")
        return Value(getattr(BUILDER.get(), name)(self.ir, vector(element, self.width)))

    def view(self, element: ir.Type) -> "Value":
        """Read the same bits as another type."""
        return Value(BUILDER.get().bitcast(self.ir, vector(element, self.width)))

    def spread(self, width: int | None = LANES) -> "Value":
        """Give every lane a copy of a shared number."""
        if self.width == width:
            return self
        single = BUILDER.get().insert_element(
            vector(self.element, 1)(ir.Undefined), self.ir, I32(0)
        )
        return shuffle(Value(single), Value(single), [0] * (width or 1))

    def lane(self, index: int) -> "Value":
        return Value(BUILDER.get().extract_element(self.ir, I32(index)))


def constant(number: Number, element: ir.Type = F64) -> Value:
    """`number` as a `Value` of the given type."""
    if isinstance(number, Value):
        return number.to(element)
    return Value(element(float(number) if element in (F64, F32) else int(number)))


def align(*numbers: Number) -> list[Value]:
    """Bring operands to one width, and to the type of the first traced one, or a wider float."""
    traced = [number for number in numbers if isinstance(number, Value)]
    element = traced[0].element if traced else F64
    if element == F32 and any(value.element == F64 for value in traced):
        element = F64
    width = next((value.width for value in traced if value.width), None)
    return [constant(number, element).spread(width) for number in numbers]


def where(condition: Number, if_true: Number, if_false: Number) -> Number:
    if not isinstance(condition, Value):
        return if_true if condition else if_false
    a, b = align(if_true, if_false)
    width = condition.width or a.width
    return Value(BUILDER.get().select(condition.ir, a.spread(width).ir, b.spread(width).ir))


def intrinsic(name: str, *numbers: Number) -> Value:
    """One of LLVM's own functions, whose operands and result share a type."""
    operands = [value.ir for value in align(*numbers)]
    builder, kind = BUILDER.get(), operands[0].type
    first = Value(operands[0])
    suffix = (f"v{first.width}" if first.width else "") + first.element.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", (), signature)
    return Value(builder.call(function, operands))


def shuffle(first: Value, second: Value, lanes: Sequence[int]) -> Value:
    """The chosen lanes of two vectors laid end to end."""
    choice = vector(I32, len(lanes))([I32(lane) for lane in lanes])
    return Value(BUILDER.get().shuffle_vector(first.ir, second.ir, choice))


def lane_numbers() -> Value:
    return Value(vector(I64)([I64(lane) for lane in range(LANES)]))


def across(combine: Callable[[Value, Value], Value], value: Value) -> Value:
    """Reduce the lanes to one shared number, by halves."""
    while value.width and value.width > 1:
        half = value.width // 2
        low, high = (shuffle(value, value, range(start, start + half)) for start in (0, half))
        value = combine(low, high)
    return value.lane(0) if value.width else value


def any_lane(condition: Value) -> Value:
    return across(lambda a, b: a | b, condition)


class Array:
    """Contiguous memory, indexed by element."""

    def __init__(self, pointer: Any, element: ir.Type) -> None:
        self.pointer, self.element = pointer, element

    @staticmethod
    def local(element: ir.Type, size: int) -> "Array":
        builder = BUILDER.get()
        with builder.goto_entry_block():
            return Array(builder.alloca(element, size), element)

    def __add__(self, offset: Number) -> "Array":
        index = constant(offset, I64).ir
        return Array(BUILDER.get().gep(self.pointer, [index], inbounds=True), self.element)

    def _address(self, index: Number, width: int | None) -> Any:
        kind = vector(self.element, width).as_pointer()
        return BUILDER.get().bitcast((self + index).pointer, kind)

    def load(self, index: Number, width: int | None = LANES) -> Value:
        """The `width` elements that start at `index`."""
        return Value(BUILDER.get().load(self._address(index, width), align=4))

    def __getitem__(self, index: Number) -> Value:
        """One element, or one for each lane if `index` has lanes."""
        if not (isinstance(index, Value) and index.width):
            return self.load(index, None)
        gathered = vector(self.element)(ir.Undefined)
        for lane in range(LANES):
            gathered = BUILDER.get().insert_element(gathered, self[index.lane(lane)].ir, I32(lane))
        return Value(gathered)

    def __setitem__(self, index: Number, number: Number) -> None:
        """Store from `index` onwards, or at each lane's own place if `index` has lanes."""
        value = constant(number, self.element)
        if isinstance(index, Value) and index.width:
            value = value.spread()
            for lane in range(LANES):
                self[index.lane(lane)] = value.lane(lane)
        else:
            BUILDER.get().store(value.ir, self._address(index, value.width), align=4)


class Cell:
    """A variable that a loop or a branch may assign to. LLVM keeps it in registers."""

    def __init__(self, first: Number, element: ir.Type = F64, width: int | None = LANES) -> None:
        self._element, self._width = element, width
        builder = BUILDER.get()
        with builder.goto_entry_block():
            self._pointer = builder.alloca(vector(element, width))
        self.value = first

    @property
    def value(self) -> Number:
        return Value(BUILDER.get().load(self._pointer))

    @value.setter
    def value(self, number: Number) -> None:
        BUILDER.get().store(constant(number, self._element).spread(self._width).ir, self._pointer)


@contextmanager
def when(condition: Value, *, rarely: bool = False) -> Iterator[None]:
    """Run the block if the condition holds in any lane."""
    with BUILDER.get().if_then(any_lane(condition).ir, likely=False if rarely else None):
        yield


@contextmanager
def while_any(condition: Callable[[], Value]) -> Iterator[None]:
    """Repeat the block while the condition holds in any lane."""
    builder = BUILDER.get()
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(any_lane(condition()).ir, body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(after)


@contextmanager
def loop(stop: Number, step: int = 1) -> Iterator[Value]:
    """`for index in range(0, stop, step)`."""
    index = Cell(0, I64, None)
    with while_any(lambda: index.value < stop):
        yield index.value
        index.value += step


def call_apart(body: Callable[[Array], None], memory: Array) -> None:
    """Run `body(memory)` as a function of its own, so that its code is compiled only once."""
    builder = BUILDER.get()
    function = builder.module.globals.get(body.__name__)
    if function is None:
        signature = ir.FunctionType(ir.VoidType(), [memory.pointer.type])
        function = ir.Function(builder.module, signature, body.__name__)
        function.linkage = "internal"
        function.attributes.add("noinline")
        with building(function):
            body(Array(function.args[0], memory.element))
    builder.call(function, [memory.pointer])


@contextmanager
def building(function: ir.Function) -> Iterator[None]:
    """Send the instructions that the block traces to `function`."""
    # Only with a frame pointer does LLVM align the vectors that spill to the stack. llvmlite's own
    # `add` doesn't know this attribute.
    set.add(function.attributes, '"frame-pointer"="all"')
    entry, body = function.append_basic_block(), function.append_basic_block()
    ir.IRBuilder(entry).branch(body)
    outer = BUILDER.set(ir.IRBuilder(body))
    try:
        yield
        BUILDER.get().ret_void()
    finally:
        BUILDER.reset(outer)
