"""Battle Pairs under PettingZoo's conventional names."""

from battle_pairs_env.envs.aec import BattlePairsAECEnv
from battle_pairs_env.envs.parallel import BattlePairsEnv

parallel_env = BattlePairsEnv
# The class checks actions and the order of calls itself, so `env` adds no wrapper to `raw_env`.
env = raw_env = BattlePairsAECEnv
