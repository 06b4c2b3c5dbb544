"""The held-out agents that the suite scores against. Any change needs a new suite version."""

from pathlib import Path

import numpy as np

from battle_pairs_env._util.arrays import Masks, Observations, Probabilities
from battle_pairs_env.actions import NUM_ORDINARY_ACTIONS, WAIT
from battle_pairs_env.agents.base import Agent
from battle_pairs_env.agents.neural import NeuralAgent
from battle_pairs_env.agents.scripted import ScriptedAgent
from battle_pairs_env.policies.weights import Weights
from battle_pairs_env.rules import Rules

#: Holds a directory of trained agents for each of the suite's games that has a population.
POPULATION_DIRECTORY = Path(__file__).parent / "population_1"
#: By name: the script that selects the lay-down, and the probability of a voluntary wait while the
#: pile has more than `_LATE_PILE_COUNT` cards and after that.
TIMED_SCRIPTS = {
    "racer": ("greedy", 0.0, 0.0),
    "careful racer": ("careful", 0.0, 0.0),
    "hesitant": ("patient", 0.5, 0.5),
    "waiter": ("patient", 1.0, 1.0),
    "greedy waiter": ("greedy", 1.0, 1.0),
    "late racer": ("patient", 1.0, 0.0),
    "early racer": ("careful", 0.0, 1.0),
}
_LATE_PILE_COUNT = 5


class TimedScript(Agent):
    """One of `TIMED_SCRIPTS`. It commits no foul."""

    def __init__(self, rules: Rules, name: str) -> None:
        super().__init__(rules, 0, name)
        script, self._early_wait_probability, self._late_wait_probability = TIMED_SCRIPTS[name]
        self._script = ScriptedAgent(rules, script)

    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        """Split the probability between waiting and the script's lay-down."""
        lay_down_masks = masks.copy()
        lay_down_masks[:, WAIT] = ~masks[:, WAIT + 1 : NUM_ORDINARY_ACTIONS].any(1)
        is_late = observations[:, self.layout.at("seat_0.pile_count")] <= _LATE_PILE_COUNT
        early, late = self._early_wait_probability, self._late_wait_probability
        wait_probabilities = masks[:, WAIT] * np.where(is_late, late, early)
        probabilities = np.zeros(masks.shape)
        lay_downs = self._script.choose(observations, lay_down_masks)
        probabilities[np.arange(len(masks)), lay_downs] = 1 - wait_probabilities
        probabilities[:, WAIT] += wait_probabilities
        return probabilities


def load_population(rules: Rules) -> dict[str, Agent]:
    """Return the suite's held-out agents for `rules`: the timed scripts, and any trained ones."""
    agents: dict[str, Agent] = {name: TimedScript(rules, name) for name in TIMED_SCRIPTS}
    for directory in POPULATION_DIRECTORY.iterdir():
        variant, players = directory.name.rsplit("_", 1)
        if Rules.of(variant, num_players=int(players)) == rules:
            for path in sorted(directory.glob("*.safetensors")):
                name = path.stem.replace("_", " ")
                agents[name] = NeuralAgent(Weights.load(path), 0, name)
    return agents
