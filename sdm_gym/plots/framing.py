"""Where a map looks unless it is told: at what the policy heeds, and where it lives by now."""

from collections.abc import Callable

import numpy as np

from sdm_gym.agents import Agent
from sdm_gym.arrays import Floats

_RECENT_SHARE, _FEWEST_RECENT = 0.25, 2_000  # of the stored states
_RARE = 0.25  # percent of those, on each side, that a range leaves out
_PROBES = 4_000  # decisions spent on the choice of coordinates
_TIED = 0.98  # the share of a coordinate's variance that the plane's must explain, for it to follow


def recent_states(agent: Agent) -> Floats:
    """The states of late training. An agent that stores none has its addresses stand for them."""
    learner = agent._learner
    states = learner.rule.visited_states(learner.banks)
    if (buffer := getattr(learner.rule, "buffer", None)) is not None and len(states):
        count = max(int(_RECENT_SHARE * len(states)), _FEWEST_RECENT)
        states = np.roll(states, -buffer.recorded[0], axis=0)[-count:]  # it is a ring
    return np.clip(states, *agent.visited_range)


def usual_range(values: Floats) -> tuple[float, float]:
    if not len(values):
        return 0.0, 0.0
    low, high = np.percentile(values, [_RARE, 100 - _RARE], method="nearest")
    return (low, high) if low < high else (values.min(), values.max())


def following(states: Floats, coordinates: list[int], candidates: list[int]) -> Floats:
    """How every coordinate changes with each of the plane's.

    Most are held. A candidate that is a linear function of the plane's follows them, since holding
    it would show only states that cannot occur.
    """
    slopes = np.eye(states.shape[1])[coordinates]
    if len(states) > 10 * len(coordinates):
        centred = states - states.mean(axis=0)
        given, others = centred[:, coordinates], centred[:, candidates]
        fit = np.linalg.lstsq(given, others)[0]
        is_tied = (others - given @ fit).var(axis=0) < (1 - _TIED) * others.var(axis=0)
        slopes[:, candidates] = fit * is_tied * (np.ptp(states[:, candidates], axis=0) > 0)
    return slopes


def telling_coordinates(
    states: Floats, candidates: list[int], decide: Callable[[Floats], Floats]
) -> list[int]:
    """The two candidates that sway the action most, or the only one that varies.

    A coordinate's sway is how much the actions change when it is shuffled among the states. That
    of the second counts only as far as the first does not determine it, since the states of a
    current and its torque, say, would all lie on one line of the plane.
    """
    varying = [k for k in candidates if len(states) and np.ptp(states[:, k])]
    if len(varying) <= 2:
        return varying or candidates[:2]
    rng = np.random.default_rng(0)
    sample = rng.choice(states, max(16, _PROBES // len(varying)))
    actions, sway = decide(sample), np.zeros(len(varying))
    for i, k in enumerate(varying):
        shuffled = sample.copy()
        shuffled[:, k] = rng.choice(states[:, k], len(sample))
        sway[i] = np.abs(decide(shuffled) - actions).mean() + 1e-9  # so that the rest breaks ties
    first = int(sway.argmax())
    correlation = np.asarray(np.corrcoef(states[:, varying], rowvar=False))[first]
    sway *= np.sqrt(np.clip(1 - correlation**2, 0, 1))
    sway[first] = -1
    return sorted([varying[first], varying[int(sway.argmax())]])
