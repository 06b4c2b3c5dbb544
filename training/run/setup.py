"""Resolving the keywords of a run or a sweep, and comparing them with those that it resumes."""

import os
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from battle_pairs_env.agents.loading import agent_imports_code, resolve_rules
from battle_pairs_env.agents.neural import NeuralAgent
from battle_pairs_env.agents.sb3 import is_sb3_model
from battle_pairs_env.internal import is_code_reference
from battle_pairs_env.jobs.provenance import list_differences, record_provenance, resume_provenance
from battle_pairs_env.rules import RULE_KEYWORDS, Rules

from ..config import Config, check_agent_list, split_options
from ..distributed import ProcessGroup
from ..saved_options import (
    AGENT_OPTIONS,
    BUDGET_OPTIONS,
    CODE_OPTIONS,
    INCIDENTAL_OPTIONS,
    Setup,
    get_agent_label,
    list_saved_code,
    serialise_config,
)

#: These decide what a checkpoint holds, so not even `allow_changes` lets them change.
_STRUCTURAL_OPTIONS = (*RULE_KEYWORDS, "policy_lag", "snapshots", "opponents, in number")


def resolve_options(
    rules: Rules | None,
    keywords: dict[str, Any],
    saved: Setup | None,
    group: ProcessGroup,
    has_checkpoints: bool = True,
) -> tuple[Rules, Config]:
    """Return the rules and the config that `keywords` give, on top of those of `saved`.

    With `has_checkpoints`, no run starts anew, so the agents that checkpoints hold may be omitted.
    """
    settings, options = split_options(keywords)
    if saved:
        for name, label in list_saved_code(saved.options):
            is_stored = has_checkpoints and (name == "start_from" or label == "<NeuralAgent>")
            if name not in (*options, "callback") and not is_stored:
                raise ValueError(
                    f"the run was trained with {name}={label}, and a file never runs the code "
                    f"that it names; give `{name}` again"
                )
        replaced = ("callback", *(BUDGET_OPTIONS if options.keys() & BUDGET_OPTIONS else ()))
        options = saved.options | dict.fromkeys(replaced) | options
        config = Config(**options)
        rules = resolve_rules([], rules, **settings) if rules else saved.rules.changed(**settings)
    else:
        config = Config(**options)
        agents = [config.start_from, *(config.opponents or ())]
        rules = group.run_on_rank(0, partial(resolve_rules, agents, rules, **settings))
    if "catch_probability" in settings and not rules.fouls:
        raise ValueError("catch_probability does nothing without `fouls=True`")
    return rules, config


def collect_code(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the code and the agent objects among a user's `keywords`, by option."""
    values = {name: keywords.get(name) for name in CODE_OPTIONS}
    code = {k: value for k, value in values.items() if callable(value) or is_code_reference(value)}
    for name in AGENT_OPTIONS:
        for index, agent in enumerate(check_agent_list(name, keywords.get(name) or ())):
            key = f"{name}[{index}]"
            if agent_imports_code(agent):  # FILE.py:NAME, or RUN@FILE.py:NAME
                is_file = os.path.isfile(agent.rpartition(":")[0])
                code[key] = agent if is_file else agent.rpartition("@")[2]
            elif is_sb3_model(agent):  # its clock and its environment are not part of its policy
                code[key] = getattr(agent, "policy", agent).state_dict()
            elif get_agent_label(agent).startswith("<"):
                code[key] = agent.weights if type(agent) is NeuralAgent else agent
    return code


def record_setup(
    rules: Rules,
    config: Config,
    keywords: dict[str, Any],
    saved: Setup | None,
    directory: Path,
    allow_changes: bool,
    ignored: Collection[str],
) -> Setup:
    """Fingerprint the code in `keywords`. Refuse any change from `saved` that is not `ignored`."""
    provenance = record_provenance(collect_code(keywords | {"callback": None}))
    setup = Setup(rules, serialise_config(config), provenance)
    if saved is None:
        return setup
    old, new = _get_compared_options(saved), _get_compared_options(setup)
    changes = {
        name: f"{name}: {before!r}, now {after!r}"
        for name, before, after in list_differences(old, new)
        if name not in (*ignored, *INCIDENTAL_OPTIONS)
    }
    if structural := "; ".join(changes[name] for name in _STRUCTURAL_OPTIONS if name in changes):
        raise ValueError(f"cannot resume {directory} with other settings ({structural})")
    for name, parts in (saved.provenance or provenance)["code"].items():
        if name.partition("[")[0] not in keywords:  # the checkpoints hold this agent
            provenance["code"][name] = parts
    provenance |= resume_provenance(
        saved.provenance, provenance, directory, allow_changes, list(changes.values())
    )
    return setup


def _get_compared_options(setup: Setup) -> dict[str, Any]:
    """Code is compared by its name alone, so that its file may move."""
    options = setup.options
    names = {k: options[k].strip("<> ").rpartition(":")[2] for k in CODE_OPTIONS if options[k]}
    return vars(setup.rules) | options | names | {"opponents, in number": len(options["opponents"])}
