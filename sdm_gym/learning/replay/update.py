"""The update of Expected Sarsa(lambda) for the greedy policy, along a stretch, backwards.

Besides values it learns the local noise: the log of how large TD errors are near a state, relative
to their size overall.
"""

import math
from typing import Any

from sdm_gym._jit import helper, subroutine
from sdm_gym.approximators.store import Approximator, Features, Store, activate_apart
from sdm_gym.arrays import Flags, Floats, signed
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.discount import backed_up, fade, level
from sdm_gym.learning.replay.buffer import age, oldest
from sdm_gym.learning.replay.local_models import (
    favour,
    read_noise,
    read_terms,
    write_noise,
    write_terms,
)
from sdm_gym.learning.rule import (
    NO_ACTION,
    Workspace,
    forbid,
    greedy,
    is_sound,
)
lazy from sdm_gym.learning.replay.rule import Replay


@helper
def head_start(rule: Replay) -> float:
    return float(rule.constants.head_start * rule.tally[0]["mean_error"])


@helper
def give_head_start(rule: Replay, features: Features, q: Floats) -> None:
    """Another action must beat the favourite by more than chance would. Each bank has its say."""
    if rule.constants.favourite != NO_ACTION:
        weight = 0.0
        for i in range(features.starts[-1]):
            weight += features.weights[i] / len(features.peaks)
        q[rule.constants.favourite] += weight * head_start(rule) + 1e-300


@subroutine
def _demote(rule: Replay, values: Floats, here: Features, forbidden: Flags, norm: float) -> None:
    """Put a table's forbidden actions below the others, so that it also serves without masks.

    Where locations are shared, that would spill over to states that allow the action.
    """
    live, changes, worst = rule.models.live, rule.models.changes, math.inf
    for action in range(len(forbidden)):
        worst = worst if forbidden[action] else min(worst, live[action])
    worst -= rule.tally[0]["mean_error"]
    for action in range(len(forbidden)):
        changes[action] = (worst - live[action]) / norm if forbidden[action] else 0.0
    write_terms(rule.models, values, here)


@helper
def _ceiling(rule: Replay) -> float:
    """The most that a state can be worth, above the level, once the rewards are known.

    With no end to pin them, values can run away at states that a time limit always cuts off.
    """
    tally = rule.tally[0]
    if tally["ends"] or not tally["informed"] or not fade(rule):
        return math.inf
    return float(max(0.0, tally["best_rate"] - tally["rate"]) / fade(rule))


@subroutine
def replay(
    rule: Replay, approximator: Approximator, work: Workspace, end: int, length: int
) -> None:
    """Update `length` transitions, from `end` back. Each hands its return to the one before."""
    values, buffer, c = approximator.store.values, rule.buffer, rule.constants
    live, mean = rule.models.live[: rule.n_actions], rule.models.mean[: rule.n_actions]
    chooser = mean if c.means_choose else live
    serial, action, target, ceiling = end, NO_ACTION, 0.0, _ceiling(rule)
    for _ in range(length + 1):
        if serial < oldest(buffer) or work.clock[0]["fault"]:
            return
        slot = serial % len(buffer.steps)
        step, worth = buffer.steps[slot], -level(rule)
        if not step["terminal"]:
            activate_apart(approximator, buffer.states[slot], work.here)
            norm = read_terms(rule.models, approximator, buffer.states[slot], work.here)
            work.progress[0]["replayed"] += signed(work.here.n_listed[0])
            noise, taken = read_noise(values, work.here), live[max(action, 0)]
            if buffer.forbidden.shape[1] and rule.tally[0]["table"]:
                _demote(rule, values, work.here, buffer.forbidden[slot], norm)
            give_head_start(rule, work.here, chooser)
            forbid(chooser, buffer.forbidden[slot])
            worth = min(live[greedy(chooser)], ceiling)
            if action != NO_ACTION:
                error, doubt = target - taken, _doubt(rule, approximator.store, serial)
                target = taken + _learn(rule, values, work, action, error, noise, norm, doubt)
                # In a table a return stops at an exploring action, which would bias it.
                if not rule.tally[0]["table"] or taken >= worth:
                    trace_decay = rule.trace_decay * trust(rule, noise) ** c.trace_trust_power
                    worth += trace_decay * (target - worth)
        serial, action = step["before"], signed(step["action"])
        target = backed_up(rule, step["reward"], step["duration"], worth)


