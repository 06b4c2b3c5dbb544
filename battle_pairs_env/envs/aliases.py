"""Public names that differ from their class's name. `lazy_loader` cannot rename an attribute."""

from battle_pairs_env.envs.gym import BattlePairsGymEnv as gym_env  # noqa: N813

__all__ = ["gym_env"]
