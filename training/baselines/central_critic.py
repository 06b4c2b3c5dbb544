"""PPO with a centralised critic, as in MAPPO (Yu et al., 2022). The critic sees every card."""

from functools import partial

from . import ppo

SEARCH_SPACE = ppo.SEARCH_SPACE
train = partial(ppo.train, critic="state")
