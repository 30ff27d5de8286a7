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
from sdm_gym.arrays import Floats, Words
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
    tally, c = rule.tally[0], rule.constants.actor
    _replay(rule, memories, work, _choose(rule, memories, work.rng))
    tally["stretches"] += 1
    if tally["stretches"] >= c.batch and tally["weights"]:
        _update(rule, memories, work)


@helper
def _choose(rule: Any, memories: Memories, rng: Words) -> int:
    """The end of a stretch. Only its first state has a say, or outcomes would be biased."""
    buffer, c = rule.buffer, rule.constants.actor
    stored = buffer.recorded[0] - oldest(buffer)
    span = 1 + stored // 10 if random(rng) < c.recent else stored
    chosen, farthest = buffer.recorded[0] - 1 - below(rng, span), -1.0
    for _ in range(c.rivals if random(rng) < c.choosy else 0):
        first = last = buffer.recorded[0] - 1 - below(rng, span)
        for _ in range(c.stretch):
            first = max(buffer.steps[first % len(buffer.steps)]["before"], oldest(buffer))
        far = whiten(memories.whitening, buffer.states[first % len(buffer.steps)])
        if far > farthest:
            chosen, farthest = last, far
    return int(chosen)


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
            far = whiten(whitening, buffer.states[slot])
            read(memories.actor, LIVE, whitening.state)
            carried, trust = 0.0, 0.0
            if taken >= 0:
                carried, trust = _teach_critics(rule, memories, buffer.applied[taken], target, far)
            value = _value(rule, memories, work)
            if taken >= 0:
                tally["slopes"] += trust * _teach_actor(rule, memories, buffer.applied[taken])
            worth = min((value + carried) * tally["unit"], tally["ceiling"])
        serial, taken = step["before"], -1 if step["action"] == NO_ACTION else slot
        target = backed_up(rule, step["reward"], step["duration"], worth) / tally["unit"]


@helper
def _teach_critics(
    rule: Any, memories: Memories, applied: Floats, target: float, far: float
) -> tuple[float, float]:
    """Return the error that goes on to earlier steps, and the weight that this one had."""
    action, tally, c = rule.action, rule.tally[0], rule.constants.actor
    distance, errors, weights = 0.0, 0.0, 0.0
    for axis in range(len(action)):
        action[axis] = from_env(rule.actuators[axis], applied[axis])
        distance += (action[axis] - clipped(memories.actor.outputs[axis])) ** 2 / len(action)
    with_action(memories.whitening, action)
    for critic in (memories.first, memories.second):
        read(critic, LIVE, memories.whitening.pair)
        noise = _noise(critic)
        error = _as_taken(rule, critic, clipped(target - critic.outputs[0], _LARGEST_ERROR), noise)
        # Noisy places count less, or they would blur the quiet ones where precision matters.
        weight = 1 / (1 + c.far_discount * far) / noise
        rule.pushes[0] = weight * error
        differentiate(critic, LIVE, memories.whitening.pair, rule.pushes, True)
        errors, weights = errors + error, weights + weight
        tally["errors"] += weight * abs(error)
    tally["weights"] += weights
    return errors / 2 * rule.trace_decay / (1 + c.trace_cut * distance) ** 2, weights


@helper
def _as_taken(rule: Any, critic: Lattice, error: float, noise: float) -> float:
    """Learn the local noise from an error, and share out what lies far past it."""
    tally, c = rule.tally[0], rule.constants
    if not tally["updates"]:
        return error
    surprise = (abs(error) / (tally["mean_error"] + 1e-30) + 0.1) / noise
    change = c.actor.doubt_rate / len(critic.rows) * min(surprise - 1, 10.0)
    for row in critic.rows:
        critic.notes[row] += change
    limit = c.accident * noise * tally["mean_error"]
    return insured(rule.accidents, rule.tally, rule.action, error, limit, c.premium_window)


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
        noise = blur * (random(work.rng) - random(work.rng)) * (rule.actuators[axis]["half"] > 0)
        action[axis] = clipped(clipped(memories.actor.outputs[axis]) + noise)
    mean = appraise(memories, action)
    value = mean - c.pessimism * abs(memories.first.outputs[0] - memories.second.outputs[0])
    return float(min(value, rule.tally[0]["ceiling"] / rule.tally[0]["unit"]))


@helper
def _teach_actor(rule: Any, memories: Memories, applied: Floats) -> float:
    """After `_value`. Return the size of the slopes, which are levelled so that none rules."""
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
        slopes[axis] *= rule.actuators[axis]["half"] > 0  # with no range, there is no slope to know
        size += slopes[axis] ** 2 / len(slopes)
    size = math.sqrt(size)
    scale = c.levelling * size + (1 - c.levelling) * tally["steepness"]
    for axis in range(len(slopes)):
        action = actor.outputs[axis]
        push = slopes[axis] / (2 * scale + 1e-20)
        push += tally["tether"] * (from_env(rule.actuators[axis], applied[axis]) - clipped(action))
        over = action - clipped(action)  # past a limit, only a push back inside means anything
        push = push if over * push <= 0 else 0.0
        pushes[axis] = push - c.recall * over - c.restraint * action
    differentiate(actor, LIVE, whitening.state, pushes, True)
    for bank in range(len(actor.rows)):
        actor.notes[actor.rows[bank]] += _VISIT * (1 - actor.shares[bank])
        actor.notes[actor.rows[bank] + 1] += _VISIT * actor.shares[bank]
    return size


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
        # Steps follow the error and also make some. Any larger, and it would never fall.
        step = c.critic_rate * rate * min(tally["mean_error"], 2.0) / math.sqrt(critic.n_inputs)
        improve(critic, step, c.critic_turn * turn, c.decay * rate, c.follow, count)
    # The more actuators share one reward, the longer critics take to tell them apart.
    step = c.actor_rate * rate * min(1.0, count / 100) / math.sqrt(len(actor.outputs))
    improve(actor, step, c.actor_turn * turn, c.actor_decay * rate, c.mean_pull / count, count)
    for row in range(len(actor.notes)):
        actor.notes[row] = actor.notes[row] * max(0.0, 1 - _VISIT * c.batch * c.stretch) + 1e-20
