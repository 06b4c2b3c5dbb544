"""`battle-pairs evaluate`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from tyro.conf import Positional

from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env.agents.pool import Mixture
from battle_pairs_env.cli.options import (
    AGENT_HELP,
    AgentRuleFlags,
    Switch,
    describe_flag,
    reject_flags_unless,
)
from battle_pairs_env.cli.reporting import CsvRow, Reporter, make_csv_row, make_table, show_spinner

if TYPE_CHECKING:
    from battle_pairs_env.evaluation import Estimate, Evaluation


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs evaluate careful
      battle-pairs evaluate runs/first random patient --games 200000 --csv first.csv
      battle-pairs evaluate my_agents.py:Mine patient greedy --mix
      battle-pairs evaluate champion patient greedy --table
      battle-pairs evaluate patient random --variant house --players 3 --json
    """

    agent: Annotated[Positional[str], describe_flag(AGENT_HELP, "AGENT")]
    opponents: Annotated[
        Positional[tuple[str, ...]],
        describe_flag("the same; each in turn takes all other seats", "OPPONENT ...", "patient"),
    ] = ("builtin:patient",)
    mix: Annotated[Switch, describe_flag("one match, sampling the opponents for each deal")] = False
    table: Annotated[Switch, describe_flag("one match, with each agent in one seat")] = False
    games: Annotated[int, describe_flag("against each opponent", "N", "20000")] = 20_000
    seed: Annotated[int, describe_flag("fixes the deals and the agents' choices", "N", "0")] = 0
    rules: AgentRuleFlags = field(default_factory=AgentRuleFlags)
    output: Reporter = field(default_factory=Reporter)

    def run(self) -> None:
        from battle_pairs_env.evaluation.matches import evaluate, evaluate_table

        if self.mix and self.table:
            raise ValueError("--mix is not allowed with --table")
        reject_flags_unless(len(self.opponents) > 1, "two or more opponents", mix=self.mix)
        self.output.check_paths()
        names = [self.agent, *self.opponents]
        match_options = {"games": self.games, "seed": self.seed}
        rules = self.rules.resolve_for_agents(names, 0 if self.table else None)
        agent, *opponents = agents = self.rules.load_agents(names, rules)
        with show_spinner("Playing"):
            if self.table:
                results = list(evaluate_table(agents, rules, **match_options).values())
                summary = make_table("", *(sanitize_name(result.agent) for result in results))
            else:
                sides: Sequence[Mixture] = [opponents] if self.mix else opponents
                results = [evaluate(agent, side, rules, **match_options) for side in sides]
                relation = "with" if rules.goal == "together" else "against"
                headers = (f"{relation} {sanitize_name(result.opponent)}" for result in results)
                summary = make_table(sanitize_name(agent.name), *headers)
        for row in zip(*map(_list_measures, results), strict=True):
            name, _, spec = row[0]
            summary.add_row(name.replace("_", " "), *(f"{value:{spec}}" for _, value, _ in row))
        rows = [row for result in results for row in iter_csv_rows(result)]
        note = f"{results[0].games:,} games per match, with 95% intervals over deals."
        self.output.report(rules, {"seed": self.seed, "evaluations": results}, rows, summary, note)


def iter_csv_rows(result: Evaluation) -> Iterator[CsvRow]:
    for name, value, _ in _list_measures(result):
        yield make_csv_row(result.agent, result.opponent, name, value, result.games)


def _list_measures(result: Evaluation) -> list[tuple[str, Estimate, str]]:
    """Return each measure's name, value and format specification."""
    return [
        ("share", result.share, ".2%"),
        ("outcome", result.outcome, "+.4f"),
        ("points", result.points, ".1f"),
        ("opponent_points", result.opponent_points, ".1f"),
        ("broken_rules", result.broken_rules, ".3f"),
        *((f"ended_{ending}", value, ".1%") for ending, value in result.endings.items()),
        *((foul, value, ".3f") for foul, value in result.fouls.items()),
    ]
