"""Turning a name, path, model or function into an `Agent`."""

import os
import sys
import zipfile
from collections.abc import Callable, Iterable
from copy import copy
from pathlib import Path
from typing import Any, Protocol

from battle_pairs_env._util.checks import check_bool
from battle_pairs_env._util.user_code import is_code_reference, load_code, wrap_user_errors
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.agents.function import FunctionAgent
from battle_pairs_env.agents.neural import GreedyNeuralAgent, NeuralAgent
from battle_pairs_env.agents.sb3 import get_sb3_rules, is_sb3_model, make_sb3_agent
from battle_pairs_env.agents.scripted import SCRIPTS, RandomAgent, ScriptedAgent
from battle_pairs_env.agents.search import SearchAgent
from battle_pairs_env.agents.tabular import TabularAgent
from battle_pairs_env.policies.tensor_files import read_header
from battle_pairs_env.policies.weights import (
    ModuleWeights,
    SavedWeights,
    TabularWeights,
    Weights,
    read_weights,
)
from battle_pairs_env.rules import Rules, Settings, require_rules

#: The agents that the package ships as files, each named VARIANT_PLAYERS plus its suffix.
_FILE_SUFFIXES = {"champion": ".safetensors", "equilibrium": ".equilibrium.safetensors"}
AGENT_NAMES = ("random", *SCRIPTS, "search", *_FILE_SUFFIXES)
#: This prefix selects the built-in agent even if a run has that name.
BUILTIN_PREFIX = "builtin:"
CHAMPIONS_DIRECTORY = Path(__file__).parent / "champions"
#: An object with one of these methods keeps state within a game.
_STATEFUL_METHODS = ("reset", "reset_state", "reset_states", "initial_state", "get_initial_state")


class SupportsAct(Protocol):
    """An object whose `act` maps an observation dict to an action, or to probabilities."""

    def act(self, observation: Any, /) -> Any: ...


class Sb3Model(Protocol):
    """A Stable-Baselines3 model or policy."""

    def predict(self, observation: Any, /) -> Any: ...


#: Any value that `load_agent` accepts.
type AgentLike = (
    Agent
    | type[Agent]
    | str
    | os.PathLike[str]
    | Weights
    | TabularWeights
    | Sb3Model
    | SupportsAct
    | Callable[[Any], Any]
)


def load_agent(
    agent: AgentLike,
    rules: Rules,
    seed: int | None = None,
    *,
    network: Any = None,
    allow_other_rules: bool = False,
) -> Agent:
    """Return an agent that plays under `rules`.

    Args:
        agent: one of "random", "greedy", "careful", "patient", "search", "champion" and
            "equilibrium"; a run directory, weights file, `Weights` or `TabularWeights`; an `Agent`
            or its class; a Stable-Baselines3 model or a torch module, which is copied; a function
            from an observation dict to an action or to action probabilities; or FILE.py:NAME or
            MODULE:NAME for any of those.
        rules: such as `env.rules`.
        seed: seeds the agent's own choices. None takes fresh entropy, or keeps an `Agent`'s.
        network: for a run with your own network, its class or FILE.py:NAME. Where only text can
            be given, write the two together as RUN@FILE.py:NAME.
        allow_other_rules: accept an agent that was made for other rules, if its observations and
            actions have the same sizes. "champion" is then the one whose rules differ least.
    """
    rules = require_rules(rules)
    check_bool("allow_other_rules", allow_other_rules)
    if network is None:
        agent, network = _resolve_code_reference(agent)
    elif not isinstance(agent, str | os.PathLike):
        raise ValueError(f"network is for a run directory or a weights file, not {agent!r:.80}")
    if network is None and (name := get_builtin_name(agent)):
        if name not in _FILE_SUFFIXES:
            return _make_builtin_agent(name, rules, seed)
        agent = _load_shipped_agent(name, rules, allow_other_rules)
    torch = sys.modules.get("torch")  # no torch module can exist before its import
    if isinstance(agent, str | os.PathLike):
        agent = _make_saved_agent(_read_agent_weights(agent), network, str(agent))
    elif isinstance(agent, type):
        if not issubclass(agent, Agent):
            raise ValueError(
                f"{agent.__name__} is a class, but no subclass of Agent; for a trained network, "
                "write RUN@FILE.py:NAME"
            )
        with wrap_user_errors(f"making {agent.__name__}"):
            agent = agent(rules, seed=seed)
    elif isinstance(agent, Weights | TabularWeights):
        agent = _make_saved_agent(agent, None, "network" if isinstance(agent, Weights) else "table")
    elif is_sb3_model(agent):
        known_rules = get_sb3_rules(agent) or [rules]
        agent = make_sb3_agent(agent, min(known_rules, key=lambda r: len(r.misfits(rules))), seed)
    elif torch and isinstance(agent, torch.nn.Module) and not hasattr(agent, "act"):
        from battle_pairs_env.agents.modules import copy_module_to_agent

        if not hasattr(agent, "initial_state"):
            _require_stateless(agent)
        agent = copy_module_to_agent(agent, rules)
    _require_stateless(agent)
    if isinstance(agent, Agent):
        if type(agent).act is not Agent.act:
            raise ValueError(
                f"{agent.name} overrides act(), which matches and environments do not call; "
                "put its logic in policy(observations, masks)"
            )
        agent = _apply_rules(agent, rules, allow_other_rules)
        return agent if seed is None else agent.seeded(seed)
    function = getattr(agent, "act", agent)
    if callable(function):
        return FunctionAgent(function, rules, seed)
    raise ValueError(f"an agent is a name, a path, a model or a function, not {agent!r:.80}")


