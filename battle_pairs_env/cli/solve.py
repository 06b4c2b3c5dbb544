"""`battle-pairs solve`."""

import warnings
from dataclasses import dataclass, field
from typing import Annotated

from battle_pairs_env.cli import options
from battle_pairs_env.cli.options import Overwrite, RuleFlags, describe_flag


@dataclass(kw_only=True)
class Command:
    """
    examples:
      battle-pairs solve --variant mini_house
      battle-pairs solve --variant small_house --tolerance 0.01 --out small.safetensors
    """

    tolerance: Annotated[float, describe_flag("the exploitability to reach", "X", "0.001")] = 1e-3
    out: Annotated[str | None, options.describe_output_flag("equilibrium.safetensors")] = None
    overwrite: Overwrite = False
    rules: RuleFlags = field(default_factory=RuleFlags)

    def run(self) -> None:
        from battle_pairs_env.evaluation import solve_equilibrium

        options.reject_flags_unless(self.out, "--out", overwrite=self.overwrite)
        output_options = self.out, "equilibrium", (".safetensors",), self.overwrite
        options.resolve_output_path(*output_options).parent.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            result = solve_equilibrium(self.rules.resolve_for_agents([]), self.tolerance)
        # Resolve it again, because another process may have written it meanwhile.
        result.agent.weights.save(path := options.resolve_output_path(*output_options))
        print(f"Wrote {path}: the exact exploitability is {result.exploitability:.3g}.")
        if not result.converged:
            raise ValueError(
                f"{result.iterations:,} iterations missed `tolerance={self.tolerance}`"
            )
