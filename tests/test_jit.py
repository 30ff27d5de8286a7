"""numba's traps, on a tiny kernel in a copy of the package, so that each compile is short."""

import errno
import operator
import shutil
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import caching, codegen

import sdm_gym
from sdm_gym._jit import hooks, vectors

TESTS = Path(__file__).parent
CALLEE = """
from typing import NamedTuple
from sdm_gym._jit import helper

class Pair(NamedTuple):
    first: float

@helper
def factor():
    return 2
"""
CALLER = """
from sdm_gym.callee import factor
from sdm_gym._jit import kernel

@kernel
def scaled(pair):
    return factor() * pair.first
"""
FIELDS = """
from collections import namedtuple
from sdm_gym._jit import kernel

All = namedtuple("All", "whole real flag short text pair nothing turned strided records inner")

@kernel
def read(x):
    plain = x.whole, x.real, x.flag, x.short, len(x.text), x.pair, x.nothing is None
    last = x.inner.first[-1], len(x.inner.first)
    return (*plain, x.turned[2, 1], x.strided[1, 1], x.records[1]["b"], *last)
"""
START = "from sdm_gym import _jit as jit, callee, caller; "
OURS = START + "print(jit.bind(caller.scaled, callee.Pair(1.5))())"
NOTICE = "sdm-gym: compiling"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Python finds this copy first, since it starts in the same folder."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    folder = tmp_path / "sdm_gym"
    folder.mkdir()
    source = Path(sdm_gym.__file__).with_name("_jit")
    shutil.copytree(source, folder / "_jit", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in {"__init__": "", "callee": CALLEE, "caller": CALLER}.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def test_the_cache_serves_a_second_process_until_a_callee_is_edited(package, python):
    output, errors = python(OURS)
    assert (output, errors.count(NOTICE)) == ("3.0\n", 1)
    assert python(OURS) == ("3.0\n", "")
    (package / "callee.py").write_text(CALLEE.replace("2", "10").replace("Pair", "Renamed"))
    assert python(OURS.replace("Pair", "Renamed"))[0] == "15.0\n"


def test_the_cache_follows_every_module_but_those_that_are_never_compiled(package, python):
    python(OURS)
    (package / "plots").mkdir()
    (package / "plots" / "style.py").write_text("from typing import NamedTuple")
    assert python(OURS) == ("3.0\n", "")
    (package / "arrays.py").write_text("signed = int")
    assert NOTICE in python(OURS)[1]


def _next(x):
    return x + 1


def test_numba_still_has_each_private_hook_that_we_use():
    compiled = numba.njit(**hooks.NO_RUNTIME)(_next)
    compiled.enable_caching()
    for owner, names in [
        (codegen.JITCodeLibrary, ["_optimize_final_module", "_get_module_for_linking"]),
        (codegen.JITCodeLibrary(compiled.targetctx.codegen(), ""), ["_final_module", "_finalized"]),
        (compiled._cache, ["load_overload", "_load_overload", "_guard_against_spurious_io_errors"]),
        (compiled._cache._cache_file, ["_data_name"]),
        (compiled.targetdescr.options, ["_nrt", "no_cfunc_wrapper", "forceinline"]),
    ]:
        assert [name for name in names if not hasattr(owner, name)] == []


def test_a_cache_file_that_windows_has_locked_counts_as_missing(monkeypatch):
    def locked(*_):
        raise OSError(errno.EACCES, "in use")

    hooks.enable_caching(compiled := numba.njit(_next))
    monkeypatch.setattr(compiled._cache, "_load_overload", locked)
    monkeypatch.setattr(caching, "os", type("Windows", (), {"name": "nt"}))
    assert compiled._cache.load_overload(None, None) is None


def _all_vector_operations(floats, words, out):
    a, b = vectors.vector_at(floats, 0, 1), vectors.vector_at(floats, 1, 0)
    vectors.put(abs(a - b) / b + 0.3 * a + vectors.zeros(), out, 0, 0)
    vectors.put(vectors.smaller(a, b), out, 1, 0)
    both = operator.and_(vectors.vector_at(words, 0, 0), vectors.vector_at(words, 1, 0))
    return vectors.largest(b), vectors.nonzero_mask(both)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_compiled_vectors_give_numpys_bits():
    draw, compiled = np.random.default_rng(0), numba.njit(_all_vector_operations)
    for case in range(50):
        floats, words = draw.normal(size=(2, 5)), draw.integers(4, size=(2, 8), dtype=np.uint64)
        floats[0, 2] = [np.nan, np.inf, 0.0, 1.0][case % 4]
        a, b, out = floats[0, 1:], floats[1, :4], np.zeros((2, 4))
        mask = sum(2**i for i in range(8) if words[0, i] & words[1, i])
        assert compiled(floats, words, out) == (b.max(), mask)
        np.testing.assert_array_equal(out, [abs(a - b) / b + 0.3 * a, np.fmin(a, b)])


def _all_operations_on_singles(rows, out):
    a, b = vectors.vector_at(rows, 0, 0), vectors.vector_at(rows, 1, 0)
    vectors.put(
        vectors.root(abs(a - b)) / b + vectors.filled(0.3) * vectors.larger(a, b), out, 0, 0
    )
    vectors.put(vectors.row_totals(rows, 2), out, 1, 0)
    return vectors.total(a)


def test_compiled_vectors_of_singles_give_numpys_bits():
    rows = np.random.default_rng(0).normal(size=(18, 16)).astype(np.float32)
    ours, plain = np.zeros((2, 2, 16), np.float32)
    total = numba.njit(_all_operations_on_singles)(rows, ours)
    assert total == _all_operations_on_singles(rows, plain) == pytest.approx(rows[0].sum(), 1e-5)
    assert np.array_equal(ours, plain)
    assert ours[1] == pytest.approx(rows[2:].sum(axis=1), abs=1e-5)


def test_compile_leaves_nothing_for_learning_to_compile(python):
    python("""
        import gymnasium as gym
        from sdm_gym import SDMSarsa, _jit
        from sdm_gym.learning.growth import scoring

        def signatures():
            kernels = [*(entry for entry, _ in _jit._CODE), scoring._agreement, scoring._hash_cells]
            return {kernel.__name__: len(kernel.signatures) for kernel in kernels}

        task = lambda: gym.make("HunterPrey-v0")
        for env in (task(), gym.Wrapper(task()), gym.make_vec("HunterPrey-v0", 2)):
            agent = SDMSarsa(env)
            agent.compile()
            before = repr(signatures())
            agent.learn(6000).predict(agent.typical_observation)
            assert repr(signatures()) == before, (env, before, signatures())
    """)


def test_a_users_class_stays_out_of_the_cache(package, python):
    (package.parent / "mine.py").write_text(CALLEE)
    (package / "caller.py").write_text(CALLER.replace("pair.first", "pair.first.first"))
    assert python(f"import mine; {OURS.replace('1.5', 'mine.Pair(1.5)')}")[0] == "3.0\n"
    assert not list(package.rglob("*.nb?"))


def test_fields_of_any_kind_reach_a_kernel_as_numba_would_pass_them(package, python):
    (package / "fields.py").write_text(FIELDS)
    code = """
        import gc, numba, numpy as np
        from sdm_gym import _jit as jit, callee, fields

        def state():
            grid = np.arange(24.0).reshape(4, 6)
            records = np.array([(1, 2.5), (3, 4.5)], [("a", "u4"), ("b", "f8")])
            arrays = grid.T, grid[::-2, 1::3], records, callee.Pair(np.arange(5, dtype="u1"))
            return fields.All(-3, 0.25, True, np.float32(1.5), "four", (False, 7.0), None, *arrays)

        bound = jit.bind(fields.read, state())
        gc.collect()
        litter = [np.full(size, -1.0) for size in (1, 3, 24) * 20]  # would take freed memory
        print(bound(), numba.njit(fields.read.py_func)(state()), sep="\\n")
    """
    by_reference, by_value = python(code)[0].splitlines()
    assert (
        by_reference
        == by_value
        == "(-3, 0.25, True, 1.5, 4, (False, 7.0), True, 8.0, 10.0, 4.5, 4, 5)"
    )


def test_cached_kernels_load_without_the_compiler(python):
    code = """
        import sys
        from sdm_gym import SDMSarsa

        SDMSarsa("MountainCarClassic-v0").learn(500).predict([0, 0])
        print("numba.np.arraymath" in sys.modules, "scipy.linalg" in sys.modules)
    """
    python(code)
    assert python(code) == ("False False\n", "")


def test_it_runs_where_no_folder_is_writable(package, python):
    blocked = package / "__pycache__"
    blocked.touch()  # a file in the way stops even a user who may write anywhere
    assert python(OURS, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))[0] == "3.0\n"
    assert not list(package.parent.rglob("*.nb?"))


