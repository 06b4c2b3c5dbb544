"""Allocating the records that compiled code reads: games, reward settings and output buffers."""

from functools import cache, lru_cache

import numpy as np

from battle_pairs_env._util.arrays import Records
from battle_pairs_env.core.bits import make_rank_counts
from battle_pairs_env.core.rewards import REWARD_CONFIG
from battle_pairs_env.core.state import RECORDED_RULES, get_game_dtype
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.rules import Rules, Settings


@lru_cache(maxsize=256)
def _make_game_template(rules: Rules) -> bytes:
    game, deck = np.zeros(1, get_game_dtype(rules.num_players, rules.fouls)), rules.deck
    game["cards"][0, : len(deck)] = deck
    game["deck"] = sum(make_rank_counts(rank, 1) for rank in deck)
    game["deck_size"] = len(deck)
    for field in RECORDED_RULES:
        value, choices = getattr(rules, field.name), field.metadata.get("choices")
        game["rules"][field.name] = choices.index(value) if choices else value
    return game.tobytes()


def make_blank_game(rules: Rules) -> Records:
    """Return an array of one record that holds the rules and a sorted deck, ready to be dealt."""
    dtype = get_game_dtype(rules.num_players, rules.fouls)
    return np.frombuffer(bytearray(_make_game_template(rules)), dtype)


def make_reward_config(settings: Settings) -> Records:
    num_players, together = settings.rules.num_players, settings.rules.goal == "together"
    if settings.reward == "points":
        return np.array([(np.float32(1 / num_players if together else 1), 1, False)], REWARD_CONFIG)
    weight = settings.shaping_weight * (settings.reward == "shaped")
    if not together:
        weight /= num_players - 1  # turns the sum of the leads into their mean
    return np.array([(np.float32(weight), np.float32(settings.shaping_gamma), True)], REWARD_CONFIG)


@cache
def _make_buffer_template(num_players: int, fouls: bool) -> tuple[bytes, np.dtype[np.void]]:
    layout, num_actions = get_observation_layout(num_players, fouls), Rules(fouls=fouls).num_actions
    fields = [
        ("words", "i8", (num_players, layout.size // 8)),  # compact observations
        ("masks", "i1", (num_players, num_actions)),
        ("features", "f4", (num_players, layout.size)),
        ("scale", "f4", (layout.size,)),
        ("rewards", "f4", (4,)),
        ("reward_config", REWARD_CONFIG),
    ]
    buffers = np.zeros(1, np.dtype(fields, align=True))
    buffers["scale"] = layout.scale
    return buffers.tobytes(), buffers.dtype


def allocate_buffers(rules: Rules) -> Records:
    """Return all buffers in one record, because each kernel argument adds call overhead."""
    template, dtype = _make_buffer_template(rules.num_players, rules.fouls)
    return np.frombuffer(bytearray(template), dtype)
