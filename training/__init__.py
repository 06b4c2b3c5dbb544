"""Self-play training with torch. Installed as `battle_pairs_training`."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, because torch imports slowly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
