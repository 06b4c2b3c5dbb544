"""`resample_from_infostate`, compared with an enumeration of the information set."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.stats import chisquare

pyspiel = pytest.importorskip("pyspiel", reason="needs OpenSpiel, from the [bench] extra")

from battle_pairs_env.actions import PICK_UP_EARLY, WAIT  # noqa: E402
from battle_pairs_env.envs.openspiel import openspiel_game  # noqa: E402


def iterate_random_states(game, rng):
    """Yield the simultaneous nodes and the terminal node of one random game."""
    state = game.new_initial_state()
    while not state.is_terminal():
        if state.is_chance_node():
            outcomes, probabilities = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(int(rng.choice(outcomes, p=probabilities)))
        else:
            yield state.clone()
            seats = range(game.num_players())
            state.apply_actions([int(rng.choice(state.legal_actions(seat))) for seat in seats])
    yield state


def enumerate_information_set(state, expected, seat, probability=1.0):
    """Yield the histories from `state` that give the information state `expected`."""
    information_state = state.information_state_string(seat)
    if not expected.startswith(information_state):
        return
    if state.is_chance_node():
        for outcome, chance in state.chance_outcomes():
            child = state.child(outcome)
            yield from enumerate_information_set(child, expected, seat, probability * chance)
    elif information_state == expected:
        yield tuple(state.history()), probability
    elif not state.is_terminal():
        for actions in product(*map(state.legal_actions, range(state.num_players()))):
            child = state.clone()
            child.apply_actions(actions)
            yield from enumerate_information_set(child, expected, seat, probability)


def assert_samples_follow_chance(state, seat, sample_count):
    root, rng = state.get_game().new_initial_state(), np.random.default_rng(0)
    weights = dict(enumerate_information_set(root, state.information_state_string(seat), seat))
    samples = (state.resample_from_infostate(seat, rng.random) for _ in range(sample_count))
    counts = Counter(tuple(sample.history()) for sample in samples)
    assert len(weights) > 1
    assert counts.keys() <= weights.keys()
    expected = np.array([*weights.values()]) * sample_count / sum(weights.values())
    assert chisquare([counts[history] for history in weights], expected).pvalue > 1e-3


@pytest.mark.parametrize("tick", [0, 1])
def test_samples_follow_the_chance_distribution(tick):
    game = openspiel_game(ranks="AK", hand_size=2)
    states = list(iterate_random_states(game, np.random.default_rng(4)))
    assert_samples_follow_chance(states[tick], 1, 300)


@pytest.mark.slow
@pytest.mark.parametrize("catch_probability", [0, 0.5])
def test_uncaught_fouls_are_resampled(catch_probability):
    game = openspiel_game(ranks="KA", hand_size=4, fouls=True, catch_probability=catch_probability)
    state = next(iterate_random_states(game, np.random.default_rng(0)))
    state.apply_actions([WAIT, PICK_UP_EARLY])
    state.apply_action(0)
    state.apply_actions([WAIT, WAIT])
    assert_samples_follow_chance(state, 0, 600)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"num_players": 3, "variant": "house"}, marks=pytest.mark.slow),
        pytest.param({"variant": "mini", "fouls": True}, marks=pytest.mark.slow),
    ],
)
def test_samples_keep_the_information_state(settings):
    game, sampler = openspiel_game(**settings), pyspiel.UniformProbabilitySampler(0, 0.0, 1.0)
    changed_count = 0
    for tick, state in enumerate(iterate_random_states(game, np.random.default_rng(0))):
        seat, history = tick % game.num_players(), state.history()
        sample = state.resample_from_infostate(seat, sampler)
        assert sample.information_state_string(seat) == state.information_state_string(seat)
        assert (sample.current_player(), sample.returns()) == (
            state.current_player(),
            state.returns(),
        )
        assert state.history() == history
        changed_count += sample.history() != history
    assert changed_count > tick / 2


def test_chance_node_and_unknown_player_are_rejected():
    game, rng = openspiel_game(), np.random.default_rng(0)
    with pytest.raises(ValueError, match="simultaneous or terminal"):
        game.new_initial_state().resample_from_infostate(0, rng.random)
    with pytest.raises(ValueError, match="player_id"):
        next(iterate_random_states(game, rng)).resample_from_infostate(2, rng.random)
