"""Compile an exported `policy.c` and run it: here through ctypes, or on an emulated Cortex-M4.

The tests use this too.
"""

import ctypes
import subprocess
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
HOST = ["gcc", "-std=c99"]
CORTEX_M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard"]
SANITIZED = ["-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
# With -icount, the board's clock advances by exactly 2**shift ns for each instruction.
QEMU = ["qemu-system-arm", "-M", "mps2-an386", "-icount", "shift=6", "-semihosting"]
QEMU += ["-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def object_size(source, compiler=CORTEX_M4, level="-O2"):
    """The bytes of code and constants, and those of variables."""
    target = source.with_suffix(".o")
    run(*compiler, *STRICT, level, "-c", source, "-o", target)
    text, data, bss = map(int, run("size", target).splitlines()[1].split()[:3])
    return text, data + bss


def shared_library(source, *flags):
    target = Path(mkdtemp(dir=source.parent), "policy.so")  # a loaded library is never read again
    run(*HOST, *STRICT, "-O2", *flags, "-shared", "-fPIC", source, "-o", target, "-lm")
    return target


class Compiled:
    """The C function behind the `predict` of an agent, for batches of flat observations."""

    def __init__(self, library, action_space, name="policy"):
        self._act, self._space = getattr(ctypes.CDLL(library), f"{name}_act"), action_space
        self._act.restype, self._act.argtypes = ctypes.c_float, [ctypes.c_void_p] * 3

    def act(self, points, masks=None):
        """A row of floats for each action, and the coverages."""
        points = np.ascontiguousarray(points, np.float32).reshape(len(points), -1)
        actions = np.full((len(points), int(np.prod(self._space.shape))), np.nan, np.float32)
        masks = None if masks is None else np.ascontiguousarray(masks, np.uint8)
        columns = (_rows(array, len(points)) for array in (points, masks, actions))
        return actions, np.array(list(map(self._act, *columns, strict=True)))

    def predict(self, points, deterministic=True):
        actions = self.act(points)[0].astype(self._space.dtype)
        return actions.reshape(-1, *self._space.shape), None


def _rows(array, count):
    if array is None:
        return [None] * count
    return range(array.ctypes.data, array.ctypes.data + array.nbytes, array.nbytes // count)


def _drive(source, points, build, start):
    folder = source.parent
    run(*build, "-I", folder, HERE / "driver.c", source, "-lm", "-o", folder / "driver")
    np.asarray(points, np.float32).tofile(folder / "in")
    run(*start, folder / "driver", cwd=folder)
    answers = np.fromfile(folder / "out", np.float32).reshape(len(points), -1)
    return answers[:, :-2], answers[:, -2], answers[:, -1]


def under_sanitizers(source, points):
    """Actions and coverages."""
    return _drive(source, points, [*HOST, *SANITIZED], [])[:2]


def on_cortex_m4(source, points):
    """Actions, coverages, and the instructions of each call."""
    linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0"]
    return _drive(source, points, [*CORTEX_M4, "-O2", *linking], [*QEMU, "-kernel"])


def network_instructions(folder, n_inputs, n_outputs):
    """Of a 64 x 64 network, for each action."""
    folder, rng = Path(mkdtemp(dir=folder)), np.random.default_rng(0)
    sizes = {"first": 64 * (n_inputs + 1), "second": 64 * 65, "third": n_outputs * 65}
    lines = [f"#define INPUTS {n_inputs}", f"#define OUTPUTS {n_outputs}"]
    for name, size in sizes.items():
        lines += [f"static const float {name}[] = {{{','.join(map(str, rng.normal(size=size)))}}};"]
    (folder / "policy.c").write_text("\n".join([*lines, (HERE / "network.c").read_text()]))
    (folder / "policy.h").write_text(
        f"#define POLICY_OBSERVATION_SIZE {n_inputs}\n#define POLICY_ACTION_SIZE 1\n"
        "float policy_act(const float *, const unsigned char *, float *);\n"
    )
    return float(on_cortex_m4(folder / "policy.c", rng.normal(size=(10, n_inputs)))[2].mean())
