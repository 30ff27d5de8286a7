"""Time every interface beside its peer. Update results.json and docs/performance.md."""

import argparse
import json
import os
import platform
import time
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # before NumPy loads

import growth
import learning
import processes
import reading
import tasks
from measure import CLOCK, HERE, Row

GROUPS = {
    group.__name__: group
    for group in (
        *(learning.compiled, learning.python_loop, learning.sb3_tools),
        *(reading.predict, reading.look_up, reading.files, tasks.step, tasks.vector),
        *(processes.compare, processes.imports, processes.first_learn),
        *(growth.memory, growth.scaling, growth.long_run),
    )
}
RESULTS, PAGE = HERE / "results.json", HERE.parent.parent / "docs" / "performance.md"
MARKER = "<!-- speed -->"
FOREMOST = [("first_learn", 2), ("predict", 1), ("predict", 4), ("compiled", 0), ("memory", 0)]


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def quantity(number, unit):
    if unit != "s":
        return f"{figure(number)} {unit}"
    scales = {"s": 1, "ms": 1e-3, "µs": 1e-6}
    unit = next((name for name, scale in scales.items() if number >= scale), "ns")
    return f"{figure(number / scales.get(unit, 1e-9))} {unit}"


def cells(row):
    """Ours, the peer, the ratio, the goal and the verdict."""
    ours, against, ratio, met = quantity(row.ours, row.unit), "", "", None
    goal = f"≥ {row.faster}x" if row.faster else f"≤ {row.at_most}x" if row.at_most else ""
    if not row.peer_name:
        goal, met = f"≤ {row.at_most} {row.unit}", row.ours <= row.at_most
    elif row.peer is None:
        against = f"{row.peer_name}: not installed"
    else:
        against = f"{row.peer_name}: {quantity(row.peer, row.unit)}"
        if row.at_most:
            ratio, met = (
                f"{figure(row.ours / row.peer)}x the cost",
                row.ours <= row.at_most * row.peer,
            )
        else:
            ratio = f"{figure(row.peer / row.ours)}x the speed"
            met = row.peer >= row.faster * row.ours if row.faster else None
    return [row.what, ours, against, ratio, goal, {None: "", True: "met", False: "**missed**"}[met]]


def setup():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    versions = (f"{name} {version(name)}" for name in ("numba", "numpy", "gymnasium", "scipy"))
    return (
        f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, {', '.join(versions)}, clock `time.{CLOCK}`"
    )


def table(rows):
    lines = ["| Group | Interface | Ours | Peer | Ratio | Goal | |", "|---" * 7 + "|"]
    return lines + [f"| `{name}` | {' | '.join(cells(Row(**row)))} |" for name, row in rows]


def write_page(results):
    """The five figures that matter most open the page, and all the others end it."""
    rows, setups = {}, {}
    for name, result in results.items():
        setups.setdefault(result["setup"], []).append(f"`{name}`")
        rows |= {(name, i): (name, row) for i, row in enumerate(result["rows"])}
    first = table([rows.pop(place) for place in FOREMOST if place in rows])
    others = table(rows.values())
    for text, names in setups.items():
        others += ["", f"{', '.join(names) if len(setups) > 1 else 'Measured on'}: {text}."]
    parts = PAGE.read_text(encoding="utf-8").split(MARKER)
    parts[1::2] = ("\n".join(["", "", *lines, "", ""]) for lines in (first, others))
    PAGE.write_text(MARKER.join(parts), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python benchmarks/speed", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--no-save", action="store_true", help="only print")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"unknown groups: {', '.join(unknown)}")
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in args.groups or GROUPS:
        started, rows = time.perf_counter(), []
        for row in GROUPS[name]():
            print(*cells(row), sep=" | ", flush=True)
            rows.append(asdict(row))
        print(f"({name} took {time.perf_counter() - started:.0f} s)", flush=True)
        results[name] = {"setup": setup(), "rows": rows}
        if not args.no_save:
            results = {name: results[name] for name in GROUPS if name in results}
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
            write_page(results)


if __name__ == "__main__":
    main()
