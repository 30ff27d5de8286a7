"""Whether an env leaves anything to chance, judged by how alike its steps from like states are.

If it does not, large TD errors are no noise but what is left to learn, and the guards against noise
only hold the agent back. They ease off as its certainty rises from 0.
"""

import numpy as np

from sdm_gym.arrays import Flags, Floats, Ints
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.growth.candidates import without_spikes
from sdm_gym.learning.replay.rule import Replay


def certainty(rule: Replay, sample: Ints, spread: Floats, angular: Flags) -> float:
    """0 unless the env is predictable."""
    buffer, c, decisions = rule.buffer, rule.constants, rule.buffer.recorded[0]
    # Where episodes end, even a sure reward may jump.
    sample = sample[buffer.steps_at(sample)["terminal"] == 0]
    # Until it is informed, the agent needs all its exploration to roam.
    if decisions < c.first_judged or not rule.tally[0]["informed"] or len(sample) < 2 * c.probes:
        return 0.0
    steps = buffer.steps_at(sample)
    states = without_spikes(buffer.origins(sample), c)
    changes = without_spikes(buffer.states_at(sample), c) - states
    changes[:, angular] = np.angle(np.exp(1j * changes[:, angular]))
    for array in states, changes:
        array /= np.where(spread > 0, spread, np.inf)
    if not _is_predictable(states, steps["action"], changes, steps["reward"], c):
        return 0.0
    return float(min(decisions / (decisions + c.half_certain), c.most_certain))


def _is_predictable(
    states: Floats, actions: Ints, changes: Floats, rewards: Floats, c: Constants
) -> bool:
    """Whether a state and an action settle the reward and the change of every coordinate.

    The steps come in random order, with states and changes in standard deviations of the states.
    """
    # A coordinate of pure noise matters only if it moves others, and then their scatter shows it.
    lasts = changes.std(axis=0) < c.memoryless
    probes, neighbours = np.arange(c.probes), _neighbours(states[:, lasts], actions, c.probes)
    outcomes = np.column_stack([changes[:, lasts], rewards])
    near = np.abs(outcomes[probes] - outcomes[neighbours]).sum(axis=0)
    far = np.abs(outcomes[probes] - outcomes[probes + c.probes]).sum(axis=0)
    return bool((near <= c.most_scatter * far).all())


def _neighbours(states: Floats, actions: Ints, n_probes: int) -> Ints:
    """For each probe, the nearest later step with its action; failing that, a stranger."""
    neighbours = np.arange(n_probes) + n_probes
    for action in np.intersect1d(actions[:n_probes], actions[n_probes:]):
        rivals = n_probes + np.flatnonzero(actions[n_probes:] == action)
        columns = np.ascontiguousarray(states[rivals].T)
        for probe in np.flatnonzero(actions[:n_probes] == action):
            distances = np.square(columns - states[probe, :, None]).sum(axis=0)
            neighbours[probe] = rivals[distances.argmin()]
    return neighbours
