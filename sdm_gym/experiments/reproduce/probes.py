"""Measure what a stored run leaves out. A seed fixes a run, so a probe can train it again."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from sdm_gym.agents.sdm import SDMSarsa
from sdm_gym.arrays import Floats
from sdm_gym.envs.heuristic import HeuristicSwimmer
from sdm_gym.experiments.contestants import learn_through
from sdm_gym.experiments.evaluation import evaluate
from sdm_gym.experiments.fingerprint import digest, fingerprint
from sdm_gym.experiments.records import Run
from sdm_gym.experiments.reproduce.measurements import Measurements, Series, load, save
from sdm_gym.experiments.reproduce.protocol import COARSE, FORWARD, VERTICAL, WIDTHS
from sdm_gym.experiments.results import Comparison
from sdm_gym.experiments.run_folder import RunFolder, file_name
from sdm_gym.learning.designs import Design, design
from sdm_gym.learning.settings import PaperSDMSettings
from sdm_gym.playing import Policy

Probe = Callable[[Run], Series]
MAPPED_MOVES = 3_000
_GLANCE = 20  # steps between two looks at the memory, which miss a location that comes and goes
_WINDOWS = 20


def _agent(run: Run, kind: type[SDMSarsa] = SDMSarsa, **changes: Any) -> SDMSarsa:
    env = gym.make(run.env, **run.env_kwargs)
    return kind.paper(env, seed=run.seed, **run.settings | changes)


def _train_to(agent: SDMSarsa, steps: int) -> SDMSarsa:
    return agent.learn(steps - agent.num_timesteps, reset_num_timesteps=False)


def _test(policy: Policy, run: Run, **starts: Any) -> Floats:
    episodes = run.checkpoints[max(run.checkpoints)]
    return evaluate(policy, run.env, run.env_kwargs, episodes, run.test_seed, **starts)


def _curve(agent: SDMSarsa, run: Run, **starts: Any) -> Floats:
    stops = learn_through(agent, run.checkpoints)
    return np.array([_test(agent, run, **starts).mean() for _ in stops])


def _forward_addresses(agent: SDMSarsa) -> Floats:
    locations = agent.locations()
    return np.asarray(locations.addresses[locations.bank == FORWARD])


def layout(run: Run) -> Series:
    """Where the memory for positive throttle ends up."""
    return {"addresses": _forward_addresses(_train_to(_agent(run), max(run.checkpoints)))}


def moves(run: Run) -> Series:
    """Reallocations per 1,000 steps in equal windows of the run, and the CPU time that it takes."""
    agent, edges = _agent(run), np.linspace(0, max(run.checkpoints), _WINDOWS + 1)
    agent.compile()
    started = time.process_time()
    history = _train_to(agent, max(run.checkpoints)).history
    seconds = time.process_time() - started
    so_far = np.interp(edges, np.append(0, history["steps"]), np.append(0, history["moves"]))
    return {
        "windows": (edges[1:] + edges[:-1]) / 2,
        "moves": 1_000 * np.diff(so_far) / np.diff(edges),
        "seconds": np.array([seconds]),
    }


def move_map(run: Run) -> Series:
    """The next moves in the trained memory for positive throttle, and its values afterwards."""
    steps = max(run.checkpoints)
    agent = _train_to(_agent(run), steps)
    before, pairs = _forward_addresses(agent), list[Any]()
    while len(pairs) < MAPPED_MOVES and agent.num_timesteps < 3 * steps:
        after = _forward_addresses(_train_to(agent, agent.num_timesteps + _GLANCE))
        moved = (after != before).any(axis=1)  # a newcomer takes the row of the location it evicts
        pairs += zip(before[moved], after[moved], strict=True)
        before = after
    removed, added = np.reshape(pairs[:MAPPED_MOVES], (-1, 2, 2)).swapaxes(0, 1)
    space: Any = agent.observation_space
    positions, velocities = np.linspace(space.low, space.high, 41, dtype=np.float64).T
    states = np.dstack(np.meshgrid(positions, velocities))
    values = agent.q_values(states.reshape(-1, 2))[:, FORWARD].reshape(states.shape[:2])
    return {
        "removed": removed,
        "added": added,
        "addresses": before,
        "positions": positions,
        "velocities": velocities,
        "values": values,
    }


class _UnspacedSettings(PaperSDMSettings):
    pass


@design.register
def _unspaced(settings: _UnspacedSettings, *others: Any) -> Design:
    parts: Design = design.dispatch(PaperSDMSettings)(settings, *others)
    parts.banks.scheme = replace(parts.banks.scheme, max_similarity=1.0)
    return parts


class _UnspacedSarsa(SDMSarsa):
    PAPER = _UnspacedSettings


def unspaced(run: Run) -> Series:
    """The same run without Eq. 5, so that locations may lie as close as they like."""
    agent = _agent(run, _UnspacedSarsa)
    returns = _curve(agent, run)
    return {"returns": returns, "sizes": np.array([agent.memory_size], np.float64)}


def refinement(run: Run) -> Series:
    """Begin with coarse radii, narrow them to those of the run at its middle test, and go on."""
    agent, middle = _agent(run, radii=COARSE), len(run.checkpoints) // 2
    returns = []
    for _ in learn_through(agent, run.checkpoints):
        returns.append(_test(agent, run).mean())
        if len(returns) == middle:
            agent.refine(run.settings["radii"])
            at_once = _test(agent, run).mean()
    return {
        "returns": np.array(returns),
        "before and after": np.array([returns[middle - 1], at_once]),
        "sizes": np.array([agent.memory_size], np.float64),
    }


def from_vertical(run: Run) -> Series:
    return {"vertical": _curve(_agent(run), run, starts=[VERTICAL])}


def heuristic_sweep(run: Run) -> Series:
    """The heuristic's return for each width, from the starts that `run` is tested on."""
    swimmers = [HeuristicSwimmer(width) for width in WIDTHS]
    return {
        "widths": np.array(WIDTHS),
        "returns": np.array([_test(swimmer, run) for swimmer in swimmers]),
        "vertical": np.concatenate([_test(each, run, starts=[VERTICAL]) for each in swimmers]),
    }


