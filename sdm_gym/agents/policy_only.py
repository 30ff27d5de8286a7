"""What `load` makes of a file that was saved with `policy_only`."""

import os
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter

from sdm_gym import checks
from sdm_gym.agents.exporting import Exporting, policy_of
from sdm_gym.agents.saving.contents import untrained
from sdm_gym.arrays import Floats
from sdm_gym.export.compaction import Report
from sdm_gym.export.policy import Policy
from sdm_gym.export.stored_form import from_arrays
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.settings import Settings
from sdm_gym.stored import Arrays

_OFFERED = {"observation_space", "action_space", "actions", "baseline", "max_correction"}
_OFFERED |= {"coverage", "env", "set_env", "env_id", "env_kwargs", "num_timesteps"}


class _Reader:
    """The compiled readers' queries, in NumPy. Its values only rank the actions."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def values(self, points: Floats) -> Floats:
        checks.finite("The observation", points)
        return self._policy.outputs(points)

    def greedy_actions(self, points: Floats) -> Any:
        values = self.values(points)
        return values if self._policy.actions is None else values.argmax(axis=1)

    def greedy_action(self, points: Floats) -> int:
        return int(self.greedy_actions(points)[-1])

    def values_and_coverage(self, points: Floats) -> tuple[Floats, Floats]:
        return self.values(points), self._policy.coverage(points)


class Replica(Learner):
    """A learner that has learned nothing, and answers from a stored policy."""

    _form: Any
    _hold: int

    @staticmethod
    def of(kinds: Iterable[type[Settings]], header: dict[str, Any], arrays: Arrays) -> Replica:
        replica, saved = untrained(Replica, kinds, header), header["policy"]
        n_outputs = replica.vectors.shape[1] if replica.is_actor else len(replica.actions)
        replica._form = from_arrays(arrays, replica.observations.size, n_outputs)
        replica.clock["steps"] = checks.whole("num_timesteps", saved["steps"], 0, 2**62)
        replica._hold = checks.whole("action_repeat", saved["hold"], 1)
        return replica

    def frozen(self) -> Any:
        return self._form

    @property
    def hold(self) -> int:
        return self._hold

    @property
    def reader(self) -> Any:
        return _Reader(policy_of(self))


class PolicyOnly:
    """A greedy policy, behind the part of an agent's API that needs nothing more."""

    def __init__(self, agent: Exporting, saved: dict[str, Any]) -> None:
        self._agent = agent
        self.report = TypeAdapter(Report).validate_python(saved["report"])
        self.action_repeat, self.memory_size = agent._learner.hold, self.report.n_locations

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """As an agent's, but it never explores."""
        return self._agent.predict(observation, state, episode_start, True, action_masks)

    def export(self, path: str | os.PathLike[str], max_bytes: int | None = None) -> Report:
        """As an agent's, but it cannot make the policy any smaller."""
        if max_bytes is not None and checks.whole("max_bytes", max_bytes, 1) < self.report.n_bytes:
            raise ValueError(
                f"This policy takes {self.report.n_bytes:,} bytes. To make it smaller takes the "
                "stored states, which only a full model has."
            )
        return self._agent._write_c(path, policy_of(self._agent._learner), self.report)

    def __getattr__(self, name: str) -> Any:
        if name not in _OFFERED:
            raise AttributeError(
                f"A model that was saved with policy_only has no {name}: it can only predict. "
                "Load the full model for that."
            )
        return getattr(self._agent, name)
