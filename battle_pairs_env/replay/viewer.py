"""Exporting a replay as an interactive HTML page or an animated GIF."""

import base64
import gzip
import json
import re
from dataclasses import dataclass, replace
from heapq import nlargest
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Probabilities
from battle_pairs_env._util.checks import check_float
from battle_pairs_env._util.paths import PathLike, check_output_path, write_output
from battle_pairs_env.game import Game
from battle_pairs_env.render.animation import encode_gif
from battle_pairs_env.render.picture import MIN_SCALE, Picture
from battle_pairs_env.render.table_html import render_html
from battle_pairs_env.render.table_shapes import SEAT_COLOURS
from battle_pairs_env.render.table_view import TableView, format_action, make_table_view

VIEWER_SUFFIXES = (".html", ".gif")
_ELEMENT_BOUNDARY = re.compile("(?=<[^/])|(?=</defs)")
_MAX_ALTERNATIVES = 3
_MIN_LISTED_PROBABILITY = 0.005
_MAX_GIF_SCALE = 2  # Pillow holds every frame in memory
_FINAL_FRAME_MS = 3000
#: The height leaves room for JupyterLab's bars and a line of code.
_IFRAME_STYLE = "width:100%;max-width:1100px;height:clamp(500px,100vh - 190px,660px);border:0"


@dataclass(eq=False)
class Viewer:
    """A view of a replay, created by `Replay.viewer`. A notebook displays it inline.

    With a `seat`, it contains only that seat's pictures and action probabilities.
    """

    _games: list[Game]
    _names: tuple[str, ...]
    _actions: tuple[tuple[int, ...], ...]
    _probabilities: Probabilities | None
    seat: int | None

    def draw_pictures(self) -> list[Picture]:
        """Return a picture of the table at tick 0 and after each tick."""
        return list(map(Picture._from_table_view, self._build_tables(self.seat)))

    def _build_tables(self, seat: int | None) -> list[TableView]:
        *tables, last = (make_table_view(game, seat, self._names) for game in self._games)
        return [*tables, replace(last, unfinished=not last.ending)]

    def to_html(self) -> str:
        """Return a self-contained HTML page."""
        seats = list(range(len(self._names))) if self.seat is None else [self.seat]
        observers = [None, *seats] if self.seat is None else [self.seat]
        # Frames share most of their markup, so each fragment is stored once, and referenced by id.
        fragments: dict[str, int] = {}

        def intern_frame(table: TableView) -> list[int]:
            # The page's media queries select the SVG or the compact HTML.
            markup = Picture._from_table_view(table).svg() + render_html(table)
            parts = _ELEMENT_BOUNDARY.split(markup)
            return [fragments.setdefault(part, len(fragments)) for part in parts]

        tables = {seat: self._build_tables(seat) for seat in observers}
        views = [{"seat": seat, "frames": [*map(intern_frame, tables[seat])]} for seat in observers]
        ticks = range(len(self._actions))
        content = {
            "views": views,
            "unfinished": tables[self.seat][-1].unfinished,
            "fragments": list(fragments),
            "seats": [
                {
                    "seat": seat,
                    "name": self._names[seat],
                    "colour": SEAT_COLOURS[seat],
                    "moves": [self._list_top_actions(tick, seat) for tick in ticks],
                }
                for seat in seats
            ],
        }
        text = json.dumps(content, separators=(",", ":")).encode()
        # Gzip keeps notebooks small, and base64 stops a name from closing the script tag.
        encoded = base64.b64encode(gzip.compress(text, mtime=0)).decode()
        template = files(__package__).joinpath("viewer.html").read_text(encoding="utf-8")
        return template.replace("ENCODED_REPLAY", encoded)

    def _list_top_actions(self, tick: int, seat: int) -> list[dict[str, Any]]:
        """Return the action that `seat` took at `tick`, and the most probable alternatives."""
        taken = self._actions[tick][seat]
        if self._probabilities is None:
            return [{"action": format_action(taken), "probability": None, "taken": True}]
        policy = self._probabilities[tick, seat]
        candidates = [a for a in np.flatnonzero(policy >= _MIN_LISTED_PROBABILITY) if a != taken]
        alternatives = nlargest(_MAX_ALTERNATIVES, map(int, candidates), key=policy.item)
        return [
            {"action": format_action(a), "probability": round(policy[a], 3), "taken": a == taken}
            for a in sorted([taken, *alternatives], key=policy.item, reverse=True)
        ]

    def _repr_html_(self) -> str:
        # An iframe isolates the page's ids, styles and key handlers from the notebook.
        # An untrusted notebook or a preview strips it and the style, leaving the static image.
        return (
            f'<iframe title="Battle Pairs replay" class="battle-pairs" sandbox="allow-scripts" '
            f'style="{_IFRAME_STYLE}" srcdoc="{escape(self.to_html())}"></iframe>'
            f"{Picture._from_table_view(self._build_tables(self.seat)[0])._repr_html_()}"
            "<style>iframe.battle-pairs + img { display: none }</style>"
        )

    def to_gif(self, *, scale: float = 1, fps: float = 1.25) -> bytes:
        """Return a looping GIF, at `fps` ticks per second, that pauses on the last picture."""
        frame_ms = round(1000 / check_float("fps", fps, 0.1, 50))
        scale = check_float("scale", scale, MIN_SCALE, _MAX_GIF_SCALE)
        durations = [frame_ms] * len(self._actions) + [max(frame_ms, _FINAL_FRAME_MS)]
        return encode_gif(self.draw_pictures(), scale, durations)

    def save(
        self,
        path: PathLike,
        *,
        scale: float | None = None,
        fps: float | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write an .html page, or a .gif with `scale` and `fps`, and return its path."""
        target = check_output_path(path, VIEWER_SUFFIXES, overwrite)
        gif_options = {"scale": scale, "fps": fps}
        options = {name: value for name, value in gif_options.items() if value is not None}
        if target.suffix.lower() == ".gif":
            return write_output(target, self.to_gif(**options))
        if options:
            raise ValueError(f"{min(options)} does nothing for {target}: it applies only to .gif")
        return write_output(target, self.to_html().encode())

    def __repr__(self) -> str:
        return f"<viewer of {len(self._actions)} ticks: {', '.join(self._names)}>"
