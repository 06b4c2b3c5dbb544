"""A worked example for each rule. A deal lists each seat's hand and then its pile."""

import pytest
from engine_kit import Table, parse_actions
from oracle import RANKS

from battle_pairs_env import Game, Rules, describe_action, describe_observation


@pytest.mark.parametrize(
    ("players", "hand", "piles"), [(2, 9, [17, 17]), (3, 8, [9, 9, 10]), (4, 7, [6, 6, 6, 6])]
)
def test_the_whole_deck_is_dealt_as_hands_and_piles(players, hand, piles):
    game = Game(num_players=players, seed=0)
    assert [len(cards) for cards, _ in game.hands_and_piles()] == [hand] * players
    assert sorted(len(pile) for _, pile in game.hands_and_piles()) == piles
    assert sorted("".join(game.holdings)) == sorted(RANKS * 4)


def test_variants_name_settings_that_keywords_override():
    assert Rules.of("classic") == Rules(2, False, "per_lay_down", RANKS, 9, False, 0.5)
    assert Rules.of("house") == Rules(lay_off_on_own=True)
    assert Rules.of("mini") == Rules(ranks="9KA", hand_size=4)
    assert Rules.of("fouls") == Rules(fouls=True)
    assert Rules.of("mini", hand_size=3, num_players=3) == Rules(3, ranks="9KA", hand_size=3)


@pytest.mark.parametrize(
    ("action", "action_text"),
    [
        (0, "wait"),
        (1, "single 2"),
        (14 + 7, "pair of 9"),
        (27 + 12, "triplet of A"),
        (40, "pick up the hand early"),
        (41, "draw an extra card"),
        (44, "eye the hand 3 places on"),
        (46, "double up 22 and 33"),
        (135, "double up AA and AA"),
    ],
)
def test_action_ids(action, action_text):
    assert describe_action(action) == action_text


def test_a_pair_may_come_out_of_three_held():
    assert Table("999KAA 9KKKAA", 4).has_legal_actions(0, "- 99 999")


def test_four_of_a_kind_takes_two_lay_downs():
    table = Table("9999KA KKKAAA", 4)
    assert table.has_legal_actions(0, "- 99 999")
    assert table.play("99 -", "99 -").get_seat(0).sets == ("9999",)


def test_a_single_needs_a_set_that_stood_before_the_tick():
    table = Table("99KAKA 9KKA9A", 4)
    assert table.has_legal_actions(1, "- KK")
    table.play("99 9")
    assert (table.get_seat(1).singles, table.get_seat(1).broken_rules) == ("", 1)
    assert table.has_legal_actions(1, "- 9 KK")


def test_a_single_lies_before_the_seat_that_laid_it_and_scores_for_it():
    table = Table("AAK9K9 AKK99A", 4).play("AA -", "- A")
    assert (table.get_seat(0).sets, table.get_seat(1).singles) == (("AA",), "A")
    assert table.points == [15, 15]


@pytest.mark.parametrize(("lay_off_on_own", "legal"), [(False, "- KK"), (True, "- 9 KK")])
def test_a_single_goes_on_the_seats_own_set_only_by_the_house_rule(lay_off_on_own, legal):
    assert (
        Table("999KKA 9KKAAA", 4, lay_off_on_own=lay_off_on_own)
        .play("99 -")
        .has_legal_actions(0, legal)
    )


def test_a_single_on_the_seats_own_set_joins_it():
    table = Table("9999KA KKKAAA", 4, lay_off_on_own=True).play("99 -", "9 -")
    assert (table.get_seat(0).sets, table.points[0]) == (("999",), 5)
    assert table.play("9 -").points[0] == 10


def test_no_action_spoils_another():
    table = Table("99KK 9AA2 9KK2 AA22", 4).play("99 - - -", "- 9 9 -")
    assert table.points == [5, 5, 5, 0]


def test_the_hand_refills_at_once_from_the_top_of_the_pile():
    table = Table("999KA2K2 9KKAAA22", 4).play("99 -")
    assert (table.get_seat(0).hand, table.get_seat(0).pile_count) == ("29KA", 2)


def test_a_short_pile_refills_what_it_can():
    table = Table("999KAA 9KKKAA", 4).play("999 -")
    assert (table.get_seat(0).hand, table.get_seat(0).pile_count) == ("KAA", 0)


def test_after_a_quiet_tick_a_seat_with_a_lay_down_may_not_wait():
    table = Table("99KAKA 9KA9KA", 3).play("- -")
    assert table.has_legal_actions(0, "99")
    assert table.has_legal_actions(1, "-")
    assert (table.get_view(0).must_play, table.get_view(1).must_play) == (True, False)
    assert table.play("99 -").has_legal_actions(1, "- 9")


@pytest.mark.parametrize(
    ("rank", "value"), list(zip(RANKS, [5] * 8 + [10] * 4 + [15], strict=True))
)
def test_a_set_scores_its_value_once_and_all_four_5_more(rank, value):
    other = "3" if rank == "2" else "2"
    deal = f"{rank * 4} {other * 4}"
    assert Table(deal, 4).play(f"{rank * 3} -").points == [value, 0]
    table = Table(deal, 4).play(f"{rank * 2} {other * 2}")
    assert table.points == [value, 5]
    assert table.play(f"{rank * 2} -").points == [value + 5, 5]


@pytest.mark.parametrize(("scoring", "points"), [("per_lay_down", 20), ("per_rank", 10)])
def test_two_singles_on_a_rivals_pair(scoring, points):
    table = Table("KK99AA KK99AA", 4, scoring=scoring).play("KK -", "- K", "- K")
    assert table.points == [10, points]


