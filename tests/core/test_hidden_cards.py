"""No seat learns of a card that it may not see, and resampling respects what it does see."""

from collections import Counter
from math import comb, prod
from random import Random

import numpy as np
import pytest
from engine_kit import (
    RECORD_LAYOUTS,
    SEEDS,
    draw_rules,
    make_random_deal,
    parse_actions,
    sample_legal_actions,
    to_builtin_values,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import RANKS
from scipy.stats import chisquare

from battle_pairs_env import Game, battle_pairs_v0, load_agent

ANY_RULES = st.sampled_from(RECORD_LAYOUTS).flatmap(lambda kind: draw_rules(*kind))
GAME_RULES = draw_rules(2, False) | draw_rules(3, True)


def shuffle_hidden(deal, visible, rng):
    """The deal with every card outside the `visible` (seat, position) pairs shuffled."""
    cards = {
        (seat, index): card for seat, held in enumerate(deal) for index, card in enumerate(held)
    }
    hidden = [position for position in cards if position not in visible]
    cards |= dict(zip(hidden, rng.sample([cards[p] for p in hidden], len(hidden)), strict=True))
    return [
        "".join(cards[seat, index] for index in range(len(held))) for seat, held in enumerate(deal)
    ]


def find_visible_positions(deal, game, peeked):
    """The positions of the cards that seat 0 has held, seen laid or seen in an eyed hand."""
    visible = set(peeked)
    for seat, seat_view in enumerate(game.view(0).seats):
        if seat_view.hand is not None:
            visible |= {(seat, index) for index in range(len(deal[seat]) - seat_view.pile_count)}
        for rank, laid in Counter("".join(seat_view.sets) + seat_view.singles).items():
            visible |= set(
                [(seat, index) for index, c in enumerate(deal[seat]) if c == rank][:laid]
            )
    return visible


def test_moving_hidden_cards_changes_nothing_that_a_seat_is_given():
    """PettingZoo PR 233. Observations, masks, rewards, infos and text are all compared."""
    compared = Counter()

    @settings(max_examples=240)
    @given(ANY_RULES, SEEDS, st.integers(0, 8))
    def check_game(rules, seed, ticks):
        rng = Random(seed)
        deal = make_random_deal(rules, rng)
        env = battle_pairs_v0.parallel_env(rules=rules, render_mode="ansi", render_seat=0)

        def get_seat_0_outputs(parts):
            return [to_builtin_values(part["player_0"]) for part in parts], env.render()

        parts, history = env.reset(seed, {"deal": deal}), []
        first, visible = get_seat_0_outputs(parts), find_visible_positions(deal, env.game, ())
        for _ in range(ticks):
            actions = sample_legal_actions(parts[-1], rng)
            parts = env.step(actions)
            if not env.agents:
                break
            history.append((actions, get_seat_0_outputs(parts)))
            visible = find_visible_positions(deal, env.game, visible)

        other_deal = shuffle_hidden(deal, visible, rng)
        assert get_seat_0_outputs(env.reset(seed, {"deal": other_deal})) == first
        for actions, expected in history:
            others = list(enumerate(actions.values()))[1:]
            if any(action not in env.game.legal_actions(seat) for seat, action in others):
                return  # with these cards the others could not have played the same
            parts = env.step(actions)
            if not env.agents:
                assert parts[-1]["player_0"]["ending"] == "blocked"
                return
            assert get_seat_0_outputs(parts) == expected
            compared[rules.fouls] += other_deal != deal

    check_game()
    assert min(compared[False], compared[True]) > 30


def test_errors_do_not_tell_a_seat_of_its_face_down_cards():
    messages = set()
    for deal in (["99KKAA", "99KKAA"], ["9KA9KA", "9KA9KA"]):
        env = battle_pairs_v0.parallel_env(
            ranks="9KA", hand_size=3, fouls=True, illegal_action="raise"
        )
        env.reset(options={"deal": deal})
        with pytest.raises(ValueError, match="pair of 9") as error:
            env.step(dict(zip(env.agents, parse_actions("99 -"), strict=True)))
        messages.add(str(error.value))
    assert len(messages) == 1


def test_results_raise_until_the_game_ends():
    with pytest.raises(RuntimeError, match="not over"):
        Game(seed=0).results()


def make_game_in_progress(rules, seed, ticks):
    rng, game = Random(seed), Game(rules, seed=seed)
    for _ in range(ticks):
        next_game = game.copy()
        next_game.step([rng.choice(game.legal_actions(seat)) for seat in range(rules.num_players)])
        game = game if next_game.done else next_game
    return game


def play_out(game):
    """Every state until the end, with each seat taking its highest legal action."""
    states = [game.state().tolist()]
    while not game.done:
        game.step([game.legal_actions(seat)[-1] for seat in range(game.rules.num_players)])
        states.append(game.state().tolist())
    return states


@settings(max_examples=150)
@given(GAME_RULES, SEEDS, st.integers(0, 12), st.integers(0, 2))
def test_resampling_keeps_the_view_and_depends_on_nothing_else(rules, seed, ticks, seat):
    game, seat = make_game_in_progress(rules, seed, ticks), seat % rules.num_players
    before = game.state()
    determinization = game.resample(seat, seed)
    assert (game.state() == before).all()
    assert to_builtin_values(determinization.observation(seat)) == to_builtin_values(
        game.observation(seat)
    )

    laid = "".join(
        "".join(seat_view.sets) + seat_view.singles for seat_view in determinization.view().seats
    )
    assert sorted(laid + "".join(determinization.holdings)) == sorted(rules.ranks * 4)
    if determinization.ticks > 3:  # or else the game would have ended blocked
        assert any(
            0 < a < 40 for i in range(rules.num_players) for a in determinization.legal_actions(i)
        )

    # The game and a determinization must resample identically, future catches included.
    assert play_out(determinization.resample(seat, 1)) == play_out(game.resample(seat, 1))
    determinization.reset()
    assert sorted("".join(determinization.holdings)) == sorted(rules.ranks * 4)


def test_resampling_is_uniform_over_the_unseen_cards():
    game = Game(variant="mini", deal=["99KAKA", "99KKAA"])
    hands = Counter(game.resample(0, seed).hands_and_piles()[1][0] for seed in range(3000))
    unseen = Counter("99KKKAAA")
    arrangement_counts = [
        prod(comb(unseen[rank], hand.count(rank)) for rank in unseen) for hand in hands
    ]
    assert sum(arrangement_counts) == comb(8, 4)
    assert (
        chisquare(
            list(hands.values()), np.array(arrangement_counts) * 3000 / sum(arrangement_counts)
        ).pvalue
        > 1e-4
    )


def test_resampling_without_a_seed_gives_new_determinizations():
    game = Game(seed=0)
    assert game.resample(0).holdings != game.resample(0).holdings


def test_the_search_agent_cannot_see_the_true_hidden_cards():
    """A searcher that saw them would play differently in games that look the same to it."""
    rules, searched = Game(variant="house").rules, 0
    for seed in range(12):
        game = make_game_in_progress(rules, seed, 6)
        determinizations = [game, *(game.resample(0, key) for key in range(3))]
        assert len({tuple(determinization.holdings) for determinization in determinizations}) > 1
        choices = {
            load_agent("search", rules, seed=0).act(w.observation(0)) for w in determinizations
        }
        assert len(choices) == 1
        searched += choices != {load_agent("patient", rules).act(game.observation(0))}
    assert searched


def test_a_seats_description_names_no_hidden_card():
    game = Game(ranks="9KA", hand_size=4, deal=["9999KK", "AAAAKK"])
    assert not set(game.describe(0).replace("Tick", "")) & (set(RANKS[8:]))
    assert "AAAA" in game.describe(1)


def test_no_seats_arrays_are_views_of_another_seats_memory():
    env = battle_pairs_v0.parallel_env()
    for observations in (env.reset(seed=0)[0], env.step(dict.fromkeys(env.agents, 0))[0]):
        assert all(
            array.base is None
            for observation in observations.values()
            for array in observation.values()
        )
