"""Row functions for a batch. Each handles one game, and a device runs it over all of them.

The arrays are [games, ...], and observations and masks are viewed as int64 words.
"""

from typing import Any

import numpy as np

from battle_pairs_env.actions import NO_FOUL
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import (
    get_all_seats,
    get_seat,
    get_seat_count,
    get_seat_indices,
    scatter,
    store_floats,
    where,
)
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core import observing, rng
from battle_pairs_env.core.dealing import deal_game
from battle_pairs_env.core.legality import (
    count_legal_actions,
    get_nth_legal_action,
    get_num_actions,
    is_legal,
)
from battle_pairs_env.core.rewards import write_rewards
from battle_pairs_env.core.state import PLAYING, has_fouls
from battle_pairs_env.core.tick import draw_catches, play_tick

#: Where `step_row` zeroes old final observations and results: in no row, in the rows whose done is
#: still set from an earlier step, or in every row.
CLEAR_NONE, CLEAR_DONE, CLEAR_ALL = range(3)
#: When `step_row` deals a finished game again.
RESET_NEVER, RESET_SAME_STEP, RESET_NEXT_STEP = range(3)


@inline_jit
def reset_row(
    row: int, games: Array, blank: Array, key: int, repeats: int, observations: Array, masks: Array
) -> None:
    """Deal a game. Each run of `repeats` rows shares a random stream, and so a deal."""
    games[row] = blank[0]
    games[row].rng_state = rng.get_random_bits(key, row // repeats)
    deal_game(games[row])
    observe_row(row, games, observations, masks)


@inline_jit
def deal_row(
    row: int, games: Array, blank: Array, keys: Array, observations: Array, masks: Array
) -> None:
    """Deal a game from its own key, `keys[row, 0]`, as the first game of a batch would be."""
    reset_row(row, games, blank, keys[row, 0], len(games), observations, masks)


@inline_jit
def observe_row(row: int, games: Array, observations: Array, masks: Array) -> None:
    observing.write_observations(games[row], observations[row])
    observing.write_masks(games[row], masks[row])


@inline_jit
def step_row(
    row: int,
    actions: Array,
    games: Array,
    reward_config: Array,
    autoreset: int,
    clear: int,
    invalid_row: Array | None,
    observations: Array,
    masks: Array,
    rewards: Array,
    dones: Array,
    costs: Array,
    final_observations: Array,
    results: Array,
) -> None:
    """Play one tick. A finished game writes its results, and is dealt again as `autoreset` says.

    Without `invalid_row`, the actions must be in range. With it, a game with an action out of range
    is not stepped, and sets `invalid_row[0]` to 1 + its row.
    """
    game = games[row]
    in_range: Any = True
    if invalid_row is not None:
        for i in range(get_seat_count(game)):
            in_range &= np.uint64(actions[row, i]) < np.uint64(get_num_actions(game))
        if not in_range:
            invalid_row[0] = 1 + row
    playing = in_range and game.ending == PLAYING
    if playing:
        play_tick(game, actions[row], draw_catches(game))
        write_rewards(game, reward_config[0], rewards[row])
    else:
        store_floats(rewards[row], 0 * get_seat_indices(game))
    if has_fouls(game) or clear != CLEAR_NONE:
        store_floats(costs[row], playing & (get_all_seats(game).foul != NO_FOUL))
    if clear == CLEAR_ALL or (clear == CLEAR_DONE and dones[row]):
        _fill_zeros(final_observations[row])
        _fill_zeros(results[row])
    ended = game.ending != PLAYING
    dones[row] = is_done = ended and (playing or autoreset == RESET_NEVER)
    if is_done:
        observing.write_observations(game, final_observations[row])
        observing.write_results(game, results[row])
    if ended and autoreset == (RESET_SAME_STEP if playing else RESET_NEXT_STEP):
        deal_game(game)
    observe_row(row, games, observations, masks)


@inline_jit
def _fill_zeros(matrix: Array) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0


@inline_jit
def seed_sampler_row(row: int, key: int, streams: Array) -> None:
    streams[row] = rng.advance_stream(key, row)


@inline_jit
def sample_row(row: int, games: Array, streams: Array, actions: Array) -> None:
    """Sample a uniform legal action for each seat. The rows interleave one random stream.

    Their positions stay on the device, so each replay of a CUDA graph draws new actions.
    """
    game, fraction, indices = games[row], rng.get_fraction_at(streams[row], 0), 0
    streams[row] = rng.advance_stream(streams[row], len(streams))
    for i in range(get_seat_count(game)):
        index, fraction = rng.draw_uniform_index(fraction, count_legal_actions(get_seat(game, i)))
        indices = where(get_seat_indices(game) == i, index, indices)
    sampled = get_nth_legal_action(get_all_seats(game), indices)
    scatter(actions[row], get_seat_indices(game), (sampled,))


@inline_jit
def flag_masked_row(row: int, games: Array, actions: Array, masked: Array) -> None:
    """Set `masked[row, seat]` where the seat's action is illegal."""
    game = games[row]
    for i in range(get_seat_count(game)):
        masked[row, i] = game.ending == PLAYING and not is_legal(get_seat(game, i), actions[row, i])


@inline_jit
def write_state_row(
    row: int, games: Array, words: Array, observations: Array, states: Array
) -> None:
    """Write the global state. `observations` is scratch space, and `words` its int64 view."""
    observing.write_observations(games[row], words[row])
    size = observations.shape[2]
    for offset in range(size):
        states[row, offset] = observations[row, 0, offset]
    observing.write_hidden_fields(games[row], states[row, size:])
