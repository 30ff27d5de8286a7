"""The plant's own units: how long its coordinates take to move, and what a good reward is."""

import numpy as np

from sdm_gym.approximators.geometry import Geometry
from sdm_gym.arrays import Floats, Records
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.growth.samples import moves_between, transitions_of
from sdm_gym.learning.replay.buffer import Buffer
from sdm_gym.slices import SLICE, Job, by_rows, sliced


@sliced
def hold_and_horizon(
    buffer: Buffer, spread: Floats, geometry: Geometry, c: Constants
) -> Job[tuple[float, float] | None]:
    """A hold in which no coordinate moves far, and for how long the slowest goes on moving."""
    lags: list[float] = []
    reaches, unit = [], np.where(spread > 0, spread, np.inf)
    for moves, lag in (yield from _moves(buffer, geometry, c)):
        if lags and lag < 1.5 * lags[-1]:
            continue  # so many decisions fit in an episode only while the holds were shorter
        moves = np.where(geometry.categorical, moves != 0, moves / unit)
        brisk = np.sort(np.abs(moves), axis=0)[int(c.brisk * (len(moves) - 1))]
        if not lags:  # what jumps at every step cannot be timed, and may call for another action
            jumps = (moves.std(axis=0) >= c.memoryless) | (geometry.categorical & (brisk > 0))
        lags.append(lag)
        reaches.append(brisk[~jumps])
        yield SLICE // 8 + moves.size
    if len(lags) < 2 or not (reach := np.array(reaches)).any():
        return None
    # A sensor's noise adds as much to a short move as to a long one, and drops out.
    speeds = (np.diff(reach, axis=0) / np.diff(lags)[:, None]).max(axis=0)
    times = 1 / speeds[speeds * 2 * lags[-1] > c.least_move]
    if not len(times):
        return None
    hold = min(times.min() / c.holds_per_fastest, times.max() / c.holds_per_slowest)
    settled = (reach >= c.settled * reach.max(axis=0)).argmax(axis=0).max()
    return 1 if jumps.any() or hold < c.least_hold else hold, lags[settled]


def _moves(buffer: Buffer, geometry: Geometry, c: Constants) -> Job[list[tuple[Floats, float]]]:
    """The state's changes over 1, 2, 4... decisions of an episode, and the time that they took."""
    transitions = yield from transitions_of(buffer)
    steps = yield from by_rows(buffer.steps_at, transitions)
    found, elapsed = [], steps["duration"]
    earlier = np.searchsorted(transitions, steps["before"])
    first = np.arange(len(steps))  # of each span's steps
    linked, whole = transitions[earlier] == steps["before"], np.ones(len(steps), np.bool_)
    while len(spans := np.flatnonzero(whole)) >= c.stretch:
        spans = spans[:: 1 + len(spans) // c.spans]
        starts = buffer.origins(transitions[first[spans]])
        moves = moves_between(starts, buffer.states_at(transitions[spans]), geometry)
        found.append((moves, elapsed[spans].mean()))
        yield SLICE // 4 + 2 * len(steps)
        whole &= linked & whole[earlier]  # each span joins the one before it
        first, elapsed = first[earlier], elapsed + elapsed[earlier]
        linked, earlier = linked & linked[earlier], earlier[earlier]
    return found


def hoped_rate(steps: Records, c: Constants) -> float:
    """The reward that a state is taken to earn, step after step, until the agent knows better.

    It follows the rewards, whatever their offset and scale.
    """
    poor, good = np.quantile(steps["reward"] / steps["duration"], [1 - c.hope, c.hope]).tolist()
    # Even a constant reward leaves a hope to lose, which drives the agent on to new states.
    return float(good + (c.optimism * (good - poor) or 1e-6 * (abs(good) or 1e-6)))
