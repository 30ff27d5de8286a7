"""`python -m sdm_gym` is `sdm-gym`."""

import sys

from sdm_gym.cli import main

if __name__ == "__main__":
    sys.exit(main())
