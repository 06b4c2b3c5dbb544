from types import SimpleNamespace

import pytest

from battle_pairs_env import Rules, load_agent, play_widget
from battle_pairs_env.render.picture import Picture

pytest.importorskip("ipywidgets")

#: Hands of 999K and KKKA.
MINI_SETTINGS = {"variant": "mini", "deal": ["999KAA", "KKKA9A"], "seed": 0, "adviser": "greedy"}


@pytest.fixture(autouse=True)
def zero_click_delay(monkeypatch):
    monkeypatch.setattr("battle_pairs_env.play.widget.DOUBLE_CLICK_SECONDS", 0)


def test_button_clicks_play_full_game_and_names_are_escaped():
    opponent = load_agent("patient", Rules.of("mini"))
    opponent.name = "<img src=x>"
    widget = play_widget(opponent, **MINI_SETTINGS)
    session = widget.session
    buttons = {button.description: button for button in widget.moves.children}
    assert list(buttons) == ["wait", "pair of 9", "triplet of 9"]
    widget.hint.click()
    assert "triplet of 9" in widget.status.value
    assert widget.status in widget.children[0].children  # above the table
    buttons["triplet of 9"].click()
    assert widget.status.value == ""
    assert session.game.ticks == 1
    assert widget.table.value == Picture(session.game, 0, session.names).svg().encode()
    while widget.moves.children:
        widget.moves.children[-1].click()
    result = widget.message.value
    widget.new_game.click()
    assert session.replay().deal != tuple(MINI_SETTINGS["deal"])
    for text in (result, widget.history.value):
        assert "&lt;img src=x&gt; (seat 1)" in text
        assert "<img" not in text


def test_clicks_queued_during_move_are_ignored():
    widget = play_widget("patient", **MINI_SETTINGS, fouls=True)
    queued = widget.moves.children
    for button in queued * 2:  # waiting stays legal during the countdown
        button.click()
    assert widget.session.game.ticks == 1


def test_clicks_queued_on_new_game_deal_once():
    once, queued = (play_widget("patient", **MINI_SETTINGS) for _ in range(2))
    once.new_game.click()
    for button in [queued.new_game] * 3:
        button.click()
    assert queued.session.replay() == once.session.replay()


def test_new_buttons_are_disabled_during_double_click_delay(monkeypatch):
    widget, snapshots = play_widget("patient", **MINI_SETTINGS), []

    def mock_sleep(seconds):
        snapshots.append((widget.session.game.ticks, {b.disabled for b in widget.moves.children}))

    monkeypatch.setattr("battle_pairs_env.play.widget.time", SimpleNamespace(sleep=mock_sleep))
    widget.moves.children[-1].click()
    assert snapshots == [(1, {True})]


def test_widget_is_disabled_during_move_and_recovers_from_error():
    snapshots = []

    def failing_opponent(observation):
        buttons = [*widget.moves.children, widget.hint, widget.new_game]
        snapshots.append((widget.status.value[:7], {button.disabled for button in buttons}))
        raise ValueError("<b>broken")

    widget = play_widget(failing_opponent, **MINI_SETTINGS)
    widget.moves.children[0].click()
    assert snapshots == [("Working", {True})]
    assert "&lt;b&gt;broken" in widget.message.value
    assert widget.status.value == ""
    assert not any(button.disabled for button in widget.moves.children)
