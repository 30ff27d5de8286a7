"""An actor's reviews: they renew the whitening, the units of value, the pace and the noise."""

from dataclasses import dataclass

import numpy as np

from sdm_gym.approximators.whitening import signals_at, whitening_of
from sdm_gym.arrays import Floats, Ints, Words
from sdm_gym.learning.actor.actuators import OVERREACH
from sdm_gym.learning.actor.exploration import renew_noise, state_decides_reward
from sdm_gym.learning.actor.memories import Memories
from sdm_gym.learning.actor.rule import ActorCritic
from sdm_gym.learning.actor.stock import renew_values, walker
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.discount import UNSET
from sdm_gym.learning.growth import pace
from sdm_gym.learning.growth.neighbours import Steps
from sdm_gym.learning.growth.samples import spread_of, usual
from sdm_gym.learning.growth.stock import env_has_changed
from sdm_gym.learning.replay.buffer import Buffer, age, oldest
from sdm_gym.slices import SLICE, Job
from sdm_gym.stored import Arrays, Stored

Draw = np.random.Generator


@dataclass(frozen=True)
class ActorReviews:
    next_review: int  # in decisions
    next_check: int  # of whether the env has changed

    @property
    def due(self) -> int:
        return min(self.next_review, self.next_check)

    def lasting(self) -> Arrays:
        return {"due": np.array([self.next_review, self.next_check])}

    def restored(self, stored: Stored, banks: Memories, c: Constants) -> ActorReviews:
        return ActorReviews(*stored.like("due", np.zeros(2, np.int64), 2).tolist())

    def compile(self, banks: Memories, rule: ActorCritic, rng: Words) -> None:
        walker(rule)

    def review(
        self, banks: Memories, rule: ActorCritic, rng: Words
    ) -> Job[tuple[ActorReviews, Memories]]:
        """Do whichever is due."""
        buffer, c, draw = rule.buffer, rule.constants, np.random.default_rng(int(rng[0]))
        now, next_review, next_check = int(buffer.recorded[0]), self.next_review, self.next_check
        if now >= next_check:
            next_check = now + c.check_every
            if (yield from env_has_changed.slices(buffer, banks.geometry, draw, c, is_actor=True)):
                buffer.forget()
                rule.tally["ripeness"], next_review = 0, now
        if now >= next_review:
            if age(buffer) >= c.actor.warm_up:
                yield from _review(rule, banks, draw)
            next_review = now + max(c.actor.least_gap, int(c.actor.gap * _n_stored(buffer)))
        return ActorReviews(next_review, next_check), banks


def _review(rule: ActorCritic, memories: Memories, draw: Draw) -> Job[None]:
    buffer, tally, c = rule.buffer, rule.tally[0], rule.constants.actor
    stored = _n_stored(buffer)
    recent = _among_latest(buffer, max(stored // 5, c.warm_up // 2), c.samples, draw)
    if not len(recent):
        return
    # Mostly the present policy's states, with enough older ones that rare states stay in reach.
    newer = _among_latest(buffer, max(stored // 2, c.warm_up), c.samples, draw)
    sample = np.append(newer, _among_latest(buffer, stored, len(newer) // 5, draw))
    yield SLICE
    states = yield from usual(buffer.origins, sample, rule.constants)
    if not len(sample) or (not memories.size and (yield from _slows_down(rule, memories, states))):
        return
    offsets = buffer.applied_at(sample) - rule.actuators["middle"]
    actions = (offsets * rule.actuators["per_half"]).clip(-OVERREACH, OVERREACH)
    yield from _whiten_anew(rule, memories, states, actions, draw)
    n_ends = yield from renew_values(rule, memories, recent)
    if n_ends >= c.known_ends or not rule.constants.roams:
        tally["informed"] = 1
    if not tally["informed"]:
        spread = yield from spread_of.slices(states, memories.geometry)
        steps = yield from Steps.of(buffer, sample, spread, memories.geometry, rule.constants)
        tally["informed"] = yield from state_decides_reward(steps, actions, rule.constants)
    renew_noise(tally, age(buffer), c)
    memories.counts["size"] = len(memories.actor.notes)


def _n_stored(buffer: Buffer) -> int:
    return int(buffer.recorded[0]) - oldest(buffer)


def _among_latest(buffer: Buffer, span: int, count: int, draw: Draw) -> Ints:
    """Up to `count` transitions among the last `span` rows."""
    now, span = int(buffer.recorded[0]), min(span, _n_stored(buffer))
    ages = np.arange(span) if span <= count else draw.integers(span, size=count)
    return buffer.whole(now - 1 - ages)


def _slows_down(rule: ActorCritic, memories: Memories, states: Floats) -> Job[bool]:
    """Time the plant. With a longer hold the warm-up starts again, and shows more of its range.

    Critics do not see how long a step was held, so the steps so far are dropped.
    """
    buffer, tally, c, geometry = rule.buffer, rule.tally[0], rule.constants, memories.geometry
    if geometry.categorical.all():
        return False
    spread = yield from spread_of.slices(states, geometry)
    hold, moving = (yield from pace.hold_and_horizon.slices(buffer, spread, geometry, c)) or (1, 0)
    is_free = rule.action_repeat == UNSET and not tally["tether"] and buffer.recorded[0] < c.youth
    if slower := bool(is_free and int(hold) >= c.actor.slower * tally["hold"]):
        tally["hold"] = int(hold)
        buffer.forget()
    tally["longest"] = max(c.horizon * tally["hold"], moving, tally["longest"])
    return slower


def _whiten_anew(
    rule: ActorCritic, memories: Memories, states: Floats, actions: Floats, draw: Draw
) -> Job[None]:
    whitening, critics = memories.whitening, (memories.first, memories.second)
    c, values = rule.constants.actor, signals_at(whitening.signals, states)
    yield SLICE
    fitted = yield from whitening_of.slices(values, actions, c.ridge)
    old_inputs = whitening.adopt(*fitted)  # the policy is read between slices, so none ends here
    if memories.size:
        for lattice in (memories.actor, *critics):
            lattice.carry_over(old_inputs)
    else:
        memories.actor.scatter(c.actor_fineness, c.octaves, draw)
        for critic in critics:
            critic.scatter(c.critic_fineness, c.octaves, draw)
    yield SLICE
