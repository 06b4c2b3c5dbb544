"""The trainer's opponent pool. An opponent is drawn more often the more it wins."""

from collections.abc import Sequence

import numpy as np

from battle_pairs_env.agents import Agent
from battle_pairs_env.agents.pool import AgentPool

_DECAY = 0.9  # of the moving average of the learner's win rate against an opponent
_PRIORITY_EXPONENT = 4  # a higher one concentrates on the strongest opponents


class League(AgentPool):
    """Prioritised fictitious self-play over fixed agents and the newest snapshots."""

    def __init__(self, agents: Sequence[Agent], num_sides: int, snapshot_count: int) -> None:
        self._snapshot_count, self._even_win_rate = snapshot_count, 1 / num_sides
        super().__init__(agents, [1.0] * len(agents))
        #: The learner's recent win rate against each agent.
        self.win_rates = [self._even_win_rate] * len(agents)

    @property
    def fixed_agents(self) -> list[Agent]:
        """The agents that the league began with."""
        return self.agents[: self.num_fixed]

    @property
    def snapshots(self) -> list[Agent]:
        """The learner's past policies, oldest first."""
        return self.agents[self.num_fixed :]

    def add_snapshot(self, agent: Agent) -> None:
        """Add a past policy, and drop the oldest if the league is full."""
        win_rates = [*self.win_rates, self._even_win_rate]
        self.win_rates = [win_rates[i] for i in self.append(agent, 1.0, self._snapshot_count)]

    def sample_opponent(self, rng: np.random.Generator) -> int:
        """Draw an opponent's index. No weight is 0, so one that always loses is still drawn."""
        self.weights = [(1 - rate) ** _PRIORITY_EXPONENT + 1e-3 for rate in self.win_rates]
        return int(self.sample(rng.random()))

    def record_win_rate(self, index: int, win_rate: float) -> None:
        """Update the moving average against one opponent."""
        self.win_rates[index] = _DECAY * self.win_rates[index] + (1 - _DECAY) * win_rate
