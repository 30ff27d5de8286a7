"""Score a saved model's greedy policy beside a random one."""

import argparse
from typing import Any

from sdm_gym.cli import options
lazy from sdm_gym.experiments.evaluation import TEST_SEED, RandomPolicy, evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_episodes(parser)
    parser.add_argument("--seed", type=options.seed, help="other test starts than the usual ones")


def run(args: argparse.Namespace) -> int:
    agent, env_id, env_kwargs = options.open_model(args)
    agent.env.close()
    print(f"{type(agent).__name__} on {env_id}, trained for {agent.num_timesteps:,} steps")
    print_scores(agent, env_id, env_kwargs, args.episodes, args.seed)
    return 0


def print_scores(
    agent: Any,
    env_id: str,
    env_kwargs: dict[str, Any],
    episodes: int | None,
    seed: int | None = None,
) -> None:
    """The agent's own env must be closed by now: a simulator may allow only one instance."""
    for name, policy in {"greedy return": agent, "random policy": RandomPolicy(agent.env)}.items():
        returns = evaluate(
            policy, env_id, env_kwargs, episodes, TEST_SEED if seed is None else seed
        )
        episodes = len(returns)  # the random policy gets the same starts
        error = f" +- {returns.std(ddof=1) / episodes**0.5:,.2f}" if episodes > 1 else ""
        note = f"  (mean +- standard error of {episodes:,} episodes)" * (
            policy is agent and bool(error)
        )
        print(f"{name:<16}{returns.mean():,.2f}{error}{note}")
    print(f"{'memory size':<16}{agent.memory_size:,}")
