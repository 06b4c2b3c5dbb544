"""The result of an analysis, and its HTML. `report.html` has the text and the style."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from battle_pairs_env import render
from battle_pairs_env._util.arrays import Floats, Probabilities
from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env._util.paths import PathLike, check_output_path, write_output
from battle_pairs_env.evaluation.exact.action_values import ActionValues
from battle_pairs_env.game import Game
from battle_pairs_env.observations.decoding import format_decoded_observation, read_observation
from battle_pairs_env.render.table_view import format_action, format_cards, make_table_view
from battle_pairs_env.replay import Replay
from battle_pairs_env.rules import Rules

_MIN_LOSS = 5e-5  # a smaller one would be printed as 0.0000


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """The result of `analyze_agent`. A notebook displays it. Losses are mean outcome per game."""

    agent: str
    reference: str
    rules: Rules
    exploitability: float
    reference_exploitability: float
    #: The agent's decisions against the reference, which is also the continuation.
    table: ActionValues
    #: [rows, actions]: the reference's policy at the observations of `table`.
    reference_probabilities: Probabilities
    #: [rows]: each decision's loss. They sum to `-table.value`.
    losses: Floats
    #: [ticks]: the same total. The deal is tick 0.
    loss_by_tick: Floats
    #: The same total, by (the agent's kind of action, the reference's), such as ("pair", "wait").
    loss_by_kind: dict[tuple[str, str], float]
    #: A game that the best response wins from seat 0, or None if it wins none of 200.
    replay: Replay | None
    #: The largest number of decisions that the page shows.
    decisions: int

    def to_html(self) -> str:
        """Return a self-contained HTML page."""
        rules, value = self.rules, self.table.value
        rows = np.argsort(-self.losses)[: min(self.decisions, (self.losses >= _MIN_LOSS).sum())]
        kind_losses = {
            f"{kind} instead of {'another ' * (kind == other)}{other}": loss
            for (kind, other), loss in sorted(self.loss_by_kind.items(), key=lambda item: -item[1])
        }
        template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
        return Template(template).substitute(
            agent=escape(sanitize_name(self.agent)),
            reference=escape(sanitize_name(self.reference)),
            rules=f"hands of {rules.hand_size}, and four cards each of {format_cards(rules.ranks)}",
            scoring=rules.scoring,
            sets="either seat's" if rules.lay_off_on_own else "only the other seat's",
            exploitability=_format_outcome(self.exploitability),
            reference_exploitability=_format_outcome(self.reference_exploitability),
            value=_format_outcome(value),
            loss=f"{-value:z.4f}",
            kind_rows=_format_loss_rows(kind_losses.items()),
            tick_rows=_format_loss_rows(enumerate(self.loss_by_tick)),
            decision_counts=f"{len(rows)} of its {len(self.losses):,}",
            shown_loss=f"{self.losses[rows].sum():.4f}",
            decisions="".join(map(self._format_decision, rows)),
            game=self.replay._repr_html_() if self.replay else "<p>It won no sampled game.</p>",
        )

    def _repr_html_(self) -> str:
        return self.to_html().partition("<body>")[2]

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write an .html page, and return its path."""
        return write_output(check_output_path(path, (".html",), overwrite), self.to_html().encode())

    def __repr__(self) -> str:
        return f"<analysis of {self.agent} against {self.reference}>"

    def _format_decision(self, row: int) -> str:
        table, decoded = self.table, read_observation(self.table.observations[row], self.rules)
        view = make_table_view(Game(self.rules, seed=0), 0, [self.agent, self.reference])
        seats = tuple(replace(seat, state=decoded.seats[seat.seat]) for seat in view.seats)
        tick = int(table.tick_probabilities[row].argmax())
        view = replace(view, seats=seats, ticks=tick, stalled=decoded.stalled)
        action_rows = "".join(
            f"<tr><td>{format_action(action)}<td>{table.action_probabilities[row, action]:.0%}"
            f"<td>{self.reference_probabilities[row, action]:.0%}"
            f"<td>{table.action_values[row, action]:+z.3f}"
            for action in np.flatnonzero(table.action_masks[row]).tolist()
        )
        caption = format_decoded_observation(decoded, ["agent", "reference"]).replace("\n", "<br>")
        return (
            f"<figure>{render.Picture._from_table_view(view)._repr_html_()}<figcaption>"
            f"<p><b>Loss {self.losses[row]:.4f}.</b> The agent reaches this in "
            f"{table.reach_probabilities[row]:.2%} of its games.<p><small>{caption}</small>"
            f"<table><tr><th>action<th>agent<th>reference<th>action value{action_rows}</table>"
            "</figcaption></figure>"
        )


def _format_outcome(outcome: float) -> str:
    """Return table cells with a mean outcome and its win rate."""
    return f"<td>{outcome:+z.4f}<td>{(1 + outcome) / 2:.1%}"


def _format_loss_rows(losses: Iterable[tuple[object, float]]) -> str:
    """Return a table row for each (label, loss) that is not 0, with a bar if it is positive."""
    losses = [(label, loss) for label, loss in losses if abs(loss) >= _MIN_LOSS] or [("all", 0)]
    scale = 100 / max(_MIN_LOSS, *(loss for _, loss in losses))
    return "".join(
        f'<tr><td>{label}<td>{loss:.4f}<td><div style="width:{max(0, loss) * scale:.0f}%"></div>'
        for label, loss in losses
    )
