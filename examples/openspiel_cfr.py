"""Score a perfect-recall CFR policy from OpenSpiel: `python examples/openspiel_cfr.py`."""

from functools import cache

import numpy as np
import pyspiel

from battle_pairs_env import RecurrentAgent, Rules
from battle_pairs_env.actions import describe_action
from battle_pairs_env.envs.openspiel import openspiel_game
from battle_pairs_env.evaluation import exact_exploitability
from battle_pairs_env.observations.decoding import describe_observation

_PREFIX = "Current player: 0\nplayer_0"


class InformationStateAgent(RecurrentAgent):
    """Plays seat 0's part of a policy for the turn-based game, and uniformly where it has none.

    `table` maps an information state's text to a list of (action, probability). That text is the
    agent's recurrent state.
    """

    def __init__(self, rules, table):
        super().__init__(rules, name="CFR")
        self.table = table

    def initial_state(self, rows):
        return np.full(rows, _PREFIX, object)

    def policy(self, observations, masks, state):
        probabilities, next_state = masks / masks.sum(1, keepdims=True), state.copy()
        for row, observation in enumerate(observations):
            size, rank = (
                int(observation[self.layout.at(f"seat_0.last_{n}")]) for n in ("size", "rank")
            )
            if state[row] != _PREFIX:
                next_state[row] += "\n> " + describe_action(13 * (size - 1) + rank if size else 0)
            next_state[row] += "\n" + describe_bytes(observation.tobytes(), self.rules)
            for action, probability in self.table.get(next_state[row], ()):
                probabilities[row, action] = probability
        return probabilities, next_state


@cache
def describe_bytes(observation, rules):
    return describe_observation(np.frombuffer(observation, np.uint8), rules)


def train_cfr(rules, iteration_count):
    """Return the turn-based game, and the average policy of CFR+."""
    game = pyspiel.convert_to_turn_based(openspiel_game(rules))
    solver = pyspiel.CFRPlusSolver(game)
    for _ in range(iteration_count):
        solver.evaluate_and_update_policy()
    return game, solver.tabular_average_policy()


if __name__ == "__main__":
    rules = Rules.of("house", ranks="KA", hand_size=2)
    _, policy = train_cfr(rules, 10)
    print(exact_exploitability(InformationStateAgent(rules, policy.policy_table()), rules))
