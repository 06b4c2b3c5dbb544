"""A learner's networks, optimiser and pool, to and from a checkpoint."""

import os
from pathlib import Path
from typing import Any, cast

import torch

from battle_pairs_env.agents import Agent, load_agent
from battle_pairs_env.agents.loading import BUILTIN_PREFIX, agent_imports_code
from battle_pairs_env.agents.neural import NeuralAgent
from battle_pairs_env.policies.modules import capture_module_weights, load_module_weights
from battle_pairs_env.policies.tensor_files import MAX_BYTES, Tensors
from battle_pairs_env.policies.weights import ModuleWeights, Weights

from ..config import BUILTIN_NETWORKS, Config
from ..ppo import Learner
from ..saved_options import Setup, get_agent_label
from .checkpoints import COUNTERS, Checkpoint
from .migrations import split_flat_adam_state

_HEADER_BYTES = 4 << 20  # enough for the longest history


def require_saveable(
    config: Config, opponents: list[Agent], policy_size: int, critic_size: int = 0
) -> None:
    """Refuse a run with so many parameters that its checkpoints could not be opened again."""
    # The model, its copies and Adam's two moments, and then the pool.
    size = _HEADER_BYTES + 4 * (4 + config.policy_lag) * (policy_size + critic_size)
    size += 4 * policy_size * (config.snapshots if config.pool_share else 0)
    size += sum(array.nbytes for array in _get_opponent_tensors(opponents).values())
    if size > MAX_BYTES:
        remedy = "`width` or `depth`" if config.network in BUILTIN_NETWORKS else "the network size"
        remedy += ", or `snapshots`" * bool(config.pool_share)
        raise ValueError(
            f"this run's checkpoint would take {size >> 20:,} MiB, and the limit is "
            f"{MAX_BYTES >> 20:,} MiB; lower {remedy}"
        )


def capture_checkpoint(learner: Learner, setup: Setup, **state: Any) -> Checkpoint:
    """Capture a learner between two iterations. `state` has the run's seconds and history."""
    league, tensors = learner.league, _get_opponent_tensors(learner.league.fixed_agents)
    for prefix, module in _get_modules(learner).items():
        tensors |= _add_prefix(prefix, capture_module_weights(module, learner.rules).tensors())
    for name, moments in learner.optimizer.state.items():
        tensors |= {f"adam/{name}/{key}": moments[key].numpy(force=True) for key in moments}
    for index, snapshot in enumerate(league.snapshots):
        tensors |= _add_prefix(f"pool/{index}/", cast(NeuralAgent, snapshot).weights.tensors())
    state |= {name: getattr(learner, name) for name in COUNTERS}
    state["pool_shares"] = league.win_rates
    state["opponent_networks"] = [
        agent.weights.network if type(agent) is NeuralAgent else None
        for agent in league.fixed_agents
    ]
    return Checkpoint(setup, tensors, state)


def restore_learner(learner: Learner, checkpoint: Checkpoint) -> None:
    """Put a new learner with the same settings into the captured state."""
    parameters = dict(learner.model.named_parameters())
    try:
        for prefix, module in _get_modules(learner).items():
            tensors = checkpoint.select_tensors(prefix)
            weights = ModuleWeights.from_tensors(learner.rules, "module", "the run", tensors)
            load_module_weights(module, weights)
        moments = split_flat_adam_state(checkpoint.select_tensors("adam/"), parameters)
    except ValueError as error:
        raise ValueError(f"the network does not fit the run to resume: {error}") from error
    for path, array in moments.items():
        name, _, key = path.rpartition("/")
        # The fused step needs each moment to have its parameter's strides.
        template = parameters[name].new_empty(()) if key == "step" else parameters[name]
        learner.optimizer.state[name][key] = torch.empty_like(template).copy_(torch.tensor(array))
    league, win_rates = learner.league, checkpoint.state["pool_shares"]
    for index in range(len(win_rates) - len(league.fixed_agents)):
        league.add_snapshot(learner.model.make_agent(checkpoint.select_tensors(f"pool/{index}/")))
    league.win_rates = list(win_rates)
    for name in COUNTERS:
        setattr(learner, name, checkpoint.state[name])


def load_resumed_opponent(checkpoint: Checkpoint, index: int, source: Any) -> Agent:
    """Return a fixed opponent, from the checkpoint if it holds it. Refuse another `source`."""
    rules, labels = checkpoint.setup.rules, checkpoint.setup.options["opponents"]
    label, network = labels[index], checkpoint.state["opponent_networks"][index]
    tensors = checkpoint.select_tensors(f"opponents/{index}/")
    stored = Weights.from_tensors(rules, network, tensors) if network else None
    is_builtin, has_same_label = label.startswith(BUILTIN_PREFIX), get_agent_label(source) == label
    if has_same_label and isinstance(source, str | os.PathLike):
        if stored:
            return NeuralAgent(stored, name=label)
        if not (is_builtin or agent_imports_code(label) or Path(label).expanduser().exists()):
            raise ValueError(
                f"the checkpoint does not hold the opponent {label}; give the run's `opponents` "
                f"again, in the same order: {', '.join(labels)}"
            )
    agent = load_agent(source, rules)
    if stored:
        is_same = isinstance(agent, NeuralAgent) and stored == Weights(
            rules, agent.weights.network, agent.weights.layers
        )
    else:
        is_same = has_same_label or not is_builtin
    if not is_same:
        change = f"opponents: {label}, not {get_agent_label(source)}"
        raise ValueError(f"cannot resume the run with other settings ({change})")
    return agent


def _get_modules(learner: Learner) -> dict[str, torch.nn.Module]:
    """Return each module by its prefix in the file."""
    models = {"model": learner.model, "anchor": learner.reference_policy}
    if learner.policy_lag:
        models["behavior"] = learner.policy_lag.behavior_policy
    return {f"{name}/module.": model.module for name, model in models.items()}


def _add_prefix(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: array for name, array in tensors.items()}


def _get_opponent_tensors(opponents: list[Agent]) -> Tensors:
    tensors: Tensors = {}
    for index, agent in enumerate(opponents):
        if type(agent) is NeuralAgent:
            tensors |= _add_prefix(f"opponents/{index}/", agent.weights.tensors())
    return tensors
