"""`battle-pairs tournament`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from rich.table import Table
from tyro.conf import Positional

from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env.agents.loading import BUILTIN_PREFIX
from battle_pairs_env.agents.scripted import SCRIPTS
from battle_pairs_env.cli.options import AGENT_HELP, AgentRuleFlags, describe_flag
from battle_pairs_env.cli.reporting import (
    PICTURE_SUFFIXES,
    CsvRow,
    Reporter,
    encode_figure,
    make_csv_row,
    make_table,
    show_spinner,
)

if TYPE_CHECKING:
    from battle_pairs_env.evaluation import Tournament


_SCRIPTS = tuple(BUILTIN_PREFIX + name for name in SCRIPTS)
_RATING_NOTES = (
    "Ratings are on the Elo scale, with random at 0 and 95% intervals.\n"
    "The Nash average is the mean outcome against the mixture of the Nash weights.\n"
)


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs tournament
      battle-pairs tournament runs/first runs/second patient --heat-map league.png
      battle-pairs tournament greedy careful patient --players 4 --csv league.csv
    """

    agents: Annotated[
        Positional[tuple[str, ...]],
        describe_flag(f"{AGENT_HELP}; random is added", "AGENT ...", " ".join(SCRIPTS)),
    ] = _SCRIPTS
    games: Annotated[int, describe_flag("for each pairing", "N", "20000")] = 20_000
    seed: Annotated[int, describe_flag("fixes the deals and the agents' choices", "N", "0")] = 0
    heat_map: Annotated[str | None, describe_flag("also draw a .png, .svg or .pdf", "FILE")] = None
    rules: AgentRuleFlags = field(default_factory=AgentRuleFlags)
    output: Reporter = field(default_factory=Reporter)

    def run(self) -> None:
        from battle_pairs_env.evaluation import tournament

        self.output.check_paths(self.heat_map, PICTURE_SUFFIXES)
        rules = self.rules.resolve_for_agents(self.agents)
        agents = self.rules.load_agents(self.agents, rules)
        with show_spinner("Playing"):
            result = tournament(agents, rules, games=self.games, seed=self.seed)
        rows = list(_iter_csv_rows(result))
        margin = max(max(r.high - r.mean, r.mean - r.low) for r in rows if r.measure == "share")
        notes = _RATING_NOTES * bool(result.ratings) + (
            "The matrix has the row's win rate, with the column in every other seat.\n"
            f"{result.games:,} games per pairing; "
            f"its 95% intervals are within {100 * margin:.1f} points."
        )
        document = {"seed": self.seed} | vars(result)
        self.output.report(result.rules, document, rows, _make_ratings_table(result), notes)
        if self.heat_map:
            self.output.write(self.heat_map, encode_figure(result.heat_map(), self.heat_map))


def _iter_csv_rows(result: Tournament) -> Iterator[CsvRow]:
    for name, rating in result.ratings.items():
        yield make_csv_row(name, "", "rating", rating, result.games)
    for name, shares in result.shares.items():
        for opponent, share in shares.items():
            yield make_csv_row(name, opponent, "share", share, result.games)
    for name, weight in result.nash_weights.items():
        yield make_csv_row(name, "", "nash_weight", weight)
    for name, average in result.nash_averages.items():
        yield make_csv_row(name, "", "nash_average", average)


def _make_ratings_table(result: Tournament) -> Table:
    names = list(result.shares)
    scores: list[tuple[str, dict[str, Any], str]] = [
        ("rating", result.ratings, "+.0f"),
        ("Nash weight", result.nash_weights, ".0%"),
        ("Nash average", result.nash_averages, "+.3f"),
    ] * bool(result.ratings)
    relation = "with" if result.rules.goal == "together" else "vs"
    opponent_headers = (f"{relation} {position}" for position in range(1, len(names) + 1))
    ratings_table = make_table("agent", *(header for header, _, _ in scores), *opponent_headers)
    for position, (name, row) in enumerate(result.shares.items(), 1):
        ratings_table.add_row(
            f"{position}. {sanitize_name(name)}",
            *(format(values[name], spec) for _, values, spec in scores),
            *(f"{row[other].mean:.1%}" if other in row else "" for other in names),
        )
    return ratings_table
