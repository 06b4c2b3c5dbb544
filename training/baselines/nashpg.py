"""Nash policy gradient, NashPG (Yu et al., 2025): PPO with a KL penalty toward a reference policy.

The penalty stays large, and every `kl_every` iterations the policy becomes the new reference. The
paper's inner loops are far longer than the suite's budgets allow, and here the learning rate and
the entropy bonus follow the trainer's schedules.
"""

from functools import partial

from . import ppo

SEARCH_SPACE = ppo.SEARCH_SPACE | {"kl": (0.05, 1.0), "kl_every": [20, 8, 50, 150]}
train = partial(ppo.train, kl=0.2, kl_every=20, barrier=0)
