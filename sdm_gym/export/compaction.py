"""Bringing a policy within a budget of bytes, and measuring what that loses."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from sdm_gym import checks
from sdm_gym.approximators.geometry import Geometry
from sdm_gym.approximators.whitening import signals_for
from sdm_gym.arrays import Flags, Floats
from sdm_gym.export import distil
from sdm_gym.export.policy import Policy
from sdm_gym.export.tables import Tables, differences
from sdm_gym.learning.actor.actuators import actuators_of
from sdm_gym.learning.actor.frozen import FrozenActor
from sdm_gym.learning.frozen import FrozenPolicy

SAMPLES, MOST_LABELS = 100_000, 10_000_000  # states to fit on, and their outputs in all
TRIALS = 2_000  # visited states on which the loss is measured
JITTER = 0.2  # of the way between two visited states, the most that a sample is moved
FEWEST_LOCATIONS, MOST_LOCATIONS = 8, 32  # in a row, while there are bytes for a second bank
MOST_BANKS = 24  # more take time, and add little
WORK = 0.42  # of the instructions of a 64 x 64 network, what a compact policy may take
RANKING_RATE, LEVEL_RATE = 0.03, 0.02  # step sizes: for each bank, and for all of them together

Teacher = Callable[[Floats], Floats]  # `Policy.outputs` of the full policy, or a faster equal


@dataclass(frozen=True)
class Report:
    """What an export holds. The losses are measured on visited states, not in closed loop."""

    n_bytes: int  # a bound on the compiled object's code and constants
    n_locations: int
    is_exact: bool = True
    agreement: float | None = None  # discrete actions: the share of states with an equally good one
    regret: float | None = None  # the value lost, as a share of what random actions would lose
    error: float | None = None  # continuous actions: the mean error, as a share of their range

    def __str__(self) -> str:
        size = f"At most {self.n_bytes:,} bytes compiled, with {self.n_locations:,} locations."
        if self.is_exact:
            return f"{size} Nothing was lost."
        if self.error is not None:
            return f"{size} In visited states, actions are off by {self.error:.2%} of their range."
        return (
            f"{size} It agrees with the agent in {self.agreement:.1%} of visited states, and loses "
            f"{self.regret:.2%} of the value that random actions would."
        )


def compact(
    policy: Policy, max_bytes: int | None, teacher: Teacher, states: Floats
) -> tuple[Policy, Report]:
    """The policy itself if it fits, or else the smaller one that loses least in these states."""
    budget = np.inf if max_bytes is None else checks.whole("max_bytes", max_bytes, 1)
    if (least := _size(policy)) <= budget:
        return policy, _report(policy)
    if len(states):
        smallest = _smallest(policy, states)
        least = min(least, _size(replace(policy, form=smallest)))
    if least > budget:
        raise ValueError(
            f"This policy does not fit in {max_bytes:,} bytes. "
            f"The least that it can take is {least:,}."
        )
    rng = np.random.default_rng(0)
    trials = states[rng.integers(len(states), size=TRIALS)]
    candidates = [_distilled(policy, _largest(policy, smallest, budget), teacher, states, rng)]
    if isinstance(policy.form, FrozenActor):
        candidates += _rounded(policy, policy.form, budget)
    elif policy.observations.categorical.all():  # a table has no shape for a lattice to follow
        candidates += _pruned(policy, policy.form, budget, states)
    wanted = teacher(trials)
    judged = [(each, _judge(each, trials, wanted)) for each in candidates]
    return min(judged, key=lambda pair: pair[1].regret or pair[1].error or 0)


def _size(policy: Policy) -> int:
    return Tables.of(policy).size()


def _report(policy: Policy) -> Report:
    form = policy.form
    count = len(form.banks) if isinstance(form, FrozenPolicy) else form.laws[..., 0, 0].size
    return Report(_size(policy), count)


def _judge(policy: Policy, trials: Floats, wanted: Floats) -> Report:
    report, outputs = replace(_report(policy), is_exact=False), policy.outputs(trials)
    if policy.actions is None:
        span = np.ptp(policy.bounds, axis=0)
        return replace(
            report, error=float(np.mean(abs(outputs - wanted) / np.where(span, span, 1)))
        )
    regrets = wanted.max(axis=1, keepdims=True) - wanted
    lost = regrets[np.arange(len(trials)), outputs.argmax(axis=1)]
    share = float(lost.mean() / (regrets.mean() or 1))
    return replace(report, agreement=float(np.mean(lost == 0)), regret=share)


def _smallest(policy: Policy, states: Floats) -> FrozenActor:
    """One bank of two blank locations. Scores pass for actuators that are never clipped."""
    if isinstance(form := policy.form, FrozenActor):  # holding a set point takes more than 8 bits
        return _resized(form._replace(laws=np.zeros(0, np.int16), n_tilings=0), 1, 2)
    geometry = Geometry(form.radii, form.angular, form.categorical)
    inputs = distil.whitened(signals_for(geometry, policy.observations.declared), states)
    empty: NDArray[Any] = np.zeros(0, np.int8)
    scores = actuators_of(Box(-1, 1, (policy.n_outputs,)))
    return _resized(FrozenActor(*inputs, distil.REACH, empty, empty, empty, 0, scores), 1, 2)


def _resized(form: FrozenActor, n_banks: int, n_locations: int) -> FrozenActor:
    shape = n_banks, n_locations, len(form.actuators), 1 + len(form.signals)
    flags: NDArray[Any] = np.zeros(shape[:2], np.int8)
    laws, directions = np.zeros(shape, form.laws.dtype), np.zeros((shape[3], n_banks))
    return form._replace(directions=directions, laws=laws, familiarity=flags)


def _largest(policy: Policy, form: FrozenActor, budget: float) -> FrozenActor:
    """As many banks as time and bytes allow, then as many locations as bytes do."""

    def most(counts: range, sized: Callable[[int], FrozenActor]) -> int:
        n_fit = bisect_right(counts, budget, key=lambda n: _size(replace(policy, form=sized(n))))
        return counts[max(0, n_fit - 1)]

    n_banks = min(MOST_BANKS, _banks_in_time(form, policy.observations.size))
    n_banks = most(range(1, 1 + n_banks), lambda n: _resized(form, n, FEWEST_LOCATIONS))
    n_locations = most(range(2, 1 + MOST_LOCATIONS), lambda n: _resized(form, n_banks, n))
    return _resized(form, n_banks, n_locations)


def _banks_in_time(form: FrozenActor, n_coordinates: int) -> int:
    """The counts are of instructions on a Cortex-M4, from gcc's code at -O2."""
    n_inputs, n_outputs = len(form.signals), len(form.actuators)
    network = 5 * 64 * (n_coordinates + 64 + n_outputs) + 10 * 128
    fixed = n_inputs * (5 * n_inputs + 60) + 80 * np.count_nonzero(form.signals["frequency"])
    per_bank = 60 + 5 * n_inputs + n_outputs * (20 + 11 * n_inputs)
    return max(2, int((WORK * network - fixed) / per_bank))


