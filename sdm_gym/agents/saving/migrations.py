"""Older model files, brought to the present format before anything is made of them."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import require_fields

from sdm_gym import spaces
from sdm_gym.learning.constants import DEFAULTS
from sdm_gym.learning.loop import LANE
from sdm_gym.learning.replay.rule import TALLY
from sdm_gym.learning.stored import Arrays


def from_format_1(header: dict[str, Any], arrays: Arrays) -> None:
    """Fields that are new start at 0."""
    table = spaces.action_table(
        spaces.rebuild(header["action_space"]), header["settings"]["action_bins"]
    )
    vectors = table.reshape(len(table), -1).astype(np.float64)
    header |= {"constants": DEFAULTS._asdict(), "uses_masks": False}
    arrays["lanes"] = require_fields(arrays["lanes"], LANE)
    arrays["lane_actions"], arrays["following"] = vectors[arrays["actions"]], arrays["actions"]
    if "tally" in arrays:
        arrays["recorded"] = arrays["tally"]["recorded"]
        arrays["tally"] = require_fields(arrays["tally"], TALLY)
        arrays["applied"] = vectors[arrays["steps"]["action"]]
        arrays["forbidden"] = np.zeros((len(arrays["steps"]), 0), np.bool_)


MIGRATIONS = {1: from_format_1}  # each leads to the next version
