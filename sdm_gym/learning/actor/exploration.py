"""An actor's exploring noise. Its size and its correlation time are drawn anew for each mood.

No one kind of noise suits all plants, nor both finding a goal and holding it precisely.
"""

import math
from typing import Any

import numpy as np

from sdm_gym._jit import helper
from sdm_gym.arrays import Floats, Words
from sdm_gym.learning.actor.constants import ActorConstants
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.growth import neighbours
from sdm_gym.learning.growth.neighbours import Steps
from sdm_gym.rng import normal, random
from sdm_gym.slices import SLICE, Job

MOOD = [("mood_left", "i8"), ("loudness", "f8"), ("drift_time", "f8")]


@helper
def drift_on(drift: Floats, mood: Any, tally: Any, rng: Words, c: ActorConstants) -> None:
    """Advance noise of unit size. The mood's `loudness` is relative to the exploration rate."""
    if mood["mood_left"] <= 0 and tally["informed"]:
        mood["mood_left"], mood["drift_time"] = c.mood, c.longest_drift ** random(rng)
        mood["loudness"] = (c.quietest * tally["fine"] / tally["noise"]) ** random(rng)
    elif mood["mood_left"] <= 0:
        longest = c.roaming_drift * tally["hold"]  # a slow plant's range takes long pushes to show
        mood["mood_left"], mood["drift_time"] = c.roaming_mood, longest ** random(rng)
        mood["loudness"] = c.roaming_noise
    mood["mood_left"] -= 1
    kept = 1 - 1 / mood["drift_time"]
    for axis in range(len(drift)):
        drift[axis] = kept * drift[axis] + math.sqrt(1 - kept**2) * normal(rng)


def renew_noise(tally: Any, age: int, c: ActorConstants) -> None:
    """Noise falls with age. `fine` is less, where critics see small changes of action clearly."""
    noise = max(c.noise / (1 + tally["informed"] * age / c.quieting), c.least_noise)
    visible = tally["mean_error"] / (tally["steepness"] + 1e-30) if tally["updates"] else noise
    tally["noise"], tally["fine"] = noise, np.clip(visible, c.finest * noise, noise)


def state_decides_reward(steps: Steps, actions: Floats, c: Constants) -> Job[bool]:
    """Whether rewards are more than a cost of the actions, bar those that end an episode."""
    going = ~steps.terminal
    if not going.any():
        return True
    steps, actions = Steps._make(column[going] for column in steps), actions[going]
    costs = np.column_stack([np.ones(len(actions)), actions, actions**2, np.abs(actions)])
    yield SLICE
    rewards = steps.outcomes[:, -1]
    rest = rewards - costs @ np.linalg.lstsq(costs, rewards)[0]
    if rest.std() <= 0.01 * rewards.std() + 1e-12:
        return False
    steps.outcomes[:, -1], steps.actions[:] = rest, 0
    yield SLICE
    return (yield from neighbours.state_decides_reward(steps, c))
