"""Learning from steps that something else took, told to the learner as a world would tell them.

Each step is told once: to a review, a step that comes twice is proof of a predictable plant. A
short log gets more replays instead. A long one outgrows the buffer, so its pieces come in random
order, and its first rows count as much as its last.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sdm_gym.arrays import Flags, Floats, Ints, Records
from sdm_gym.learning import loop
from sdm_gym.learning.learner import Learner

_PIECE = 1024  # rows that stay in order: enough to time a slow plant
# A log gets the replays of a live run of this many steps. An actor's steps have six times as many.
_WORTH, _ACTOR_WORTH = 75_000, 20_000
_BOOSTS = 1 / 8, 12  # the least and the most, in multiples of `replay_ratio`
_REACH = 2.0  # times the log's own scatter, the furthest that critics can pull an actor from it
_LEAST_SCATTER = 0.01  # of half an actuator's range
_SAMPLES, _PROBES = 5_000, 200  # that measure the scatter


class Experience(NamedTuple):
    """A row holds a state, the action taken there, and what followed."""

    states: Floats
    actions: Floats
    rewards: Floats
    goes_on: Flags  # the next row holds the state that it led to
    terminal: Flags  # with neither flag, only the row's state counts
    forbidden: Flags  # [row, action]: no columns if the log has no masks

    def steps(self, first: int = 0, count: int | None = None) -> Ints:
        """The rows that hold a step, among `count` from the `first`."""
        rows = slice(first, count and first + count)
        return first + np.flatnonzero(self.goes_on[rows] | self.terminal[rows])


def learn_offline(learner: Learner, log: Experience) -> Generator[int]:
    """Yield each piece's count of steps. It takes one lane, and drops open episodes."""
    learner.resize(1, log.forbidden.shape[1] or learner.exchange.forbidden.shape[2])
    rule: Any = learner.rule
    clock, tally, n_steps = learner.clock[0], rule.tally[0], len(log.steps())
    learner.cursor["lane"], clock["total_steps"] = 0, clock["steps"] + n_steps
    draw, n_told, n_holds = np.random.default_rng(int(learner.rng[0])), 0, 0
    tether = _actor_tether(log, rule.actuators, draw) if learner.is_actor else 0.0
    if not learner.is_actor:
        tally["margin"] = learner.constants.margin * _reward_spread(log)
        # The margin moves values ahead of any reward, which must not pass for divergence.
        clock["largest_reward"] = max(clock["largest_reward"], tally["margin"])
    learner.replace(rule=rule.adjusted(_with_more_replays(learner, n_steps)))
    try:
        for first in draw.permutation(np.arange(0, len(log.states), _PIECE)):
            if len(rows := log.steps(first, _PIECE)):
                _prepare(learner, tally, tether)
                n_holds, n_told = n_holds + _tell(learner, log, rows), n_told + len(rows)
                yield len(rows)
    finally:
        if learner.is_actor:
            tally["informed"] = 1  # roaming would throw the plant about
        else:
            tally["logged"] = clock["decisions"]
        # The log says nothing of holding an action for longer than it did.
        tally["hold"] = np.clip(n_told // max(n_holds, 1), 1, tally["hold"])
        learner.adjust(learner.settings)


def _with_more_replays(learner: Learner, n_steps: int) -> Any:
    settings: Any = learner.settings
    boost = np.clip((_ACTOR_WORTH if learner.is_actor else _WORTH) / n_steps, *_BOOSTS)
    return replace(settings, replay_ratio=min(float(settings.replay_ratio * boost), 1000.0))


def _reward_spread(log: Experience) -> float:
    """An end counts as a reward of 0."""
    rewards = np.append(log.rewards[log.steps()], np.zeros(np.count_nonzero(log.terminal)))
    size = np.abs(rewards).max() or 1.0  # so that squares stay finite
    return float(size * (rewards / size).std())


def _actor_tether(log: Experience, actuators: Records, draw: np.random.Generator) -> float:
    """Critics know their slope along the action only as far as the logged actions scatter."""
    steps = log.steps()
    rows = draw.choice(steps, min(len(steps), _SAMPLES), replace=False)
    actions = log.actions[rows] * actuators["per_half"]
    return 1 / (_REACH * max(scatter(log.states[rows], actions), _LEAST_SCATTER))


def scatter(states: Floats, actions: Floats) -> float:
    """The standard deviation of the actions about a local linear law. Rows are in random order.

    It is taken from the median, which the corners of a law with no noise do not move.
    """
    states = states / np.abs(states).max(axis=0).clip(1e-300)
    states = (states - states.mean(axis=0)) / states.std(axis=0).clip(1e-12)
    n_neighbours, misses = 8 * (1 + states.shape[1]), []
    for state, action in zip(states[:_PROBES], actions, strict=False):
        near = np.argsort(np.square(states - state).sum(axis=1))[1 : 1 + n_neighbours]
        offsets = np.column_stack([np.ones(len(near)), states[near] - state])
        misses.append(np.linalg.lstsq(offsets, actions[near])[0][0] - action)
    return float(1.48 * np.median(np.abs(misses), axis=0).mean())


def _prepare(learner: Learner, tally: Any, tether: float) -> None:
    """Tie the rule to the next piece. A log is of one plant, so no check looks for a change."""
    assert learner.growth
    after = int(learner.clock[0]["decisions"]) + 2 * _PIECE
    if learner.is_actor:
        tally["tether"] = tether
    else:
        tally["logged"] = after
    learner.growth = replace(learner.growth, next_check=after + learner.constants.check_every)
    learner.tend()


def _tell(learner: Learner, log: Experience, rows: Ints) -> int:
    """Learn from the steps in these rows. Return how many runs of one action they hold."""
    exchange = learner.exchange
    actions, following = log.actions[rows], rows + log.goes_on[rows]
    positions = np.zeros_like(rows)
    if not learner.is_actor:
        grid = learner.vectors
        positions = (np.square(grid).sum(axis=1) - 2 * actions @ grid.T).argmin(axis=1)
        actions = grid[positions]
    ends = np.append(following[:-1] != rows[1:], True)
    switches = ends | np.append((actions[:-1] != actions[1:]).any(axis=1), True)
    endings = np.where(log.terminal[rows], loop.TERMINATED, ends * loop.TRUNCATED)
    endings |= switches * loop.CUT  # a hold ends where the logged action does
    has_masks = bool(log.forbidden.size)
    exchange.forbidden[:] = False

    def report(event: int) -> None:
        exchange.events[0] = event | loop.WAITING
        is_ready = learner.respond()
        learner.cursor[0]["episodes"] = 0  # their returns are not the agent's
        if not is_ready:
            learner.tend()

    columns = rows, following, positions, np.append(True, ends[:-1]), endings
    for row, after, position, starts, ending in np.column_stack(columns).tolist():
        if starts:
            exchange.starts[0] = log.states[row]
            if has_masks:
                exchange.forbidden[1, 0] = log.forbidden[row]
            report(loop.STARTED)
        exchange.actions[0], exchange.applied[0] = position, log.actions[row]
        exchange.rewards[0], exchange.observations[0] = log.rewards[row], log.states[after]
        if has_masks:
            exchange.forbidden[0, 0] = log.forbidden[after]
        report(loop.STEPPED | ending)
    return int(switches.sum())
