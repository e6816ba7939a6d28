"""A number for each of 16 pixels, as one value that a kernel keeps in vector registers.

Lanes take Python's arithmetic, comparisons and `& | ~`, with each other and with plain numbers,
and LLVM fits them to any processor. They suit loops that carry many values from one turn to the
next, which numba doesn't vectorise by itself.

A kernel's cache doesn't notice edits to this file, so delete `__pycache__` after one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

Lanes = Any  # They exist only in compiled code.

_BY_WIDTH = types.boolean, types.uint8, types.uint16, types.int32, types.float32, types.float64
_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


_MASK = _Lanes(types.boolean)


class _Call:
    """One use of an operation, while its instructions are written."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder, self.arguments = context, builder, arguments
        self.types, self.result = signature.args, signature.return_type

    def lanes(self, place: int, wanted: _Lanes) -> Any:
        """An argument as lanes of a type."""
        builder, value, own = self.builder, self.arguments[place], self.types[place]
        vector = self.context.get_value_type(wanted)
        if not isinstance(own, _Lanes):
            number = self.context.cast(builder, value, own, wanted.dtype)
            first = builder.insert_element(vector(None), number, _INDEX(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))
        if own == wanted:
            return value
        if _is_float(own) and not _is_float(wanted):
            return builder.fptosi(value, vector)
        if _is_float(own):
            return (builder.fpext if own.dtype < wanted.dtype else builder.fptrunc)(value, vector)
        if own == _MASK:
            return (builder.uitofp if _is_float(wanted) else builder.zext)(value, vector)
        return builder.sitofp(value, vector)

    def address(self) -> Any:
        """Where the lanes lie that the first two arguments, an array and an index, name."""
        array, builder = self.types[0], self.builder
        data = self.context.make_array(array)(self.context, builder, self.arguments[0]).data
        index = self.context.cast(builder, self.arguments[1], self.types[1], types.intp)
        start = builder.gep(data, [builder.mul(index, index.type(WIDTH))])
        return builder.bitcast(start, self.context.get_value_type(_Lanes(array.dtype)).as_pointer())


def _is_float(lanes: _Lanes) -> bool:
    return isinstance(lanes.dtype, types.Float)


def _widest(*operands: Any) -> _Lanes | None:
    dtypes = [operand.dtype for operand in operands if isinstance(operand, _Lanes)]
    return _Lanes(max(dtypes, key=_BY_WIDTH.index)) if dtypes else None


def _define(name: Any, result: Callable, write: Callable, *forms: tuple) -> None:
    """Teach numba an operation: the type of its result, its instructions and its arguments."""
    type_callable(name)(lambda context: result)
    for form in forms:
        lower_builtin(name, *form)(lambda *call: write(_Call(*call)))


def _function(result: Callable, *form: Any) -> Callable[[Callable[[_Call], Any]], Any]:
    def define(write: Callable[[_Call], Any]) -> Any:
        _define(write, result, write, form)
        return write

    return define


@_function(lambda array, index: _Lanes(array.dtype), types.Array, types.Integer)
def load(call: _Call) -> Any:
    """`load(array, index)` gives the `index`th run of 16 values in a contiguous array."""
    return call.builder.load(call.address(), align=1)


@_function(lambda array, index, values: types.none, types.Array, types.Integer, types.Any)
def store(call: _Call) -> Any:
    """`store(array, index, values)` writes where `load` reads."""
    call.builder.store(call.lanes(2, _Lanes(call.types[0].dtype)), call.address(), align=1)
    return call.context.get_dummy_value()


@_function(lambda number: _Lanes(number), types.Number)
def full(call: _Call) -> Any:
    """`full(number)` puts a float or an int32 in every lane."""
    return call.lanes(0, call.result)


@_function(
    lambda mask, yes, no: _widest(yes, no) or _Lanes(types.float64), _Lanes, types.Any, types.Any
)
def where(call: _Call) -> Any:
    """`where(mask, yes, no)` chooses lane by lane."""
    choices = (call.lanes(place, call.result) for place in (1, 2))
    return call.builder.select(call.arguments[0], *choices)


@_function(lambda values: _Lanes(types.int32), _Lanes)
def whole(call: _Call) -> Any:
    """`whole(values)` cuts floats, which must be in range, to int32."""
    return call.lanes(0, call.result)


@_function(lambda mask: types.int64, _Lanes)
def bits(call: _Call) -> Any:
    """`bits(mask)` is a number whose bit k is lane k, and so is true if any lane is."""
    word = call.builder.bitcast(call.arguments[0], ir.IntType(WIDTH))
    return call.builder.zext(word, ir.IntType(64))


@_function(lambda word: types.int64, types.int64)
def lowest_bit(call: _Call) -> Any:
    """`lowest_bit(word)` is the first lane that is set."""
    return call.builder.cttz(call.arguments[0], cgutils.false_bit)


@_function(lambda values: values, _Lanes)
def root(call: _Call) -> Any:
    """`root(values)` takes square roots."""
    return _llvm(call, "sqrt")


@_function(lambda values: values, _Lanes)
def round_down(call: _Call) -> Any:
    """`round_down(values)` drops fractions."""
    return _llvm(call, "floor")


@_function(lambda values: values, _Lanes)
def running_sum(call: _Call) -> Any:
    """`running_sum(values)` adds to each whole number those in the lanes before it."""
    (sums,) = call.arguments
    for shift in (2**power for power in range(WIDTH.bit_length() - 1)):
        places = ir.VectorType(_INDEX, WIDTH)([WIDTH + lane - shift for lane in range(WIDTH)])
        sums = call.builder.add(sums, call.builder.shuffle_vector(sums.type(None), sums, places))
    return sums


def _llvm(call: _Call, name: str) -> Any:
    vector = call.arguments[0].type
    name = f"llvm.{name}.v{WIDTH}f{call.result.dtype.bitwidth}"
    signature = ir.FunctionType(vector, [vector])
    function = cgutils.get_or_insert_function(call.builder.module, signature, name)
    return call.builder.call(function, call.arguments)


def _operator(names: str, on_floats: str, on_whole: str, symbol: str = "") -> None:
    def result(left: Any, right: Any) -> Any:
        return _widest(left, right) and (_MASK if symbol else _widest(left, right))

    def write(call: _Call) -> Any:
        common: Any = _widest(*call.types)
        instruction = getattr(call.builder, on_floats if _is_float(common) else on_whole)
        return instruction(*filter(None, [symbol]), call.lanes(0, common), call.lanes(1, common))

    forms = (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)
    for name in names.split():
        _define(getattr(operator, name), result, write, *forms)


def _unary(name: Any, write: Callable[[_Call], Any]) -> None:
    _define(name, lambda values: _widest(values), write, (_Lanes,))


_operator("add iadd", "fadd", "add")
_operator("sub isub", "fsub", "sub")
_operator("mul imul", "fmul", "mul")
_operator("truediv", "fdiv", "")
_operator("and_ iand", "", "and_")
_operator("or_ ior", "", "or_")
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _operator(_name, "fcmp_ordered", "icmp_signed", _symbol)
_unary(abs, lambda call: _llvm(call, "fabs"))
_unary(
    operator.invert, lambda call: call.builder.xor(*call.arguments, call.arguments[0].type(True))
)
_define(
    operator.getitem,
    lambda values, lane: values.dtype if isinstance(values, _Lanes) else None,
    lambda call: call.builder.extract_element(*call.arguments),
    (_Lanes, types.Integer),
)
