"""`predict`, the index beneath it, and model files."""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from learning import paper
from measure import Row, race, seconds
from scipy.spatial import KDTree

from sdm_gym import SDM, SDMSarsa, load

TREE = "SciPy's k-d tree"
ACTIVE = 10  # locations to a look-up, on average


def predict():
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    dqn, zoo = (
        DQN("MlpPolicy", "MountainCar-v0", buffer_size=1, policy_kwargs={"net_arch": [width] * 2})
        for width in (64, 256)  # SB3's default, and what the zoo needs to solve this task
    )
    agents = {
        "paper's": paper("MountainCar-v0").learn(20_000),
        "default": SDMSarsa("MountainCar-v0", seed=0).learn(20_000),
    }
    low, high = agents["default"].visited_range
    batch = np.random.default_rng(0).uniform(low, high, (10_000, 2)).astype(np.float32)

    def singly(model, rows):
        return lambda: [model.predict(row, deterministic=True) for row in rows], len(rows)

    def at_once(model):
        return partial(model.predict, batch, deterministic=True), 1

    *ones, theirs = race(
        *(singly(a, list(batch)) for a in agents.values()), singly(dqn, batch[:300])
    )
    for name, ours in zip(agents, ones, strict=True):
        yield Row(f"`predict`, {name} agent, one observation", ours, "SB3's DQN", theirs, faster=25)
    *batches, theirs, wide = race(*map(at_once, [*agents.values(), dqn, zoo]), repeats=15)
    for name, ours in zip(agents, batches, strict=True):
        what = f"`predict`, {name} agent, batch of 10,000"
        yield Row(what, ours, "SB3's DQN", theirs, faster=2)
        yield Row(what, ours, "that DQN at the zoo's width", wide)

    memory, points = SDM([0.1] * 3, seed=0), np.random.default_rng(0).random((30_000, 3))
    memory.update(points[10_000:], points[10_000:].sum(axis=1))
    ours, theirs = race(*((job, 1) for job in _look_ups(memory, points[:10_000])), repeats=9)
    yield Row("`SDM.predict`, batch of 10,000", ours, TREE, theirs, faster=10)


def _look_ups(memory, points):
    """The tree only finds the locations; the memory also weighs them and sums their values."""
    tree = KDTree(memory.addresses, balanced_tree=False)
    return (
        lambda n=None: memory.predict(points[:n]),
        lambda n=None: tree.query_ball_point(
            points[:n], memory.radii[0], p=np.inf, return_sorted=False
        ),
    )


def look_up():
    rng, sizes = np.random.default_rng(0), (10**3, 10**4, 10**5, 10**6)
    for dimensions in (2, 5, 11, 50):
        costs = {}
        for size in sizes:
            # Two uniform numbers lie within r of each other with probability 1 - (1 - r)^2.
            radius = 1 - np.sqrt(1 - (ACTIVE / size) ** (1 / dimensions))
            memory = SDM.static([radius] * dimensions, (0, 1), size, seed=1)
            jobs = []
            for job in _look_ups(memory, rng.random((20_000, dimensions))):
                job(1)  # loads the kernel
                count = int(np.clip(0.05 * 3 / seconds(partial(job, 3)), 2, 20_000))
                jobs.append((partial(job, count), count))
            costs[size], theirs = race(*jobs, repeats=3)
            what = f"look-up, {dimensions} dimensions"
            yield Row(f"{what}, {size:,} locations", costs[size], TREE, theirs, faster=5)
        if dimensions <= 11:
            few, many = max(itertools.pairwise(sizes), key=lambda s: costs[s[1]] / costs[s[0]])
            what += f", worst tenfold growth: {many:,}"
            yield Row(what, costs[many], f"{few:,} locations", costs[few], at_most=3)


def files():
    settings = {"radii": [0.004, 0.0003], "prefill": True, "max_size": 10**6 // 3 + 1}
    agent, state = paper("MountainCarClassic-v0", **settings), np.zeros(2, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "model.zip"), Path(folder, "arrays.npz")
        agent.save(ours)
        with np.load(ours) as model:
            arrays = {name: model[name] for name in model if not name.endswith(".json")}

        def np_load():
            with np.load(theirs) as stored:
                return dict(stored)

        jobs = partial(agent.save, ours), partial(np.savez, theirs, **arrays), partial(load, ours)
        save, savez, read, np_read = race(*((job, 1) for job in (*jobs, np_load)))
        (ready,) = race((lambda: load(ours).predict(state), 1), repeats=1)
    yield Row("`save`, 1,000,000 locations", save, "`np.savez`", savez, at_most=3)
    yield Row("`load`, 1,000,000 locations", read, "`np.load`", np_read, at_most=3)
    what = "that `load` and the first `predict`, which builds the index"
    yield Row(what, ready, "`np.load`", np_read, at_most=3)
