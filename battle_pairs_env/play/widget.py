"""The notebook front end of a `Session`, built with ipywidgets."""

import time
from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

import ipywidgets

from battle_pairs_env.play.session import USER_SEAT, Session
from battle_pairs_env.render.picture import NOTEBOOK_WIDTH, Picture
from battle_pairs_env.render.table_view import format_action

#: How long new buttons stay disabled, so that a double click plays one move.
DOUBLE_CLICK_SECONDS = 0.5
_BUSY_TEXT = "Working…"
_FIRST_BUSY_TEXT = "Working… The first move may compile the engine, which takes some seconds."
#: A click's handler may return a text to show in the toolbar.
type _Handler = Callable[[], str | None]


class PlayWidget(ipywidgets.VBox):
    """The table from seat 0, a button for each legal move, a hint and the final points."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.table = ipywidgets.Image(format="svg+xml", layout={"max_width": "100%"})
        self.moves = ipywidgets.Box(layout={"flex_flow": "row wrap"})
        self.status, self.message, self.history = (ipywidgets.HTML() for _ in range(3))
        # Buttons are cached, because ipywidgets never frees a widget. Two sets alternate, so
        # that a click queued behind a move or a deal targets the inactive set and is ignored.
        self._button_sets: list[dict[str, ipywidgets.Button]] = [{}, {}]
        self._busy_text, self._result_count = _FIRST_BUSY_TEXT, 0
        # The toolbar is above the table, so a layout shift never moves it under the pointer.
        self._toolbar = ipywidgets.HBox()
        rows = [self._toolbar, self.table, self.moves, self.message, self.history]
        super().__init__(rows, layout={"max_width": f"{NOTEBOOK_WIDTH}px"})
        self._update_view()
        self._set_enabled(True)

    def _on_click(self, handler: _Handler, button: ipywidgets.Button) -> None:
        if button not in self._button_sets[0].values():
            return
        self._set_enabled(False)
        self.status.value, status = self._busy_text, None
        try:
            status = handler()
        except ValueError as error:  # another cell may have advanced the session
            self._update_view(str(error))
        finally:
            self.status.value = escape(status or "")
            time.sleep(DOUBLE_CLICK_SECONDS)
            self._set_enabled(True)

    def _start_game(self) -> None:
        if self.session.game.done:
            self._result_count += 1
            result, *points = self.session.summary()
            summary = f"<summary>Result {self._result_count}: {escape(result)}</summary>"
            entry = f"<details>{summary}{_join_html(points)}</details>"
            self.history.value = entry + self.history.value
        self.session.new_game()
        self._update_view()

    def _play_action(self, action: int) -> None:
        self.session.play(action)
        self._busy_text = _BUSY_TEXT
        self._update_view()

    def _update_view(self, error_message: str = "") -> None:
        session = self.session
        self.table.value = self._draw_picture().svg().encode()
        self._button_sets.reverse()
        self.hint = self._get_button("hint", session.hint, "info")
        self.new_game = self._get_button("new game", self._start_game)
        self._toolbar.children = self.hint, self.new_game, self.status
        self.moves.children = [self._get_move_button(action) for action in session.moves()]
        summary = session.summary() if session.game.done else []
        self.message.value = _join_html([*session.news, *summary, *filter(None, [error_message])])

    def _set_enabled(self, enabled: bool) -> None:
        for button in (*self.moves.children, self.new_game):
            button.disabled = not enabled
        self.hint.disabled = self.session.game.done or not enabled

    def _get_move_button(self, action: int) -> ipywidgets.Button:
        style = "danger" if self.session.is_foul(action) else "success"
        return self._get_button(format_action(action), partial(self._play_action, action), style)

    def _get_button(self, text: str, handler: _Handler, style: str = "") -> ipywidgets.Button:
        buttons, layout = self._button_sets[0], {"width": "auto", "flex": "none"}
        if text not in buttons:
            buttons[text] = ipywidgets.Button(description=text, layout=layout, disabled=True)
            buttons[text].on_click(partial(self._on_click, handler))
        buttons[text].button_style, buttons[text].tooltip = style, "a foul" * (style == "danger")
        return buttons[text]

    def _draw_picture(self) -> Picture:
        return Picture(self.session.game, USER_SEAT, self.session.names)

    def _repr_mimebundle_(self, **keywords: Any) -> dict[str, Any]:
        # The static image is the fallback for previews, which have no kernel.
        html = self._draw_picture()._repr_html_()
        fallback = {"text/html": html, "text/plain": "<Battle Pairs widget>"}
        return super()._repr_mimebundle_(**keywords) | fallback


def _join_html(lines: list[str]) -> str:
    return "<br>".join(map(escape, lines))
