"""Learning from stored stretches, backwards.

Two critics learn lambda-returns, and the actor climbs their slope along the action, as in TD3
(Fujimoto, van Hoof and Meger, 2018). Values are in the tally's `unit`, relative to the level.
"""

import math
from typing import Any

from sdm_gym._jit import helper, subroutine
from sdm_gym.approximators.lattice import (
    LIVE,
    MEAN,
    Lattice,
    differentiate,
    improve,
    read,
    slope,
)
from sdm_gym.approximators.whitening import whiten, with_action
from sdm_gym.arrays import Floats, Floats32
from sdm_gym.learning.actor.accidents import insured
from sdm_gym.learning.actor.actuators import clipped, from_env
from sdm_gym.learning.actor.memories import Memories, appraise
from sdm_gym.learning.discount import backed_up, level
from sdm_gym.learning.replay.buffer import age, oldest
from sdm_gym.learning.rule import NO_ACTION, Workspace
from sdm_gym.rng import below, random

_LARGEST_ERROR, _LARGEST_RATE = 1e9, 100.0  # so that every number stays within float32
_VISIT = 1e-4  # the weight of one replayed state in the shares of visits


@subroutine
def rehearse(rule: Any, memories: Memories, work: Workspace) -> None:
    """Replay one stretch, and update the memories once a batch of them is done."""
    buffer, tally, c = rule.buffer, rule.tally[0], rule.constants.actor
    stored = buffer.recorded[0] - oldest(buffer)
    span = 1 + stored // 10 if random(work.rng) < c.recent else stored
    _replay(rule, memories, work, buffer.recorded[0] - 1 - below(work.rng, span))
    tally["stretches"] += 1
    if tally["stretches"] >= c.batch and tally["weights"]:
        _update(rule, memories, work)


@helper
def _replay(rule: Any, memories: Memories, work: Workspace, serial: int) -> None:
    """It goes on into the episode before, or last steps would be replayed less than others."""
    buffer, tally, whitening = rule.buffer, rule.tally[0], memories.whitening
    taken, target = -1, 0.0  # the slot of the step that left this state, and that step's return
    c = rule.constants.actor
    for _ in range(c.stretch + 1):
        if serial < oldest(buffer):
            return
        slot = serial % len(buffer.steps)
        step, worth = buffer.steps[slot], -level(rule)
        if not step["terminal"]:
            weight = 1 / (1 + c.far_discount * whiten(whitening, buffer.states[slot]))
            read(memories.actor, LIVE, whitening.state)
            carried, trust = 0.0, tally["weights"]
            if taken >= 0:
                carried = _teach_critics(rule, memories, buffer.applied[taken], target, weight)
            trust = tally["weights"] - trust
            value = _value(rule, memories, work)
            if taken >= 0:
                _teach_actor(rule, memories, buffer.applied[taken], weight, trust)
            worth = min((value + carried) * tally["unit"], tally["ceiling"])
        serial, taken = step["before"], -1 if step["action"] == NO_ACTION else slot
        target = backed_up(rule, step["reward"], step["duration"], worth) / tally["unit"]


@helper
def _teach_critics(
    rule: Any, memories: Memories, applied: Floats, target: float, weight: float
) -> float:
    """Return how much of the error goes on to earlier steps: less, the more the action explored."""
    action, distance, error = rule.action, 0.0, 0.0
    for axis in range(len(action)):
        action[axis] = from_env(rule.actuators[axis], applied[axis])
        distance += (action[axis] - clipped(memories.actor.outputs[axis])) ** 2 / len(action)
    with_action(memories.whitening, action)
    for critic in (memories.first, memories.second):
        error += _teach_critic(rule, critic, memories.whitening.pair, target, weight) / 2
    return float(error * rule.trace_decay / (1 + rule.constants.actor.trace_cut * distance) ** 2)


@helper
def _teach_critic(rule: Any, critic: Lattice, x: Floats32, target: float, weight: float) -> float:
    """Noisy places count less, or they would blur the quiet ones where precision matters."""
    read(critic, LIVE, x)
    tally, rows, notes, c = rule.tally[0], critic.rows, critic.notes, rule.constants
    error, noise = clipped(target - critic.outputs[0], _LARGEST_ERROR), _noise(critic)
    if tally["updates"]:
        surprise = (abs(error) / (tally["mean_error"] + 1e-30) + 0.1) / noise
        change = c.actor.doubt_rate / len(rows) * min(surprise - 1, 10.0)
        for row in rows:
            notes[row] += change
        limit = c.accident * noise * tally["mean_error"]
        error = insured(rule.accidents, rule.tally, rule.action, error, limit, c.premium_window)
    weight /= noise if c.actor.doubt_power == 1 else noise**c.actor.doubt_power
    tally["errors"] += weight * abs(error)
    tally["weights"] += weight
    rule.pushes[0] = weight * error
    differentiate(critic, LIVE, x, rule.pushes, True)
    return error


