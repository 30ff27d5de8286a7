"""Which banks the default agents have."""

import numpy as np

from sdm_gym.agents.replay import Replay
from sdm_gym.agents.spaces import Observations
from sdm_gym.approximators.geometry import CATEGORY_RADIUS
from sdm_gym.approximators.table import Table
from sdm_gym.arrays import Floats, Records, Words

FIRST_REVIEW = 500


def next_review(decisions: int) -> int:
    return 2**62


def most_banks(n_coordinates: int) -> int:
    return n_coordinates + 64


def table_bank(observations: Observations) -> Floats:
    return np.full((int(observations.categorical.all()), observations.size), CATEGORY_RADIUS)


def compile_kernels(table: Table, rule: Replay, clock: Records, rng: Words) -> None:
    pass


def review(
    table: Table, spreads: Floats, rule: Replay, clock: Records, rng: Words
) -> tuple[Table, Floats]:
    """Add a bank for each pair of neighbouring coordinates, at two resolutions."""
    spread = rule.stored_states().std(axis=0)
    radii = np.where(table.geometry.categorical, CATEGORY_RADIUS, spread)
    radii[spread == 0] = np.inf
    eye = np.eye(len(spread), dtype=bool)
    pairs = np.where(eye | np.roll(eye, 1, axis=1), radii, np.inf)[:32]
    new = np.concatenate([pairs, np.where(table.geometry.categorical, pairs, pairs / 2)])
    table = table.with_banks(np.ones(len(spreads), bool), new)
    return table, np.concatenate([spreads, np.tile(spread, (len(new), 1))])
