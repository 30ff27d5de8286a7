"""What a world does at each state besides reporting it: ask the baseline, and read the mask."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from sdm_gym.agents.baseline import Baseline
from sdm_gym.agents.masks import Masks
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.loop import ENDED, STARTED, TRUNCATED, UNSEEN


class Guide:
    def __init__(self, learner: Learner, baseline: Baseline | None) -> None:
        self.learner, self.baseline, self.masks = learner, baseline, Masks(learner, baseline)
        self.use_masking = True

    @property
    def reads_masks(self) -> bool:
        return self.use_masking and not isinstance(self.masks.space, Box)

    def arrive(
        self, observations: Sequence[Any], masks: Sequence[Any] | None, last: Mapping[int, Any]
    ) -> None:
        """Follow up the exchange's events. `last` has the masks that ended episodes gave."""
        learner, baseline = self.learner, self.baseline
        allowed = None
        if masks is not None and self.reads_masks:
            allowed = self.masks.allowed(masks, len(learner.lanes))
            learner.resize(len(learner.lanes), len(learner.actions))
        events, forbidden = learner.exchange.events, learner.exchange.forbidden
        forbidden[:] = False
        for lane, event in enumerate(events.tolist()):
            if event & TRUNCATED and allowed is not None:
                final = self.masks.at_a_time_limit(last.get(lane))
                forbidden[0, lane] = False if final is None else final
                events[lane] |= UNSEEN * (final is None)
            if (starts := bool(event & STARTED)) or not event & ENDED:
                base = baseline.propose(observations[lane], lane, starts) if baseline else None
                if allowed is not None:
                    forbidden[int(starts), lane] = self.masks.forbidden(allowed[lane], base)

    def corrected(self) -> Any:
        """The plant's action in each lane: the baseline's, with the learner's correction."""
        baseline, corrections = self.baseline, self.learner.exchange.applied
        assert baseline
        bases = np.array([baseline.bases[lane] for lane in range(len(corrections))])
        return baseline.actions.batch(baseline.corrections.apply(bases, corrections))
