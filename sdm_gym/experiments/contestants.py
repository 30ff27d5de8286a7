"""The agents that an experiment can name, behind one interface."""

import inspect
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from numbers import Real
from typing import Any, Protocol

import gymnasium as gym

import sdm_gym
from sdm_gym.checks import check_names
from sdm_gym.experiments import controllers
from sdm_gym.experiments.evaluation import RandomPolicy
from sdm_gym.experiments.records import Run
from sdm_gym.extras import require
from sdm_gym.playing import Controller, Player, Policy
lazy from sdm_gym.agents import Agent
lazy from sdm_gym.envs.heuristic import HeuristicSwimmer
lazy from sdm_gym.envs.swimmer import SwimmerEnv
lazy from sdm_gym.experiments import sb3

OWN_AGENTS = ("sdm", "paper", "cmac", "cmac-paper")
SB3_AGENTS = ("dqn", "ppo", "a2c", "sac", "td3")
FIXED_POLICIES = ("random", "heuristic")
AGENTS = OWN_AGENTS + SB3_AGENTS + FIXED_POLICIES
_AGENT_OPTIONS = ("tensorboard_log", "baseline", "max_correction")


class Contestant(Protocol):
    @property
    def steps_taken(self) -> int: ...

    @property
    def memory_size(self) -> int: ...

    @property
    def loop(self) -> str: ...

    def snapshot(self) -> Callable[[], Player]:
        """What to pickle, and call later, for the policy as it is now. It holds no env."""

    def compile(self) -> None: ...

    def train(self, checkpoints: Iterable[int], on_checkpoint: Callable[[int], None]) -> None: ...


def make_contestant(run: Run, open_env: Callable[[], gym.Env[Any, Any]]) -> Contestant:
    if run.agent in SB3_AGENTS:
        return sb3.SB3Contestant(run, open_env)
    if controllers.is_name(run.agent):
        return _FixedPolicy(partial(controllers.load, run.agent, run.settings))
    env = open_env()
    if run.agent in OWN_AGENTS:
        return _OwnContestant(make_agent(run.agent, env, run.seed, run.settings), run.settings)
    is_random = run.agent == "random"
    policy = RandomPolicy(env, run.seed) if is_random else _heuristic(env, **run.settings)
    return _FixedPolicy(lambda: policy)


def make_agent(agent: str, env: gym.Env[Any, Any], seed: int, settings: Mapping[str, Any]) -> Agent:
    """Build one of `OWN_AGENTS`. Its setting `baseline` names a controller."""
    check_settings(agent, settings)
    settings = {**settings, "baseline": _baseline(settings)}
    kind = _class_of(agent)
    return (kind.paper if agent.endswith("paper") else kind)(env, seed=seed, **settings)


def _baseline(settings: Mapping[str, Any]) -> Controller | None:
    name = settings.get("baseline")
    return None if name is None else controllers.load(str(name))


def learn_through(agent: Agent, checkpoints: Iterable[int]) -> Iterator[int]:
    """Pause at each checkpoint of one `learn`, so that schedules span the whole run."""
    pending = list(checkpoints)
    for taken in agent.learn_in_parts(pending[-1], tuple(pending)):
        while pending and pending[0] <= taken:
            yield pending.pop(0)


def check_name(agent: str) -> None:
    if not controllers.is_name(agent):
        check_names([agent], AGENTS, "agent")


def check_installed(agent: str) -> None:
    if controllers.is_name(agent):
        controllers.find(agent)
    if agent in SB3_AGENTS and not find_spec("stable_baselines3"):  # importing it takes seconds
        require("stable_baselines3", "sb3")


def check_settings(agent: str, settings: Mapping[str, Any]) -> None:
    """Name a setting that the agent does not have, or text where it takes a number."""
    if not settings:
        return
    if controllers.is_name(agent):
        controllers.check_settings(agent, settings)
        return
    defaults = _defaults(agent)
    check_names(settings, defaults, f"{agent} setting")
    if settings.get("baseline") is not None:
        controllers.find(str(settings["baseline"]))
    for name, value in settings.items():
        is_schedule = agent in SB3_AGENTS and str(value).startswith("lin_")
        if isinstance(defaults[name], Real) and isinstance(value, str) and not is_schedule:
            expected = "true or false" if isinstance(defaults[name], bool) else "a number"
            raise ValueError(f"{agent} setting {name!r} should be {expected}, not {value!r}")


def _defaults(agent: str) -> dict[str, Any]:
    if agent == "random":
        return {}
    if agent in OWN_AGENTS:
        kind = _class_of(agent)
        settings = kind.PAPER() if agent.endswith("paper") else kind.DEFAULT()
        return asdict(settings) | {"verbose": 0} | dict.fromkeys(_AGENT_OPTIONS)
    source = sb3.ALGORITHMS[agent] if agent in SB3_AGENTS else _heuristic
    set_by_the_run = ("env", "seed", "device", "_init_setup_model")
    parameters = inspect.signature(source).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.name not in set_by_the_run}
    if "action_noise" in defaults:
        defaults |= sb3.NOISE_DEFAULTS
    return defaults | sb3.SETUP_DEFAULTS if agent in SB3_AGENTS else defaults


def _class_of(agent: str) -> type[Agent]:
    return sdm_gym.CMACSarsa if agent.startswith("cmac") else sdm_gym.SDMSarsa


def _heuristic(env: gym.Env[Any, Any], width: float = 1.0) -> Policy:
    if not isinstance(env.unwrapped, SwimmerEnv) or env.action_space != gym.spaces.Discrete(2):
        raise ValueError("The heuristic steers only Swimmer2Link-v0, with discrete torques.")
    return HeuristicSwimmer(width)


class _OwnContestant:
    def __init__(self, agent: Agent, settings: Mapping[str, Any]) -> None:
        self._agent, self._settings = agent, settings
        self.compile = agent.compile

    @property
    def steps_taken(self) -> int:
        return self._agent.num_timesteps

    @property
    def memory_size(self) -> int:
        return self._agent.memory_size

    @property
    def loop(self) -> str:
        return str(self._agent.loop)

    def snapshot(self) -> Callable[[], Policy]:
        self._agent.save(file := io.BytesIO())
        settings = self._settings
        return lambda: sdm_gym.load(file, baseline=_baseline(settings))

    def train(self, checkpoints: Iterable[int], on_checkpoint: Callable[[int], None]) -> None:
        for steps in learn_through(self._agent, checkpoints):
            on_checkpoint(steps)


class _FixedPolicy:
    steps_taken = memory_size = 0
    loop = "none"

    def __init__(self, make: Callable[[], Player]) -> None:
        self._make = make

    def snapshot(self) -> Callable[[], Player]:
        return self._make

    def compile(self) -> None:
        pass

    def train(self, checkpoints: Iterable[int], on_checkpoint: Callable[[int], None]) -> None:
        for steps in checkpoints:
            on_checkpoint(steps)
