"""`python -m battle_pairs_env` is the `battle-pairs` command, which is what torchrun needs."""

import sys

from battle_pairs_env.cli import main

sys.exit(main())
