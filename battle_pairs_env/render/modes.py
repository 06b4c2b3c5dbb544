"""The render modes. "human" uses a notebook cell, a Matplotlib window or else stdout."""

import sys
import time
from functools import lru_cache
from typing import Any

from battle_pairs_env._util.checks import check_choice, check_float
from battle_pairs_env._util.notebook import CellOutput, get_running_cell
from battle_pairs_env.game import Game
from battle_pairs_env.render.picture import Picture

_WINDOW_TITLE = "Battle Pairs"


def render_game(game: Game, seat: int | None, mode: str, fps: float = 2) -> Any:
    """Implement an environment's `render`, from the view of `seat`. None shows every hand.

    "ansi" returns text and "rgb_array" a uint8 array [640, 960, 3]. "human" returns None: it shows
    the table for 1 / `fps` seconds in the notebook or a window or, with neither, prints the text.
    """
    mode = check_choice("mode", mode, ("ansi", "rgb_array", "human"))
    if mode == "human":
        return _show_game(game, seat, 1 / check_float("fps", fps, 0.01, 1e6))
    return game.describe(seat) if mode == "ansi" else Picture(game, seat).array()


def _show_game(game: Game, seat: int | None, seconds: float) -> None:
    """Replace the displayed picture with `game` from the view of `seat`, and wait `seconds`."""
    if (cell := get_running_cell()) is not None:
        _get_cell_output(cell).show(Picture(game, seat))
        time.sleep(seconds)
    elif not _show_in_window(Picture(game, seat), seconds):
        print(game.describe(seat), end="\n\n")


@lru_cache(maxsize=1)
def _get_cell_output(cell: int) -> CellOutput:
    return CellOutput()  # one per execution of a cell, so each picture replaces the last


def _show_in_window(picture: Picture, seconds: float) -> bool:
    """Show the picture in a Matplotlib window. Return False if there is no display."""
    from matplotlib import pyplot

    if not pyplot.fignum_exists(_WINDOW_TITLE):
        with pyplot.rc_context({"toolbar": "none"}):
            figure = pyplot.figure(_WINDOW_TITLE, figsize=(9.6, 6.4), dpi=100)
        if figure.canvas.required_interactive_framework is None:
            pyplot.close(figure)
            return False
        figure.add_axes((0, 0, 1, 1)).set_axis_off()
        figure.axes[0].imshow(picture.array())
        figure.show()
    figure = pyplot.figure(_WINDOW_TITLE)
    figure.axes[0].images[0].set_data(picture.array())
    figure.canvas.draw_idle()
    figure.canvas.start_event_loop(max(seconds, 0.001))  # a timeout of 0 blocks indefinitely
    return True


def close_window() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(_WINDOW_TITLE)
