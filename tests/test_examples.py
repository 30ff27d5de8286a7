"""Every script and every Python block of the manual runs."""

import re
import runpy
import sys
from pathlib import Path

import gymnasium as gym
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
SCRIPTS = {*ROOT.glob("envs/*.py"), *ROOT.glob("agents/*.py")}
SCRIPTS.remove(ROOT / "agents" / "zoo.py")  # it takes arguments: see agents/test_zoo.py
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


def label(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def _leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("MPLBACKEND", "agg")
    known = set(gym.registry)
    yield
    for env_id in set(gym.registry) - known:
        del gym.registry[env_id]


@pytest.mark.parametrize("script", sorted(SCRIPTS), ids=label)
def test_a_script_runs_and_shows_something(script, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "page", sorted(page for page in PAGES if BLOCK.search(page.read_text("utf-8"))), ids=label
)
def test_the_blocks_of_a_page_run_in_order(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # for the lines in a traceback
        exec(compile(padding + block[1], page, "exec"), namespace)
