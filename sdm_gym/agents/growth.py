"""How the default agents come by their banks: coarse first, then where TD error calls for more.

Reviews come at ever longer intervals, so the number of banks grows with the log of experience.
Radii are multiples of the data's own spread, so units and declared bounds play no part.
"""

import math

import numpy as np

from sdm_gym.agents.candidates import Candidates
from sdm_gym.agents.chance import certainty
from sdm_gym.agents.evidence import Evidence
from sdm_gym.agents.experience import (
    origins,
    states_at,
    steps_at,
    whole_transitions,
    without_spikes,
)
from sdm_gym.agents.replay import Replay
from sdm_gym.agents.revisit import Revisit
from sdm_gym.agents.spaces import Observations
from sdm_gym.approximators.table import Table
from sdm_gym.arrays import Floats, Ints, Words

FIRST_REVIEW = 100  # decisions
REVIEW_GROWTH = 1.3
COORDINATES_PER_BANK_ADDED = 5
MOST_PER_REVIEW = 3
MOST_ADDED = 64
OUTGROWN = 2.5  # a bank is rebuilt when the data spread this much wider than it was made for
SAMPLES = 16_000
SAMPLES_PER_CELL = 8  # a finer bank waits for more data
SAMPLES_PER_CERTAIN_CELL = 3
MOST_LOCATIONS = 30_000
LOCATIONS_PER_CELL = 4  # about what a bank comes to hold
CANDIDATES = 200
CLIMBS = 2
LARGEST_TABLE = 5_000


def next_review(decisions: int) -> int:
    return math.ceil(decisions * REVIEW_GROWTH)


def most_banks(n_coordinates: int) -> int:
    return n_coordinates + MOST_ADDED


def is_small(observations: Observations) -> bool:
    """Whether to give each state a location of its own, and grow nothing else."""
    low, high = observations.declared
    if observations.size == 1 and observations.categorical[0]:
        return True
    return observations.is_discrete and np.log(high - low + 1).sum() <= math.log(LARGEST_TABLE)


def compile_kernels(table: Table, rule: Replay, rng: Words) -> None:
    Revisit(table, rule, rng)
    one = np.zeros(1, np.int64)
    Evidence(np.zeros((1, 1)), one, np.zeros(1), one).ranked(np.ones((1, 1)), 1)


