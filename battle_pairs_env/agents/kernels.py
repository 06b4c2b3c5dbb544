"""Compiled code for scripts, which are tables of priorities: one action, or a whole playout."""

from typing import NamedTuple

import numpy as np
from numba import int64

from battle_pairs_env.actions import LOW_RANK, NUM_ACTIONS_WITH_FOULS, NUM_ORDINARY_ACTIONS, WAIT
from battle_pairs_env.cards import COPIES_PER_RANK
from battle_pairs_env.compiler.decorators import inline_jit, kernel
from battle_pairs_env.compiler.lanes import extract_lane, find_lowest_bit, get_seat, get_seat_count
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core import legality
from battle_pairs_env.core.dealing import resample_game
from battle_pairs_env.core.observing import write_observations
from battle_pairs_env.core.rng import draw_uniform_index, get_fraction_at, get_random_bits
from battle_pairs_env.core.scoring import compute_outcome
from battle_pairs_env.core.state import PLAYING, GameRecord
from battle_pairs_env.core.tick import draw_catches, play_tick
from battle_pairs_env.policies.kernels.reading import HAND_OFFSET, count_table_cards, pack_mask_bits
from battle_pairs_env.rules import Rules

#: How a seat plays: uniformly at random from the stream `key`, or else by its `priorities`.
SCRIPT = np.dtype(
    [
        ("random", "?"),
        ("key", "i8"),
        ("priorities", "i2", (2, COPIES_PER_RANK + 1, NUM_ORDINARY_ACTIONS)),
    ],
    align=True,
)
#: Pass this as `first_action` to let the script decide the first tick too.
BY_SCRIPT = -1


class PlayoutBuffers(NamedTuple):
    """The arrays that `play_out` writes to, since compiled code allocates none."""

    observations: Array
    #: The same memory, as 64-bit words.
    words: Array
    mask: Array
    actions: Array


def make_buffers(rules: Rules) -> PlayoutBuffers:
    observations = np.empty((rules.num_players, rules.num_features), np.uint8)
    mask = np.empty(NUM_ACTIONS_WITH_FOULS // 8, np.int64)
    actions = np.empty(rules.num_players, np.int64)
    return PlayoutBuffers(observations, observations.view(np.int64), mask, actions)


@inline_jit
def _choose_action(observation: Array, mask: Array, num_players: int, script: Array) -> int:
    """Return the legal action with the highest priority, `script[on the table, held, action]`."""
    legal = pack_mask_bits(mask, 0)
    best, best_priority = WAIT, -1
    while legal:
        action = find_lowest_bit(legal)
        legal &= legal - 1
        rank = int64(LOW_RANK[action])
        on_table = int64(count_table_cards(observation, num_players, rank) > 0)
        held = min(int64(observation[HAND_OFFSET + rank]), COPIES_PER_RANK)
        priority = script[on_table, held, action]
        if priority > best_priority:
            best, best_priority = action, priority
    return best


@inline_jit
def play_script_row(
    row: int, observations: Array, masks: Array, num_players: int, script: Array, actions: Array
) -> None:
    actions[row] = _choose_action(observations[row], masks[row], num_players, script)


@inline_jit
def _play_script(game: GameRecord, i: int, priorities: Array, scratch: PlayoutBuffers) -> int:
    seat = get_seat(game, i)
    prefers_wait = priorities[0, 0, WAIT] > 0  # a script ranks a wait first or last
    if not legality.can_lay_down(seat) or (prefers_wait and legality.may_wait(seat)):
        return WAIT
    write_observations(game, scratch.words)
    legality.write_mask(game, i, scratch.mask, 0)
    observation = scratch.observations[i]
    return _choose_action(observation, scratch.mask, get_seat_count(game), priorities)


@inline_jit
def play_out(
    game: GameRecord,
    seating: Array,
    first_action: int,
    scripts: Array,
    scratch: PlayoutBuffers,
    draws: int,
) -> int:
    """Play to the end, with `scripts[seating[i]]` in seat `i`. `first_action` is seat 0's.

    `draws` is the position in the scripts' random streams. The new position is returned.
    """
    actions = scratch.actions
    while game.ending == PLAYING:
        for i in range(get_seat_count(game)):
            seat, script = get_seat(game, i), scripts[seating[i]]
            if script.random:
                fraction = get_fraction_at(script.key, draws)
                index, _ = draw_uniform_index(fraction, legality.count_legal_actions(seat))
                actions[i] = legality.get_nth_legal_action(seat, index)
                draws += 1
            else:
                actions[i] = _play_script(game, i, script.priorities, scratch)
        if first_action != BY_SCRIPT:
            actions[0], first_action = first_action, BY_SCRIPT
        play_tick(game, actions, draw_catches(game))
    return draws


@kernel
def score_actions(
    games: Array, key: int, seating: Array, scripts: Array, scratch: PlayoutBuffers, outcomes: Array
) -> None:
    """Fill `outcomes[determinization, action]` for seat 0 of `games[0]`. `games[1]` is scratch.

    A determinization is one resampling of the hidden cards. Every action is tried in the same
    ones, which lowers the variance of their differences.
    """
    for index in range(len(outcomes)):
        resample_game(games[0], 0, get_random_bits(key, index))
        for action in range(outcomes.shape[1]):
            if legality.is_legal(get_seat(games[0], 0), action):
                games[1] = games[0]
                play_out(games[1], seating, action, scripts, scratch, 0)
                outcomes[index, action] = extract_lane(compute_outcome(games[1]), 0)
