"""An agent's settings as its attributes."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from sdm_gym.learning.learner import Learner
from sdm_gym.learning.settings import NAMES, Settings


def _setting(name: str) -> Any:
    """A setting as it is in force. Assigned, as on SB3's agents, it takes effect or is refused."""

    def get(agent: Adjustable) -> Any:
        chosen = dict(zip(("gamma", "action_repeat"), agent._learner.rule.pace(), strict=True))
        return chosen.get(name, getattr(agent.settings, name))

    return property(get, lambda agent, value: agent._change({name: value}))


class Adjustable:
    _learner: Learner
    vars().update({name: _setting(name) for name in NAMES})
    learning_rate: Any
    epsilon: Any
    gamma: Any
    replay_ratio: Any
    action_repeat: int

    @property
    def settings(self) -> Settings:
        return self._learner.settings

    def _change(self, changes: dict[str, Any]) -> None:
        settings = asdict(self.settings)
        wanted = self.settings.from_keywords(settings | changes)
        fixed = {name: settings[name] for name in changes.keys() - wanted.ADJUSTABLE}
        for name, given in fixed.items():
            new, value = getattr(wanted, name), getattr(self, name)
            if not (np.array_equal(new, value) or np.array_equal(new, given)):
                raise ValueError(f"{name} is {value!r} in the model, and cannot be changed")
        self._learner.adjust(replace(wanted, **fixed))
