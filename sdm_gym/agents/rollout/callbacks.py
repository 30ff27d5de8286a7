"""SB3's callback objects and plain functions, called as SB3 calls them."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import Any

from sdm_gym.agents.rollout.wrappers import cores


class Callbacks:
    def __init__(self, callback: Any, model: Any, **variables: Any) -> None:
        every = list(callback) if isinstance(callback, list | tuple) else [callback]
        self.objects = [each for each in every if hasattr(each, "on_step")]
        self.functions = [each for each in every if not hasattr(each, "on_step")]
        if not all(map(callable, self.functions)):
            raise TypeError(
                f"callback must be an SB3 callback, a function or a list of them, not {callback!r}"
            )
        env = model.get_env() if self.objects else model.env
        self.locals = variables | {"self": model, "env": env, "callback": callback}

    def start(self) -> None:
        for each in self.objects:
            each.init_callback(self.locals["self"])
        for each in self.objects:
            each.on_training_start(self.locals, globals())
        self.call("on_rollout_start")

    def call(self, hook: str) -> None:
        for each in self.objects:
            getattr(each, hook)()

    def on_step(self, step_locals: dict[str, Any]) -> bool:
        self.locals.update(step_locals)
        go_on = True
        for each in self.objects:
            each.update_locals(step_locals)
            go_on &= _goes_on(each, each.on_step())
        for each in self.functions:
            go_on &= _goes_on(each, each(self.locals, globals()))
        return go_on


def _goes_on(callback: Any, answer: Any) -> bool:
    if answer is None:
        name = getattr(callback, "__name__", type(callback).__name__)
        warnings.warn(
            f"Training stops, as in SB3, because the callback {name} returned None. "
            "To go on, it must return True after each step.",
            stacklevel=2,
        )
    return bool(answer)


@contextmanager
def noting_resets(env: Any, resets: list[None]) -> Iterator[None]:
    """Add to `resets` whenever anyone resets the env, as a test of the policy on it would."""
    watched = [(vars(core), vars(core).get("reset"), core.reset) for core in cores(env)]
    try:
        for attributes, _, reset in watched:
            attributes["reset"] = update_wrapper(partial(_noted, resets, reset), reset)
        yield
    finally:
        for attributes, own, _ in watched:
            attributes.pop("reset", None)
            if own:
                attributes["reset"] = own


def _noted(resets: list[None], reset: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    resets.append(None)
    return reset(*args, **kwargs)
