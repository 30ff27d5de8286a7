"""Tiny envs whose returns can be worked out by hand. Workers import this as `toy_envs:Id`."""

import os
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np


class Countdown(gym.Env):
    """Starts at 1 to 5 and ends at 0. Each step pays the action, 0 or 1, times `pay`."""

    observation_space = gym.spaces.Box(0, 5, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, pay=1.0, trouble=None, note=None):
        self.pay, self.trouble = pay, trouble

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = options["state"][0] if options else self.np_random.integers(1, 6)
        return np.float32([self.left]), {}

    def step(self, action):
        if self.trouble == "raise":
            raise RuntimeError("the simulator broke")
        if self.trouble == "crash":
            os._exit(1)
        if self.trouble == "gate" and "GATE" in os.environ:  # show that a run has begun, and hang
            Path(os.environ["GATE"]).touch()
            time.sleep(300)
        if self.trouble == "endless":
            self.left = 5
        self.left -= 1
        return np.float32([self.left]), self.pay * int(action), bool(self.left == 0), False, {}


class Solo(Countdown):
    """A simulator that allows one open instance, and whose reward is an array."""

    metadata: ClassVar = {"render_modes": ["ansi"], "render_fps": 1000}
    is_open = False

    def __init__(self, render_mode=None):
        super().__init__()
        if Solo.is_open:
            raise RuntimeError("the simulator is in use")
        Solo.is_open, self.render_mode = True, render_mode

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, np.array([reward]), *rest

    def render(self):
        return "\N{GREEK SMALL LETTER MU}"

    def close(self):
        Solo.is_open = False


class Licensed(Countdown):
    """One instance on the whole machine. It stalls until a second one has been refused."""

    def __init__(self, folder):
        super().__init__()
        self.seat, self.refused = Path(folder, "seat"), Path(folder, "refused")
        try:
            self.seat.mkdir()
        except FileExistsError:
            self.refused.touch()
            raise

    def step(self, action):
        while not self.refused.exists():
            time.sleep(0.01)
        return super().step(action)

    def close(self):
        self.seat.rmdir()


class Shared(Countdown):
    """All instances count down together, and nothing says so."""

    state: ClassVar = {}
    left = property(lambda self: self.state["left"], lambda self, n: self.state.update(left=n))


gym.register("Solo-v0", f"{__name__}:Solo", max_episode_steps=10, disable_env_checker=True)
gym.register("Licensed-v0", f"{__name__}:Licensed", max_episode_steps=10)
gym.register("Shared-v0", f"{__name__}:Shared", max_episode_steps=10)
gym.register("Countdown-v0", f"{__name__}:Countdown", max_episode_steps=10)
gym.register("Unlimited-v0", f"{__name__}:Countdown", kwargs={"trouble": "endless"})
COUNTDOWN, SOLO, SHARED = (f"{__name__}:{name}-v0" for name in ("Countdown", "Solo", "Shared"))