def _distilled(
    policy: Policy, blank: FrozenActor, teacher: Teacher, states: Floats, rng: np.random.Generator
) -> Policy:
    count = min(SAMPLES, MOST_LABELS // max(blank.laws.shape[2:]))
    points = _around(states, policy.observations.categorical, count, rng)
    if policy.actions is None:
        levels = (teacher(points) - blank.actuators["middle"]) * blank.actuators["per_half"]
        loss, rate = distil.level_loss(levels), LEVEL_RATE / len(blank.laws)
    else:
        loss, rate = distil.ranking_loss(teacher(points), rng), RANKING_RATE
    form = distil.fit(blank, points, loss, rate, rng)
    return replace(policy, form=distil.familiar_with(form, states))


def _around(states: Floats, categorical: Flags, count: int, rng: np.random.Generator) -> Floats:
    """Visited states, moved a little: a copy that errs must know the way back."""
    points, one, other = states[rng.integers(len(states), size=(3, count))]
    moves = JITTER * rng.random((count, 1)) ** 2
    swapped = np.where(rng.random(points.shape) < moves, other, points)
    return np.array(np.where(categorical, swapped, points + moves * (one - other)))


def _rounded(policy: Policy, form: FrozenActor, budget: float) -> list[Policy]:
    """The actor itself in fewer bits, if it is small and quick enough."""
    is_quick = len(form.laws) <= _banks_in_time(form, policy.observations.size)
    versions = (replace(policy, form=distil.rounded(form, bits)) for bits in (np.int16, np.int8))
    return [each for each in versions if is_quick and _size(each) <= budget]


def _pruned(policy: Policy, form: FrozenPolicy, budget: float, states: Floats) -> list[Policy]:
    """The locations that did most to set actions apart, in 8 bits, if any fit."""
    form, uses = differences(form), np.zeros(len(form.banks))
    distinct, counts = np.unique(states, axis=0, return_counts=True)
    for i in np.argsort(-counts)[:TRIALS]:
        rows, _, added = form.contributions(distinct[i])
        uses[rows] += counts[i] * np.ptp(added, axis=1)
    order, terms = np.argsort(-uses, kind="stable"), distil.quantised(form.terms, np.int8)[0]

    def keeping(count: int) -> Policy:
        rows = order[:count]
        kept = {name: getattr(form, name)[rows] for name in ("addresses", "banks", "keys")}
        return replace(policy, form=form._replace(**kept, terms=terms[rows], is_full=False))

    count = bisect_right(range(1, 1 + len(order)), budget, key=lambda n: _size(keeping(n)))
    return [keeping(count)] if count else []
