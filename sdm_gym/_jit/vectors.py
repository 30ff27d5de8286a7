"""Short vectors for the code that sdm_gym._jit compiles, each operation one CPU instruction or two.

numba vectorises only long loops, and a look-up is made of short ones. Uncompiled, a vector is a
NumPy slice. Compiled, it has arithmetic, `abs`, `&` and the functions here, with the same results
to the bit.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

FLOATS, SINGLES, WORDS = 4, 16, 8  # the length of a vector of float64, float32 and uint64


def aligned(*shape: int) -> Any:
    """Zeros of float32, starting at a cache line."""
    raw = np.zeros(math.prod(shape) + SINGLES, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][: raw.size - SINGLES].reshape(shape)


def vector_at(array: Any, *index: Any) -> Any:
    """The vector that runs from `array[index]` along the last axis. No index may be negative."""
    length = {"d": FLOATS, "f": SINGLES}.get(array.dtype.char, WORDS)
    return array[index[:-1]][int(index[-1]) :][:length]


def put(vector: Any, array: Any, *index: Any) -> None:
    vector_at(array, *index)[:] = vector


def zeros() -> Any:
    return np.zeros(FLOATS)


def smaller(a: Any, b: Any) -> Any:
    """Element by element; `b` where either is NaN."""
    return np.where(a < b, a, b)


def larger(a: Any, b: Any) -> Any:
    """Likewise."""
    return np.where(a > b, a, b)


def filled(number: Any) -> Any:
    return np.full(SINGLES, number, np.float32)


def root(singles: Any) -> Any:
    return np.sqrt(singles)


def total(singles: Any) -> float:
    return float(_folded(singles))


def row_totals(array: Any, first: int) -> Any:
    """The `total` of each of a vector's worth of rows, each one vector long."""
    return _folded(array[first : first + SINGLES].T)


def _folded(terms: Any) -> Any:
    while len(terms) > 1:
        terms = terms[::2] + terms[1::2]
    return terms[0]


def largest(floats: Any) -> float:
    return float(floats.max())


def nonzero_mask(words: Any) -> np.uint64:
    """Bit i is set if word i is not 0."""
    return np.uint64(np.packbits(words != 0, bitorder="little")[0])


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, length: int) -> None:
        self.dtype, self.length = dtype, length
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.length))


_FLOATS, _SINGLES = _Vector(types.float64, FLOATS), _Vector(types.float32, SINGLES)
_WORDS = _Vector(types.uint64, WORDS)


@type_callable(vector_at)  # type: ignore[untyped-decorator]
def _type_vector_at(context: Any) -> Any:
    def result(array: Any, i: Any, j: Any = None, k: Any = None, m: Any = None) -> Any:
        return {types.float64: _FLOATS, types.float32: _SINGLES, types.uint64: _WORDS}[array.dtype]

    return result


@type_callable(put)  # type: ignore[untyped-decorator]
def _type_put(context: Any) -> Any:
    return lambda vector, array, i, j=None, k=None: types.none


def _pointer(context: Any, builder: Any, vector: Any, kinds: Any, values: Any) -> Any:
    (kind, *index_kinds), (array, *index) = kinds, values
    index = [context.cast(builder, *i, types.intp) for i in zip(index, index_kinds, strict=True)]
    array = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


