import pytest
from hypothesis import given
from hypothesis import strategies as st

from battle_pairs_env import describe_action
from battle_pairs_env.play.move_parsing import parse_move
from battle_pairs_env.render.table_view import format_action

SPELLINGS = {
    "wait": ["", "  ", "Wait", "pass", "w", "\ufeff\r"],
    "single 2": ["2", "two", "a deuce", "one 2", "1 2"],
    "single Q": ["q", "Queen", "a queen", "single q", "lay the queen"],
    "single A": ["a", "an ace", "single a", "one ace"],
    "single T": ["10", "t", "ten", "a ten"],
    "single 9": ["9", "a 9", "nine"],
    "pair of 9": [
        "99",
        "9 9",
        "9,9",
        "9-9",
        "pair 9",
        "pair of 9's",
        "two nines",
        "2 9s",
        "pair 99",
    ],
    "pair of T": ["10 10", "1010", "tt", "T 10", "pair of 10s", "two tens", "10, 10"],
    "pair of A": ["aa", "a a", "pair of aces", "A pair of Aces!", "ace ace", "2 aces", "a and a"],
    "pair of 2": ["22", "2 2", "two twos", "two two", "\uff12\uff12"],
    "pair of 3": ["3 3", "two threes", "2 3s"],
    "pair of 6": ["pair of sixes", "six six"],
    "pair of K": ["2 kings", "2 king", "two k", "king pair"],
    "triplet of K": ["k k k", "KKK", "three kings", "3 kings", "trips k", "three of a kind kings"],
    "triplet of 3": ["3 3 3", "three threes"],
    "triplet of A": ["a a a", "triple aces"],
    "double up 99 and KK": ["99 kk", "kk99", "99+kk", "pair of nines and a pair of kings"],
    "double up 99 and 99": ["9999", "four nines"],
    "pick up the hand early": ["pick up", "pickup", "ere cards"],
    "draw an extra card": ["draw", "max out"],
    "eye the hand 1 place on": ["eye", "peek", "eye 1", "eye1"],
}


@pytest.mark.parametrize("description", SPELLINGS)
def test_parse_move_accepts_alternative_spellings(description):
    parsed = {text: describe_action(parse_move(text, 2)) for text in SPELLINGS[description]}
    assert parsed == dict.fromkeys(SPELLINGS[description], description)


def test_action_descriptions_round_trip():
    for action in range(136):
        assert parse_move(format_action(action), 4) == action
        assert parse_move(describe_action(action), 4) == action


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("banana", "'banana' is not a move"),
        ("1", "not a move"),
        ("2 9", "2 9 is not a lay-down"),
        ("99999", "not a lay-down"),
        ("kings", "How many kings"),
        ("pair", "Which cards"),
        ("pair 999", "names 3 cards"),
        ("eye", "how many places"),
        ("eye seat 2", "how many places"),
        ("9" * 2000, "the limit is"),
    ],
    ids=lambda value: value[:12],
)
def test_ambiguous_or_invalid_move_raises(text, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        parse_move(text, 3)


MOVE_TOKENS = ["a", "2", "10", "s", "pair", "of", "two", "and", "kings", "eye", "99", "+"]


@given(st.text(max_size=12) | st.lists(st.sampled_from(MOVE_TOKENS), max_size=5).map(" ".join))
def test_arbitrary_text_returns_action_or_raises_value_error(text):
    try:
        action = parse_move(text, 4)
    except ValueError:
        return
    assert 0 <= action < 136
