"""The ids registered with Gymnasium and PettingZoo, and `sb3_vec_env`, which imports SB3 lazily."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo

if TYPE_CHECKING:
    from battle_pairs_env.agents.pool import Mixture
    from battle_pairs_env.envs.sb3 import BattlePairsVecEnv

GYMNASIUM_ID = "BattlePairs-v0"
PETTINGZOO_ID = "battle_pairs-v0"
MAX_EPISODE_STEPS = 110  # no game reaches it, but some libraries require a limit


def sb3_vec_env(
    num_games: int = 64,
    num_players: int | None = None,
    opponents: Mixture | None = None,
    **kwargs: Any,
) -> BattlePairsVecEnv:
    """Return a Stable-Baselines3 `VecEnv` that steps all its games in one compiled call.

    Args:
        num_games: the number of parallel games.
        num_players: 2, 3 or 4. None means `rules.num_players`, or else 2.
        opponents: None is self-play, with a sub-environment for every seat, at the index
            `game * num_players + seat`. Otherwise each game is one, with opponents as in `gym_env`.
        kwargs: `variant` and the other settings, as for `parallel_env`; `observation_mode`
            ("flat" or "dict"), `render_mode` and `show_all_hands`, as for `gym_env`; `seed` and
            `threads`, as for `BatchEnv`.
    """
    try:
        from battle_pairs_env.envs.sb3 import BattlePairsVecEnv
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"sb3_vec_env needs the [train] extra: {error}") from error
    if num_players is not None:
        kwargs["num_players"] = num_players
    return BattlePairsVecEnv(num_games, opponents, **kwargs)


def register() -> None:
    if GYMNASIUM_ID in gymnasium.registry:
        return
    gymnasium.register(
        GYMNASIUM_ID,
        entry_point="battle_pairs_env.envs.gym:BattlePairsGymEnv",
        vector_entry_point="battle_pairs_env.envs.gym:BattlePairsVectorEnv",
        max_episode_steps=MAX_EPISODE_STEPS,
        order_enforce=False,  # the environment checks its own calls
        disable_env_checker=True,
    )
    if hasattr(pettingzoo, "register"):  # from PettingZoo 1.27
        module = "battle_pairs_env.battle_pairs_v0"
        pettingzoo.register("parallel", PETTINGZOO_ID, f"{module}:parallel_env")
        pettingzoo.register("aec", PETTINGZOO_ID, f"{module}:env")
