"""Magnetic mirror descent (Sokota et al., 2023): PPO with a KL penalty toward its last policy.

The magnet is the uniform policy, so the pull toward it is the entropy bonus.
"""

from functools import partial

from . import ppo

SEARCH_SPACE = ppo.SEARCH_SPACE | {"kl": (0.02, 2.0)}
train = partial(ppo.train, kl=0.1, barrier=0)  # the log-barrier is not part of MMD
