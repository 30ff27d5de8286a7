"""The part of Stable-Baselines3's API that every agent shares."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from sdm_gym import checks
from sdm_gym.agents.baseline import Baseline
from sdm_gym.agents.from_logs import FromLogs
from sdm_gym.agents.log import Log
from sdm_gym.agents.making import make_learner
from sdm_gym.agents.masks import Masks
from sdm_gym.agents.persisting import OPTIONS, Persisting
from sdm_gym.agents.rollout.callbacks import Callbacks, noting_resets
from sdm_gym.agents.rollout.driver import Driver
from sdm_gym.agents.rollout.training import Training
from sdm_gym.agents.rollout.worlds import spaces_of
from sdm_gym.agents.rollout.wrappers import layers
from sdm_gym.agents.saving import contents
from sdm_gym.learning.constants import DEFAULTS
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.settings import Settings
from sdm_gym.spaces import check_same


class Agent(FromLogs, Persisting):
    """An agent that learns. It takes an env or two spaces. All but `env` goes by name.

    Args:
        env: An id, a Gymnasium env or vector env, or an SB3 VecEnv.
        observation_space, action_space: In place of an env, for `act` and `observe`.
        baseline: A controller to start from: a function from an observation to an action. It is
            called once for each step, and its `reset`, if it has one, as each episode starts.
        max_correction: The most that the agent may add to the baseline's action, in its units; one
            number, or one for each axis. For a Box, None is a tenth of the range. For discrete
            actions, None lets the agent take any in place of the baseline's.
        seed: Seeds the agent and the env.
        verbose: 1 prints statistics while learning.
        tensorboard_log: A folder for TensorBoard's files.
        stats_window_size: How many episodes the logged means cover.
        policy, device: Accepted for SB3's tools. There is no network, and one core does the work.
        **settings: The fields of the class `DEFAULT`.
    """

    DEFAULT: ClassVar[type[Settings]]
    PAPER: ClassVar[type[Settings]]
    CONSTANTS: ClassVar = DEFAULTS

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
        options = {name: keywords.pop(name) for name in OPTIONS if name in keywords}
        seed = checks.seed(options.get("seed"))
        self._set_up(*make_learner(kind, env, keywords, seed, self.CONSTANTS), **options)
        if env is None:
            self.compile()  # a loop that ticks cannot wait for that
        else:
            self.set_env(env)

    def _set_up(
        self,
        learner: Learner,
        baseline: Baseline | None,
        seed: int | None = None,
        verbose: int = 0,
        tensorboard_log: Any = None,
        stats_window_size: int = 100,
    ) -> None:
        self._learner, self._baseline, self._log = learner, baseline, Log(stats_window_size)
        self._driver = Driver(learner, baseline)
        self._masks = Masks(learner, baseline)
        self._seed_predictions(seed)
        self.verbose, self.tensorboard_log = checks.verbosity(verbose), tensorboard_log
        self.env_id: str | None = None
        self.env_kwargs: dict[str, Any] = {}
        self.loop: str | None = None  # "compiled" or "python": the one that ran last, or would run

    def _seed_predictions(self, seed: int | None) -> None:
        self.seed = checks.seed(seed)
        self._predict_rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[2]))

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed learning, `predict` and the env anew. Open episodes are dropped."""
        self._seed_predictions(seed)
        self._close_ticks()
        self._learner.reseed(self.seed)
        self._driver.attach(self.env)
        self._driver.bookmark = None

    @property
    def num_timesteps(self) -> int:
        return int(self._driver.steps[0]) + self._steps_put_off()

    @num_timesteps.setter
    def num_timesteps(self, steps: int) -> None:
        self.maintain()
        self._driver.steps[0] = checks.whole("num_timesteps", steps, 0, 2**62)

    def learn(
        self,
        total_timesteps: float,
        callback: Any = None,
        log_interval: int | None = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        use_masking: bool = True,
    ) -> Self:
        """Take `total_timesteps` env steps, rounded up to whole steps of a vector env.

        Args:
            callback: An SB3 callback, a function of (locals, globals), or a list of them. It is
                called after every step, so the loop runs in Python.
            log_interval: Episodes between rows of the log; None for no rows.
            tb_log_name: The run's folder within `tensorboard_log`.
            reset_num_timesteps: False carries on the counters, schedules and open episodes.
            progress_bar: Show one.
            use_masking: False ignores the env's `action_masks()` and `info["action_mask"]`.
        """
        options = callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        for _ in self._parts(total_timesteps, (), *options, use_masking):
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
        use_masking: bool = True,
    ) -> Iterator[int]:
        """One `learn`, which yields `num_timesteps` at each of `stops` and about every 50 ms.

        Between parts the agent can be tested or saved. Schedules span the whole run.
        """
        options = callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        with closing(self._parts(total_timesteps, stops, *options, use_masking)) as parts:
            for steps in parts:
                with noting_resets(self.env, self._driver.resets):  # a test may play the env
                    yield steps

    def _parts(
        self,
        total_timesteps: float,
        stops: Iterable[int],
        callback: Any,
        log_interval: int | None,
        tb_log_name: str | None,
        reset_num_timesteps: bool,
        progress_bar: bool,
        use_masking: bool,
    ) -> Generator[int]:
        steps = int(checks.number("total_timesteps", total_timesteps, 0, 2**61))
        if log_interval is not None:
            checks.whole("log_interval", log_interval, 1)
        if self.env is not None:
            self._close_ticks()
        self._driver.guide.use_masking = use_masking
        self._driver.inspect_env()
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
        self.num_timesteps, self._learner.clock["total_steps"] = first, first + steps
        training = Training(self._driver, self._log, log_interval, callbacks)
        self.loop = training.loop
        yield from training.run(self.seed, reset_num_timesteps, progress_bar, stops)

    def compile(self) -> None:
        """Compile or load all kernels now, so that a timing of `learn` or `act` leaves that out."""
        self._learner.compile(ticking=not self._driver.compiled)
        self._driver.compile()

    @property
    def env(self) -> Any:
        """The env as it was given. SB3's tools want `get_env()`."""
        return self._driver.env

    @env.setter
    def env(self, env: Any) -> None:
        self.set_env(env)

    @env.deleter
    def env(self) -> None:
        self._driver.attach(None)

    @property
    def n_envs(self) -> int:
        return len(self._learner.lanes)

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Learn on `env` from now on. With no `force_reset`, it stands where the last did."""
        env = gym.make(env) if isinstance(env, str) else env
        check_same((self.observation_space, self.action_space), spaces_of(env))
        self._close_ticks()
        self._driver.attach(env, carries_on=not force_reset)
        self.loop = "compiled" if self._driver.compiled else "python"
        self.env_id, self.env_kwargs = contents.recipe(env) or (self.env_id, self.env_kwargs)

    def get_env(self) -> Any:
        """The env as a vector env; a single env comes inside SB3's DummyVecEnv."""
        return self._driver.vec_env()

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
