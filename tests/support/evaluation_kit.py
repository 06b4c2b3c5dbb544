"""Agents and a naive best response for the evaluation tests."""

from collections import Counter, defaultdict
from copy import deepcopy
from itertools import pairwise

import numpy as np

from battle_pairs_env import Game
from battle_pairs_env.agents.base import RecurrentAgent
from battle_pairs_env.agents.neural import NeuralAgent
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.weights import Weights


def make_random_network(rules, network="mlp", width=32, seed=0):
    """Return an untrained agent whose stochastic policy depends on every feature."""
    encoder, rng = Encoder(network, rules), np.random.default_rng(seed)
    sizes = (encoder.input_size, width, width, encoder.output_size)
    layers = [
        (rng.normal(0, 2 / np.sqrt(n), (m, n)).astype(np.float32), np.zeros(m, np.float32))
        for n, m in pairwise(sizes)
    ]
    return NeuralAgent(Weights(rules, network, layers), seed=0)


class HistoryHashAgent(RecurrentAgent):
    """Its logits are a pseudorandom function of all its observations, its past hands included."""

    def __init__(self, rules, seed=None, masked_probability=0.0):
        super().__init__(rules, seed)
        self.masked_probability = masked_probability

    def initial_state(self, rows):
        return np.zeros(rows, np.int64)

    def policy(self, observations, masks, state):
        state = (31 * state + observations @ np.arange(1, 81) ** 2) % 1009
        weights = masks * np.exp(3 * np.sin(np.outer(state, np.arange(1, 41))))
        probabilities = (1 - self.masked_probability) * weights / weights.sum(1, keepdims=True)
        probabilities[:, 1:3] += self.masked_probability / 2  # no test deck has these ranks
        return probabilities, state


def list_permutations(cards):
    """Return every distinct permutation of `cards`. All are equally likely."""
    if not cards:
        return [""]
    return [
        c + rest for c in sorted(set(cards)) for rest in list_permutations(cards.replace(c, "", 1))
    ]


def compute_brute_force_value(mixture, rules, seat=0):
    """Enumerate every history of every deal through `Game`, with no beliefs and no pruning.

    `mixture` is an agent, or a dict of weights by agent.
    """
    policy_cache, mixture = {}, mixture if isinstance(mixture, dict) else {mixture: 1}

    def get_agent_actions(game, agent, state):
        """Return each action with its probability, and the agent's next recurrent state."""
        observation = game.observation(1 - seat)
        key = (
            agent,
            observation["observation"].tobytes(),
            state is None or np.asarray(state).tobytes(),
        )
        if key not in policy_cache:
            observations, masks, _ = agent.as_rows(observation, None)
            if isinstance(agent, RecurrentAgent):
                state = agent.initial_state(1) if state is None else state
                probabilities, state = agent.policy(observations, masks, deepcopy(state))
            elif masks.sum() > 1:
                probabilities = agent.probabilities(observations, masks)
            (row,) = probabilities if masks.sum() > 1 else masks
            policy_cache[key] = [(int(a), float(row[a])) for a in np.flatnonzero(row)], state
        return policy_cache[key]

    def compute_value(histories):
        total, information_sets = 0.0, defaultdict(list)
        for history in histories:
            game, _, _, weight = history
            if game.done:
                won = [result["won"] for result in game.results()]
                total += weight * (won[seat] - won[1 - seat])
            else:
                information_sets[game.observation(seat)["observation"].tobytes()].append(history)
        for group in information_sets.values():
            total += max(
                compute_value(expand_histories(group, a)) for a in group[0][0].legal_actions(seat)
            )
        return total

    def expand_histories(histories, action):
        for game, agent, state, weight in histories:
            agent_actions, next_state = get_agent_actions(game, agent, state)
            for agent_action, probability in agent_actions:
                next_game = game.copy()
                next_game.step([action, agent_action] if seat == 0 else [agent_action, action])
                yield next_game, agent, next_state, weight * probability

    def sort_hand(cards):
        return "".join(sorted(cards[: rules.hand_size])) + cards[rules.hand_size :]

    decks, half = list_permutations(rules.ranks * 4), len(rules.deck) // 2
    deals = Counter((sort_hand(deck[:half]), sort_hand(deck[half:])) for deck in decks)
    return compute_value(
        (
            Game(rules, seed=0, deal=deal),
            agent,
            None,
            count / len(decks) * weight / sum(mixture.values()),
        )
        for deal, count in deals.items()
        for agent, weight in mixture.items()
    )
