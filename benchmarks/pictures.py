"""Redraw the pictures in docs/images, and measure the law and coverage for docs/seeing.md.

python benchmarks/pictures.py [pictures] [actor] [coverage]
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from plants import servo_pd
from scipy.spatial import KDTree
from scipy.stats import mannwhitneyu

from sdm_gym import SDM, SDMSarsa, plots
from sdm_gym.experiments.presets import with_presets

DOCS = Path(__file__).parent.parent / "docs"
STEPS, STATES, SEEDS = 30_000, 1_000, 3
COVERAGE_CASES = {
    "MountainCar-v0": ("default", "paper"),
    "HunterPrey-v0": ("default", "paper"),
    "HunterPrey5-v0": ("default", "paper"),
    "CartPole-v1": ("default",),
    "Acrobot-v1": ("default",),
}


def make_agent(kind, env, seed):
    if kind == "paper":
        return SDMSarsa.paper(env, seed=seed, **with_presets("paper", env.spec.id, {}, {}))
    return SDMSarsa(env, seed=seed)


def banks_figure():
    """Three memories stand for an agent's banks."""
    states, state = np.random.default_rng(0).beta(3, 3, (300, 2)), np.array([0.6, 0.45])
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    banks = {"x alone": [0.25, np.inf], "both, coarse": [0.3, 0.3], "both, fine": [0.12, 0.12]}
    for ax, (name, radii) in zip(figure.subplots(1, 3, sharey=True), banks.items(), strict=True):
        memory = SDM(radii, 2, allocation="threshold", seed=0)
        memory.update(states, np.zeros(len(states)))
        rows, reach = memory.active(state)[0], np.minimum(radii, 2)
        ax.scatter(*memory.addresses.T, 10, "0.6", label="location")
        ax.scatter(*memory.addresses[rows].T, 18, "C0", label="active, with its reach")
        for address in memory.addresses[rows]:
            ax.add_patch(Rectangle(address - reach, *2 * reach, color="C0", alpha=0.12))
        ax.scatter(*state, 70, "C3", marker="x", label="state")
        ax.set(title=f"A bank that sees {name}", xlabel="x", xlim=(0, 1), ylim=(0, 1))
    figure.axes[0].set_ylabel("y")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def pictures():
    images = DOCS / "images"
    images.mkdir(exist_ok=True)
    default = make_agent("default", gym.make("MountainCar-v0"), 0).learn(50_000)
    paper = make_agent("paper", gym.make("MountainCar-v0"), 0).learn(120_000)
    plots.curve_figure(default).savefig(images / "curve.png", dpi=100)
    plots.map_figure(default).savefig(images / "map.png", dpi=100)
    plots.map_figure(paper).savefig(images / "map-paper.png", dpi=100)

    banks_figure().savefig(images / "banks.png", dpi=100)

    prey = SDMSarsa("HunterPrey5-v0", seed=0).learn(100_000)
    with gym.make("HunterPrey5-v0", render_mode="rgb_array") as env:
        plots.write_gif(images / "hunter-prey.gif", *plots.film(prey, env, episodes=4))


def actor():
    env, names = gym.make("Servo-v0"), ["position (m)", "speed (m/s)"]
    agent = SDMSarsa(env, seed=0).learn(20_000)
    plots.map_figure(agent, names=names).savefig(DOCS / "images" / "map-actor.png", dpi=100)
    players = {"SDMSarsa": agent, "PD": servo_pd}
    traces = {name: plots.trace(each, env, seed=4, max_steps=60) for name, each in players.items()}
    plots.trace_figure(traces, names=names).savefig(DOCS / "images" / "episode.png", dpi=90)
    write_between("law", ["```text", str(agent.explain([0.0, 0.0])), "```"])


def write_between(name, lines):
    page, marker = DOCS / "seeing.md", f"<!-- {name} -->"
    before, _, after = page.read_text(encoding="utf-8").split(marker)
    page.write_text(marker.join([before, "\n".join(["", *lines, ""]), after]), encoding="utf-8")


def on_policy_states(agent, env_id, rng):
    """A sample of the states of fresh greedy episodes."""
    env, states = gym.make(env_id), []
    while len(states) < 3 * STATES:
        state, done = env.reset(seed=int(rng.integers(10**9, 2 * 10**9)))[0], False
        while not done:
            states.append(state)
            state, _, *ends, _ = env.step(agent.predict(state, deterministic=True)[0])
            done = any(ends)
    return rng.permutation(np.array(states, float))[:STATES]


def in_gaps(trained_on, fresh, rng):
    """States within the visited range, but farther from all training states than fresh ones are."""
    spread = trained_on.std(axis=0)
    tree = KDTree(trained_on / spread)
    far = np.percentile(tree.query(fresh / spread, p=np.inf)[0], 99)
    draws = rng.uniform(trained_on.min(axis=0), trained_on.max(axis=0), (3 * STATES, len(spread)))
    distances = tree.query(draws / spread, p=np.inf, distance_upper_bound=far)[0]
    return draws[np.isinf(distances)][:STATES]


def out_of_range(agent, fresh, rng):
    """Fresh states, with one coordinate moved past its visited range by 10% to 50% of it."""
    low, high = agent.visited_range
    moved = rng.choice(np.setdiff1d(range(len(low)), agent.settings.angles), len(fresh))
    excess = rng.uniform(0.1, 0.5, len(fresh)) * (high - low)[moved]
    states, upward = fresh.copy(), rng.random(len(fresh)) < 0.5
    states[range(len(fresh)), moved] = np.where(upward, high[moved] + excess, low[moved] - excess)
    return states


class Recorder(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.states, self.angles = [], getattr(env.unwrapped, "angles", ())

    def step(self, action):
        result = self.env.step(action)
        self.states.append(result[0])
        return result

    def reset(self, **keywords):
        result = self.env.reset(**keywords)
        self.states.append(result[0])
        return result


def separation(kind, env_id, seed):
    """The mean coverage of fresh states, then that of each unvisited kind with its AUC."""
    env, rng = Recorder(gym.make(env_id)), np.random.default_rng(seed)
    agent = make_agent(kind, env, seed).learn(STEPS)
    fresh = on_policy_states(agent, env_id, rng)
    known = agent.coverage(fresh)
    figures = [known.mean()]
    for states in (in_gaps(np.array(env.states), fresh, rng), out_of_range(agent, fresh, rng)):
        new = agent.coverage(states)
        figures += [new.mean(), mannwhitneyu(known, new).statistic / (len(known) * len(new))]
    return figures


def coverage():
    lines = [
        "| Task | Agent | Fresh states | In gaps | AUC | Out of range | AUC |",
        "|---|---|---|---|---|---|---|",
    ]
    for env_id, kinds in COVERAGE_CASES.items():
        for kind in kinds:
            means = np.mean([separation(kind, env_id, seed) for seed in range(SEEDS)], axis=0)
            lines.append(f"| `{env_id}` | {kind} | {' | '.join(f'{x:.3f}' for x in means)} |")
            print(lines[-1], flush=True)
    write_between("coverage", lines)


if __name__ == "__main__":
    parts = {"pictures": pictures, "actor": actor, "coverage": coverage}
    for part in sys.argv[1:] or parts:
        parts[part]()