def resolve_rules(
    agents: Iterable[AgentLike | None], rules: Rules | None = None, **settings: Any
) -> Rules:
    """Return `rules`; or else the agents' own rules, or classic, with `settings` changed."""
    if rules is not None:
        return Settings.of(rules=rules, **settings).rules
    return (find_agent_rules(agents, bool(settings)) or Rules()).changed(**settings)


def find_agent_rules(agents: Iterable[AgentLike | None], has_fallback: bool) -> Rules | None:
    """Return the rules of the first agent that records any.

    A model whose rules cannot be known is an error, unless the user has given some to fall back on.
    """
    agent_rules = []
    for agent_spec in agents:
        agent, network = _resolve_code_reference(agent_spec)
        if isinstance(agent, Agent | Weights | TabularWeights):
            agent_rules.append(agent.rules)
        elif isinstance(agent, str | os.PathLike):
            if not agent_rules and (network or not get_builtin_name(agent)):
                agent_rules.append(_read_agent_weights(agent).rules)
        elif is_sb3_model(agent):
            if len(known_rules := get_sb3_rules(agent)) == 1:
                agent_rules += known_rules
            elif not has_fallback:
                cause = "was trained under other rules than its environment has"
                cause = cause if known_rules else "does not record its rules"
                remedy = "say which to play, with rules=... or variant=..."
                raise ValueError(f"this {type(agent).__name__} {cause}; {remedy}")
    return agent_rules[0] if agent_rules else None


def get_builtin_name(agent: object) -> str | None:
    """Return the built-in agent that a string names, or None. A run of that name is an error."""
    if not isinstance(agent, str):
        return None
    text = agent.strip()
    name = text.lower().removeprefix(BUILTIN_PREFIX).strip()
    if name not in AGENT_NAMES:
        return None
    if name == text.lower():
        for path in (Path(text), Path(name)):
            if any(map(read_header, path.glob("*.safetensors") if path.is_dir() else [path])):
                raise ValueError(
                    f"{text!r} is both a built-in agent and a trained one in this directory; "
                    f"write ./{path} for the trained one, or {BUILTIN_PREFIX}{name}"
                )
    return name


def agent_imports_code(agent: object) -> bool:
    """Whether loading this text as an agent would run the code that it names."""
    if not isinstance(agent, str) or os.path.exists(agent):
        return False
    if agent.strip().lower().startswith(BUILTIN_PREFIX) and "@" not in agent:
        return False
    return is_code_reference(agent) or is_code_reference(agent.rpartition("@")[2])


def _resolve_code_reference(agent: Any) -> tuple[Any, str | None]:
    """Split RUN@FILE.py:NAME into the run and its network, and load FILE.py:NAME."""
    if not agent_imports_code(agent):
        return agent, None
    run, _, network = agent.rpartition("@")
    if run and not os.path.exists(os.path.expanduser(agent.rpartition(":")[0])):
        return run, network
    return load_code(agent), None


def _make_saved_agent(weights: SavedWeights, network: Any, name: str) -> Agent:
    if isinstance(weights, ModuleWeights):
        if weights.network == "module" and network is None:
            raise ValueError(
                f"{name} holds the weights of your own network {weights.name}, but not its code; "
                f"write {name}@FILE.py:{weights.name}, "
                f"or call load_agent(..., network={weights.name})"
            )
        from battle_pairs_env.agents.modules import load_module_agent

        return load_module_agent(weights, network, name)
    if network is not None:
        raise ValueError(f"{name} holds the built-in {weights.network} network, and needs no code")
    if isinstance(weights, TabularWeights):
        return TabularAgent(weights, name=name)
    return (GreedyNeuralAgent if weights.greedy else NeuralAgent)(weights, name=name)


