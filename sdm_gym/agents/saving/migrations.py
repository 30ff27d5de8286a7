"""Older model files, brought to the present format before anything is made of them."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.lib.recfunctions import require_fields

from sdm_gym import spaces
from sdm_gym.learning.constants import DEFAULTS
from sdm_gym.learning.loop import LANE
from sdm_gym.learning.replay.buffer import STEP
from sdm_gym.learning.replay.local_models import LocalModels
from sdm_gym.learning.replay.rule import ACCIDENTS, TABLE_KEPT, TALLY
from sdm_gym.stored import Arrays


def from_format_1(header: dict[str, Any], arrays: Arrays) -> None:
    """The agent keeps its actions, discount, hold and the shape of its locations."""
    settings, action_space = header["settings"], spaces.rebuild(header["action_space"])
    if isinstance(action_space, Box):  # it was always a grid
        settings["action_bins"] = settings["action_bins"] or spaces.default_bins(
            action_space.low.size
        )
    table = spaces.action_table(action_space, settings["action_bins"])
    vectors, constants = table.reshape(len(table), -1).astype(np.float64), DEFAULTS
    lanes = arrays["lanes"] = require_fields(arrays["lanes"], LANE)  # new fields start at 0
    lanes["duration"] = lanes["held"] / settings["action_repeat"]
    arrays["lane_actions"], arrays["following"] = vectors[arrays["actions"]], arrays["actions"]
    if (old := arrays.get("tally")) is not None:
        is_table = arrays["next_review"][0] == 2**62
        if arrays["values"].shape[1] == LocalModels.sized(len(table), 0, 0.0).columns():
            constants = DEFAULTS._replace(most_slopes=0, spacing=0.3 if len(table) > 64 else 0.1)
        tally = arrays["tally"] = require_fields(old, TALLY)
        steps = arrays["steps"] = require_fields(arrays["steps"], STEP)
        steps["duration"], tally["hold"], tally["horizon"] = 1, 1, DEFAULTS.horizon
        tally["best_rate"] = steps["reward"].max(initial=0)
        tally["ends"], tally["table"] = steps["terminal"].any(), TABLE_KEPT * is_table
        constants = constants._replace(centres=False)  # its values were learned relative to 0
        arrays["recorded"] = np.append(old["recorded"], 0)
        arrays["due"] = np.append(arrays["next_review"], old["recorded"] + DEFAULTS.check_every)
        arrays["accidents"] = np.zeros(len(table), ACCIDENTS)
        arrays["accidents"]["updates"] = old["recorded"]
        arrays["applied"] = vectors[steps["action"]]
        arrays["forbidden"] = np.zeros((len(steps), 0), np.bool_)
    header |= {"constants": constants.plain(), "uses_masks": False}
    header |= {"baseline": None, "own_loop": None}


MIGRATIONS = {1: from_format_1}  # each leads to the next version
