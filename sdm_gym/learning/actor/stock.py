"""Taking stock of the stored rewards: the critics' units, their horizon and their ceiling."""

import math
from typing import Any

import numpy as np

from sdm_gym._jit import bind, kernel
from sdm_gym.approximators.lattice import GRADIENT, POWER
from sdm_gym.arrays import Floats, Ints
from sdm_gym.learning.actor.memories import Memories
from sdm_gym.learning.actor.rule import ActorCritic
from sdm_gym.learning.discount import backed_up, level
from sdm_gym.learning.replay.buffer import age, oldest
from sdm_gym.learning.rule import NO_ACTION
from sdm_gym.slices import SLICE, Job, in_parts


def renew_values(rule: ActorCritic, memories: Memories, latest: Ints) -> Job[int]:
    """`latest` is a sample of recent transitions. Return how many stored episodes terminated."""
    tally, c = rule.tally[0], rule.constants.actor
    recent = rule.buffer.steps_at(latest)
    going = recent if recent["terminal"].all() else recent[recent["terminal"] == 0]
    rate = float(going["reward"].sum() / going["duration"].sum())
    spread, n_ends = yield from _spread_and_ends(rule, rate)
    # An end is worth 0, so the unknown is taken to be no worse, or the agent would seek one.
    before, tally["rate"] = level(rule), max(rate, 0) if n_ends else rate
    unit = (max(spread, 1e-6 * abs(rate)) or 1.0) * tally["hold"]
    shift, ratio = (level(rule) - before) / unit, np.clip(tally["unit"] / unit, 1e-9, 1e9)
    for critic in (memories.first, memories.second) if memories.size else ():
        critic.contents[:POWER] *= np.float32(ratio)
        critic.contents[POWER] *= np.float32(ratio**2)
        critic.laws()[:GRADIENT, :, 0, 0] -= shift / len(critic.rows)
    tally["unit"] = unit
    for name in ("mean_error", "steepness", "premium"):
        tally[name] *= ratio
    rule.accidents["covariance"] *= ratio

    time, n_terminal = recent["duration"].sum(), recent["terminal"].sum()
    n_cut = (rule.buffer.steps_at(recent["before"])["action"] == NO_ACTION).sum() - n_terminal
    life = time / (n_terminal / c.lives + max(n_cut, 0) / c.limits + 1e-9)
    grown = tally["hold"] * (c.first_horizon + c.horizon_growth * age(rule.buffer))
    tally["horizon"] = min(tally["longest"], grown, 2 * tally["hold"] + life)
    yield SLICE
    tally["ceiling"] = yield from _ceiling(rule)
    return n_ends


def _spread_and_ends(rule: ActorCritic, rate: float) -> Job[tuple[float, int]]:
    """The rewards' root mean square about the rate, where an end counts as a reward of 0."""
    buffer, first, norms, ends = rule.buffer, oldest(rule.buffer), [], []

    def measure(part: slice) -> None:
        steps = buffer.steps_at(buffer.whole(first + np.arange(part.start, part.stop)))
        gaps = np.abs(steps["reward"] / steps["duration"] - rate)
        largest = gaps.max(initial=1e-290)  # squares of raw rewards could overflow
        norms.append(largest * np.linalg.norm(gaps / largest))
        ends.append(int(steps["terminal"].sum()))

    yield from in_parts(measure, count := int(buffer.recorded[0]) - first, 6)
    return math.hypot(*norms, rate * math.sqrt(sum(ends))) / math.sqrt(count), sum(ends)


def _ceiling(rule: ActorCritic) -> Job[float]:
    """A little more than the best return in the buffer. Without it, values can run away."""
    returns, walk = np.zeros(3), walker(rule)
    for serial in rule.lanes["latest"].tolist():
        returns[0] = 0
        while serial >= oldest(rule.buffer):
            serial = walk(serial, returns)
            yield SLICE // len(rule.lanes) + 1
    _, worst, best = returns.tolist()
    return float(best + 0.1 * (best - worst))


def walker(rule: ActorCritic) -> Any:
    return bind(_walk_back, rule, 0, np.zeros(3))


@kernel
def _walk_back(rule: Any, serial: int, returns: Floats) -> int:
    """Go on along a lane for a slice. `returns` has the present one, the worst and the best."""
    buffer, worth = rule.buffer, returns[0]
    for _ in range(SLICE // 2):
        if serial < oldest(buffer):
            break
        step = buffer.steps[serial % len(buffer.steps)]
        if step["action"] == NO_ACTION:
            worth = 0.0
        else:
            worth = -level(rule) if step["terminal"] else worth
            worth = backed_up(rule, step["reward"], step["duration"], worth)
            returns[1], returns[2] = min(returns[1], worth), max(returns[2], worth)
        serial = step["before"]
    returns[0] = worth
    return serial