@lower_builtin(vector_at, types.Array, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    source = _pointer(context, builder, signature.return_type, signature.args, values)
    return builder.load(source, align=4)


@lower_builtin(put, _Vector, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    target = _pointer(context, builder, signature.args[0], signature.args[1:], values[1:])
    builder.store(values[0], target, align=4)
    return context.get_dummy_value()


def _define(function: Any, result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Compile `function`, on arguments of these kinds, to `emit(builder, *arguments)`."""

    def typed(*given: Any) -> Any:
        return result if given == kinds else None

    typers = [lambda: typed(), lambda a: typed(a), lambda a, b: typed(a, b)]  # numba counts these
    type_callable(function)(lambda _: typers[len(kinds)])
    lower_builtin(function, *kinds)(lambda _, builder, __, values: emit(builder, *values))


def _shuffled(builder: Any, a: Any, order: Iterable[int], b: Any = None) -> Any:
    order = list(order)
    return builder.shuffle_vector(a, b or a, ir.VectorType(ir.IntType(32), len(order))(order))


def _filled(builder: Any, number: Any) -> Any:
    single = number if number.type == ir.FloatType() else builder.fptrunc(number, ir.FloatType())
    first = builder.insert_element(
        ir.VectorType(ir.FloatType(), 1)(None), single, ir.IntType(32)(0)
    )
    return _shuffled(builder, first, [0] * SINGLES)


def _pair_sums(builder: Any, a: Any, b: Any = None) -> Any:
    """Of neighbours in `a`, then in `b`."""
    count = a.type.count * (2 if b else 1)
    return builder.fadd(*(_shuffled(builder, a, range(odd, count, 2), b) for odd in (0, 1)))


def _total(builder: Any, a: Any) -> Any:
    while a.type.count > 1:
        a = _pair_sums(builder, a)
    return builder.fpext(builder.extract_element(a, ir.IntType(32)(0)), ir.DoubleType())


@type_callable(row_totals)  # type: ignore[untyped-decorator]
def _type_row_totals(context: Any) -> Any:
    return lambda array, first: _SINGLES


@lower_builtin(row_totals, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _row_totals(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kinds, zero = (*signature.args, types.intp), ir.IntType(64)(0)
    first = _pointer(context, builder, _SINGLES, kinds, (*values, zero))
    rows = [builder.load(builder.gep(first, [zero.type(i)]), align=4) for i in range(SINGLES)]
    while len(rows) > 1:
        rows = [_pair_sums(builder, *pair) for pair in zip(rows[::2], rows[1::2], strict=True)]
    return rows[0]


def _zeros(builder: Any) -> Any:
    return ir.VectorType(ir.DoubleType(), FLOATS)(None)


def _times(builder: Any, number: Any, a: Any) -> Any:
    first = builder.insert_element(a, number, ir.IntType(32)(0))
    return builder.fmul(_shuffled(builder, first, [0] * FLOATS), a)


def _intrinsic(name: str, builder: Any, a: Any) -> Any:
    kind, name = (
        ir.FunctionType(a.type, [a.type]),
        f"llvm.{name}.v{a.type.count}{a.type.element.intrinsic_name}",
    )
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a])


def _pick(comparison: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _largest(builder: Any, a: Any) -> Any:
    for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
        a = _pick(">", builder, a, _shuffled(builder, a, order))
    return builder.extract_element(a, ir.IntType(32)(0))


def _nonzero_mask(builder: Any, a: Any) -> Any:
    flags = builder.icmp_unsigned("!=", a, a.type(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(WORDS)), ir.IntType(64))


for _kind in (_FLOATS, _SINGLES):
    _define(operator.add, _kind, (_kind, _kind), ir.IRBuilder.fadd)
    _define(operator.sub, _kind, (_kind, _kind), ir.IRBuilder.fsub)
    _define(operator.truediv, _kind, (_kind, _kind), ir.IRBuilder.fdiv)
    _define(abs, _kind, (_kind,), partial(_intrinsic, "fabs"))
    _define(smaller, _kind, (_kind, _kind), partial(_pick, "<"))
_define(operator.mul, _SINGLES, (_SINGLES, _SINGLES), ir.IRBuilder.fmul)
_define(larger, _SINGLES, (_SINGLES, _SINGLES), partial(_pick, ">"))
_define(root, _SINGLES, (_SINGLES,), partial(_intrinsic, "sqrt"))
_define(total, types.float64, (_SINGLES,), _total)
_define(filled, _SINGLES, (types.float32,), _filled)
_define(filled, _SINGLES, (types.float64,), _filled)
_define(zeros, _FLOATS, (), _zeros)
_define(operator.mul, _FLOATS, (types.float64, _FLOATS), _times)
_define(largest, types.float64, (_FLOATS,), _largest)
_define(operator.and_, _WORDS, (_WORDS, _WORDS), ir.IRBuilder.and_)
_define(nonzero_mask, types.uint64, (_WORDS,), _nonzero_mask)