@helper
def _learn(
    rule: Replay,
    values: Floats,
    work: Workspace,
    action: int,
    error: float,
    noise: float,
    norm: float,
    doubt: float,
) -> float:
    """Learn from a TD error, and return it as it was taken."""
    tally, c = rule.tally[0], rule.constants
    if not is_sound(error * work.clock[0]["learning_rate"], work.clock[0]):
        return 0.0
    span = min(c.error_span, 1 + age(rule.buffer) / c.error_spans_lived)
    tally["mean_error"] += (abs(error) - tally["mean_error"]) / span
    expected = tally["mean_error"] * math.exp(max(noise, -30.0))
    surprise = abs(error) / (expected + 1e-300)
    if noise < -c.quiet:
        surprise = max(surprise, 1.0)
    write_noise(values, work.here, math.log1p(c.noise_rate * (surprise - 1)))
    if not tally["table"]:  # there states have nothing in common
        error = _insured(rule.accidents[action], error, c.accident * expected, c)
    change = _step_size(rule, work) * trust(rule, noise) * error / norm
    shared = 0.0 if tally["table"] else c.logged_shared if doubt else c.shared
    alike = rule.models.changes
    for other in range(rule.n_actions):
        alike[other] = 1.0
    for axis in range(len(rule.places)):
        places = rule.places[axis]
        for other in range(rule.n_actions):
            alike[other] *= max(0.0, 1 - abs(places[other] - places[action]))
    for other in range(rule.n_actions):
        rule.models.changes[other] = change * (shared + (1 - shared) * alike[other])
    if doubt:
        live, step = rule.models.live, _step_size(rule, work) * trust(rule, noise) / norm
        # Errors can vanish while an untried action still leads, so its lead pulls too.
        lead = live[greedy(live[: rule.n_actions])] - live[action] + tally["margin"]
        pull = doubt * expected + c.tether * (1 - shared) * lead
        favour(rule.models, action, step * pull, c.softness * (expected + tally["margin"]))
    write_terms(rule.models, values, work.here)
    return error


@helper
def holds_a_log(rule: Replay) -> bool:
    return bool(rule.tally[0]["logged"] > oldest(rule.buffer))


@helper
def _doubt(rule: Replay, store: Store, serial: int) -> float:
    """For a logged row, the share of the local noise that may be a false lead. Else 0.

    It grows with the locations to a row, since each can fit some of the noise.
    """
    if serial >= rule.tally[0]["logged"]:
        return 0.0
    c, stored = rule.constants, rule.buffer.recorded[0] - oldest(rule.buffer)
    return float(min(c.doubt * store.counts[0]["size"] / stored, c.most_doubt))


@helper
def _insured(accidents: Any, error: float, limit: float, c: Constants) -> float:
    """An error past the limit says little about its state, so all the action's steps share it.

    The mean is kept. Where such errors recur, the local noise soon lifts the limit.
    """
    own = min(max(error, -limit), limit)
    accidents["updates"] += 1
    span = 1 + c.premium_window * accidents["updates"]
    accidents["premium"] += (error - own - accidents["premium"]) / span
    return float(own + accidents["premium"])


@helper
def _step_size(rule: Replay, work: Workspace) -> float:
    c = rule.constants
    settled = age(rule.buffer) / (c.table_settling if rule.tally[0]["table"] else c.settling)
    return float(work.clock[0]["learning_rate"] / math.sqrt(1 + settled))


@helper
def shrink_rate(rule: Replay, work: Workspace) -> float:
    """The penalty is paid once for each pass over the stored experience, so data outweigh it."""
    c = rule.constants
    stored = c.shortest_pass + rule.buffer.recorded[0] - oldest(rule.buffer)
    passes = (1 + rule.replay_ratio) * c.shrink_every / stored
    penalty = c.shrinkage * (1 - rule.tally[0]["certainty"])
    if holds_a_log(rule):  # it would lift the actions that the log never took
        penalty *= max(0, rule.buffer.recorded[0] - rule.tally[0]["logged"]) / stored
    return float(min(1.0, penalty * _step_size(rule, work) * passes))


@helper
def trust(rule: Replay, noise: float) -> float:
    """The weight of an update. Noisy states count less, or they would blur quiet neighbours."""
    least = max(rule.constants.least_trust, float(rule.tally[0]["certainty"]))
    return max(least, math.exp(-rule.constants.trust_power * max(noise, 0.0)))
