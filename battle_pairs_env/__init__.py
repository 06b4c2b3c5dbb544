"""Battle Pairs: a turnless card game with hidden hands, for reinforcement learning."""

import lazy_loader

from battle_pairs_env.envs.registry import register as _register

__version__ = "0.2.0"
# __init__.pyi lists the public names. Each is imported on first use, because Numba imports slowly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_register()
