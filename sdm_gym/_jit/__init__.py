"""The one place that sets up numba.

State lives in NamedTuples of arrays, whose methods implement Protocols, so that one source serves
every task, approximator and learning rule.
"""

import gc
import hashlib
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.experimental import structref
from numba.extending import overload, overload_method, register_jitable

from sdm_gym._jit import hooks
from sdm_gym._jit.refs import Ref, type_of, words_of

type _Function = Callable[..., Any]


_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True} | hooks.NO_RUNTIME
_COMPACT = _OPTIONS | {"pipeline_class": hooks.CompactCompiler}
_INNER = _OPTIONS | {"forceinline": True, "pipeline_class": hooks.LinkOnlyCompiler}
_PACKAGE, _NEVER_COMPILED = (
    Path(__file__).parents[1],
    ("cli", "experiments", "export", "logs", "plots"),
)
_DIGEST = hashlib.sha256(
    b"".join(
        path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*.py"))
        if path.relative_to(_PACKAGE).parts[0] not in _NEVER_COMPILED
    )
).hexdigest()[:12]


def helper[F: _Function](fn: F) -> F:
    """Let compiled code call a plain function, which must not create or return arrays."""
    return cast(F, register_jitable(**_INNER)(fn))


def subroutine[F: _Function](fn: F) -> F:
    """A `helper` that is not inlined: for a large body with several callers, or a rare case."""
    return cast(F, register_jitable(**_INNER | {"forceinline": False})(fn))


def method[F: _Function](fn: F) -> F:
    """Mark a method of a Protocol, so that compiled code can call it on our NamedTuples."""
    overload_method(Ref, fn.__name__, jit_options=_INNER, strict=False)(_chooser(fn, ours=True))
    return fn


def open_method[F: _Function](fn: F) -> F:
    """Compile `fn(obj, ...)` as the method of that name. A user's own may create arrays."""
    overload(fn, jit_options=_INNER, strict=False)(_chooser(fn, ours=True))
    overload(fn, jit_options=_INNER | hooks.RUNTIME, strict=False)(_chooser(fn, ours=False))
    return fn


def _chooser(fn: Any, ours: bool) -> Callable[..., Any]:
    @wraps(fn)  # numba reads the signature
    def choose(obj: Any, *args: Any) -> Any:
        return getattr(obj.instance_class, fn.__name__) if isinstance(obj, Ref) == ours else None

    return choose


def kernel[F: _Function](fn: F) -> F:
    """Compile a function that Python calls, and cache it until any compiled source changes.

    Kernels hold the GIL, which is what lets threads share an agent's scratch arrays.
    """
    return _cached(fn, _COMPACT)


def long_loop_kernel[F: _Function](fn: F) -> F:
    """A `kernel` that measures faster with its loops unrolled and vectorised."""
    return _cached(fn, _OPTIONS)


def _cached[F: _Function](fn: F, options: dict[str, Any]) -> F:
    fn.__qualname__ += f"_{_DIGEST}"  # numba's own check misses edits to callees in other files
    if numba.config.DISABLE_JIT:
        return fn
    compiled = numba.njit(**options)(fn)
    with suppress(RuntimeError):  # no folder is writable
        hooks.enable_caching(compiled)
    return cast(F, compiled)


def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit of a non-zero word."""
    return (int(word) & -int(word)).bit_length() - 1


overload(lowest_bit, jit_options=_INNER, strict=False)(
    lambda word: lambda word: numba.int64(hooks.trailing_zeros(word))
)


@structref.register
class _BoxType(numba.types.StructRef):  # type: ignore[misc]
    pass


class _NativeBox(structref.StructRefProxy):  # type: ignore[misc]
    pass


structref.define_proxy(_NativeBox, _BoxType, ["content"])


@kernel
def _box(content: Any) -> Any:
    return _NativeBox(content)


def bind(entry: Callable[..., Any], state: Any, *examples: Any) -> Callable[..., Any]:
    """Return `entry(state, *args)` as a function of `args`, for one of our NamedTuples.

    numba spends 0.2 us on each array of each call; `state` is converted once. Nothing checks the
    arguments of later calls: arrays must have the dtype, rank and C order of the `examples`.
    The result cannot be pickled.
    """
    if numba.config.DISABLE_JIT:
        return partial(entry, state)
    boxes: list[Any] = []

    def address_of(value: Any) -> int:
        make_box = _code(_uncached(_box), value)
        boxes.append(_keeping_ctrl_c(make_box, value, at_once=False))
        return hooks.address_of(boxes[-1])

    words = words_of(state, address_of)
    bound = partial(_code(_uncached(entry) if boxes else entry, state, *examples), words)
    vars(bound)["keeps_alive"] = state, boxes
    return bound


_CODE: dict[Any, Callable[..., Any]] = {}


def _code(entry: Any, *examples: Any) -> Callable[..., Any]:
    """Remembered here, since numba takes milliseconds to look up nested tuples."""
    kinds = _kind(examples)
    if (entry, kinds) not in _CODE:
        _CODE[entry, kinds] = _keeping_ctrl_c(_compile_for, entry, *examples)
    return _CODE[entry, kinds]


def _kind(value: Any) -> Any:
    """Values of one kind have one numba type."""
    if type(value) in (int, float, bool):
        return type(value)
    if type(value) is np.ndarray:
        layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
        return value.dtype, value.ndim, layout, value.flags.writeable, value.flags.aligned
    return (type(value), *map(_kind, value)) if isinstance(value, tuple) else numba.typeof(value)


def _compile_for(entry: Any, *examples: Any) -> Any:
    collecting = gc.isenabled()
    gc.disable()  # sweeping the compiler's many live objects would take a second
    try:
        return entry.compile(tuple(map(type_of, examples)))
    finally:
        if collecting:
            gc.enable()


def _keeping_ctrl_c(call: Callable[..., Any], *args: Any, at_once: bool = True) -> Any:
    """Make a call that ends in KeyboardInterrupt if Ctrl-C is pressed.

    numba calls Python from C and from finalisers, which swallow it or turn it into SystemError.
    """
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_usual or threading.current_thread() is not threading.main_thread():
        return call(*args)
    pressed = False

    def note(*_: Any) -> None:
        nonlocal pressed
        pressed = True
        if at_once:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # `finally` may be cut short
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note)
    try:
        return call(*args)
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt from None


@cache
def _uncached(entry: Any) -> Any:
    # A user's class in the disk cache would break it for processes that cannot import the class.
    return numba.njit(**_COMPACT | hooks.RUNTIME)(entry.py_func)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explain the pause, once per process. numba sends this event only on a cache miss."""

    shown = False

    def on_start(self, started: Any) -> None:
        if not self.shown and started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            self.shown = True
            print("sdm-gym: compiling; later runs reuse the result.", file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