def test_processes_that_fill_a_cold_cache_together_never_swap_their_code(package, python):
    """Forces the worst order: both read an empty index, then one's index meets the other's code."""
    code = """
        import multiprocessing
        from numba.core.caching import IndexDataCacheFile as Files
        from sdm_gym import _jit as jit, callee, caller

        fork = multiprocessing.get_context("fork")
        barrier = fork.Barrier(2, timeout=100)
        save_index, save_data = Files._save_index, Files._save_data

        def in_turn(save, mine):
            def wait_and_save(*args):
                for turn in (0, 1):
                    barrier.wait()
                    if turn == mine:
                        save(*args)
            return wait_and_save

        def scaled(value):
            return jit.bind(caller.scaled, callee.Pair(value))()

        def fill(turn, value):
            Files._save_index = in_turn(save_index, turn)
            Files._save_data = in_turn(save_data, 1 - turn)
            assert scaled(value) == 2 * value

        both = [fork.Process(target=fill, args=each) for each in enumerate([3, 1.5])]
        [each.start() for each in both]
        [each.join() for each in both]
        print([each.exitcode for each in both], [scaled(1.5), scaled(3)])
    """
    assert python(code)[0] == "[0, 0] [3.0, 6]\n"


def test_the_cases_worked_by_hand_hold_with_the_compiler_off(python):
    files = [str(each) for each in TESTS.rglob("test_*_by_hand.py")]
    command = [
        "-m",
        "pytest",
        "-n0",
        "-p",
        "no:cacheprovider",
        "-W",
        "error::RuntimeWarning",
        *files,
    ]
    assert len(files) == 3
    assert " passed" in python(command, NUMBA_DISABLE_JIT="1")[0]
