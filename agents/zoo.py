"""RL Baselines3 Zoo's commands, with `--algo sdm` and `--algo cmac`.

pip install rl_zoo3 requests
python agents/zoo.py train --algo sdm --env HunterPrey-v0 -c agents/zoo.yml
python agents/zoo.py enjoy --algo sdm --env HunterPrey-v0 -f logs
"""

import sys

from rl_zoo3 import ALGOS
from rl_zoo3.enjoy import enjoy
from rl_zoo3.train import train

from sdm_gym import CMACSarsa, SDMSarsa

COMMANDS = {"train": train, "enjoy": enjoy}
ALGOS.update(sdm=SDMSarsa, cmac=CMACSarsa)  # the zoo has no hook for plugins

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    COMMANDS[sys.argv.pop(1)]()
