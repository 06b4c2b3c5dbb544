import pytest
from hypothesis import given
from hypothesis import strategies as st

from battle_pairs_env import Rules, describe_action
from battle_pairs_env.text import parse_action

RULES, PAIR_OF_KINGS = Rules(), 25


@pytest.mark.parametrize(
    "reply",
    [
        "[pair of K]",
        "\ufeff[ PAIR OF k ]\r\n",
        "pair of kings",
        "**[Pair of Kings]**",
        "[**pair of K**]",
        "```text\npair of K\n```",
        "### Action\n- `pair of K`",
        "Action: pair of K",
        "**Action:** two kings",
        "**Final answer**:\n\n[pair of K].",
        "Action: pair of K\nReason: it scores 10.",
        "Action: pair of K, because it scores.",
        "[pair of K]\nThe move is safe.",
        "The best move is to lay a pair of kings.",
        "Pair of K: it scores. [pair of K]",
        "I hold [9, 9, K, A] and [2] piles remain, so [pair of K].",
        "I could [wait] or lay [pair of 9].\nAction: [pair of K]",
        "Legal actions: [wait] [pair of K]\nThe best move is [pair of K].",
        "Opponent's last action: pair of 9. I answer with [pair of K]",
        "Waiting gains nothing. I'll lay a pair of kings.",
        "1. Kings score 10.\n2. Nines score 5.\n\nPair of kings",
        "[pair of K], yes, [two kings]",
        "<think>Action: [wait]? Or [pair of 9]?</think>\n[pair of K]",
        "Perhaps [wait].\n</think>\n\npair of K",
        "Not [wait]. <answer>pair of K</answer>",
        r"$\boxed{\text{pair of K}}$",
        '{"reason": "better than [wait]", "action": "pair of K"}',
        "\N{FULLWIDTH LEFT SQUARE BRACKET}pair of K\N{FULLWIDTH RIGHT SQUARE BRACKET} is best",
        "Let me think. " * 5000 + "[pair of K]",
    ],
    ids=lambda reply: ascii(reply[:30]),
)
def test_reply_is_read_as_models_write_it(reply):
    assert parse_action(reply, RULES) == PAIR_OF_KINGS


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "[]",
        "...",
        "Action:",
        "[pair of K] or [wait]",
        "[pair of K or wait]",
        "pair of K\nwait",
        "Action: pair of K\nAction: wait",
        "Action: wait\n[pair of K]",
        "Action: pair of K, or wait",
        "Action: pair of K, pair of 9",
        "Action: wait, no, pair of K",
        "[wait] is bad. Action: pair of Z",
        "I will not wait.",
        "Wait. Let me count the",
        "<think>I think [pair of K]",
        "<think>[pair of K]</think>",
        "[kings]",
        "[draw an extra card]",
        "25",
        "2",
        "A",
        "The piles hold\n3",
    ],
)
def test_ambiguous_or_unreadable_reply_is_none(reply):
    assert parse_action(reply, RULES) is None


def test_every_action_round_trips():
    rules = Rules(num_players=4, fouls=True)
    for template in ("[{}]", "{}", "Action: {}."):
        replies = [template.format(describe_action(action)) for action in range(136)]
        assert [parse_action(reply, rules) for reply in replies] == list(range(136))


def test_non_string_reply_raises():
    with pytest.raises(ValueError, match="reply must be a string"):
        parse_action(["[wait]"], RULES)


TOKENS = ["[", "]", "Action:", "<think>", "</think>", "pair", "K", "eye", "4", "\n", "*", "or"]


@given(st.text() | st.lists(st.sampled_from(TOKENS)).map(" ".join))
def test_arbitrary_text_returns_an_action_or_none(reply):
    assert parse_action(reply, RULES) in (None, *range(RULES.num_actions))
