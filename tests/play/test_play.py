import io
import re

import numpy as np
import pytest

from battle_pairs_env import Replay, Rules, load_agent
from battle_pairs_env.cli import main
from battle_pairs_env.play import Session
from battle_pairs_env.play.terminal import play_in_terminal

#: Hands of 999K and KKKA.
MINI_SETTINGS = {"variant": "mini", "deal": ["999KAA", "KKKA9A"], "seed": 0, "adviser": "greedy"}
FOUL_SETTINGS = {"fouls": True, "catch_probability": 0}
COUNTDOWN_MOVES = ["", "", ""]


@pytest.mark.parametrize(
    ("settings", "setup_moves", "move", "expected_message"),
    [
        ({}, [], "aa", "You hold no A"),
        ({}, [], "kk", "You hold only K"),
        ({}, [], "k", "there is none of K"),
        ({}, ["99"], "9", "not on your own"),
        ({}, [""], "", "may not wait"),
        ({}, [], "9999", "takes two lay-downs"),
        ({}, [], "99 kk", "only one lay-down"),
        ({}, [], "draw", "without fouls"),
        (FOUL_SETTINGS, [], "99", "face down"),
        (FOUL_SETTINGS, [], "draw", "after the countdown"),
        (FOUL_SETTINGS, ["pick up"], "pick up", "already"),
        (FOUL_SETTINGS, COUNTDOWN_MOVES, "eye 2", "no other hand"),
        (FOUL_SETTINGS, COUNTDOWN_MOVES, "99 kk", "You hold only K"),
        (FOUL_SETTINGS, [*COUNTDOWN_MOVES, ""], "draw", "ordinary lay-down"),
        (FOUL_SETTINGS, [*COUNTDOWN_MOVES, "999"], "draw", "pile is empty"),
    ],
)
def test_illegal_move_raises_with_reason_and_leaves_state_unchanged(
    settings, setup_moves, move, expected_message
):
    session = Session("patient", **MINI_SETTINGS, **settings)
    for setup_move in setup_moves:
        session.play(setup_move)
    state = session.game.record.tobytes()
    with pytest.raises(ValueError, match=expected_message):
        session.play(move)
    assert session.game.record.tobytes() == state


def test_hint_does_not_change_game():
    replays = []
    for use_hints in (False, True):
        session = Session("random", adviser="random", seed=0, fouls=True)
        while not session.game.done:
            if use_hints:
                session.hint()
            session.play(session.moves()[-1])
        replays.append(session.replay())
    assert replays[0] == replays[1]


@pytest.mark.parametrize("settings", [{"variant": "house"}, {"fouls": True}, {"num_players": 4}])
def test_score_breakdown_sums_to_final_score(settings):
    session, rng = Session("random", seed=0, **settings), np.random.default_rng(0)
    for _ in range(3):
        while not session.game.done:
            assert session.moves() != [0]
            session.play(rng.choice(session.moves()))
        for line, result in zip(session.summary()[1:], session.game.results(), strict=True):
            assert sum(map(int, re.findall(r"\(([+-]\d+)", line))) == result["score"]
        assert session.replay().results() == session.game.results()
        session.new_game()


def test_summary_lists_blitz_bonus():
    session = Session("patient", ranks="9A", hand_size=4, deal=["AAAA", "9999"])
    session.play("aa")
    session.play("aa")
    assert session.summary() == [
        "Won by you in seat 0 (went out first).",
        "you (seat 0): 30 points from A A (+15), A A (+5: makes four of a kind), blitz (+10)",
        "patient (seat 1): 0 points",
    ]


def test_terminal_plays_full_game_and_escapes_names(monkeypatch, capsys):
    opponent = load_agent("patient", Rules.of("mini"))
    opponent.name = "[/b]:cat:\x1b[2J"
    monkeypatch.setattr("sys.stdin", io.StringIO("kk\n[/red]\nHint\n999\npair of aces\n\n\nk\n"))
    session = Session(opponent, **MINI_SETTINGS)
    play_in_terminal(session)
    stdout = capsys.readouterr().out
    for text in ("You hold only K", "'[/red]' is not a move", "Hint from greedy: triplet of 9"):
        assert text in stdout
    assert "1 [/b]:cat: [2J" in stdout
    assert "\x1b[2J" not in stdout
    assert session.summary()[0] in stdout
    assert session.game.results()[0]["broken_rules"] == 0


def test_terminal_shows_opponent_hand_only_after_eyeing(monkeypatch, capsys):
    def capture_output(deal, stdin_text):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin_text))
        play_in_terminal(Session("patient", **MINI_SETTINGS | {"deal": deal}, **FOUL_SETTINGS))
        return capsys.readouterr().out

    assert capture_output(MINI_SETTINGS["deal"], "\n" * 4) == capture_output(
        ["999KKA", "AA9KAK"], "\n" * 4
    )
    assert "seat 1's hand: K-K-K  A" in capture_output(MINI_SETTINGS["deal"], "\n\n\neye\n")


@pytest.mark.parametrize(
    ("last_input", "exit_code"),
    [("quit", 0), (EOFError(), 0), (KeyboardInterrupt(), 130)],
    ids=repr,
)
def test_quit_exits_cleanly_and_saves_replay(monkeypatch, capsys, tmp_path, last_input, exit_code):
    inputs = iter(["", last_input])

    def mock_input(prompt):
        if isinstance(value := next(inputs), BaseException):
            raise value
        return value

    monkeypatch.setattr("builtins.input", mock_input)
    argv = ["play", "--variant", "fouls", "--save-replay", str(tmp_path / "mine.json")]
    assert main(argv) == exit_code
    assert capsys.readouterr().err == ""
    assert len(Replay.load(tmp_path / "mine.json").actions) == 1
    assert main(argv) == 2
    assert "exists" in capsys.readouterr().err


def test_new_game_drops_a_deal_with_only_forced_waits():
    session = Session("greedy", ranks="9TKA", hand_size=4, deal=["9TKA9TKA", "99TTKKAA"])
    assert (session.game.ticks, session.game.done) == (1, False)
    session.new_game()
    assert session.replays == []


def test_a_deal_that_is_blocked_at_once_is_not_recorded():
    session = Session("greedy", ranks="9TKA", hand_size=4, deal=["9TKA9TKA", "9TKA9TKA"])
    assert session.game.done
    assert session.replays == []


def test_new_game_keeps_previous_replays():
    session = Session("patient", **MINI_SETTINGS)
    while not session.game.done:
        session.play(session.moves()[-1])
    assert session.replays == [finished := session.replay()]
    session.new_game()
    session.play(session.moves()[0])
    unfinished = session.replay()
    session.new_game()
    assert session.replays == [finished, unfinished]
