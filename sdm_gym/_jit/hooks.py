"""Every private hook of numba that we lean on. tests/test_jit.py names them."""

import secrets
from typing import Any

from numba.core import codegen, compiler
from numba.cpython.unsafe.numbers import trailing_zeros as trailing_zeros

# Without numba's runtime a function cannot allocate, and pays nothing for reference counts.
NO_RUNTIME, RUNTIME = {"_nrt": False}, {"_nrt": True}


class _LinkOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that only ever runs linked into a kernel, where it is optimised.

    numba would optimise and assemble it again at every level of a call chain, which triples the
    time of a cold start. Should numba rename this hook, that time is all that is lost.
    """

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy for callers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class LinkOnlyCompiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *args: Any) -> None:
        super().__init__(typing, target, _LinkOnlyLibrary(target.codegen(), "inner"), *args)


class _CompactLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Most of our loops run a few times, so unrolling them only adds branches to mispredict."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.add_function_attribute("optsize")
        super()._optimize_final_module()


class CompactCompiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *args: Any) -> None:
        library = _CompactLibrary(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *args)


def enable_caching(compiled: Any) -> None:
    compiled.enable_caching()
    cache = compiled._cache
    # numba numbers its files. Two processes that save at once would take the same number,
    # and later runs would load one signature's code for the other's arguments.
    numbered = cache._cache_file._data_name
    cache._cache_file._data_name = lambda _: numbered(secrets.randbits(48))

    def load(*args: Any) -> Any:
        """numba's own first sets up the whole compiler, and SciPy: 0.3 s and 50 MB."""
        with cache._guard_against_spurious_io_errors():
            return cache._load_overload(*args)

    cache.load_overload = load


def address_of(box: Any) -> int:
    return int(box._meminfo.data)
