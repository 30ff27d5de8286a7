"""How much further than the default agent could the swimmer go, given the simulator?

From each start, a beam search tries both torques at every decision, and keeps the best swimmer in
each small cell of angles and spins. So it compares whole gaits, and it knows when the time is up.
The cells make it approximate: it finds distances that can be had, and proves no bound.
"""

import math
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import gymnasium as gym
import numba
import numpy as np

from sdm_gym import SDMSarsa
from sdm_gym.envs import swimmer
from sdm_gym.experiments import evaluate
from sdm_gym.experiments.evaluation import TEST_SEED

TASK, EPISODES, SEARCHED = "Swimmer2Link-v0", 2_000, 500
DECISIONS, HOLD = 200, 10
CELL = np.array([0.04, 0.7, 0.04, 0.7])  # angle and spin of each link
GLIDE = 0.4  # seconds for which a swimmer's speed is counted as distance
LAG = 1.0  # a swimmer this far behind the leader is dropped


@numba.njit
def branch(states):
    """Every state after each torque."""
    following = np.concatenate((states, states))
    for i, state in enumerate(following):
        for _ in range(HOLD):
            state[6] = swimmer.TORQUE if i < len(states) else -swimmer.TORQUE
            swimmer._advance(state, 2)
    return following


def furthest(start):
    states = gym.make(TASK).unwrapped.start_state(start)[None]
    for _ in range(DECISIONS):
        states = branch(states)
        promise = states[:, swimmer.CENTRE_X] + GLIDE * states[:, 0]
        order = np.argsort(-promise)[: np.count_nonzero(promise > promise.max() - LAG)]
        cells = np.floor(states[order, 2:6] / CELL).astype(np.int64) @ 1000 ** np.arange(4)
        states = states[order[np.unique(cells, return_index=True)[1]]]
    return states[:, swimmer.CENTRE_X].max()


if __name__ == "__main__":
    agent = SDMSarsa(TASK, seed=0).learn(2_000_000)
    swum = swimmer.DT * evaluate(agent, TASK, episodes=EPISODES)
    with closing(gym.make_vec(TASK, EPISODES)) as envs, ProcessPoolExecutor() as pool:
        starts, _ = envs.reset(seed=TEST_SEED)
        found = np.array(list(pool.map(furthest, starts[:SEARCHED])))
    gains = (found - swum[:SEARCHED]).clip(0)  # the agent's own path is a candidate too
    print(f"The agent swims {swum.mean():.3f} from the {EPISODES:,} test starts.")
    print(
        f"From the first {SEARCHED}, the search adds {gains.mean():.3f}, with a standard error of "
        f"{gains.std() / math.sqrt(SEARCHED):.3f}, and {np.median(gains):.3f} at the median."
    )
