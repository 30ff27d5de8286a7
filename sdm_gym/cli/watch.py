"""Play a saved model's greedy policy in a window, or write a GIF of it."""

import argparse
import os
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym

from sdm_gym import replies
from sdm_gym.cli import options
from sdm_gym.files import make_writable
lazy from sdm_gym.envs.canvas import Window
lazy from sdm_gym.experiments.evaluation import FALLBACK_TIME_LIMIT
lazy from sdm_gym.extras import require
lazy from sdm_gym.plots import film, write_gif


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_model(parser)
    add("--gif", type=Path, metavar="FILE", help="write this file; needs no display")
    add("--episodes", type=options.episodes, default=3, help="default: 3")
    add("--seed", type=options.seed, default=0, help="of the first episode (default: 0)")


def run(args: argparse.Namespace) -> int:
    agent, env_id, env_kwargs = options.open_model(args)
    agent.env.close()
    usable = ["rgb_array"] if args.gif else ["rgb_array", "ansi", "human"]
    modes = [mode for mode in usable if mode in agent.env.metadata.get("render_modes", ())]
    if not modes:
        raise ValueError(f"{env_id} does not render as {' or '.join(usable)}.")
    if args.gif:
        if args.gif.suffix.lower() != ".gif":
            raise ValueError(f"--gif takes a name that ends in .gif, not {args.gif}")
        make_writable(args.gif.parent)
    if agent.env.spec.max_episode_steps is None:
        env_kwargs["max_episode_steps"] = FALLBACK_TIME_LIMIT
    env_kwargs["render_mode"] = modes[0]

    with gym.make(env_id, **env_kwargs) as env:
        counted = gym.wrappers.RecordEpisodeStatistics(_Plain(env), buffer_length=args.episodes)
        frames, fps = film(agent, counted, args.episodes, args.seed)
        if args.gif:
            write_gif(args.gif, frames, fps)
        elif modes[0] == "rgb_array":
            _show_in_window(frames, fps, env_id)
        else:
            _print(frames, fps)
    for total, length in zip(counted.return_queue, counted.length_queue, strict=True):
        print(f"return {total:,.2f} in {length:,} steps")
    if args.gif:
        print(f"Saved {args.gif}")
    return 0


class _Plain(gym.Wrapper[Any, Any, Any, Any]):
    """Gymnasium's statistics need rewards to be plain numbers."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return replies.step(self.env, action)


def _show_in_window(frames: Iterable[Any], fps: float, title: str) -> None:
    """A window of our own keeps real time by skipping frames, and its close button works."""
    pygame = require("pygame", "render")
    with closing(Window(title, fps)) as window:
        pygame.display.init()
        unseen = pygame.display.get_driver() in ("offscreen", "dummy")
        if unseen and "SDL_VIDEODRIVER" not in os.environ:
            raise RuntimeError("There is no display. Write a file instead: --gif play.gif")
        for frame in frames:
            window.show(frame)
            if pygame.event.get(pygame.QUIT):
                return


def _print(frames: Iterable[str | None], fps: float) -> None:
    for text in frames:
        if text is not None:  # in the mode "human", the env has shown the frame itself
            print(text, flush=True)
            time.sleep(1 / fps)
