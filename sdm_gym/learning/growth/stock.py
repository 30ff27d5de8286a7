"""Taking stock: what a review tells the rule about the kind of env that it is in."""

from collections.abc import Callable

import numpy as np

from sdm_gym.approximators.geometry import Geometry
from sdm_gym.arrays import Floats, Ints
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.discount import fade
from sdm_gym.learning.growth import neighbours, pace
from sdm_gym.learning.growth.neighbours import Steps
from sdm_gym.learning.growth.samples import spread_of, usual
from sdm_gym.learning.replay.buffer import Buffer, age, oldest
from sdm_gym.learning.replay.rule import TABLE_KEPT, Replay
from sdm_gym.slices import SLICE, Job, by_rows, sliced


def take_stock(rule: Replay, sample: Ints, spread: Floats, geometry: Geometry) -> Job[None]:
    """Renew the rule's rate, pace, roaming and certainty."""
    buffer, tally, c = rule.buffer, rule.tally[0], rule.constants
    stored, decisions = (yield from by_rows(buffer.steps_at, sample)), age(buffer)
    if tally["ends"]:
        # An end is worth 0, so that much can be hoped for, and no more if it is within the horizon.
        is_remote = fade(rule) * stored["duration"].sum() > stored["terminal"].sum()
        tally["rate"] = max(tally["rate"], 0) * is_remote
    elif c.centres:
        tally["rate"] = pace.hoped_rate(stored, c)
        yield SLICE
    is_young = buffer.recorded[0] < min(c.youth * len(rule.lanes), c.capacity)
    can_time = is_young and not geometry.categorical.all()
    if can_time and (
        scales := (yield from pace.hold_and_horizon.slices(buffer, spread, geometry, c))
    ):
        hold, moving = scales
        tally["hold"] = max(1, int(hold)) if rule.action_repeat < 0 else 1
        # How long an episode that can terminate lasts says more of the policy than the plant.
        longest = 0 if tally["ends"] else max(moving, tally["horizon"])
        tally["horizon"] = max(c.horizon * tally["hold"], longest)

    def judged(question: Callable[[Steps, Constants], Job[bool]]) -> Job[bool]:
        return (yield from question((yield from Steps.of(buffer, sample, spread, geometry, c)), c))

    if not tally["ends"] and (decisions < c.first_judged or not tally["informed"]):
        has_roamed = buffer.recorded[0] >= c.first_roaming
        tally["informed"] = has_roamed and (yield from judged(neighbours.state_decides_reward))
    # Until it is informed, the agent needs all its exploration to roam. So does a table.
    can_judge = decisions >= c.first_judged and tally["informed"] and not tally["table"]
    is_sure = can_judge and (yield from judged(neighbours.is_predictable))
    tally["certainty"] = is_sure * min(decisions / (decisions + c.half_certain), c.most_certain)


@sliced
def env_has_changed(
    buffer: Buffer,
    geometry: Geometry,
    draw: np.random.Generator,
    c: Constants,
    is_actor: bool = False,
) -> Job[bool]:
    """A few odd steps can pass for a change in one sample, so further samples must confirm it."""
    now, first = int(buffer.recorded[0]), oldest(buffer)
    if (since := now - c.check_every // 2) <= first:
        return False
    # Real-valued actions seldom come again. So an actor with a past reads all its new steps, and
    # leaves a gap before them: a few old steps from a changed plant would make the closest pairs.
    gap = 2 * c.check_every * (is_actor and since - first > 2 * c.check_every)
    for start in (since, (since + now) // 2, since):
        yield SLICE
        old = buffer.whole(np.unique(draw.integers(first, since - gap, c.old_steps)))
        yield SLICE
        some = np.arange(start, now) if gap else draw.integers(start, now, c.new_steps)
        new = buffer.whole(np.unique(some))
        if min(len(old), len(new)) < c.pairs:
            return False
        yield SLICE
        spread = yield from spread_of.slices((yield from usual(buffer.origins, old, c)), geometry)
        steps = yield from Steps.of(buffer, np.append(old, new), spread, geometry, c)
        if is_actor:
            steps = steps.with_numbers(buffer.applied_at(steps.serials))
        if not (yield from neighbours.has_changed(steps, len(old), draw, c)):
            return False
    return True


def table_starves(rule: Replay) -> Job[bool]:
    """Whether states come again too seldom for each to be learned alone. It is judged once."""
    buffer, c = rule.buffer, rule.constants
    enough = min(c.table_trial * len(rule.lanes), c.capacity // 2)
    if rule.tally[0]["table"] == TABLE_KEPT or age(buffer) < enough:
        return False
    serials: list[int] = []
    for serial in rule.lanes["latest"].tolist():  # along one lane, as far as that goes
        while len(serials) < c.table_trial and serial >= oldest(buffer):
            serials.append(serial)
            serial = int(buffer.steps["before"][serial % len(buffer.steps)])
            yield 100
    rows = np.array(serials, np.int64)
    # A state needs the fewer visits, the fewer actions it allows.
    visits = len(rows) / (1 - buffer.forbidden_at(rows).sum() / max(1, len(rows)) / rule.n_actions)
    if not (starves := len(np.unique(buffer.states_at(rows), axis=0)) > c.most_novel * visits):
        rule.tally["table"] = TABLE_KEPT
    return bool(starves)
