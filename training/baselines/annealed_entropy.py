"""PPO whose entropy bonus starts over ten times as high as usual, which escapes the race."""

from functools import partial

from . import ppo

SEARCH_SPACE = ppo.SEARCH_SPACE | {"entropy": (0.25, 1.0)}
train = partial(ppo.train, entropy=0.4, final_entropy=0.05, barrier=0, head_start=1)
