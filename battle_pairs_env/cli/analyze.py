"""`battle-pairs analyze`."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Annotated

from tyro.conf import Positional

from battle_pairs_env.agents.loading import find_shipped_file
from battle_pairs_env.cli import options
from battle_pairs_env.cli.options import AGENT_HELP, AgentRuleFlags, Overwrite, describe_flag
from battle_pairs_env.cli.reporting import show_spinner


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs analyze greedy --variant mini_house
      battle-pairs analyze runs/mini --reference patient --decisions 20 --out mini.html
    """

    agent: Annotated[Positional[str], describe_flag(AGENT_HELP, "AGENT")]
    reference: Annotated[str | None, describe_flag("the same", "AGENT", "the equilibrium")] = None
    decisions: Annotated[int, describe_flag("how many to draw, costliest first", "N", "5")] = 5
    seed: Annotated[int, describe_flag("selects the game that is shown", "N", "0")] = 0
    out: Annotated[str | None, options.describe_output_flag("analysis.html")] = None
    overwrite: Overwrite = False
    rules: AgentRuleFlags = field(default_factory=AgentRuleFlags)

    def run(self) -> None:
        from battle_pairs_env.evaluation import analyze_agent

        options.reject_flags_unless(self.out, "--out", overwrite=self.overwrite)
        out = options.resolve_output_path(self.out, "analysis", (".html",), self.overwrite)
        names = [self.agent] if self.reference is None else [self.agent, self.reference]
        rules = self.rules.resolve_for_agents(names)
        agent, reference, *_ = *self.rules.load_agents(names, rules), None
        is_solved = reference or find_shipped_file(rules, "equilibrium")
        with show_spinner("Analyzing") if is_solved else nullcontext():  # a solve has its own bar
            analysis = analyze_agent(
                agent, rules, reference=reference, decisions=self.decisions, seed=self.seed
            )
        path = analysis.save(out, overwrite=self.overwrite)
        print(f"Wrote {path}: the exploitability is {analysis.exploitability:.6f}.")
