"""A weighted pool of agents: some fixed ones, and the newest of those added later."""

from collections.abc import Container, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from battle_pairs_env._util.arrays import Indices
from battle_pairs_env._util.checks import check_float
from battle_pairs_env.agents.base import Agent
from battle_pairs_env.agents.loading import AgentLike, load_agent
from battle_pairs_env.rules import Rules

#: One agent, a list of agents with equal weights, or a dict of weights by agent.
type Mixture = AgentLike | Sequence[AgentLike] | Mapping[Any, float]
MAX_WEIGHT = 1e12


class AgentPool:
    """A mixture of agents. An environment's opponents and the trainer's league build on it."""

    def __init__(self, agents: Sequence[Agent], weights: Sequence[float]) -> None:
        self.agents, self.weights = list(agents), list(weights)
        self.num_fixed = len(agents)

    @property
    def name(self) -> str:
        """Such as "75% patient + 25% greedy", or the agent's own name if there is only one."""
        if len(self.agents) == 1:
            return self.agents[0].name
        entries, total = zip(self.weights, self.agents, strict=True), sum(self.weights)
        return " + ".join(f"{weight / total:.0%} {agent.name}" for weight, agent in entries)

    def sample(self, uniforms: ArrayLike) -> Indices:
        """Turn uniform numbers in [0, 1) into indices of agents, in proportion to the weights."""
        cumulative = np.array(list(accumulate(self.weights)))
        return (cumulative / cumulative[-1]).searchsorted(np.asarray(uniforms), "right")

    def append(
        self, agent: Agent, weight: float, keep: int | None, in_use: Container[int] = ()
    ) -> list[int]:
        """Add an agent, and drop all but the newest `keep` of the added ones.

        One that is `in_use` stays, with weight 0. Return the old index of each remaining agent.
        """
        agents, weights = [*self.agents, agent], [*self.weights, weight]
        added_indices = [index for index in range(self.num_fixed, len(weights)) if weights[index]]
        for index in added_indices[:-keep] if keep else ():
            weights[index] = 0.0
        kept_indices = [i for i, w in enumerate(weights) if w or i < self.num_fixed or i in in_use]
        self.agents = [agents[index] for index in kept_indices]
        self.weights = [weights[index] for index in kept_indices]
        return kept_indices


def check_weight(weight: object) -> float:
    return check_float("an opponent's weight", weight, 0, MAX_WEIGHT)


def list_mixture_entries(mixture: Mixture) -> list[tuple[AgentLike, float]]:
    """Return each agent of a mixture with its weight. One agent is a mixture of one."""
    if isinstance(mixture, Mapping):
        entries = [(agent, check_weight(weight)) for agent, weight in mixture.items()]
    else:
        entries = [(agent, 1.0) for agent in to_agent_list(mixture)]
    if not any(weight for _, weight in entries):
        raise ValueError("opponents must contain at least one agent with a weight above 0")
    return entries


def to_agent_list(agents: Any) -> list[Any]:
    """Return a list or tuple of agents as a list, and anything else as a list of one."""
    return list(agents) if isinstance(agents, list | tuple) else [agents]


def load_mixture(mixture: Mixture, rules: Rules) -> AgentPool:
    entries = list_mixture_entries(mixture)
    return AgentPool([load_agent(agent, rules) for agent, _ in entries], [w for _, w in entries])