def test_a_pair_of_a_rank_on_the_table_is_a_set_of_its_own():
    table = Table("KK99AA KK99AA", 4).play("KK -", "- KK")
    assert (table.get_seat(1).sets, table.points) == (("KK",), [10, 10])


def test_going_out_wins_whatever_the_points():
    table = Table("2222 AAAA", 4).play("22 AA", "22 -")
    assert (table.ending, table.get_final_info("score")) == ("out", [10, 15])
    assert table.get_final_info("won") == [True, False]


def test_an_empty_hand_is_not_out_while_the_pile_lasts():
    assert Table("2222 AAAA", 2).play("22 -").ending is None


def test_a_dead_heat_goes_to_most_points_among_those_that_went_out():
    table = Table("2222 KKKK AAAA 3333", 4).play("22 KK AA -", "22 KK - -")
    assert (table.ending, table.get_final_info("won")) == ("dead_heat", [False, True, False, False])
    table = Table("2222 3333 AAAA 4444", 4, reward="outcome").play("22 33 AA -", "22 33 - -")
    assert table.get_final_info("score") == [10, 10, 15, 0]
    assert table.get_final_info("won") == [True, True, False, False]
    assert table.rewards == pytest.approx([1 / 3, 1 / 3, -1 / 3, -1 / 3])


def test_a_blocked_game_goes_to_most_points():
    table = Table("9999 AAAA", 4, reward="outcome").play("999 AAA")
    assert (table.ending, table.get_final_info("score"), table.rewards) == (
        "blocked",
        [5, 15],
        [-1, 1],
    )


def test_a_deal_in_which_nobody_can_play_lasts_one_tick():
    table = Table("9KA9KA 9KA9KA", 3)
    assert table.env.agents
    table.play("- -")
    assert (table.ending, table.get_final_info("won"), table.rewards) == (
        "blocked",
        [True, True],
        [0, 0],
    )


@pytest.mark.parametrize(("last", "blitz", "score"), [("99 -", True, 20), ("99 AA", False, 10)])
def test_blitz_needs_the_others_to_have_laid_nothing_that_tick_included(last, blitz, score):
    table = Table("9999 AAAA", 2).play("99 -", last)
    assert (table.get_final_info("blitz"), table.get_final_info("score")[0]) == (
        [blitz, False],
        score,
    )


def test_dead_ranks_cost_nothing_and_are_reported_only_at_the_end():
    table = Table("9AKK 9AKK 9A22 9A22", 4).play("KK KK - -")
    assert list(table.infos[0]) == ["action_mask"]
    table.play("- - 22 22")
    assert (table.ending, table.get_final_info("dead_ranks")) == ("blocked", ["9A"] * 4)
    assert table.get_final_info("score") == [10, 10, 5, 5]


def test_a_masked_action_costs_10_and_waits():
    table = Table("99KAKA 9KKA9A", 4, reward="points").play("AA KK")
    assert (table.rewards, table.points) == ([-10, 10], [-10, 10])
    assert (table.get_seat(0).hand, table.get_seat(0).broken_rules) == ("99KA", 1)


def test_a_masked_action_that_may_not_wait_makes_the_lowest_lay_down():
    table = Table("999AAK 9KKKAA", 5).play("- KK", "- -", "- 99")
    assert (table.get_seat(0).last_laid, table.get_seat(1).last_laid) == ("99", "AA")
    assert table.points == [5 - 10, 10 + 15 - 10]


@pytest.mark.parametrize(("scoring", "first_reward"), [("per_lay_down", -50), ("per_rank", -40)])
def test_shaping_pays_the_change_in_the_projected_lead(scoring, first_reward):
    table = Table("KK99AA KK99AA", 4, scoring=scoring, shaping_weight=1)
    # 10 points, less 20 for two cards and 20 for the set. The rival may lay off two kings.
    assert table.play("KK -").rewards == [first_reward, -first_reward]
    # The single's points were already projected, so only the card's cost remains.
    assert table.play("- K").rewards == [10, -10]
    assert table.play("A -").rewards == [-10, 10]  # a masked action


def test_shaping_gamma_discounts_the_next_potential():
    table = Table("AAAA KKKK", 4, shaping_weight=0.1, shaping_gamma=0.5).play("AA KK")
    potential = 0.1 * ((15 + 2 * 10) - (10 + 2 * 15))
    assert table.rewards == pytest.approx([0.5 * potential, -0.5 * potential])
    assert table.play("AA -").rewards == pytest.approx([1 - potential, -1 + potential])


def test_shaping_together_follows_the_seat_with_the_fewest_sets():
    table = Table("KK99AA KK99AA", 4, goal="together", shaping_weight=1)
    assert table.play("KK -").rewards == [0, 0]
    assert table.play("- 99").rewards == [-20, -20]


def test_observation_description():
    table = Table("AAK9K9 AKK99A", 4).play("AA -", "- A")
    assert describe_observation(table.observations["player_1"], table.env.rules).splitlines() == [
        "you: hand 99KK | pile 1 | 15 points | singles A | just laid A",
        "seat 1 on: hand 4 cards | pile 0 | 15 points | sets AA",
    ]


def test_finished_game_description():
    game = Game(ranks="9A", hand_size=4, deal=["9999", "AAAA"])
    game.step(parse_actions("999 AAA"))
    assert str(game).splitlines() == [
        "Tick 1",
        "player_0: hand 9 | pile 0 | 5 points | sets 999 | just laid 999",
        "player_1: hand A | pile 0 | 15 points | sets AAA | just laid AAA",
        "Ended blocked: won by player_1.",
    ]