def _on_equal_terms(run: Run) -> Run:
    """Exploration drives moves, so tuned settings would blur how the rules of removal differ.

    The run is also twice as long, to show whether moves die down.
    """
    settings = run.settings | {"learning_rate": 0.9, "epsilon": 0.1}
    return run.model_copy(
        update={"settings": settings, "checkpoints": {2 * max(run.checkpoints): 1}}
    )


def add_probes(data: Measurements, comparison: Comparison, out: Path, progress: bool) -> None:
    """Complete `data`. Each probe is stored in `out`, as runs are."""
    bar = tqdm(desc="probes", unit="run", disable=not progress)
    stored_runs = RunFolder(out)
    source = (
        Path(__file__).read_bytes(),
        fingerprint("heuristic", "Swimmer2Link-v0"),
        COARSE,
        VERTICAL,
        WIDTHS,
    )

    def runs(study: str, label: str) -> list[Run]:
        return [result.run for result in comparison.tasks[study].agents[label].results]

    def once(probe: Probe, run: Run) -> Series:
        key = digest(run.key, stored_runs.code(run), source)
        path = stored_runs.folder / f"{file_name(probe.__name__, run.seed, key)}.json"
        if not path.exists():
            save(path, probe(run))
        bar.update()
        series: Series = load(path)
        return series

    def on_each(probe: Probe, several: Iterable[Run]) -> Series:
        rows = [once(probe, run) for run in several]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    allocation, reallocation, swimmer = data["allocation"], data["reallocation"], data["swimmer"]
    with bar:
        for label in ("coarse, N = 5", "coarse, μ* = 0.5"):
            allocation[label] |= once(layout, runs("allocation", label)[0])
        allocation["unspaced"] = on_each(unspaced, runs("allocation", "fine, N = 5"))
        allocation["refined"] = on_each(refinement, runs("allocation", "fine, N = 5"))
        for label in [label for label in reallocation if not label.startswith("static")]:
            reallocation[label] |= on_each(moves, map(_on_equal_terms, runs("reallocation", label)))
        cycling = _on_equal_terms(runs("reallocation", "error-based, 175")[0])
        reallocation["map"] = once(move_map, cycling)
        swimmer["terminal"] |= on_each(from_vertical, runs("swimmer", "terminal"))
        swimmer["heuristic"] = once(heuristic_sweep, runs("swimmer", "terminal")[0])
