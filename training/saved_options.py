"""Options as the JSON in checkpoints and config.json. It names agents and code, and holds none."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from battle_pairs_env.agents.loading import (
    AGENT_NAMES,
    BUILTIN_PREFIX,
    agent_imports_code,
    get_builtin_name,
)
from battle_pairs_env.agents.scripted import RandomAgent, ScriptedAgent
from battle_pairs_env.internal import check_int, get_code_name
from battle_pairs_env.jobs.provenance import Provenance, validate_provenance
from battle_pairs_env.rules import RULES_VERSION, Rules

from .config import Config, check_agent_list, find_inactive_options

CHECKPOINT_FORMAT = 3
CODE_OPTIONS = ("network", "loss_function", "extra_loss", "reward_function", "callback")
AGENT_OPTIONS, BUDGET_OPTIONS = ("start_from", "opponents"), ("steps", "seconds")
#: These may change on resuming, and differ between the seeds of one experiment.
INCIDENTAL_OPTIONS = ("device", "threads", "evaluations", "checkpoint_seconds", "callback")


@dataclass(frozen=True)
class Setup:
    """What a run or a sweep is trained with."""

    rules: Rules
    #: As `serialise_config` returns them.
    options: dict[str, Any]
    #: None in a file of release 0.1.
    provenance: Provenance | None

    def to_json(self) -> dict[str, Any]:
        versions = {"format_version": CHECKPOINT_FORMAT, "rules_version": RULES_VERSION}
        settings = {"rules": asdict(self.rules), "config": self.options}
        return versions | settings | {"provenance": self.provenance}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        """Read any release's format. An option that is newer than the file has its default."""
        options = serialise_config(Config()) | migrate_options(content["config"], content)
        if (provenance := content.get("provenance")) is not None:
            validate_provenance(provenance)
        return cls(Rules(**content["rules"]), options, provenance)


def get_agent_label(agent: Any) -> str:
    """Return how a file names an agent: a built-in one, a path, or "<Type>" for an object."""
    if name := get_builtin_name(agent):
        return BUILTIN_PREFIX + name
    if type(agent) in (RandomAgent, ScriptedAgent) and agent.name in AGENT_NAMES:
        return BUILTIN_PREFIX + agent.name
    if not isinstance(agent, str | os.PathLike):
        return f"<{get_code_name(agent)}>"
    path = str(Path(agent))
    return f"./{path}" if path.lower() in AGENT_NAMES else path


def serialise_config(config: Config) -> dict[str, Any]:
    """Return the config's fields, with labels in place of code and agents."""
    options = {k: f"<{get_code_name(v)}>" if callable(v) else v for k, v in vars(config).items()}
    if config.start_from is not None:
        options["start_from"] = get_agent_label(config.start_from)
    options["opponents"] = [get_agent_label(agent) for agent in config.opponents or ()]
    return options


def list_saved_code(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each option and label that names a user's code or object, which a file may not run."""
    labels = [(name, options.get(name)) for name in CODE_OPTIONS]
    for name in AGENT_OPTIONS:
        labels += [(name, agent) for agent in check_agent_list(name, options.get(name) or ())]
    return [
        (name, label)
        for name, label in labels
        if isinstance(label, str)
        if label.startswith("<")
        or (":" in label if name in CODE_OPTIONS else agent_imports_code(label))
    ]


def migrate_options(saved: Mapping[str, Any], versions: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options in the current format, or refuse a file of unsupported `versions`."""
    version = check_int("format_version", versions.get("format_version", CHECKPOINT_FORMAT), 1)
    if version > CHECKPOINT_FORMAT:
        raise ValueError(f"its format_version, {version}, needs a newer release")
    if (rules_version := versions.get("rules_version", RULES_VERSION)) != RULES_VERSION:
        raise ValueError(
            f"its rules_version is {rules_version!r:.80}, but this release has {RULES_VERSION}"
        )
    options = dict(saved)
    if version == 1:  # it held the opponents as one string, and allowed options with no effect
        names = filter(str.strip, options["opponents"].split(","))
        options["opponents"] = [_migrate_agent_label(name) for name in names]
        options["start_from"] = _migrate_agent_label(options["start_from"] or "") or None
        for name in find_inactive_options(options):
            options[name] = [] if name == "opponents" else getattr(Config, name)
    return options


def _migrate_agent_label(label: str) -> str:
    name = label.strip()
    return (
        BUILTIN_PREFIX + name.lower() if name.lower() in AGENT_NAMES else name and str(Path(name))
    )
