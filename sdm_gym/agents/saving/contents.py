"""What a model file says of a learner and its env, and how a learner is made from that."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium import registry
from pydantic import TypeAdapter

from sdm_gym import spaces
from sdm_gym.agents.rollout.wrappers import members
from sdm_gym.learning.constants import Constants
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.settings import Settings
from sdm_gym.stored import Arrays, Stored


def describe(learner: Learner) -> dict[str, Any]:
    return {
        "design": type(learner.settings).__name__,
        "settings": asdict(learner.settings),
        "constants": learner.constants.plain(),
        "observation_space": spaces.describe(learner.observations.space),
        "action_space": spaces.describe(learner.action_space),
        "uses_masks": bool(learner.exchange.forbidden.size),
    }


def rebuild(kinds: Iterable[type[Settings]], header: dict[str, Any], arrays: Arrays) -> Learner:
    if "policy" in header:
        raise ValueError("it was saved with policy_only, and lacks what learning needs")
    learner = untrained(Learner, kinds, header)
    learner.restore(Stored(arrays), header["uses_masks"])
    return learner


def untrained[L: Learner](
    make: type[L], kinds: Iterable[type[Settings]], header: dict[str, Any]
) -> L:
    kind = next((kind for kind in kinds if kind.__name__ == header["design"]), None)
    if kind is None:
        raise ValueError(f"it holds an agent with {header['design']}. Try sdm_gym.load")
    return make(
        spaces.rebuild(header["observation_space"]),
        spaces.rebuild(header["action_space"]),
        kind.from_keywords(header["settings"]),
        constants=TypeAdapter(Constants).validate_python(header["constants"]),
    )


def recipe(env: Any) -> tuple[str, dict[str, Any]] | None:
    """The id and the keywords that made an env, as far as plain data can say."""
    spec = getattr((members(env) or [env])[0], "spec", None)
    if spec is None:
        return None
    has_own_limit = spec.max_episode_steps != registry.get(spec.id, spec).max_episode_steps
    keywords = {"max_episode_steps": spec.max_episode_steps} if has_own_limit else {}
    for name, value in spec.kwargs.items():
        with suppress(TypeError, ValueError):
            plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            keywords[name] = json.loads(json.dumps(plain, allow_nan=False))
    for name in ("render_mode", "num_envs", "vectorization_mode", "vector_kwargs", "wrappers"):
        keywords.pop(name, None)
    return spec.id, keywords
