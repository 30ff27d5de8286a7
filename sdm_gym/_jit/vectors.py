"""Short vectors for the code that sdm_gym._jit compiles, each operation one CPU instruction or two.

numba vectorises only long loops, and a look-up is made of short ones. Uncompiled, a vector is a
NumPy slice. Compiled, it has `+`, `-`, `/`, a number times it, `abs`, `&` and the functions
 here, with the same results to the bit.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

FLOATS, WORDS = 4, 8  # the length of a vector of float64, and of uint64


def vector_at(array: Any, *index: Any) -> Any:
    """The vector that runs from `array[index]` along the last axis. No index may be negative."""
    length = FLOATS if array.dtype == np.float64 else WORDS
    return array[index[:-1]][int(index[-1]) :][:length]


def put(vector: Any, array: Any, *index: Any) -> None:
    vector_at(array, *index)[:] = vector


def zeros() -> Any:
    return np.zeros(FLOATS)


def smaller(a: Any, b: Any) -> Any:
    """Element by element; `b` where either is NaN."""
    return np.where(a < b, a, b)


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


_FLOATS, _WORDS = _Vector(types.float64, FLOATS), _Vector(types.uint64, WORDS)


@type_callable(vector_at)  # type: ignore[untyped-decorator]
def _type_vector_at(context: Any) -> Any:
    def result(array: Any, i: Any, j: Any = None, k: Any = None, m: Any = None) -> Any:
        return {types.float64: _FLOATS, types.uint64: _WORDS}[array.dtype]

    return result


@type_callable(put)  # type: ignore[untyped-decorator]
def _type_put(context: Any) -> Any:
    return lambda vector, array, i, j=None: types.none


def _pointer(context: Any, builder: Any, vector: Any, kinds: Any, values: Any) -> Any:
    (kind, *index_kinds), (array, *index) = kinds, values
    index = [context.cast(builder, *i, types.intp) for i in zip(index, index_kinds, strict=True)]
    array = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


@lower_builtin(vector_at, types.Array, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    source = _pointer(context, builder, signature.return_type, signature.args, values)
    return builder.load(source, align=8)


@lower_builtin(put, _Vector, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    target = _pointer(context, builder, signature.args[0], signature.args[1:], values[1:])
    builder.store(values[0], target, align=8)
    return context.get_dummy_value()


def _define(function: Any, result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Compile `function`, on arguments of these kinds, to `emit(builder, *arguments)`."""

    def typed(*given: Any) -> Any:
        return result if given == kinds else None

    typers = [lambda: typed(), lambda a: typed(a), lambda a, b: typed(a, b)]  # numba counts these
    type_callable(function)(lambda _: typers[len(kinds)])
    lower_builtin(function, *kinds)(lambda _, builder, __, values: emit(builder, *values))


def _shuffled(builder: Any, a: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, a, ir.VectorType(ir.IntType(32), FLOATS)(order))


def _zeros(builder: Any) -> Any:
    return ir.VectorType(ir.DoubleType(), FLOATS)(None)


def _times(builder: Any, number: Any, a: Any) -> Any:
    first = builder.insert_element(a, number, ir.IntType(32)(0))
    return builder.fmul(_shuffled(builder, first, [0] * FLOATS), a)


def _abs(builder: Any, a: Any) -> Any:
    kind = ir.FunctionType(a.type, [a.type])
    fabs = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{FLOATS}f64")
    return builder.call(fabs, [a])


def _pick(comparison: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _largest(builder: Any, a: Any) -> Any:
    for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
        a = _pick(">", builder, a, _shuffled(builder, a, order))
    return builder.extract_element(a, ir.IntType(32)(0))


def _nonzero_mask(builder: Any, a: Any) -> Any:
    flags = builder.icmp_unsigned("!=", a, a.type(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(WORDS)), ir.IntType(64))


_define(zeros, _FLOATS, (), _zeros)
_define(operator.add, _FLOATS, (_FLOATS, _FLOATS), ir.IRBuilder.fadd)
_define(operator.sub, _FLOATS, (_FLOATS, _FLOATS), ir.IRBuilder.fsub)
_define(operator.mul, _FLOATS, (types.float64, _FLOATS), _times)
_define(operator.truediv, _FLOATS, (_FLOATS, _FLOATS), ir.IRBuilder.fdiv)
_define(abs, _FLOATS, (_FLOATS,), _abs)
_define(smaller, _FLOATS, (_FLOATS, _FLOATS), partial(_pick, "<"))
_define(largest, types.float64, (_FLOATS,), _largest)
_define(operator.and_, _WORDS, (_WORDS, _WORDS), ir.IRBuilder.and_)
_define(nonzero_mask, types.uint64, (_WORDS,), _nonzero_mask)
