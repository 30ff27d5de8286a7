"""Export an agent for each task, exactly and within each budget, and run the C that comes out.

Writes export.csv, and the tables of docs/export.md. It needs the packages that plants.py names,
Box2D, arm-none-eabi-gcc and qemu-system-arm.
"""

import argparse
import csv
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import device
import numpy as np

from sdm_gym import SDMSarsa, load
from sdm_gym.experiments.evaluation import RandomPolicy, evaluate
from sdm_gym.experiments.tables import as_markdown

RESULTS = Path(__file__).with_suffix(".csv")
PAGE = Path(__file__).parents[1] / "docs" / "export.md"
BUDGETS = 32_768, 8_192
TASKS = {  # training steps, and test episodes
    "MountainCar-v0": (50_000, 1_000),
    "CartPole-v1": (20_000, 100),
    "Acrobot-v1": (100_000, 300),
    "LunarLander-v3": (200_000, 300),
    "HunterPrey-v0": (100_000, 5_000),
    "Pendulum-v1": (20_000, 100),
    "plants:Servo-v0": (20_000, 100),
    "plants:DCMotor-v0": (30_000, 20),
    "plants:Inverter-v0": (100_000, 20),
    "plants:SwingUp-v0": (100_000, 40),
    "plants:Inventory-v0": (100_000, 200),
}


def short(task):
    return task.rpartition(":")[2].rpartition("-")[0]


def trained(task, seed, models):
    path = models / f"{short(task)}-{seed}.zip"
    if not path.exists():
        SDMSarsa(task, seed=seed).learn(TASKS[task][0]).save(path)
    return load(path, env=task)


def returns(policy, task, hold):
    np.random.seed(0)  # noqa: NPY002  the inventory draws its demand from the global generator
    return evaluate(policy, task, episodes=TASKS[task][1], action_repeat=hold)


def closing_the_loop(function, agent):
    encode = agent._learner.observations.encode
    return SimpleNamespace(predict=lambda batch, **_: function.predict(encode(batch)[0]))


def mismatches(function, agent, visited, rng):
    """Of 100,000 states, half of them random, those where C and Python act differently."""
    learner, (low, high) = agent._learner, agent.visited_range
    points = np.vstack([rng.choice(visited, 50_000), rng.uniform(low, high, (50_000, len(low)))])
    points = points.astype(np.float32).astype(np.float64)
    wanted, tolerance = learner.reader.greedy_actions(points), 0
    if learner.is_actor:
        tolerance = 1e-4 * (agent.action_space.high - agent.action_space.low)
    errors = np.abs(function.act(points)[0] - wanted.reshape(len(points), -1))
    return int((errors > tolerance).any(axis=1).sum())


def measure(task, seed, models, folder):
    agent, source, rng = trained(task, seed, models), folder / "policy.c", np.random.default_rng(0)
    learner, hold = agent._learner, agent.action_repeat
    visited = learner.rule.visited_states(learner.banks)
    n_outputs = agent.action_space.shape[0] if learner.is_actor else len(agent.actions)
    random, full = returns(RandomPolicy(agent.env), task, 1).mean(), returns(agent, task, hold)
    network = device.network_instructions(folder, visited.shape[1], n_outputs)
    for budget in (None, *BUDGETS):
        try:
            report = agent.export(source, budget)
        except ValueError as refusal:
            print(refusal)
            continue
        function = device.Compiled(device.shared_library(source), agent.action_space)
        scores = returns(closing_the_loop(function, agent), task, hold) if budget else full
        kept = (scores - full) / (full.mean() - random) + 1
        yield {
            "task": short(task),
            "seed": seed,
            "coordinates": visited.shape[1],
            "budget": budget,
            "exact": report.is_exact,
            "bound": report.n_bytes,
            "bytes": device.object_size(source)[0],
            "host_bytes": device.object_size(source, device.HOST)[0],
            "instructions": round(device.on_cortex_m4(source, rng.choice(visited, 200))[2].max()),
            "network": round(network),
            "mismatches": None if budget else mismatches(function, agent, visited, rng),
            "random": f"{random:.2f}",
            "full": f"{full.mean():.2f}",
            "score": f"{scores.mean():.2f}",
            "kept": f"{kept.mean():.4f}",
            "kept_error": f"{kept.std(ddof=1) / len(kept) ** 0.5:.4f}",
        }


def publish(rows):
    def cost(row):
        share = int(row["instructions"]) / int(row["network"])
        return [f"{int(row['bytes']):,}", f"{int(row['instructions']):,}", f"{share:.2f}"]

    costs = ["Bytes", "Instructions", "Of a network's"]
    exact = [["Task", "Coordinates", *costs, "Mismatches"]]
    small = [["Task", "Budget", *costs, "Random", "Agent", "Export", "Kept"]]
    for row in rows:
        if not row["budget"]:
            exact.append([row["task"], row["coordinates"], *cost(row), row["mismatches"]])
            continue
        kept = f"{float(row['kept']):.1%} ± {100 * float(row['kept_error']):.1f}"
        budget = f"{int(row['budget']) // 1024} KB" + ", exact" * (row["exact"] == "True")
        scores = row["random"], row["full"], row["score"]
        small.append([row["task"], budget, *cost(row), *scores, kept])
    text = PAGE.read_text("utf-8")
    for name, table in {"exact": exact, "small": small}.items():
        before, _, after = text.split(marker := f"<!-- {name} -->")
        text = marker.join([before, f"\n\n{as_markdown(table).strip()}\n\n", after])
    PAGE.write_text(text, "utf-8")


def read():
    with RESULTS.open() as file:
        return list(csv.DictReader(file))


if __name__ == "__main__":
    names = list(map(short, TASKS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", choices=names, help="redo only these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", type=Path, help="keep the trained agents here, and reuse them")
    args = parser.parse_args()
    for task in (each for each in TASKS if short(each) in (args.tasks or names)):
        with TemporaryDirectory() as folder:
            rows = list(measure(task, args.seed, args.models or Path(folder), Path(folder)))
        rows += [row for row in read() if row["task"] != short(task)] if RESULTS.exists() else []
        with RESULTS.open("w") as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(sorted(rows, key=lambda row: names.index(row["task"])))
    publish(read())
