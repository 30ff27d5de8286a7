"""What goes into a model file, and how an agent is made from one."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import registry

from sdm_gym import __version__, checks
from sdm_gym.agents import model_file, spaces
from sdm_gym.agents.engine import agent_rng
from sdm_gym.agents.stored import Stored
from sdm_gym.agents.wrappers import members

if TYPE_CHECKING:
    from sdm_gym.agents.agent import Agent


def recipe(env: Any) -> tuple[str, dict[str, Any]] | None:
    """The id and the keywords that made an env, as far as plain data can say."""
    spec = getattr((members(env) or [env])[0], "spec", None)
    if spec is None:
        return None
    keywords = {"max_episode_steps": spec.max_episode_steps} if _has_own_limit(spec) else {}
    for name, value in spec.kwargs.items():
        with suppress(TypeError, ValueError):
            keywords[name] = json.loads(json.dumps(_plain(value), allow_nan=False))
    for name in ("render_mode", "num_envs", "vectorization_mode", "vector_kwargs", "wrappers"):
        keywords.pop(name, None)
    return spec.id, keywords


def _has_own_limit(spec: Any) -> bool:
    return bool(spec.max_episode_steps != registry.get(spec.id, spec).max_episode_steps)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def save(agent: Agent, file: model_file.File) -> None:
    log = agent._log
    header = {
        "written_by": f"sdm-gym {__version__}",
        "design": type(agent.settings).__name__,
        "settings": asdict(agent.settings),
        "observation_space": spaces.describe(agent.observation_space),
        "action_space": spaces.describe(agent.action_space),
        "seed": agent.seed,
        "verbose": agent.verbose,
        "tensorboard_log": agent.tensorboard_log and str(agent.tensorboard_log),
        "stats_window_size": log.episodes.maxlen,
        "env_id": agent.env_id,
        "env_kwargs": agent.env_kwargs,
        "bookmark": agent._stage.current_bookmark(),
        "n_episodes": log.n_episodes,
        "episodes": [[float(each.get(key, 0)) for key in "rlt"] for each in log.episodes],
        "successes": [bool(each) for each in log.successes],
    }
    model_file.write(file, header, agent._engine.lasting())


def load[A: Agent](cls: type[A], file: model_file.File) -> A:
    with model_file.opened(file) as stream:
        try:
            header, arrays = model_file.read(stream)
            return _rebuild(cls, header, Stored(arrays))
        except Exception as error:  # zipfile, NumPy and Gymnasium each have their own kinds
            reason = f"the entry {error} is missing" if isinstance(error, KeyError) else error
            name = getattr(stream, "name", "The file")
            raise ValueError(
                f"{name} is not a model that {cls.__name__} can load: {reason}"
            ) from error


def _rebuild[A: Agent](cls: type[A], header: dict[str, Any], stored: Stored) -> A:
    classes = [cls] if hasattr(cls, "DEFAULT") else cls.__subclasses__()
    designs = {kind.__name__: (c, kind) for c in classes for kind in (c.DEFAULT, c.PAPER)}
    if header["design"] not in designs:
        raise ValueError(f"it holds an agent with {header['design']}. Try sdm_gym.load")
    cls, kind = designs[header["design"]]
    agent = cls.__new__(cls)
    agent._set_up(
        kind.from_keywords(header["settings"]),
        spaces.rebuild(header["observation_space"]),
        spaces.rebuild(header["action_space"]),
        header["seed"],
        header["verbose"],
        str(header["tensorboard_log"]) if header["tensorboard_log"] else None,
        header["stats_window_size"],
    )
    agent._engine.restore(stored)
    agent._stage.restore(header["bookmark"])
    agent.env_id = str(header["env_id"]) if header["env_id"] else None
    agent.env_kwargs = dict(header["env_kwargs"])
    log = agent._log
    log.n_episodes = checks.whole("n_episodes", header["n_episodes"], 0, 2**62)
    log.episodes.extend(
        {"r": float(r), "l": int(n), "t": float(t)} for r, n, t in header["episodes"]
    )
    log.successes.extend(map(bool, header["successes"]))
    return agent


def override(agent: Agent, custom_objects: dict[str, Any], keywords: dict[str, Any]) -> None:
    """Apply what `load` was told to change."""
    settings = asdict(agent.settings)
    options = ("seed", "verbose", "tensorboard_log", "stats_window_size")
    known = {name: v for name, v in custom_objects.items() if name in settings or name in options}
    changes = known | keywords
    agent.verbose = checks.verbosity(changes.pop("verbose", agent.verbose))
    agent._log.set_window(changes.pop("stats_window_size", agent._log.episodes.maxlen))
    agent.tensorboard_log = changes.pop("tensorboard_log", agent.tensorboard_log)
    if (seed := checks.seed(changes.pop("seed", agent.seed))) != agent.seed:
        agent.seed, agent._engine.rng[:], agent._stage.bookmark = seed, agent_rng(seed), None
    wanted = agent.settings.from_keywords(settings | changes)
    for name in changes.keys() - agent.settings.ADJUSTABLE:
        if not np.array_equal(getattr(wanted, name), settings[name]):
            raise ValueError(f"{name} is {settings[name]!r} in the model, and cannot be changed")
    agent._engine.adjust(wanted)
