"""Saving an agent, and loading one."""

import io
import warnings
from abc import abstractmethod
from dataclasses import asdict
from typing import Any, Self, cast

from sdm_gym import __version__, checks
from sdm_gym.agents.adjustable import Adjustable
from sdm_gym.agents.baseline import Baseline, saved_baseline
from sdm_gym.agents.exporting import Exporting
from sdm_gym.agents.policy_only import PolicyOnly, Replica
from sdm_gym.agents.saving import contents, model_file
from sdm_gym.agents.saving.model_file import File
from sdm_gym.learning.learner import Learner
from sdm_gym.learning.settings import Settings
from sdm_gym.spaces import check_same

OPTIONS = ("seed", "verbose", "tensorboard_log", "stats_window_size")
_USUAL_BYTES = 32_768  # of a policy that is saved alone


class _WarnsOnAgents(classmethod):  # type: ignore[type-arg]
    """`load` makes a new agent, which one who calls it on an agent is apt to drop."""

    def __get__(self, agent: Any, owner: Any = None) -> Any:
        load = super().__get__(agent, owner)

        def warn_and_load(*args: Any, **kwargs: Any) -> Any:
            advice = "To load into this one, call agent.set_parameters(path)."
            warnings.warn(f"load returns a new agent, and changes no other. {advice}", stacklevel=2)
            return load(*args, **kwargs)

        return load if agent is None else warn_and_load


class Persisting(Exporting, Adjustable):
    seed: int | None
    env_id: str | None
    env_kwargs: dict[str, Any]

    @abstractmethod
    def _set_up(self, learner: Learner, baseline: Baseline | None) -> None: ...

    @abstractmethod
    def set_random_seed(self, seed: int | None = None) -> None: ...

    @abstractmethod
    def set_env(self, env: Any, force_reset: bool = True) -> None: ...

    def save(
        self,
        path: File,
        exclude: Any = None,
        include: Any = None,
        policy_only: bool = False,
        max_bytes: int | None = _USUAL_BYTES,
    ) -> None:
        """Write all that learning depends on. `exclude` and `include` name nothing here.

        With `policy_only`, write the greedy policy alone, as `export` would fit it in `max_bytes`.
        """
        if not policy_only and max_bytes not in (None, _USUAL_BYTES):
            raise TypeError("max_bytes needs policy_only=True: a full model cannot be made smaller")
        self.maintain()
        header = contents.describe(self._learner) | {
            "written_by": f"sdm-gym {__version__}",
            "seed": self.seed,
            "verbose": self.verbose,
            "tensorboard_log": self.tensorboard_log and str(self.tensorboard_log),
            "env_id": self.env_id,
            "env_kwargs": self.env_kwargs,
            "baseline": self._baseline and self._baseline.describe(),
        }
        if policy_only:
            rest, arrays = self._policy_to_save(max_bytes)
        else:
            rest = {"bookmark": self._driver.current_bookmark(), "own_loop": self._ticks_to_save()}
            rest, arrays = rest | self._log.lasting(), self._learner.lasting()
        model_file.write(path, header | rest, arrays)

    @classmethod
    def load(
        cls,
        path: File,
        env: Any = None,
        device: Any = None,
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        baseline: Any = None,
        **overrides: Any,
    ) -> Self:
        """Open a saved agent. It needs an env only to `learn`, and its `baseline` if it had one.

        `overrides` and `custom_objects` may set `seed`, `verbose`, `tensorboard_log`,
        `stats_window_size`, `learning_rate`, `epsilon`, `gamma` and `replay_ratio`.
        Unknown `custom_objects` are ignored. A file saved with `policy_only` gives a `PolicyOnly`.
        """
        classes = [cls] if hasattr(cls, "DEFAULT") else cls.__subclasses__()
        kinds = (
            (each, getattr(each, name, None)) for each in classes for name in ("DEFAULT", "PAPER")
        )
        owners = {kind: each for each, kind in kinds if kind}
        with model_file.reading(path, cls.__name__) as (header, arrays):
            policy = header.get("policy")
            learner = (Replica.of if policy else contents.rebuild)(owners, header, arrays)
            agent = object.__new__(owners[type(learner.settings)])
            given = saved_baseline(baseline, header["baseline"], learner)
            agent._set_up(
                learner, given, **{name: header[name] for name in OPTIONS if name in header}
            )
            agent.tensorboard_log = str(folder) if (folder := agent.tensorboard_log) else None
            agent.env_id = str(header["env_id"]) if header["env_id"] else None
            agent.env_kwargs = dict(header["env_kwargs"])
            if policy:
                loaded = cast(Self, PolicyOnly(agent, policy))
            else:
                loaded = agent
                agent._driver.restore(header["bookmark"])
                agent._log.restore(header)
                agent._restore_ticks(header["own_loop"])
        known = {*asdict(agent.settings), *OPTIONS}
        changes = {name: v for name, v in (custom_objects or {}).items() if name in known}
        changes |= overrides
        agent.verbose = checks.verbosity(changes.pop("verbose", agent.verbose))
        agent.tensorboard_log = changes.pop("tensorboard_log", agent.tensorboard_log)
        agent._log.set_window(changes.pop("stats_window_size", agent._log.episodes.maxlen))
        if (seed := changes.pop("seed", agent.seed)) != agent.seed:
            agent.set_random_seed(seed)
        agent._change(changes)
        if env is not None:
            agent.set_env(env, force_reset)
        return loaded

    vars()["load"] = _WarnsOnAgents(load.__func__)  # type: ignore[attr-defined]

    def get_parameters(self) -> dict[str, bytes]:
        """What `set_parameters` takes in place of a path."""
        self.save(file := io.BytesIO())
        return {"model": file.getvalue()}

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = None
    ) -> None:
        """Take over what a saved agent of the same kind and spaces has learned.

        This one keeps its env, seed, log, step count and the settings that can be assigned.
        """
        source = load_path_or_dict
        file = io.BytesIO(source["model"]) if isinstance(source, dict) else source
        with model_file.reading(file, f"this {type(self).__name__}") as (header, arrays):
            learner = contents.rebuild([type(self.settings)], header, arrays)
            saved_baseline(self.baseline, header["baseline"], learner)
        theirs = learner.observations.space, learner.action_space
        check_same((self.observation_space, self._learner.action_space), theirs)
        self._close_ticks()
        own = {name: v for name, v in asdict(self.settings).items() if name in Settings.ADJUSTABLE}
        learner.adjust(learner.settings.from_keywords(asdict(learner.settings) | own))
        learner.clock[["steps", "total_steps"]] = self._learner.clock[["steps", "total_steps"]]
        learner.rng[:] = self._learner.rng
        self._learner.become(learner)
        self._driver.attach(self._driver.env)
        self._driver.bookmark = None
