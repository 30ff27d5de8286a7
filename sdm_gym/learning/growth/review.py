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
from sdm_gym.arrays import Flags, Floats, Ints, Words
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.growth.candidates import Candidates, without_spikes
from sdm_gym.learning.growth.revisit import Revisit
from sdm_gym.learning.growth.scoring import Evidence
from sdm_gym.learning.growth.stock import env_has_changed, table_starves, take_stock
from sdm_gym.learning.replay.buffer import age
from sdm_gym.learning.replay.rule import Replay, backed_up, level
from sdm_gym.learning.stored import Arrays, Stored, in_range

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

    def restored(self, stored: Stored, radii: Floats, c: Constants) -> Growth:
        in_range("radii", len(radii), 0, radii.shape[1] + max(1, c.most_added))
        due = stored.like("due", np.zeros(2, np.int64), 2).tolist()
        return Growth(stored.finite("spreads", self.spreads, len(radii)), *due)

    def compile(self, banks: Banks, rule: Any, rng: Words) -> None:
        Revisit(banks, rule, rng)
        one, errors = np.zeros(1, np.int64), np.zeros(1)
        Evidence(np.zeros((1, 1)), one, errors, one, rule.constants).ranked(np.ones((1, 1)), 1)

    def review(self, banks: Banks, rule: Any, rng: Words) -> tuple[Growth, Banks]:
        """Do whichever is due."""
        buffer, c, draw = rule.buffer, rule.constants, np.random.default_rng(int(rng[0]))
        now, spreads = int(buffer.recorded[0]), self.spreads
        next_review, next_check = self.next_review, self.next_check
        if now >= next_check:
            next_check = now + c.check_every
            if env_has_changed(buffer, banks.geometry, draw, c):
                rule.forget()
                next_review = now + c.first_review
        if now >= next_review:
            banks, spreads = _review(banks, spreads, rule, rng, draw)
            next_review = int(buffer.recorded[1]) + math.ceil(age(buffer) * c.review_growth)
        return Growth(spreads, next_review, next_check), banks


def _review(
    banks: Banks, spreads: Floats, rule: Replay, rng: Words, draw: Draw
) -> tuple[Banks, Floats]:
    """Rebuild outgrown banks, or else add the most useful new ones."""
    buffer, c, geometry = rule.buffer, rule.constants, banks.geometry
    transitions = buffer.transitions()
    if not len(transitions):
        return banks, spreads
    n_samples = min(c.samples, c.samples * _MOST_VALUES // rule.n_actions)
    sample = draw.permutation(transitions)[:n_samples].copy()  # a view would keep all the rest
    candidates = Candidates(buffer.origins(sample), geometry, c)
    take_stock(rule, sample, candidates.spread, geometry)
    visit, radii = Revisit(banks, rule, rng), geometry.radii

    def is_category(reach: Floats) -> Flags:
        return geometry.categorical & (reach <= CATEGORY_RADIUS)

    def scaled(reach: Floats, factor: float) -> Floats:
        return np.where(is_category(reach), reach, reach * factor)

    per_cell = banks.scheme.radius_per_cell
    ratio = np.divide(candidates.spread, spreads, out=np.ones_like(spreads), where=spreads > 0)
    keep = ratio.max(axis=1) <= c.outgrown
    if not keep.all():
        new = (radii * np.where(ratio > 0, ratio, 1))[~keep]
    elif not len(radii) or (np.isinf(radii).all() and candidates.spread.any()):
        new = scaled(candidates.first(), per_cell)
    elif rule.tally[0]["table"]:
        keep[0] = not table_starves(rule)
        new = radii[:0] if keep[0] else scaled(candidates.first(), per_cell)
    elif count := _banks_to_add(banks, candidates, c):
        newer = draw.permutation(transitions[int(c.stale * len(transitions)) :])[:n_samples].copy()
        allowance, evidence = _allowance(banks, rule), _evidence(visit, newer)
        present = scaled(radii, 1 / per_cell)
        new = scaled(
            _most_useful(candidates, present, evidence, count, allowance, draw, c), per_cell
        )
        del evidence  # so that the new banks can have its memory
    else:
        new = radii[:0]
    if len(new):
        before = None if keep.all() else visit.read(buffer.origins(sample))[0]
        visit = Revisit(visit.banks.with_banks(keep, new), rule, rng)
        # This places the new banks' locations, which hold 0.
        visit.read(buffer.origins(sample[: max(c.least_placed, int(c.placed * len(sample)))]))
        if before is not None:
            visit.imitate(buffer.origins(sample), before)
        rule.tally["table"] = 0
    made_for = np.where(np.isfinite(new) & ~is_category(new), candidates.spread, 0.0)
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


def _errors(visit: Revisit, transitions: Ints) -> Floats:
    """Their TD errors, in units of the local noise."""
    rule, buffer = visit.rule, visit.rule.buffer
    steps = buffer.steps_at(transitions)
    serials, places = np.unique([steps["before"], transitions], return_inverse=True)
    before, after = places.reshape(2, -1)  # most states end one step and begin another
    values, trust = visit.read(buffer.states_at(serials))
    taken = values[before, steps["action"]]
    values[np.nonzero(buffer.forbidden_at(serials))] = -np.inf
    following = np.where(steps["terminal"], -level(rule), values.max(axis=1)[after])
    errors: Floats = backed_up(rule, steps["reward"], steps["duration"], following) - taken
    return errors * trust[before] ** (1 / max(rule.constants.trust_power, 1))


def _evidence(visit: Revisit, transitions: Ints) -> Evidence:
    buffer, c, errors = visit.rule.buffer, visit.rule.constants, _errors(visit, transitions)
    halves = transitions // (c.block if transitions.max() > c.early else c.early_block) % 2
    states = without_spikes(buffer.origins(transitions), c)
    return Evidence(states, buffer.steps_at(transitions)["action"], errors, halves, c)


def _most_useful(
    candidates: Candidates,
    present: Floats,
    evidence: Evidence,
    count: int,
    allowance: tuple[float, int],
    draw: Draw,
    c: Constants,
) -> Floats:
    """The widths of the new banks that explain the most and fit, if any explain some."""
    # Else a useless coordinate, whose own bank adds noise, would seem to explain that noise.
    for widths in present[np.isfinite(present).sum(axis=1) == 1]:
        evidence.discount(widths)
    shortlist, banks = candidates.near(present, draw), present
    room, samples_per_cell = allowance
    for _ in range(count):
        supported = max(evidence.size / samples_per_cell, c.free_cells)
        most_cells = min(room / c.locations_per_cell, supported)
        ranked = evidence.ranked(shortlist, most_cells)
        if not ranked:
            break
        best, shortlist = ranked[0], np.array([each.widths for each in ranked[1 : c.shortlist]])
        for _ in range(c.climbs):
            rivals = evidence.ranked(candidates.variations(best.widths, banks, draw), most_cells)
            if not rivals or rivals[0].explained <= best.explained:
                break
            best = rivals[0]
        evidence.discount(best.widths)
        banks = np.concatenate([banks, best.widths[None]])
        room -= c.locations_per_cell * best.n_cells
    return banks[len(present) :]
