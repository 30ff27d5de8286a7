"""Train an agent, score it and save it.

It saves every few seconds and on Ctrl-C; --resume carries on from the last save. With --from it
learns from a log first, and needs an env only for its scores and for more --steps.
"""

import argparse
import time
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import gymnasium as gym

from sdm_gym.cli import env_module, from_log, options
from sdm_gym.cli.eval_ import print_scores
from sdm_gym.files import claimed
lazy from sdm_gym import CMACSarsa, SDMSarsa
lazy from sdm_gym.experiments import controllers
lazy from sdm_gym.experiments.contestants import check_settings, make_agent
lazy from sdm_gym.experiments.experiment import read_settings
lazy from sdm_gym.experiments.presets import with_presets
lazy from sdm_gym.plots.figures import save_figures

_AGENTS = ("sdm", "paper", "cmac", "cmac-paper")
_STEPS = 100_000
_LEAST_GAP = 2.0  # seconds between checkpoints
_SAVING_SHARE = 0.01  # of the time, at most


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", nargs="?", help="a Gymnasium id, such as HunterPrey-v0 or my_module:MyEnv-v0")
    add("--agent", choices=_AGENTS, help="default: sdm; paper is the published algorithm")
    add("--steps", type=options.count, help="env steps (default: 100k, or none after a log)")
    add("--seed", type=options.seed, help="default: 0")
    add("--out", type=Path, metavar="DIR", help="the run folder (default: a new one under runs/)")
    options.add_settings(parser, "--set", "a setting of the agent, such as epsilon=0.1")
    add("--settings", type=Path, metavar="FILE", help="the agent's settings, as `tune` writes them")
    options.add_baseline(parser)
    options.add_env_settings(parser)
    options.add_episodes(parser)
    earlier = parser.add_mutually_exclusive_group().add_argument
    earlier("--resume", action="store_true", help="train the model in --out for --steps more")
    earlier("--overwrite", action="store_true", help="replace the model in --out, once done")
    from_log.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from_log.check(args)
    if args.resume:
        _check_resume(args)
    else:
        agent, name, env_kwargs = _new_agent(args)
    subject = args.env or Path(args.log).stem
    place = nullcontext(args.out) if args.out else options.new_folder(subject, name)
    with place as folder, claimed(folder):
        model, draft = folder / "model.zip", _draft_in(folder, args)
        if args.resume:
            opening = argparse.Namespace(**vars(args), model=draft)
            agent, _, env_kwargs = (
                options.open_model(opening) if args.env else (options.load_model(opening), "", {})
            )
            print(f"Resuming {draft} from {agent.num_timesteps:,} steps")
        with agent.env or nullcontext():
            agent.compile()
            started, steps_before = time.perf_counter(), agent.num_timesteps
            _train(agent, args, draft, model)
            seconds = max(time.perf_counter() - started, 1e-9)
        if args.env:
            print_scores(agent, args.env, env_kwargs, args.episodes)
        kind = "from a log" if args.log else f"{agent.loop} loop"
        speed = f"{(agent.num_timesteps - steps_before) / seconds:,.0f}  ({kind}, {seconds:.2f} s)"
        print(f"{'steps a second':<16}{speed}")
        print(f"{'pictures':<16}{', '.join(map(str, save_figures(agent, folder)))}")
    return 0


def _draft_in(folder: Path, args: argparse.Namespace) -> Path:
    """Work in progress takes the place of the model that it continues, but of no other."""
    model, beside = folder / "model.zip", folder / "unfinished.zip"
    if (model.exists() or beside.exists()) and not (args.resume or args.overwrite):
        raise FileExistsError(
            f"{folder} holds an earlier run. Give another --out, --resume or --overwrite."
        )
    return beside if beside.exists() or (args.overwrite and model.exists()) else model


def _train(agent: Any, args: argparse.Namespace, draft: Path, model: Path) -> None:
    """Learn, with checkpoints in `draft`, and save the finished agent as `model`."""
    module, steps_before = (args.env or "").rpartition(":")[0], agent.num_timesteps
    env_module.allow(module, agent.env_id)

    def save(path: Path) -> str:
        agent.save(path)
        if path == model and (args.env or not args.resume):
            env_module.record(model, module)
        return f"Saved {path} after {agent.num_timesteps:,} steps"

    def learn_live() -> None:
        is_new, due = not (args.resume or args.log), time.perf_counter() + _LEAST_GAP
        steps = args.steps or _STEPS
        parts = agent.learn_in_parts(steps, reset_num_timesteps=is_new, progress_bar=True)
        with closing(parts):
            for _ in parts:
                if (now := time.perf_counter()) >= due:
                    save(draft)
                    due = now + max(_LEAST_GAP, (time.perf_counter() - now) / _SAVING_SHARE)

    if args.log:  # a log can be read again, so half of one is not saved
        from_log.learn(agent, args)
    try:
        if args.steps or not args.log:
            learn_live()
        print(save(model))
    except BaseException:
        if agent.num_timesteps > steps_before:
            print(f"{save(draft)}. To carry on, give --out {draft.parent} --resume")
        raise
    if draft != model:
        draft.unlink(missing_ok=True)


def _new_agent(args: argparse.Namespace) -> tuple[Any, str, dict[str, Any]]:
    name, settings = args.agent or "sdm", {}
    if args.settings:
        tables = read_settings(args.settings)
        name = args.agent or next((agent for agent in _AGENTS if agent in tables), name)
        if name not in tables:
            raise ValueError(f"{args.settings} has no [{name}] table of settings.")
        settings = tables[name]
    if args.log and name.endswith("paper"):
        raise ValueError("--from is for the default agents, sdm and cmac.")
    settings = settings | dict(args.set) | ({"baseline": args.baseline} if args.baseline else {})
    if not args.env:
        check_settings(name, settings)
        if settings.get("baseline"):
            settings["baseline"] = controllers.load(settings["baseline"])
        kind = {"sdm": SDMSarsa, "cmac": CMACSarsa}[name]
        return kind(**from_log.spaces(args), seed=args.seed or 0, **settings), name, {}
    env_kwargs = dict(args.env_set)
    settings = with_presets(name, args.env, env_kwargs, settings)
    env = gym.make(args.env, **env_kwargs)
    return make_agent(name, env, args.seed or 0, settings), name, env_kwargs


def _check_resume(args: argparse.Namespace) -> None:
    if args.out is None:
        raise ValueError("--resume needs --out, the folder of the run to carry on.")
    if args.agent or args.set or args.settings or args.seed is not None:
        raise ValueError("--resume keeps the model's own --agent, --seed and settings.")
