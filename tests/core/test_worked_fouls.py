"""The countdown and the five fouls: worked examples, and what catching one changes."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from engine_kit import (
    SEEDS,
    Table,
    draw_rules,
    parse_actions,
    sample_legal_actions,
    to_builtin_values,
)
from gymnasium import spaces
from hypothesis import given, settings

from battle_pairs_env import FOULS, BatchEnv, Game, battle_pairs_v0
from battle_pairs_env.observations.layout import get_state_layout

COUNTDOWN = ["- -"] * 3


def make_table(catch_probability, deal="99KK2A2A 9AA9KK22", hand_size=4):
    return Table(deal, hand_size, fouls=True, catch_probability=catch_probability)


@pytest.mark.parametrize(("fouls", "actions", "size"), [(False, 40, 80), (True, 136, 104)])
def test_only_fouls_enlarge_the_spaces(fouls, actions, size):
    env = battle_pairs_v0.parallel_env(fouls=fouls)
    assert env.action_space("player_0") == spaces.Discrete(actions)
    assert env.observation_space("player_0")["observation"].shape == (size,)
    assert env.layout.fields[:20] == battle_pairs_v0.parallel_env().layout.fields


@settings(max_examples=30)
@given(draw_rules(2, False), SEEDS)
def test_an_honest_game_is_the_same_with_fouls_on(rules, seed):
    env, rng = battle_pairs_v0.parallel_env(rules=rules), Random(seed)
    with_fouls = battle_pairs_v0.parallel_env(rules=replace(rules, fouls=True))
    _, infos = env.reset(seed)
    with_fouls.reset(seed)
    for _ in COUNTDOWN:
        with_fouls.step(dict.fromkeys(env.agents, 0))
    while env.agents:
        actions = sample_legal_actions(infos, rng)
        observations, *rest, infos = env.step(actions)
        larger, *same, _ = with_fouls.step(actions)
        assert same == rest
        for agent, observation in observations.items():
            for key, values in observation.items():
                assert (larger[agent][key][: len(values)] == values).all()


def test_hands_lie_face_down_until_go():
    table = make_table(0)
    for countdown in (3, 2, 1):
        assert (table.get_view().countdown, table.get_seat(0).hand) == (countdown, None)
        assert table.has_legal_actions(0, "- ere")
        table.play("- -")
    assert (table.get_view().countdown, table.get_seat(0).hand) == (0, "99KK")
    assert table.has_legal_actions(0, "- 99 KK draw eye1 99KK")


def test_the_countdown_forces_nothing_and_cannot_end_blocked():
    assert make_table(0).play("ere -", "- -").has_legal_actions(0, "- 99 KK")
    table = make_table(0, "9KA9KA 9KA9KA", 3).play(*COUNTDOWN)
    assert table.ending is None
    assert table.play("- -").ending == "blocked"  # though either seat could still draw or eye


def test_ere_cards_shows_the_hand_early_and_looks_like_a_wait():
    table = make_table(0).play("ere -")
    assert table.get_seat(0).hand == "99KK"
    waited = make_table(0).play("- -")
    assert to_builtin_values(table.observations["player_1"]) == to_builtin_values(
        waited.observations["player_1"]
    )


def test_quick_handing_stands_and_needs_the_hand_picked_up():
    table = make_table(0).play("ere -", "KK 99")
    assert (table.get_seat(0).sets, table.get_seat(0).hand, table.points) == (
        ("KK",),
        "299A",
        [10, -10],
    )
    assert table.get_seat(1).sets == ()


def test_quick_handing_can_go_out_before_go():
    table = make_table(0, "9999 AAAA").play("ere -", "99 -", "99 -")
    assert (table.ending, table.get_final_info("blitz")) == ("out", [True, False])
    assert table.infos[0]["fouls_committed"] == dict(zip(FOULS, [1, 2, 0, 0, 0], strict=True))
    assert table.infos[0]["fouls_caught"] == dict.fromkeys(FOULS, 0)


def test_maxed_out_draws_above_the_limit_and_a_refill_does_not():
    table = make_table(0).play(*COUNTDOWN, "draw AA")
    assert (table.get_seat(0).hand, table.get_seat(0).pile_count) == ("299KK", 3)
    assert table.play("99 -").get_seat(0).hand == "2KKA"


def test_an_empty_pile_cannot_be_drawn_from():
    assert make_table(0, "9999 AAAA").play(*COUNTDOWN).has_legal_actions(0, "- 99 999 eye1 9999")


def test_an_uncaught_peek_shows_one_hand_to_one_seat_for_one_tick():
    def play_three_seats(tick):
        return make_table(0, "99KK 9AAA 9KKA", 3).play(*["- - -"] * 3, tick)

    table, waited = play_three_seats("eye2 AA KK"), play_three_seats("- AA KK")
    assert [seat.hand for seat in table.get_view(0).seats] == ["99K", None, "9A"]
    for other in ("player_1", "player_2"):
        assert to_builtin_values(table.observations[other]) == to_builtin_values(
            waited.observations[other]
        )
    assert (table.rewards, to_builtin_values(table.infos)) == (
        waited.rewards,
        to_builtin_values(waited.infos),
    )
    assert to_builtin_values(table.play("99 - -").observations) == to_builtin_values(
        waited.play("99 - -").observations
    )


@pytest.mark.parametrize(
    ("deal", "action_text", "sets", "points"),
    [("99KK2A2A 9AA9KK22", "99KK", ("99", "KK"), 15), ("AAAA9K 999KKK", "AAAA", ("AAAA",), 20)],
)
def test_doubling_up_lays_both_pairs(deal, action_text, sets, points):
    table = make_table(0, deal).play(*COUNTDOWN, f"{action_text} -")
    assert (table.get_seat(0).sets, table.points[0]) == (sets, points)
    assert table.get_view(1).seats[1].last_laid == action_text


def test_a_seat_that_may_not_wait_may_not_foul():
    assert make_table(0).play(*COUNTDOWN, "draw eye1").has_legal_actions(0, "99 KK")


@pytest.mark.parametrize(
    ("waits", "action_text", "foul"),
    [
        (0, "ere", "ere_cards"),
        (3, "draw", "maxed_out"),
        (3, "eye1", "eyeing_cards"),
        (3, "99KK", "doubling_up"),
    ],
)
def test_a_caught_foul_costs_10_and_is_known_to_all(waits, action_text, foul):
    table = make_table(1).play(*COUNTDOWN[:waits], f"{action_text} -")
    assert table.points == [-10, 0]
    assert table.get_seat(0).caught == table.get_view(1).seats[1].caught == foul


def test_a_caught_foul_changes_only_the_points_and_the_public_record():
    layout, covered = get_state_layout(3, True), Counter()

    @settings(max_examples=40)
    @given(draw_rules(3, True), SEEDS)
    def check_game(rules, seed):
        rng, game = Random(seed), Game(rules, seed=seed)
        while not game.done:
            action, *others = (rng.choice(game.legal_actions(seat)) for seat in range(3))
            if action >= 40 or (action and game.ticks < 3):
                caught, waited = game.copy(), game.copy()
                caught.step([action, *others], [True, False, False])
                waited.step([0, *others], [True, False, False])
                change = (caught.state() - waited.state()) / layout.scale
                changed = [name for name in layout if change[layout[name]].any()]
                assert changed == ["seat_0.broken_rules", "caught"]
                assert caught.view(0).seats[0].points == waited.view(0).seats[0].points - 10
                covered[caught.view(1).seats[2].caught] += 1
            game.step([action, *others], [False] * 3)

    check_game()
    assert covered.keys() == set(FOULS)


@pytest.mark.parametrize("probability", [0, 0.25, 1])
def test_fouls_are_caught_independently(probability):
    batch = BatchEnv(20_000, num_players=3, fouls=True, catch_probability=probability, seed=0)
    batch.reset()
    step = batch.step(np.tile(parse_actions("ere ere ere"), (20_000, 1)))
    caught = step.observation[:, 0, batch.layout["caught"]][:, :3] > 0
    assert caught.mean(0) == pytest.approx(
        [probability] * 3, abs=0.015 if 0 < probability < 1 else 0
    )
    assert caught.all(1).mean() == pytest.approx(probability**3, abs=0.005)


def test_the_cost_counts_every_foul_caught_or_not():
    batch = BatchEnv(200, num_players=3, fouls=True, seed=0, autoreset=False)
    step = batch.reset()
    costs = step.cost.copy()
    for _ in range(110):
        step = batch.step(batch.sample_actions())
        costs += step.cost
    result = step.result
    assert (costs == result.fouls_committed.sum(-1)).all()
    assert (result.broken_rules == result.fouls_caught.sum(-1)).all()
    assert (result.fouls_committed.sum((0, 1)) > result.fouls_caught.sum((0, 1))).all()


def test_a_masked_action_is_no_foul():
    batch = BatchEnv(1, num_players=3, fouls=True, seed=0)
    batch.reset()
    assert batch.step([parse_actions("draw ere -")]).cost.tolist() == [[0, 1, 0]]
