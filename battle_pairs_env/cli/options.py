"""Options that several commands share. tyro generates the command line from these dataclasses."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, make_dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import arg

from battle_pairs_env._util.paths import check_output_path
from battle_pairs_env.agents.base import Agent
from battle_pairs_env.agents.loading import AGENT_NAMES, load_agent, resolve_rules
from battle_pairs_env.agents.table import resolve_table_rules
from battle_pairs_env.rules import RULE_KEYWORDS, VARIANTS, Rules

AGENT_HELP = ", ".join(
    [*AGENT_NAMES, "a run directory", "a weights file", "FILE.py:NAME or RUN@FILE.py:NETWORK"]
)
DEFAULT_AGENT_HELP = "champion, or patient where there is none for the rules"
_METAVARS = {int: "N", float: "X", str: "NAME", bool: None}


def make_flags_class(options: type) -> Any:
    """Return a dataclass with a flag for each option. A flag that is not passed is None.

    A trained agent or a resumed run can then supply the omitted values.
    """
    flags = []
    for entry in fields(options):
        value_type, name, text = (entry.metadata[key] for key in ("type", "flag_name", "help"))
        hint = "" if entry.default is None else f"(default: {entry.default})"
        details = arg(name=name, metavar=_METAVARS[value_type], help=text, help_behavior_hint=hint)
        flags.append((entry.name, Annotated[value_type | None, details], None))
    return make_dataclass(f"{options.__name__}Flags", flags, kw_only=True)


def get_passed_flags(flags: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(flags).items() if value is not None}


def describe_flag(text: str, metavar: str | None = None, default: str = "") -> Any:
    """Return a flag's help, for `Annotated`. `default` describes the behaviour without the flag."""
    return arg(help=text, metavar=metavar, help_behavior_hint=default and f"(default: {default})")


def describe_output_flag(default: str, text: str = "the file to write") -> Any:
    return describe_flag(text, "FILE", f"{default}, or the next unused name")


def resolve_output_path(
    out: str | None, stem: str, suffixes: Sequence[str], overwrite: bool
) -> Path:
    """Check `out`. None is the first unused path of "game.html", "game-2.html" and so on."""
    paths = (Path(stem + f"-{number}" * (number > 1) + suffixes[0]) for number in count(1))
    unused_path = next(path for path in paths if not path.exists())
    return check_output_path(unused_path if out is None else out, suffixes, overwrite)


type Switch = tyro.conf.FlagCreatePairsOff[bool]
type Overwrite = Annotated[Switch, describe_flag("replace files that exist")]


@dataclass(kw_only=True)
class RuleFlags(make_flags_class(Rules)):  # type: ignore[misc]
    """Each changes one setting of a trained agent's rules, or else of classic."""

    variant: Annotated[str | None, describe_flag(", ".join(VARIANTS), "NAME", "classic")] = None

    def resolve_for_agents(self, agents: Sequence[str], user_seats: int | None = None) -> Rules:
        """Return the agents' rules, overridden by the passed flags.

        With `user_seats`, `agents` has one entry for each of the remaining seats.
        """
        flags = {key: flag for key, flag in get_passed_flags(self).items() if key in RULE_KEYWORDS}
        if user_seats is None:
            rules = resolve_rules(agents, **flags)
        else:
            rules = resolve_table_rules(agents, flags, user_seats)
        reject_flags_unless(rules.fouls, "--fouls", catch_probability=self.catch_probability)
        return rules


@dataclass(kw_only=True)
class AgentRuleFlags(RuleFlags):
    """Each changes one setting of a trained agent's rules, or else of classic."""

    allow_other_rules: Annotated[Switch, describe_flag("let agents play other rules")] = False

    def load_agents(self, agents: Sequence[str], rules: Rules) -> list[Agent]:
        reject_flags_unless(agents, "an agent", allow_other_rules=self.allow_other_rules)
        is_allowed = self.allow_other_rules
        return [load_agent(agent, rules, allow_other_rules=is_allowed) for agent in agents]


def reject_flags_unless(condition: object, requirement: str, **options: object) -> None:
    """Raise a ValueError if any of `options` was passed while `condition` is false."""
    for name, value in options.items():
        if not condition and value is not None and value is not False:
            raise ValueError(f"--{name.replace('_', '-')} does nothing without {requirement}")
