"""Register the tasks. Entry points are strings, so that registering does not import numba."""

from typing import Any

from gymnasium import register


def _register(env_id: str, name: str, max_episode_steps: int, **settings: Any) -> None:
    register(
        env_id,
        entry_point=f"{__name__}.{name}Env",
        vector_entry_point=f"{__name__}.{name}VectorEnv",
        max_episode_steps=max_episode_steps,
        kwargs=settings,
        # `DynamicsEnv` makes these checks itself, for less than the cost of two more wrappers.
        order_enforce=False,
        disable_env_checker=True,
    )


_register("MountainCarClassic-v0", "mountain_car:MountainCar", 1000)
_register("HunterPrey-v0", "hunter_prey:HunterPrey", 200)
_register("HunterPrey3-v0", "hunter_prey:HunterPrey", 200, n_hunters=3)
_register("HunterPrey5-v0", "hunter_prey:HunterPrey", 200, n_hunters=5)
_register("Swimmer2Link-v0", "swimmer:Swimmer", 2000)
_register("Swimmer3Link-v0", "swimmer:Swimmer", 2000, n_links=3)
