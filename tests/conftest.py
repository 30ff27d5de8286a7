import os
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch would fight other test workers for cores
# A suite started in the background inherits an ignored SIGINT, and would hand that to its children.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):  # likewise under nohup
    signal.signal(signal.SIGHUP, signal.SIG_DFL)

ROOT = Path(__file__).parents[1]


@pytest.fixture
def start_python(tmp_path):
    """Start Python in a temporary folder, on a piece of code or a list of arguments."""
    started = []

    def start(code, **variables):
        path = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
        process = subprocess.Popen(
            [sys.executable, *(["-c", dedent(code)] if isinstance(code, str) else code)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def python(start_python):
    """Like `start_python`, but wait for success. Returns what went to stdout and to stderr."""

    def run(code, **variables):
        process = start_python(code, **variables)
        output = process.communicate(timeout=280)
        assert process.returncode == 0, "\n".join(output)
        return output

    return run
