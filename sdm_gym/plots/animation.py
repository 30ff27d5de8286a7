"""A greedy policy at play, frame by frame."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
from PIL import Image

from sdm_gym.files import replacing
from sdm_gym.playing import Player, play

_MOST_FPS = 30  # an env with finer steps is filmed at every few of them


def film(
    policy: Player, env: gym.Env[Any, Any], episodes: int = 1, seed: int | None = 0
) -> tuple[Iterator[Any], float]:
    """The results of `env.render()`, made as they are asked for, and their rate a second."""
    steps_a_second = env.metadata.get("render_fps") or _MOST_FPS
    stride = max(1, math.floor(steps_a_second / _MOST_FPS + 0.5))

    def frames() -> Iterator[Any]:
        for episode in range(episodes):
            for step, moment in enumerate(play(policy, env, None if episode else seed)):
                if moment.is_last or step % stride == 0:
                    yield env.render()

    return frames(), steps_a_second / stride


def write_gif(path: str | Path, frames: Iterable[Any], fps: float) -> None:
    """Write RGB frames as a looping GIF. An earlier file stays until all frames are made."""
    first, *rest = (
        Image.fromarray(frame).quantize(128, Image.Quantize.FASTOCTREE) for frame in frames
    )
    # The format counts in hundredths of a second, and viewers ignore less than two.
    milliseconds = 10 * max(2, round(100 / fps))
    with replacing(Path(path)) as stream:
        first.save(stream, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