def review(table: Table, spreads: Floats, rule: Replay, rng: Words) -> tuple[Table, Floats]:
    """Rebuild outgrown banks, or else add the most useful new ones. Also renew the certainty.

    `spreads[bank]` is the spread of the data that the bank was made for, or 0 if that is moot.
    """
    draw = np.random.default_rng(int(rng[0]))
    transitions = whole_transitions(rule)
    if not len(transitions):
        return table, spreads
    n_samples = min(SAMPLES, SAMPLES * 1000 // rule.n_actions)  # each holds every action's value
    sample = draw.permutation(transitions)[:n_samples].copy()  # a view would keep all the rest
    candidates = Candidates(without_spikes(origins(rule, sample)), table.geometry)
    rule.tally["certainty"] = certainty(rule, sample, candidates.spread, table.geometry.angular)
    per_cell = np.where(table.geometry.categorical, 1.0, table.scheme.radius_per_cell)
    visit, radii = Revisit(table, rule, rng), table.geometry.radii

    ratio = np.divide(candidates.spread, spreads, out=np.ones_like(spreads), where=spreads > 0)
    keep = ratio.max(axis=1) <= OUTGROWN
    if not keep.all():
        new = (radii * np.where(ratio > 0, ratio, 1))[~keep]
    elif not len(radii):
        new = candidates.first() * per_cell
    elif count := _banks_to_add(table, candidates):
        newer = draw.permutation(transitions[int(0.3 * len(transitions)) :])[:n_samples].copy()
        allowance, evidence = _allowance(table, rule), _evidence(visit, newer)
        new = _most_useful(candidates, radii / per_cell, evidence, count, allowance, draw)
        new *= per_cell
        del evidence  # so that the new table can have its memory
    else:
        new = radii[:0]
    if len(new):
        before = None if keep.all() else visit.read(origins(rule, sample))[0]
        visit = Revisit(visit.table.with_banks(keep, new), rule, rng)
        # New banks place locations that hold 0. Rarer states get theirs when they come again.
        visit.read(origins(rule, sample[: max(500, len(sample) // 4)]))
        if before is not None:
            visit.imitate(origins(rule, sample), before)
    made_for = np.where(np.isfinite(new) & ~table.geometry.categorical, candidates.spread, 0.0)
    return visit.table, np.concatenate([spreads[keep], made_for])


def _banks_to_add(table: Table, candidates: Candidates) -> int:
    """More coordinates have more combinations that matter."""
    n_banks, n_coordinates = table.geometry.radii.shape
    count = math.ceil(np.count_nonzero(candidates.spread) / COORDINATES_PER_BANK_ADDED)
    count, scheme = min(count, MOST_PER_REVIEW, most_banks(n_coordinates) - n_banks), table.scheme
    # A full CMAC shares rows, and its updates diverge if the tiles of one state share many.
    return count if scheme.headroom(n_banks + count) <= scheme.max_size else 0


def _allowance(table: Table, rule: Replay) -> tuple[float, int]:
    """The locations that new banks may take, and the samples that each of their cells needs.

    The banks that are there go on filling. With no noise to fit, new ones can be much finer.
    """
    tally = rule.tally[0]
    budget, samples_per_cell = 3500 + tally["recorded"] / 150, SAMPLES_PER_CELL
    if tally["certainty"]:
        budget, samples_per_cell = MOST_LOCATIONS, SAMPLES_PER_CERTAIN_CELL
    return min(budget, MOST_LOCATIONS, table.scheme.max_size) - table.store.size, samples_per_cell


def _errors(visit: Revisit, transitions: Ints) -> Floats:
    """Their TD errors, in units of the local noise."""
    rule = visit.rule
    steps = steps_at(rule, transitions)
    serials, places = np.unique([steps["before"], transitions], return_inverse=True)
    before, after = places.reshape(2, -1)  # most states end one step and begin another
    values, trust = visit.read(states_at(rule, serials))
    following = np.where(steps["terminal"], 0.0, values.max(axis=1)[after])
    errors: Floats = steps["reward"] + rule.gamma * following - values[before, steps["action"]]
    return errors * trust[before] ** (2 / 3)


def _evidence(visit: Revisit, transitions: Ints) -> Evidence:
    rule, errors = visit.rule, _errors(visit, transitions)
    actions = steps_at(rule, transitions)["action"]
    # Blocks, because neighbours in time have like errors that a fine bank could merely memorise.
    halves = transitions // (64 if transitions.max() > 1000 else 16) % 2
    return Evidence(without_spikes(origins(rule, transitions)), actions, errors, halves)


def _most_useful(
    candidates: Candidates,
    present: Floats,
    evidence: Evidence,
    count: int,
    allowance: tuple[float, int],
    draw: np.random.Generator,
) -> Floats:
    """The widths of the new banks that explain the most and fit, if any explain some."""
    # Else a useless coordinate, whose own bank adds noise, would seem to explain that noise.
    for widths in present[np.isfinite(present).sum(axis=1) == 1]:
        evidence.discount(widths)
    shortlist, banks = candidates.near(present, CANDIDATES, draw), present
    room, samples_per_cell = allowance
    for _ in range(count):
        most_cells = min(room / LOCATIONS_PER_CELL, max(evidence.size / samples_per_cell, 30))
        ranked = evidence.ranked(shortlist, most_cells)
        if not ranked:
            break
        best, shortlist = ranked[0], np.array([verdict.widths for verdict in ranked[1:30]])
        for _ in range(CLIMBS):
            rivals = evidence.ranked(candidates.variations(best.widths, banks, draw), most_cells)
            if not rivals or rivals[0].explained <= best.explained:
                break
            best = rivals[0]
        evidence.discount(best.widths)
        banks = np.concatenate([banks, best.widths[None]])
        room -= LOCATIONS_PER_CELL * best.n_cells
    return banks[len(present) :]
