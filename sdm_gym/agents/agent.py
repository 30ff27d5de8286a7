"""The part of Stable-Baselines3's API that every agent shares."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import gymnasium as gym

from sdm_gym import checks
from sdm_gym.agents import saving
from sdm_gym.agents.log import Log
from sdm_gym.agents.model_file import File
from sdm_gym.agents.policy import Policy
from sdm_gym.agents.settings import Settings
from sdm_gym.agents.spaces import check_same
from sdm_gym.agents.stage import Stage
from sdm_gym.agents.training import Callbacks, Training
from sdm_gym.agents.worlds import spaces_of
from sdm_gym.agents.wrappers import declared, layers

_OPTIONS = ("seed", "verbose", "tensorboard_log", "stats_window_size", "policy", "device")


def _adjustable(name: str) -> Any:
    """A setting that may be assigned on a live agent, as on SB3's."""
    return property(
        lambda self: getattr(self.settings, name),
        lambda self, value: self._engine.adjust(replace(self.settings, **{name: value})),
    )


class Agent(Policy):
    """An agent that learns. All but `env` is optional, and goes by name.

    Args:
        env: An id, a Gymnasium env or vector env, or an SB3 VecEnv.
        seed: Seeds the agent and the env.
        verbose: 1 prints statistics while learning.
        tensorboard_log: A folder for TensorBoard's files.
        stats_window_size: How many episodes the logged means cover.
        policy, device: Accepted for SB3's tools. There is no network, and one core does the work.
        **settings: The fields of the class `DEFAULT`.
    """

    DEFAULT: ClassVar[type[Settings]]
    PAPER: ClassVar[type[Settings]]
    learning_rate, epsilon, gamma = map(_adjustable, ("learning_rate", "epsilon", "gamma"))

    def __init__(self, env: Any = None, /, *misplaced: Any, **settings: Any) -> None:
        self._create(self.DEFAULT, env, misplaced, settings)

    @classmethod
    def paper(cls, env: Any = None, /, *misplaced: Any, **settings: Any) -> Self:
        """Plain Sarsa as published, with the fields of the class `PAPER` as its settings."""
        agent = cls.__new__(cls)
        agent._create(cls.PAPER, env, misplaced, settings)
        return agent

    def _create(
        self, kind: type[Settings], env: Any, misplaced: Any, keywords: dict[str, Any]
    ) -> None:
        env = keywords.pop("env", None) if env is None else env
        if misplaced or "env" in keywords or (isinstance(env, str) and env.endswith("Policy")):
            name = type(self).__name__
            raise TypeError(
                f"{name} has no policy network, and takes settings by name: {name}(env, seed=0)"
            )
        env = gym.make(env) if isinstance(env, str) else env
        spaces = spaces_of(env)
        options = {name: keywords.pop(name) for name in _OPTIONS if name in keywords}
        suggested = {name: declared(env, name) for name in kind.DECLARED if name not in keywords}
        suggested = {name: value for name, value in suggested.items() if value is not None}
        self._set_up(kind.from_keywords(suggested | keywords), *spaces, **options)
        self._engine.place_first_locations(self._observations)
        self.set_env(env)

    def _set_up(
        self,
        settings: Settings,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        seed: int | None = None,
        verbose: int = 0,
        tensorboard_log: Any = None,
        stats_window_size: int = 100,
        policy: Any = None,
        device: Any = None,
    ) -> None:
        self.seed = checks.seed(seed)
        super().__init__(settings, observation_space, action_space, self.seed)
        self.verbose, self.tensorboard_log = checks.verbosity(verbose), tensorboard_log
        self.env_id: str | None = None
        self.env_kwargs: dict[str, Any] = {}
        self.loop: str | None = None  # "compiled" or "python": the one that ran last, or would run
        self._log = Log(stats_window_size)
        self._stage = Stage(self._engine, self._observations, self.actions)

    @property
    def num_timesteps(self) -> int:
        return int(self._stage.steps[0])

    @num_timesteps.setter
    def num_timesteps(self, steps: int) -> None:
        self._stage.steps[0] = checks.whole("num_timesteps", steps, 0, 2**62)

    def learn(
        self,
        total_timesteps: float,
        callback: Any = None,
        log_interval: int | None = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Take `total_timesteps` env steps, rounded up to whole steps of a vector env.

        Args:
            callback: An SB3 callback, a function of (locals, globals), or a list of them. It is
                called after every step, so the loop runs in Python.
            log_interval: Episodes between rows of the log; None for no rows.
            tb_log_name: The run's folder within `tensorboard_log`.
            reset_num_timesteps: False carries on the counters, schedules and open episodes.
            progress_bar: Show one.
        """
        options = callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        for _ in self.learn_in_parts(total_timesteps, (), *options):
            pass
        return self

    def learn_in_parts(
        self,
        total_timesteps: float,
        stops: Iterable[int] = (),
        callback: Any = None,
        log_interval: int | None = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Iterator[int]:
        """One `learn`, which yields `num_timesteps` at each of `stops` and about every 50 ms.

        Between parts the agent can be tested or saved. Schedules span the whole run.
        """
        steps = int(checks.number("total_timesteps", total_timesteps, 0, 2**61))
        if log_interval is not None:
            checks.whole("log_interval", log_interval, 1)
        self._stage.inspect_env()
        first = 0 if reset_num_timesteps else self.num_timesteps
        name = tb_log_name or type(self).__name__
        callbacks = None
        if callback is not None and callback != []:
            callbacks = Callbacks(
                callback,
                self,
                total_timesteps=first + steps,
                log_interval=log_interval,
                tb_log_name=name,
                reset_num_timesteps=reset_num_timesteps,
            )
        self._log.begin(self.verbose, self.tensorboard_log, name, first, reset_num_timesteps)
        self.num_timesteps, self._engine.clock["total_steps"] = first, first + steps
        training = Training(self._stage, self._log, log_interval, callbacks)
        self.loop = training.loop
        yield from training.run(self.seed, reset_num_timesteps, progress_bar, stops)

    def compile(self) -> None:
        """Compile or load all kernels now, so that a timing of `learn` leaves that out."""
        self._engine.compile()
        self._stage.compile()

    @property
    def env(self) -> Any:
        """The env as it was given. SB3's tools want `get_env()`."""
        return self._stage.env

    @env.setter
    def env(self, env: Any) -> None:
        self.set_env(env)

    @env.deleter
    def env(self) -> None:
        self._stage.attach(None)

    @property
    def n_envs(self) -> int:
        return len(self._engine.lanes)

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Learn on `env` from now on. With no `force_reset`, it stands where the last did."""
        env = gym.make(env) if isinstance(env, str) else env
        check_same((self.observation_space, self.action_space), spaces_of(env))
        self._stage.attach(env, carries_on=not force_reset)
        self.loop = "compiled" if self._stage.compiled else "python"
        self.env_id, self.env_kwargs = saving.recipe(env) or (self.env_id, self.env_kwargs)

    def get_env(self) -> Any:
        """The env as a vector env; a single env comes inside SB3's DummyVecEnv."""
        return self._stage.vec_env()

    def get_vec_normalize_env(self) -> Any:
        wrappers = layers(self.env) if self.env is not None else []
        return next((each for each in wrappers if "norm_obs" in vars(each)), None)

    @property
    def logger(self) -> Any:
        return self._log.logger

    def set_logger(self, logger: Any) -> None:
        """Log to this SB3 logger, whatever `verbose` and `tensorboard_log` say."""
        self._log.custom_logger = logger

    def dump_logs(self) -> None:
        self._log.dump(self.num_timesteps, self.memory_size)

    @property
    def ep_info_buffer(self) -> deque[dict[str, Any]]:
        return self._log.episodes

    @property
    def ep_success_buffer(self) -> deque[bool]:
        return self._log.successes

    def save(self, path: File, exclude: Any = None, include: Any = None) -> None:
        """Write all that learning depends on. `exclude` and `include` name nothing here."""
        saving.save(self, path)

    @classmethod
    def load(
        cls,
        path: File,
        env: Any = None,
        device: Any = None,
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **overrides: Any,
    ) -> Self:
        """Open a saved agent. It needs an env only to learn.

        `overrides` and `custom_objects` may set `seed`, `verbose`, `tensorboard_log`,
        `stats_window_size`, `learning_rate`, `epsilon`, `gamma` and `replay_ratio`.
        Unknown `custom_objects` are ignored.
        """
        agent = saving.load(cls, path)
        saving.override(agent, custom_objects or {}, overrides)
        if env is not None:
            agent.set_env(env, force_reset)
        return agent