def _apply_rules(agent: Agent, rules: Rules, allow_other_rules: bool) -> Agent:
    """Return `agent`, or a copy of it that plays `rules`. Raise a ValueError if it may not."""
    if agent.rules == rules or not (misfits := agent.rules.misfits(rules)):
        return agent
    message = f"{agent.name} was made for other rules ({'; '.join(misfits)})"
    if not _have_same_shapes(agent.rules, rules):
        raise ValueError(f"{message}, whose observations have another size")
    if not allow_other_rules:
        raise ValueError(f"{message}; to transfer it, load it with `allow_other_rules=True`")
    clone = copy(agent)
    clone.rules = rules
    return clone


def _have_same_shapes(rules: Rules, other: Rules) -> bool:
    return (rules.num_features, rules.num_actions) == (other.num_features, other.num_actions)


def _read_agent_weights(location: str | os.PathLike[str]) -> SavedWeights:
    path = Path(location).expanduser()
    if not location or not os.path.exists(path):
        raise ValueError(
            f"{str(location)!r:.200} is neither an agent ({', '.join(AGENT_NAMES)}) "
            "nor a run directory, a weights file or FILE.py:NAME"
        )
    if path.is_file() and zipfile.is_zipfile(path):
        raise ValueError(
            f"{path} is a zip file, as Stable-Baselines3 and torch save, and opening it could "
            "run code; if you trust it, pass the model itself: MaskablePPO.load(path)"
        )
    return read_weights(path)


def _require_stateless(agent: Any) -> None:
    owner = getattr(agent, "__self__", agent)  # a bound method shares its object's state
    if isinstance(agent, RecurrentAgent):
        return
    for method in _STATEFUL_METHODS:
        if callable(getattr(owner, method, None)):
            raise ValueError(
                f"{type(owner).__name__} has {method}(), but an agent is called for many games and "
                "is never reset. A stateful agent must subclass RecurrentAgent; for a stateless "
                "one, pass lambda observation: agent.act(observation)"
            )


def _make_builtin_agent(name: str, rules: Rules, seed: int | None) -> Agent:
    if name == "random":
        return RandomAgent(rules, seed, name)
    if name == "search":
        return SearchAgent(rules, seed)
    return ScriptedAgent(rules, name).seeded(seed)


def _load_shipped_agent(name: str, rules: Rules, allow_other_rules: bool) -> Agent:
    """Return the "champion" or "equilibrium" whose rules differ from `rules` in fewest settings."""
    files = _list_shipped_files(name)
    misfit_counts = {
        key: len(file_rules.misfits(rules))
        for key, (file_rules, _) in files.items()
        if _have_same_shapes(file_rules, rules)
    }
    min_count = min(misfit_counts.values(), default=0) if allow_other_rules else 0
    nearest = [key for key, count in misfit_counts.items() if count == min_count]
    if not nearest:
        remedy = "; `allow_other_rules=True` loads the nearest" * bool(misfit_counts)
        remedy = "; `battle-pairs solve` makes one" if name == "equilibrium" else remedy
        raise ValueError(f"no {name} plays {rules}; the package has {', '.join(files)}{remedy}")
    paths = [files[key][1] for key in nearest]
    if len(paths) > 1:
        raise ValueError(f"{name} is ambiguous here; give one of {', '.join(map(str, paths))}")
    label = f"{name} of {nearest[0].split()[0]}" if min_count else name
    return _make_saved_agent(read_weights(paths[0]), None, label)


def _list_shipped_files(name: str) -> dict[str, tuple[Rules, Path]]:
    """Return the rules and the path of each file, by a label such as "house with 3 players"."""
    files, suffix = {}, _FILE_SUFFIXES[name]
    for path in sorted(CHAMPIONS_DIRECTORY.glob(f"*_[0-9]{suffix}")):
        variant, count = path.name.removesuffix(suffix).rsplit("_", 1)
        files[f"{variant} with {count} players"] = Rules.of(variant, num_players=int(count)), path
    return files


def find_shipped_file(rules: Rules, name: str = "champion") -> Path | None:
    """Return the weights file of the champion or the equilibrium for these rules, if any."""
    files = _list_shipped_files(name).values()
    return next((path for file_rules, path in files if not file_rules.misfits(rules)), None)