@helper
def _noise(critic: Lattice) -> float:
    """How large errors are where it was last read, relative to their mean."""
    log_noise = 0.0
    for row in critic.rows:
        log_noise += critic.notes[row]
    return math.exp(clipped(log_noise, 10.0))


@helper
def _value(rule: Any, memories: Memories, work: Workspace) -> float:
    """Of about the actor's action. Noise keeps the actor from trusting a narrow peak."""
    c, action = rule.constants.actor, rule.action
    blur = c.smoothing * rule.tally[0]["fine"] * math.sqrt(6)
    for axis in range(len(action)):
        noise = blur * (random(work.rng) - random(work.rng))
        action[axis] = clipped(clipped(memories.actor.outputs[axis]) + noise)
    mean = appraise(memories, action)
    value = mean - c.pessimism * abs(memories.first.outputs[0] - memories.second.outputs[0])
    return float(min(value, rule.tally[0]["ceiling"] / rule.tally[0]["unit"]))


@helper
def _teach_actor(
    rule: Any, memories: Memories, applied: Floats, weight: float, trust: float
) -> None:
    """After `_value`. Slopes are scaled towards one size, so that steep states do not rule."""
    actor, whitening, tally = memories.actor, memories.whitening, rule.tally[0]
    slopes, pushes, n_seen, c = rule.action, rule.pushes, actor.n_inputs, rule.constants.actor
    pushes[0], size = 1.0, 0.0
    for axis in range(len(slopes)):
        slopes[axis] = 0.0
    for critic in (memories.first, memories.second):
        differentiate(critic, MEAN, whitening.pair, pushes, False)
        for i in range(n_seen, critic.n_inputs):
            along = slope(critic, MEAN, i)
            for axis in range(len(slopes)):
                slopes[axis] += along * whitening.matrix[n_seen + axis, i]
    for axis in range(len(slopes)):
        size += slopes[axis] ** 2 / len(slopes)
    size = math.sqrt(size)
    tally["slopes"] += trust * size
    scale = c.levelling * size + (1 - c.levelling) * tally["steepness"]
    for axis in range(len(slopes)):
        action = actor.outputs[axis]
        push = slopes[axis] / (2 * scale + 1e-20)
        push += tally["tether"] * (from_env(rule.actuators[axis], applied[axis]) - clipped(action))
        over = action - clipped(action)  # past a limit, only a push back inside means anything
        push = push if over * push <= 0 else 0.0
        pushes[axis] = weight * (push - c.recall * over - c.restraint * action)
    differentiate(actor, LIVE, whitening.state, pushes, True)
    for bank in range(len(actor.rows)):
        actor.notes[actor.rows[bank]] += _VISIT * (1 - actor.shares[bank])
        actor.notes[actor.rows[bank] + 1] += _VISIT * actor.shares[bank]


@helper
def _update(rule: Any, memories: Memories, work: Workspace) -> None:
    tally, actor, c = rule.tally[0], memories.actor, rule.constants.actor
    count = tally["updates"] = tally["updates"] + 1
    pull = max(0.01, 1 / count)
    tally["mean_error"] += pull * (tally["errors"] / tally["weights"] - tally["mean_error"])
    tally["steepness"] += pull * (tally["slopes"] / tally["weights"] - tally["steepness"])
    tally["errors"], tally["slopes"], tally["weights"], tally["stretches"] = 0.0, 0.0, 0.0, 0
    rate = min(work.clock[0]["learning_rate"], _LARGEST_RATE)
    rate /= math.sqrt(1 + age(rule.buffer) / c.settling)
    turn = rate * (count > 20)  # empty banks show no direction
    for critic in (memories.first, memories.second):
        step = c.critic_rate * rate * min(tally["mean_error"], 2.0)
        improve(critic, step, c.critic_turn * turn, c.decay * rate, c.follow, count)
    step = c.actor_rate * rate * min(1.0, count / 100)
    improve(actor, step, c.actor_turn * turn, c.actor_decay * rate, c.mean_pull / count, count)
    for row in range(len(actor.notes)):
        actor.notes[row] = actor.notes[row] * max(0.0, 1 - _VISIT * c.batch * c.stretch) + 1e-20
