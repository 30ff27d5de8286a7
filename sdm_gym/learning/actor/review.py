"""An actor's reviews: they renew the whitening, the units of value, the pace and the noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdm_gym._jit import bind, kernel
from sdm_gym.approximators.lattice import GRADIENT, POWER
from sdm_gym.approximators.whitening import signals_at
from sdm_gym.arrays import Floats, Ints, Records, Words
from sdm_gym.learning.actor.memories import Memories
from sdm_gym.learning.actor.rule import ActorCritic
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.discount import UNSET, backed_up, level
from sdm_gym.learning.growth import pace
from sdm_gym.learning.growth.samples import spread_of, without_spikes
from sdm_gym.learning.replay.buffer import age, oldest
from sdm_gym.learning.rule import NO_ACTION
from sdm_gym.stored import Arrays, Stored


@dataclass(frozen=True)
class ActorReviews:
    next_review: int  # in decisions
    next_check: int  # of whether the env has changed

    @property
    def due(self) -> int:
        return self.next_review

    def lasting(self) -> Arrays:
        return {"due": np.array([self.next_review, self.next_check])}

    def restored(self, stored: Stored, banks: Memories, c: Constants) -> ActorReviews:
        return ActorReviews(*stored.like("due", np.zeros(2, np.int64), 2).tolist())

    def compile(self, banks: Memories, rule: ActorCritic, rng: Words) -> None:
        bind(_renew_ceiling, rule)

    def review(
        self, banks: Memories, rule: ActorCritic, rng: Words
    ) -> tuple[ActorReviews, Memories]:
        buffer, c, draw = rule.buffer, rule.constants, np.random.default_rng(int(rng[0]))
        now = int(buffer.recorded[0])
        stored = now - oldest(buffer)
        # Half the policy's recent states, and enough older ones that rare states stay within reach.
        sample = np.append(
            _latest(rule, max(stored // 2, c.actor.warm_up), c.actor.samples, draw),
            _latest(rule, stored, min(stored // 2, c.actor.samples) // 5, draw),
        )
        if len(sample) > 1:
            _time(rule, banks, sample)
            if now >= c.actor.warm_up:
                _take_stock(rule, banks, sample, draw)
        gap = max(c.actor.least_gap, int(c.actor.gap * stored))
        return ActorReviews(now + gap, self.next_check), banks


def _latest(rule: ActorCritic, span: int, count: int, draw: np.random.Generator) -> Ints:
    """Up to `count` transitions among the last `span` rows."""
    now = int(rule.buffer.recorded[0])
    first = max(now - span, oldest(rule.buffer))
    serials = np.arange(first, now) if now - first <= count else draw.integers(first, now, count)
    return rule.buffer.whole(serials)


def _time(rule: ActorCritic, memories: Memories, sample: Ints) -> None:
    buffer, tally, c = rule.buffer, rule.tally[0], rule.constants
    geometry = memories.geometry
    if (
        buffer.recorded[0] < min(c.youth * len(rule.lanes), c.capacity)
        and not geometry.categorical.all()
    ):
        spread = spread_of(without_spikes(buffer.origins(sample), c), geometry)
        if scales := pace.hold_and_horizon(buffer, spread, geometry, c):
            tally["hold"] = max(1, int(scales[0])) if rule.action_repeat == UNSET else 1
            tally["longest"] = max(c.horizon * tally["hold"], scales[1], tally["longest"])


def _take_stock(
    rule: ActorCritic, memories: Memories, sample: Ints, draw: np.random.Generator
) -> None:
    buffer, tally, c = rule.buffer, rule.tally[0], rule.constants.actor
    whitening, critics = memories.whitening, (memories.first, memories.second)
    applied = buffer.applied[sample % len(buffer.steps)]
    actions = ((applied - rule.actuators["middle"]) * rule.actuators["per_half"]).clip(-3, 3)
    states = without_spikes(buffer.origins(sample), rule.constants)
    old_inputs = whitening.fit(signals_at(whitening.signals, states), actions, c.ridge)
    if memories.size:
        for lattice in (memories.actor, *critics):
            lattice.carry_over(old_inputs)
    else:
        memories.actor.scatter(c.actor_fineness, c.octaves, draw)
        for critic in critics:
            critic.scatter(c.critic_fineness, c.octaves, draw)

    steps = buffer.steps[: buffer.recorded[0]]
    steps = steps[steps["action"] != NO_ACTION]
    stored = int(buffer.recorded[0]) - oldest(buffer)
    recent = buffer.steps_at(_latest(rule, max(stored // 5, 250), 10**9, draw))
    if not len(recent):
        return
    rates = steps["reward"] / steps["duration"]
    before, rate = level(rule), recent["reward"].sum() / recent["duration"].sum()
    tally["rate"] = rate
    shift = level(rule) - before
    size = np.abs(rates).max() or 1.0
    spread = np.append(rates / size, np.zeros(steps["terminal"].sum())).std()
    unit = size * max(spread, 1e-9) * tally["hold"]
    if memories.size:
        for critic in critics:
            critic.laws()[:GRADIENT, :, 0, 0] -= shift / tally["unit"] / len(critic.rows)
            ratio = np.float32(np.clip(tally["unit"] / unit, 1e-9, 1e9))
            critic.contents[:POWER] *= ratio
            critic.contents[POWER] *= ratio**2
        tally["mean_error"] *= ratio
    tally["unit"] = unit
    life = recent["duration"].sum() / (recent["terminal"].sum() + 1e-9)
    grown = tally["hold"] * (c.first_horizon + c.horizon_growth * age(buffer))
    tally["horizon"] = min(tally["longest"], grown, 2 * tally["hold"] + life)
    tally["noise"] = max(c.noise / (1 + age(buffer) / c.quieting), c.least_noise)
    if not tally["informed"]:
        has_ended = steps["terminal"].sum() >= c.known_ends
        tally["informed"] = has_ended or _state_decides_reward(buffer.steps_at(sample), actions)
    bind(_renew_ceiling, rule)()
    memories.counts["size"] = len(memories.actor.notes)


def _state_decides_reward(steps: Records, actions: Floats) -> bool:
    """Whether rewards are more than a cost of the action, bar those that end an episode."""
    going = steps["terminal"] == 0
    if not going.any():
        return True
    actions, rates = actions[going], (steps["reward"] / steps["duration"])[going]
    rates = rates / (np.abs(rates).max() or 1.0)
    costs = np.column_stack([np.ones(len(rates)), actions, actions**2, np.abs(actions)])
    rest = rates - costs @ np.linalg.lstsq(costs, rates)[0]
    return bool(rest.std() > 0.01 * rates.std() + 1e-12)


@kernel
def _renew_ceiling(rule: Any) -> None:
    """A little more than the best return that any lane has stored."""
    buffer, low, high = rule.buffer, 0.0, 0.0
    for lane in rule.lanes:
        serial, worth = lane["latest"], 0.0
        while serial >= oldest(buffer):
            step = buffer.steps[serial % len(buffer.steps)]
            if step["action"] == NO_ACTION:
                worth = 0.0
            else:
                worth = -level(rule) if step["terminal"] else worth
                worth = backed_up(rule, step["reward"], step["duration"], worth)
                low, high = min(low, worth), max(high, worth)
            serial = step["before"]
    rule.tally[0]["ceiling"] = high + 0.1 * (high - low)
