"""Telling from one seat's observations whether a game has just been dealt, or has advanced."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import Flags, Observations
from battle_pairs_env.core.state import COUNTDOWN_TICKS
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.rules import Rules


def is_first_tick(observations: Observations, rules: Rules) -> Flags:
    """Return, for each row, whether it is the observation of a deal."""
    if rules.fouls:
        return np.equal(_get_field(observations, rules, "countdown")[:, 0], COUNTDOWN_TICKS)
    # Every tick either lays a card or sets `stalled`.
    has_laid = _get_seat_fields(observations, rules, "laid").any((1, 2))
    return ~has_laid & (_get_field(observations, rules, "stalled")[:, 0] == 0)


def is_next_tick(previous: Observations, current: Observations, rules: Rules) -> Flags:
    """Return, for each row, whether `current` can follow `previous` in one seat of one game.

    The conditions are necessary, not sufficient.
    """
    both = np.stack([previous, current]).astype(np.int16)
    laid = _get_seat_fields(both, rules, "laid")
    hand, stalled = _get_field(both, rules, "hand"), _get_field(both, rules, "stalled")
    newly_laid, last_sizes = laid[1] - laid[0], _get_seat_fields(current, rules, "last_size")
    is_next = (newly_laid >= 0).all((1, 2)) & (newly_laid.sum(2) == last_sizes[..., 0]).all(1)
    is_next &= (hand[1] >= hand[0] - newly_laid[:, 0]).all(1)
    is_next &= ~stalled.all((0, 2))  # after a stalled tick, some seat must lay a card
    # Without autoreset, a finished game repeats its last observation.
    is_finished = (current == previous).all(1) & (_get_field(current, rules, "can_play")[:, 0] == 0)
    if rules.fouls:
        countdown = _get_field(both, rules, "countdown")[..., 0]
        is_next &= countdown[1] == (countdown[0] - 1).clip(min=0)
        is_finished &= countdown[1] == 0
    return np.logical_or(is_next, is_finished)


def _get_field(observations: NDArray[Any], rules: Rules, name: str) -> NDArray[Any]:
    return observations[..., get_observation_layout(rules.num_players, rules.fouls)[name]]


def _get_seat_fields(observations: NDArray[Any], rules: Rules, name: str) -> NDArray[Any]:
    """Return one field of every seat, as [..., seats, field size]."""
    names = (f"seat_{seat}.{name}" for seat in range(rules.num_players))
    return np.stack([_get_field(observations, rules, seat_name) for seat_name in names], -2)
