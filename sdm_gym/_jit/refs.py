"""Our NamedTuples of state, passed by reference in the code that sdm_gym._jit compiles.

numba would pass every field of every array in them, some 400 words, to each function. Here the
fields are written out once, and compiled code reads one where it needs it. So a reference has
attributes, but cannot be indexed or unpacked.
"""

import struct
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox

_WORD = ir.IntType(64)


class Ref(types.Type):  # type: ignore[misc]
    def __init__(self, instance_class: Any, kinds: tuple[Any, ...]) -> None:
        self.instance_class, self.kinds = instance_class, kinds
        super().__init__(f"{instance_class.__name__}({', '.join(map(str, kinds))})")

    @property
    def key(self) -> Any:
        return self.instance_class, self.kinds


def _is_ours(value: Any) -> bool:
    return isinstance(value, tuple) and type(value).__module__.partition(".")[0] == "sdm_gym"


def type_of(value: Any) -> Any:
    return Ref(type(value), tuple(map(type_of, value))) if _is_ours(value) else numba.typeof(value)


def words_of(value: Any, address_of: Callable[[Any], int]) -> bytes:
    """What a reference points to. A value of any other kind stands as its `address_of`."""
    if type(value) in (int, bool):
        return struct.pack("q", value)
    if isinstance(value, float):
        return struct.pack("d", value)
    if isinstance(value, np.ndarray):
        return struct.pack(
            f"{1 + 2 * value.ndim}q", value.ctypes.data, *value.shape, *value.strides
        )
    if _is_ours(value):
        return b"".join([words_of(field, address_of) for field in value])
    is_whole = numba.typeof(value) in (types.int64, types.boolean)
    return struct.pack("q", int(value) if is_whole else address_of(value))


def _n_words(kind: Any) -> int:
    if isinstance(kind, Ref):
        return sum(map(_n_words, kind.kinds))
    return 1 + 2 * kind.ndim if isinstance(kind, types.Array) else 1


@register_model(Ref)
class _RefModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Ref) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(Ref)  # type: ignore[untyped-decorator]
def _unbox(kind: Ref, words: Any, call: Any) -> Any:
    return NativeValue(call.builder.bitcast(call.pyapi.bytes_as_string(words), _WORD.as_pointer()))


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Ref

    def generic_resolve(self, ref: Ref, name: str) -> Any:
        return dict(zip(ref.instance_class._fields, ref.kinds, strict=True)).get(name)


@lower_getattr_generic(Ref)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, ref: Ref, words: Any, name: str) -> Any:
    position = ref.instance_class._fields.index(name)
    kind = ref.kinds[position]
    words = builder.gep(words, [_WORD(sum(map(_n_words, ref.kinds[:position])))], inbounds=True)

    def load(i: int, as_type: Any = _WORD) -> Any:
        word = builder.gep(words, [_WORD(i)], inbounds=True)
        value = builder.load(builder.bitcast(word, as_type.as_pointer()))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # may leave loops
        return value

    if isinstance(kind, Ref):
        return words
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder)
        context.populate_array(
            array,
            data=load(0, array.data.type),
            shape=[load(1 + axis) for axis in range(kind.ndim)],
            strides=[load(1 + kind.ndim + axis) for axis in range(kind.ndim)],
            itemsize=context.get_abi_sizeof(context.get_data_type(kind.dtype)),
            meminfo=None,
        )
        return array._getvalue()
    if kind == types.float64:
        return load(0, ir.DoubleType())
    if kind in (types.int64, types.boolean):
        return context.cast(builder, load(0), types.int64, kind)
    address = load(0, context.get_data_type(kind).as_pointer())
    return impl_ret_borrowed(context, builder, kind, context.unpack_value(builder, kind, address))
