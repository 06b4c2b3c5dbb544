"""OpenSpiel's NFSP and PSRO, on two ranks: `python docs/studies/openspiel_check.py`.

OpenSpiel's PSRO needs `pip install cvxpy ecos`.
"""

import numpy as np
import pyspiel
import torch
from convergence import RULES
from open_spiel.python import policy, rl_environment
from open_spiel.python.algorithms import exploitability, policy_aggregator
from open_spiel.python.algorithms.psro_v2 import best_response_oracle, psro_v2
from open_spiel.python.pytorch import nfsp
from results import record_entry

from battle_pairs_env.envs.openspiel import openspiel_game

EPISODES, ROUNDS = 5_000, 4


class AveragePolicy(policy.Policy):
    def __init__(self, game, agents):
        super().__init__(game, [0, 1])
        self.agents = agents

    def action_probabilities(self, state, player_id=None):
        seat = state.current_player()
        legal = state.legal_actions(seat)
        observations = {
            "current_player": seat,
            "info_state": {seat: state.information_state_tensor(seat)},
            "legal_actions": {seat: legal},
        }
        with self.agents[seat].temp_mode_as(nfsp.MODE.AVERAGE_POLICY):
            step = rl_environment.TimeStep(observations, None, None, None)
            probabilities = self.agents[seat].step(step, is_evaluation=True).probs
        return {action: float(probabilities[action]) for action in legal}


def measure_openspiel_nfsp(game):
    env = rl_environment.Environment(game, seed=0)
    agents = [
        nfsp.NFSP(
            seat,
            env.observation_spec()["info_state"][0],
            RULES.num_actions,
            [64],
            reservoir_buffer_capacity=20_000,
            anticipatory_param=0.1,
            min_buffer_size_to_learn=200,
            learn_every=32,
            rl_learning_rate=1e-3,
            sl_learning_rate=3e-3,
            optimizer_str="adam",
            replay_buffer_capacity=10_000,
            epsilon_decay_duration=EPISODES // 10,
            epsilon_end=0.01,
            update_target_network_every=300,
        )
        for seat in range(2)
    ]
    for _ in range(EPISODES):
        step = env.reset()
        while not step.last():
            step = env.step([agents[step.observations["current_player"]].step(step).action])
        for agent in agents:
            agent.step(step)
    return exploitability.exploitability(game, AveragePolicy(game, agents))


def measure_openspiel_psro(game):
    uniform = policy.TabularPolicy(game)
    oracle = best_response_oracle.BestResponseOracle(game=game, policy=uniform)
    solver = psro_v2.PSROSolver(
        game,
        oracle,
        initial_policies=[uniform, uniform.__copy__()],
        sims_per_entry=200,
        training_strategy_selector="probabilistic",
        meta_strategy_method="nash",
        sample_from_marginals=True,
    )
    for _ in range(ROUNDS):
        solver.iteration()
    mixture = policy_aggregator.PolicyAggregator(game).aggregate(
        range(2), solver.get_policies(), solver.get_meta_strategies()
    )
    return exploitability.exploitability(game, mixture)


if __name__ == "__main__":
    np.random.seed(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    turn_based = pyspiel.convert_to_turn_based(openspiel_game(RULES))
    record_entry("openspiel_check", "nfsp", measure_openspiel_nfsp(turn_based))
    record_entry("openspiel_check", "psro", measure_openspiel_psro(turn_based))
