"""Taking an agent's policy elsewhere."""

import os
from pathlib import Path

from sdm_gym import __version__
from sdm_gym.export import c_source
from sdm_gym.export.compaction import Report, compact
from sdm_gym.export.policy import Policy
from sdm_gym.learning.learner import Learner


class Exporting:
    _learner: Learner
    env_id: str | None

    def export(self, path: str | os.PathLike[str], max_bytes: int | None = None) -> Report:
        """Write the greedy policy as one C99 source file, and a header beside it.

        The function is named after the file. With no `max_bytes` it acts as `predict` does.
        With one, the policy is made smaller if it must be, until the compiled object fits.
        Prints and returns the size, and what was lost.
        """
        source, header = c_source.destinations(Path(path))
        policy, report = self._compacted(max_bytes)
        origin = f"{type(self).__name__} on {self.env_id or 'an unnamed env'}"
        c_source.write(policy, source, [f"{origin}, sdm-gym {__version__}.", str(report)], False)
        print(f"Wrote {c_source.identifier(source)}_act to {source} and {header}\n{report}")
        return report

    def _compacted(self, max_bytes: int | None) -> tuple[Policy, Report]:
        learner, reader = self._learner, self._learner.reader
        actions = None if learner.is_actor else learner.actions
        policy = Policy(
            learner.frozen(), learner.observations, learner.action_space, actions, learner.hold
        )
        teacher = reader.greedy_actions if learner.is_actor else reader.values
        return compact(policy, max_bytes, teacher, learner.rule.visited_states(learner.banks))
