"""What a new process pays."""

import tempfile
import time
from functools import partial

from measure import CLOCK, Row, python, race

FIRST_LEARN = f"""
import time
started = time.{CLOCK}()
from sdm_gym import SDMSarsa
{{}}("MountainCarClassic-v0", seed=0).learn(2_000)
print(time.{CLOCK}() - started)
"""


def imports():
    commands = ("-c", "import gymnasium"), ("-c", "import sdm_gym"), ("-m", "sdm_gym", "--help")
    theirs, package, usage = race(*((partial(python, *words), 1) for words in commands))
    yield Row("`import sdm_gym`", package, "`import gymnasium`", theirs, at_most=1.5)
    yield Row("`sdm-gym --help`", usage, "`import gymnasium`", theirs, at_most=3)


def first_learn():
    for name, maker in {"paper's": "SDMSarsa.paper", "default": "SDMSarsa"}.items():
        with tempfile.TemporaryDirectory() as cache:
            run = partial(python, "-c", FIRST_LEARN.format(maker), NUMBA_CACHE_DIR=cache)
            cold, *warm = (float(run()) for _ in range(4))
        what = f"imports and a first `learn`, {name} agent"
        yield Row(f"{what}, cold cache", cold, at_most=15)
        yield Row(f"{what}, warm cache", sorted(warm)[1], at_most=1.5)


def compare():
    def wall_seconds(workers, seeds, steps):
        words = f"compare MountainCarClassic-v0 --agents paper --seeds {seeds} --steps {steps}"
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            python("-m", "sdm_gym", *words.split(), "--workers", workers, "--out", folder)
            return time.perf_counter() - started

    wall_seconds(1, 1, 100)  # fills the cache
    two, one = (wall_seconds(workers, 8, "5M") for workers in (2, 1))
    yield Row("`sdm-gym compare`, 8 seeds, two cores", two, "one core", one, faster=1.8)
