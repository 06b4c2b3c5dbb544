"""Measuring the policy against the scripts, and a finished run's files and table."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rich.table import Table

from battle_pairs_env.agents.base import Agent
from battle_pairs_env.agents.loading import BUILTIN_PREFIX, AgentLike
from battle_pairs_env.evaluation import Evaluation, evaluate
from battle_pairs_env.internal import hide_progress_bars, write_atomically
from battle_pairs_env.rules import Rules

from ..saved_options import Setup
from .curve import render_curve_png
from .directory import CURVE_FILE, RESULTS_FILE, write_json

#: Format 1 was the list of evaluations alone.
RESULTS_FORMAT = 2
SCRIPTED = ("random", "greedy", "careful", "patient")


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    rules: Rules
    steps: int
    seconds: float
    #: At each evaluation: "steps", "seconds" and "shares", by scripted opponent.
    #: Playing together adds the partner "itself".
    history: list[dict[str, Any]]
    #: The final evaluations, by scripted opponent. Empty on all ranks but the first.
    results: dict[str, Evaluation]
    #: The trained policy.
    agent: Agent


def evaluate_against_scripts(
    agent: Agent, games: int, seed: int, quiet: bool = False
) -> dict[str, Evaluation]:
    agent = agent.seeded(None)
    agent.name = "trained"
    opponents: dict[str, AgentLike] = {name: BUILTIN_PREFIX + name for name in SCRIPTED}
    if agent.rules.goal == "together":
        opponents["itself"] = agent
    with hide_progress_bars(quiet):
        return {
            name: evaluate(agent, opponents[name], games=games, seed=seed) for name in opponents
        }


def save_results(run: Run, setup: Setup) -> None:
    """Write the results and the plot of the learning curve."""
    content = setup.to_json() | {"format_version": RESULTS_FORMAT}
    content |= {"steps": run.steps, "curve": run.history}
    content["evaluations"] = [asdict(result) for result in run.results.values()]
    write_json(run.folder / RESULTS_FILE, content)
    write_atomically(run.folder / CURVE_FILE, render_curve_png(run.history, run.rules, dpi=120))


def make_results_table(results: dict[str, Evaluation]) -> Table:
    games = next(iter(results.values())).games
    table = Table("opponent", "win rate", "mean outcome", "points")
    table.caption = f"{games:,} games each on duplicate deals, with 95% intervals"
    for name, result in results.items():
        table.add_row(name, f"{result.share:.1%}", f"{result.outcome:+.2f}", f"{result.points:.0f}")
    return table
