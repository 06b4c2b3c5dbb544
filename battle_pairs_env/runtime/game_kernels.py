"""Kernels for one game. `games` is an array of one record, and so is `buffers`."""

from typing import Any

import numpy as np

from battle_pairs_env.compiler.decorators import atomic_kernel, inline_jit
from battle_pairs_env.compiler.lanes import get_seat, get_seat_count
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.dealing import deal_game, resample_game, start_game
from battle_pairs_env.core.legality import is_legal
from battle_pairs_env.core.observing import write_masks, write_observations, write_results
from battle_pairs_env.core.rewards import write_rewards
from battle_pairs_env.core.rng import get_random_bits
from battle_pairs_env.core.state import PLAYING, GameRecord
from battle_pairs_env.core.tick import draw_catches, play_tick
from battle_pairs_env.runtime.features import write_features

#: Pass this as `catches` to draw them from the game's own random stream.
RANDOM_CATCHES = -1


@atomic_kernel
def reseed_game(games: Array, key: int) -> None:
    games[0].rng_state = get_random_bits(key, 0)


@atomic_kernel
def reset_game(games: Array, shuffled: bool) -> None:
    """Start a game from a new shuffle or, without `shuffled`, from the cards in the record."""
    if shuffled:
        deal_game(games[0])
    else:
        start_game(games[0])


@atomic_kernel
def step(games: Array, actions: tuple[int, ...], catches: int) -> int:
    """Play a tick and return the ending."""
    if games[0].ending == PLAYING:  # another thread may have ended it since the caller checked
        random_catches = draw_catches(games[0])
        play_tick(games[0], actions, random_catches if catches == RANDOM_CATCHES else catches)
    return games[0].ending


@atomic_kernel
def resample_hidden(games: Array, observer: int, key: int) -> None:
    resample_game(games[0], observer, key)


@atomic_kernel
def list_legal_actions(games: Array, seat: int, actions: Array) -> int:
    """Write a seat's legal actions in order, and return how many there are."""
    count = 0
    for action in range(len(actions)):
        actions[count] = action
        count += is_legal(get_seat(games[0], seat), action)
    return count


@atomic_kernel
def write_final_results(games: Array, results: Array) -> None:
    write_results(games[0], results)


@inline_jit
def _write_outputs(game: GameRecord, outputs: Any) -> None:
    write_observations(game, outputs.words)
    write_masks(game, outputs.masks.view(np.int64))
    for i in range(get_seat_count(game)):
        write_features(outputs.words[i].view(np.uint8), outputs.scale, outputs.features[i])


@atomic_kernel
def observe(games: Array, buffers: Array) -> None:
    """Write every seat's features and mask."""
    _write_outputs(games[0], buffers[0])


@atomic_kernel
def step_and_observe(
    games: Array, buffers: Array, actions: tuple[int, ...]
) -> tuple[int, tuple[float, ...]]:
    """Run an environment step. Return the ending, and the rewards padded to length 4."""
    game, outputs = games[0], buffers[0]
    if game.ending == PLAYING:
        play_tick(game, actions, draw_catches(game))
        write_rewards(game, outputs.reward_config, outputs.rewards)
    _write_outputs(game, outputs)
    rewards = outputs.rewards
    return game.ending, (rewards[0], rewards[1], rewards[2], rewards[3])
