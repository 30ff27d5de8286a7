"""Print EnvPool's seconds per env step on MountainCar-v0, with one thread, for each size given."""

import json
import statistics
import sys
import time

import envpool
import numpy as np

clock, figures = getattr(time, sys.argv[1]), []
for size in map(int, sys.argv[2:]):
    envs = envpool.make("MountainCar-v0", env_type="gymnasium", num_envs=size, num_threads=1)
    envs.reset()
    batches = np.random.default_rng(0).integers(3, size=(10 + 20_000 // size, size), dtype=np.int32)
    laps = []
    for _ in range(7):
        started = clock()
        for actions in batches:
            envs.step(actions)
        laps.append((clock() - started) / batches.size)
    figures.append(statistics.median(laps))
    envs.close()
print(json.dumps(figures))
