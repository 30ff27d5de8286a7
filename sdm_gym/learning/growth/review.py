"""How the default agents come by their banks: coarse first, then where TD error calls for more.

Reviews come at ever longer intervals, so the number of banks grows with the log of experience.
Radii are multiples of the data's own spread, so units and declared bounds play no part.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdm_gym.approximators.banks import Banks
from sdm_gym.approximators.geometry import CATEGORY_RADIUS
from sdm_gym.arrays import Flags, Floats, Ints, Records, Words
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.discount import backed_up, level
from sdm_gym.learning.growth.candidates import Candidates
from sdm_gym.learning.growth.revisit import Revisit
from sdm_gym.learning.growth.samples import some_of, spread_of, transitions_of, usual
from sdm_gym.learning.growth.scoring import Evidence
from sdm_gym.learning.growth.stock import env_has_changed, table_starves, take_stock
from sdm_gym.learning.replay.buffer import age
from sdm_gym.learning.replay.rule import Replay
from sdm_gym.slices import SLICE, Job, by_rows, distinct, finish
from sdm_gym.stored import Arrays, Stored, in_range

Draw = np.random.Generator
_MOST_VALUES = 1000  # that a review holds for each of its samples, on average


@dataclass(frozen=True)
class Growth:
    """All that reviews remember. They serve the rule `Replay`."""

    spreads: Floats  # [bank, coordinate]: of the data that it was made for, or 0 if that is moot
    next_review: int  # in decisions
    next_check: int  # of whether the env has changed

    @property
    def due(self) -> int:
        return min(self.next_review, self.next_check)

    def lasting(self) -> Arrays:
        return {"spreads": self.spreads, "due": np.array([self.next_review, self.next_check])}

    def restored(self, stored: Stored, banks: Banks, c: Constants) -> Growth:
        radii = banks.geometry.radii
        in_range("radii", len(radii), 0, radii.shape[1] + max(1, c.most_added))
        due = stored.like("due", np.zeros(2, np.int64), 2).tolist()
        return Growth(stored.finite("spreads", self.spreads, len(radii)), *due)

    def compile(self, banks: Banks, rule: Any, rng: Words) -> None:
        Revisit(banks, rule, rng)
        two = finish(some_of(np.arange(2), 2, np.random.default_rng(0)))
        evidence = finish(Evidence.of(np.zeros((2, 1)), two, np.zeros(2), two, rule.constants))
        finish(evidence.ranked(np.ones((1, 1)), 1))

    def review(self, banks: Banks, rule: Any, rng: Words) -> Job[tuple[Growth, Banks]]:
        """Do whichever is due."""
        buffer, c, draw = rule.buffer, rule.constants, np.random.default_rng(int(rng[0]))
        now, spreads = int(buffer.recorded[0]), self.spreads
        next_review, next_check = self.next_review, self.next_check
        if now >= next_check:
            next_check = now + c.check_every
            if (yield from env_has_changed.slices(buffer, banks.geometry, draw, c)):
                rule.forget()
                next_review = now + c.first_review
        if now >= next_review:
            banks, spreads = yield from _review(banks, spreads, rule, rng, draw)
            next_review = int(buffer.recorded[1]) + math.ceil(age(buffer) * c.review_growth)
        return Growth(spreads, next_review, next_check), banks


def _review(
    banks: Banks, spreads: Floats, rule: Replay, rng: Words, draw: Draw
) -> Job[tuple[Banks, Floats]]:
    """Rebuild outgrown banks, or else add the most useful new ones."""
    buffer, c, geometry = rule.buffer, rule.constants, banks.geometry
    transitions = yield from transitions_of(buffer)
    if not len(transitions):
        return banks, spreads
    n_samples = min(c.samples, c.samples * _MOST_VALUES // rule.n_actions)
    sample = yield from some_of(transitions, n_samples, draw)
    spread = yield from spread_of.slices((yield from usual(buffer.origins, sample, c)), geometry)
    candidates = Candidates(spread, geometry, c)
    yield from take_stock(rule, sample, spread, geometry)
    yield SLICE
    visit, radii = Revisit(banks, rule, rng), geometry.radii
    yield SLICE

    def is_category(reach: Floats) -> Flags:
        return geometry.categorical & (reach <= CATEGORY_RADIUS)

    def scaled(reach: Floats, factor: float) -> Floats:
        return np.where(is_category(reach), reach, reach * factor)

    per_cell = banks.scheme.radius_per_cell
    ratio = np.divide(spread, spreads, out=np.ones_like(spreads), where=spreads > 0)
    keep = ratio.max(axis=1) <= c.outgrown
    if not keep.all():
        new = (radii * np.where(ratio > 0, ratio, 1))[~keep]
    elif not len(radii) or (np.isinf(radii).all() and spread.any()):
        new = scaled(candidates.first(), per_cell)
    elif rule.tally[0]["table"]:
        keep[0] = not (yield from table_starves(rule))
        new = radii[:0] if keep[0] else scaled(candidates.first(), per_cell)
    elif count := _banks_to_add(banks, candidates, c):
        newer = yield from some_of(transitions[int(c.stale * len(transitions)) :], n_samples, draw)
        allowance, evidence = _allowance(banks, rule), (yield from _evidence(visit, newer))
        present = scaled(radii, 1 / per_cell)
        widths = yield from _most_useful(candidates, present, evidence, count, allowance, draw, c)
        new = scaled(widths, per_cell)
        del evidence  # so that the new banks can have its memory
    else:
        new = radii[:0]
    if len(new):
        states = yield from by_rows(buffer.origins, sample, cost=4)
        before = None if keep.all() else (yield from visit.read(states))[0]
        banks = yield from visit.banks.with_banks(keep, new).build()
        yield SLICE
        visit = Revisit(banks, rule, rng)
        yield SLICE
        # This places the new banks' locations, which hold 0.
        yield from visit.read(states[: max(c.least_placed, int(c.placed * len(sample)))])
        if before is not None:
            yield from visit.imitate(states, before)
        rule.tally["table"] = 0
    made_for = np.where(np.isfinite(new) & ~is_category(new), spread, 0.0)
    return visit.banks, np.concatenate([spreads[keep], made_for])


def _banks_to_add(banks: Banks, candidates: Candidates, c: Constants) -> int:
    (n_banks, n_coordinates), scheme = banks.geometry.radii.shape, banks.scheme
    count = math.ceil(np.count_nonzero(candidates.spread) / c.coordinates_per_bank)
    count = max(0, min(count, c.most_per_review, n_coordinates + c.most_added - n_banks))
    # A full CMAC shares rows, and its updates diverge if the tiles of one state share many.
    return count if scheme.headroom(n_banks + count) <= scheme.max_size else 0


def _allowance(banks: Banks, rule: Replay) -> tuple[float, int]:
    """The locations that new banks may take, and the samples that each of their cells needs.

    The banks that are there go on filling. With no noise to fit, new ones can be much finer.
    """
    c = rule.constants
    budget = c.budget + rule.buffer.recorded[0] / c.decisions_per_location
    samples_per_cell = c.samples_per_cell
    if rule.tally[0]["certainty"]:
        budget, samples_per_cell = c.most_locations, c.samples_per_certain_cell
    most = min(c.most_locations, c.most_numbers / rule.columns(), banks.scheme.max_size)
    return min(budget, most) - banks.store.size, samples_per_cell


def _errors(visit: Revisit, transitions: Ints, steps: Records) -> Job[Any]:
    """Their TD errors, in units of the local noise."""
    rule, buffer = visit.rule, visit.rule.buffer
    serials, places = yield from distinct(np.append(steps["before"], transitions))
    values, trust = yield from visit.read((yield from by_rows(buffer.states_at, serials)))

    def errors(transitions: Ints, steps: Records, before: Ints, after: Ints) -> Any:
        allowed = values[after]
        allowed[np.nonzero(buffer.forbidden_at(transitions))] = -np.inf
        following = np.where(steps["terminal"], -level(rule), allowed.max(axis=1))
        target = backed_up(rule, steps["reward"], steps["duration"], following)
        noise = trust[before] ** (1 / max(rule.constants.trust_power, 1))
        return (target - values[before, steps["action"]]) * noise

    before, after = places.reshape(2, -1)  # most states end one step and begin another
    return (yield from by_rows(errors, transitions, steps, before, after, cost=12 + rule.n_actions))


def _evidence(visit: Revisit, transitions: Ints) -> Job[Evidence]:
    buffer, c = visit.rule.buffer, visit.rule.constants
    steps = yield from by_rows(buffer.steps_at, transitions)
    errors = yield from _errors(visit, transitions, steps)
    halves = transitions // (c.block if transitions.max() > c.early else c.early_block) % 2
    states = yield from usual(buffer.origins, transitions, c)
    return (yield from Evidence.of(states, steps["action"], errors, halves, c))


def _most_useful(
    candidates: Candidates,
    present: Floats,
    evidence: Evidence,
    count: int,
    allowance: tuple[float, int],
    draw: Draw,
    c: Constants,
) -> Job[Floats]:
    """The widths of the new banks that explain the most and fit, if any explain some."""
    # Else a useless coordinate, whose own bank adds noise, would seem to explain that noise.
    for widths in present[np.isfinite(present).sum(axis=1) == 1]:
        yield from evidence.discount(widths)
    shortlist, banks = (yield from candidates.near(present, draw)), present
    room, samples_per_cell = allowance
    for _ in range(count):
        supported = max(evidence.size / samples_per_cell, c.free_cells)
        most_cells = min(room / c.locations_per_cell, supported)
        ranked = yield from evidence.ranked(shortlist, most_cells)
        if not ranked:
            break
        best, shortlist = ranked[0], np.array([each.widths for each in ranked[1 : c.shortlist]])
        for _ in range(c.climbs):
            variations = yield from candidates.variations(best.widths, banks, draw)
            rivals = yield from evidence.ranked(variations, most_cells)
            if not rivals or rivals[0].explained <= best.explained:
                break
            best = rivals[0]
        yield from evidence.discount(best.widths)
        banks = np.concatenate([banks, best.widths[None]])
        room -= c.locations_per_cell * best.n_cells
    return banks[len(present) :]
