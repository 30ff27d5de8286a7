"""Taking stock of the stored rewards: the critics' units, their horizon and their ceiling."""

import math
from typing import Any

import numpy as np

from sdm_gym._jit import bind, kernel
from sdm_gym.approximators.lattice import GRADIENT, POWER
from sdm_gym.arrays import Ints, Records
from sdm_gym.learning.actor.memories import Memories
from sdm_gym.learning.actor.rule import NO_LIMIT, ActorCritic
from sdm_gym.learning.discount import backed_up, level
from sdm_gym.learning.replay.buffer import oldest
from sdm_gym.learning.rule import NO_ACTION
from sdm_gym.slices import SLICE, Job, in_parts

_WALK = np.dtype(
    [
        *((name, "f8") for name in ("worth", "worst", "best")),  # returns
        *((name, "f8") for name in ("time", "longest")),  # of episodes
        ("cuts", "i8"),  # episodes that ended, and did not terminate
        ("is_last", "i8"),  # the step to come ended an episode
    ]
)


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

    life = recent["duration"].sum() / (recent["terminal"].sum() + 1e-9)
    grown = tally["hold"] * (c.first_horizon + c.horizon_growth * tally["ripeness"])
    useful = 2 * tally["hold"] + min(c.lives * life, c.limits * tally["limit"])
    tally["horizon"] = min(tally["longest"], grown, useful)
    yield SLICE
    walk = yield from _walk(rule)
    # Without a ceiling, values can run away at states that are never left.
    tally["ceiling"] = walk["best"] + 0.1 * (walk["best"] - walk["worst"])
    tally["limit"] = walk["longest"] if walk["cuts"] else NO_LIMIT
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


def _walk(rule: ActorCritic) -> Job[Any]:
    """Go back through every lane's episodes."""
    walk, walk_back = np.zeros(1, _WALK), walker(rule)
    for serial in rule.lanes["latest"].tolist():
        walk[["worth", "time", "is_last"]] = 0, 0, 0
        while serial >= oldest(rule.buffer):
            serial = walk_back(serial, walk)
            yield SLICE // len(rule.lanes) + 1
    return walk[0]


def walker(rule: ActorCritic) -> Any:
    return bind(_walk_back, rule, 0, np.zeros(1, _WALK))


@kernel
def _walk_back(rule: Any, serial: int, walks: Records) -> int:
    """Go on along a lane for a slice, and return how far."""
    buffer, walk = rule.buffer, walks[0]
    for _ in range(SLICE // 2):
        if serial < oldest(buffer):
            break
        step = buffer.steps[serial % len(buffer.steps)]
        if step["action"] == NO_ACTION:
            walk["worth"], walk["time"], walk["is_last"] = 0.0, 0.0, 1
        else:
            worth = -level(rule) if step["terminal"] else walk["worth"]
            worth = walk["worth"] = backed_up(rule, step["reward"], step["duration"], worth)
            walk["worst"], walk["best"] = min(walk["worst"], worth), max(walk["best"], worth)
            walk["time"] += step["duration"]
            walk["longest"] = max(walk["longest"], walk["time"])
            walk["cuts"] += walk["is_last"] and not step["terminal"]
            walk["is_last"] = 0
        serial = step["before"]
    return serial
