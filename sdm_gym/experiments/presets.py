"""The settings that an agent gets on a known env, under whatever the user gives."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from sdm_gym.experiments.schema import read_toml

_FOLDER = Path(__file__).with_name("settings")


@cache
def packaged(name: str) -> dict[str, Any]:
    """One of the TOML files in `settings/`. Do not change the result."""
    return read_toml(_FOLDER / f"{name}.toml")


def registered_id(env_id: str) -> str:
    """The id that `gym.make` would look up: with a version, and without a module."""
    namespace, name, version = parse_env_id(env_id.rpartition(":")[2])
    latest = find_highest_version(namespace, name)
    return get_env_id(namespace, name, latest if version is None else version)


def with_presets(
    agent: str, env_id: str, env_kwargs: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The paper's, the zoo's or our tuned settings for this agent and env, then `settings`."""
    preset: dict[str, Any] = {}
    for source in ("paper", "zoo", "tuned"):
        by_env = packaged(source).get(agent, {})
        preset |= deepcopy(by_env.get(registered_id(env_id), by_env.get("default", {})))

    def fill(value: Any) -> Any:
        """Expand {first, repeat, last} to a number per coordinate of the observation."""
        if isinstance(value, list):
            return [fill(item) for item in value]
        if not (isinstance(value, dict) and "repeat" in value):
            return value
        with gym.make(env_id, **env_kwargs) as env:
            size = gym.spaces.flatdim(env.observation_space)
        first, repeat, last = value.get("first", []), value["repeat"], value.get("last", [])
        return first + repeat * ((size - len(first) - len(last)) // len(repeat)) + last

    return {name: fill(value) for name, value in preset.items()} | dict(settings)
