"""Whether an env leaves anything to chance, judged by how alike its steps from like states are.

If it does not, large TD errors are no noise but what is left to learn, and the guards against noise
only hold the agent back. They ease off as its certainty rises from 0.
"""

import numpy as np

from sdm_gym.agents.experience import origins, states_at, steps_at, without_spikes
from sdm_gym.agents.replay import Replay
from sdm_gym.arrays import Flags, Floats, Ints

FIRST_JUDGED = 5_000  # decisions
HALF_CERTAIN = 10_000
MOST_CERTAIN = 0.85  # with no exploration left, a poor habit could stay for good
_PROBES = 200
_MOST_SCATTER = 1 / 3  # between the outcomes of neighbours, as a share of that between strangers
_MEMORYLESS = 1.25  # a coordinate that is drawn afresh moves by 1.41 standard deviations a step


def certainty(rule: Replay, sample: Ints, spread: Floats, angular: Flags) -> float:
    """0 unless the env is predictable. It rises slowly: the guards speed up early learning."""
    decisions, informed = rule.tally[0]["recorded"], rule.tally[0]["informed"]
    # Where episodes end, even a sure reward may jump.
    sample = sample[steps_at(rule, sample)["terminal"] == 0]
    # Until it is informed, the agent needs all its exploration to roam.
    if decisions < FIRST_JUDGED or not informed or len(sample) < 2 * _PROBES:
        return 0.0
    steps = steps_at(rule, sample)
    states = without_spikes(origins(rule, sample))
    changes = without_spikes(states_at(rule, sample)) - states
    changes[:, angular] = np.angle(np.exp(1j * changes[:, angular]))
    for array in states, changes:
        array /= np.where(spread > 0, spread, np.inf)
    if not _is_predictable(states, steps["action"], changes, steps["reward"]):
        return 0.0
    return float(min(decisions / (decisions + HALF_CERTAIN), MOST_CERTAIN))


def _is_predictable(states: Floats, actions: Ints, changes: Floats, rewards: Floats) -> bool:
    """Whether a state and an action settle the reward and the change of every coordinate.

    The steps come in random order, with states and changes in standard deviations of the states.
    """
    # A coordinate of pure noise matters only if it moves others, and then their scatter shows it.
    lasts = changes.std(axis=0) < _MEMORYLESS
    probes, neighbours = np.arange(_PROBES), _neighbours(states[:, lasts], actions)
    outcomes = np.column_stack([changes[:, lasts], rewards])
    near = np.abs(outcomes[probes] - outcomes[neighbours]).sum(axis=0)
    far = np.abs(outcomes[probes] - outcomes[probes + _PROBES]).sum(axis=0)
    return bool((near <= _MOST_SCATTER * far).all())


def _neighbours(states: Floats, actions: Ints) -> Ints:
    """For each probe, the nearest later step with its action; failing that, a stranger."""
    neighbours = np.arange(_PROBES) + _PROBES
    for action in np.intersect1d(actions[:_PROBES], actions[_PROBES:]):
        rivals = _PROBES + np.flatnonzero(actions[_PROBES:] == action)
        columns = np.ascontiguousarray(states[rivals].T)
        for probe in np.flatnonzero(actions[:_PROBES] == action):
            distances = np.square(columns - states[probe, :, None]).sum(axis=0)
            neighbours[probe] = rivals[distances.argmin()]
    return neighbours
