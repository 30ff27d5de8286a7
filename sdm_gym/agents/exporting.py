"""Taking an agent's policy elsewhere."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sdm_gym import __version__
from sdm_gym.agents.baseline import Baseline
from sdm_gym.agents.own_loop import OwnLoop
from sdm_gym.export import c_source
from sdm_gym.export.compaction import Report, compact
from sdm_gym.export.policy import Policy
from sdm_gym.export.stored_form import to_arrays
from sdm_gym.learning.learner import Learner
from sdm_gym.stored import Arrays


class Exporting(OwnLoop):
    env_id: str | None

    def export(self, path: str | os.PathLike[str], max_bytes: int | None = None) -> Report:
        """Write the greedy policy as one C99 source file, and a header beside it.

        The function is named after the file. With no `max_bytes` it acts as `predict` does.
        With one, the policy is made smaller if it must be, until the compiled object fits.
        Prints and returns the size, and what was lost.
        """
        c_source.destinations(Path(path))  # refuse a bad one before the work
        return self._write_c(path, *self._compacted(max_bytes))

    def _compacted(self, max_bytes: int | None) -> tuple[Policy, Report]:
        self.maintain()
        learner = self._learner
        teacher = learner.reader.greedy_actions if learner.is_actor else learner.reader.values
        states = learner.rule.visited_states(learner.banks)
        return compact(policy_of(learner), max_bytes, teacher, states)

    def _write_c(self, path: str | os.PathLike[str], policy: Policy, report: Report) -> Report:
        origin = f"{type(self).__name__} on {self.env_id or 'its own plant'}"
        notes = [str(report), *(_how_to_correct(self._baseline) if self._baseline else ())]
        description = [f"{origin}, from sdm-gym {__version__}.", *notes]
        source, header = c_source.write(policy, Path(path), description, bool(self._baseline))
        print(f"Wrote {c_source.identifier(source)}_act to {source} and {header}", *notes, sep="\n")
        return report

    def _policy_to_save(self, max_bytes: int | None) -> tuple[dict[str, Any], Arrays]:
        policy, report = self._compacted(max_bytes)
        print(report)
        steps = int(self._learner.clock[0]["steps"])
        saved = {"report": asdict(report), "hold": policy.hold, "steps": steps}
        return {"policy": saved}, to_arrays(policy.form)


def policy_of(learner: Learner) -> Policy:
    actions = None if learner.is_actor else learner.actions
    spaces = learner.observations, learner.action_space
    return Policy(learner.frozen(), *spaces, actions, learner.hold, learner.constants.favourite)


def _how_to_correct(baseline: Baseline) -> Iterator[str]:
    corrections, space = baseline.corrections, baseline.actions.space
    yield f"The action is a correction to the baseline {baseline.name}, which is not exported."
    if corrections.additive:
        yield f"Clip the baseline's action to {space}, add the correction, and clip again."
    else:
        other = "the number of an action, in row-major order" if space.shape else "the action"
        yield (
            f"{corrections.nothing[0]:.0f} means: do what the baseline says. Anything "
            f"else is {other}. The mask's first byte says whether the baseline's action is allowed."
        )
