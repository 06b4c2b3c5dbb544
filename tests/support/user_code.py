"""Agents, networks and hooks as a user would write them. Tests also load this as FILE.py:NAME."""

import numpy as np
import torch
from torch import nn

from battle_pairs_env import Agent, RecurrentAgent


class Highest(Agent):
    def policy(self, observations, masks):
        return np.eye(masks.shape[1])[(masks * np.arange(1, 1 + masks.shape[1])).argmax(1)]


def lowest(observation):
    return observation["action_mask"].argmax()


class Net(nn.Module):
    """Dropout draws at random and batch normalisation has buffers, so resuming must keep both."""

    def __init__(self, rules):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(rules.num_features, 32), nn.Dropout(0.05), nn.ReLU())
        self.norm = nn.BatchNorm1d(32, momentum=0.01)
        self.policy, self.value = nn.Linear(32, rules.num_actions), nn.Linear(32, 1)

    def forward(self, features):
        hidden = self.trunk(features)
        return self.policy(hidden), self.value(self.norm(hidden)).squeeze(1)


class Lstm(nn.Module):
    def __init__(self, rules):
        super().__init__()
        self.cell = nn.LSTMCell(rules.num_features, 16)
        self.policy, self.value = nn.Linear(16, rules.num_actions), nn.Linear(16, 1)

    def initial_state(self, rows):
        return torch.zeros(rows, 2, 16)

    def forward(self, features, state):
        hidden, cell = self.cell(features, state.unbind(1))
        return self.policy(hidden), self.value(hidden).squeeze(1), torch.stack([hidden, cell], 1)


def compute_wait_loss(batch):
    return batch.log_probabilities[:, 0].exp().mean()


def subtract_step_cost(step):
    return step.reward - 0.01


class Witness(RecurrentAgent):
    """Plays at random, and fails unless its state holds this seat's previous tick."""

    def __init__(self, rules, seed=None):
        super().__init__(rules, seed)
        self.counts = {"deals": 0, "ticks": 0, "forced": 0}  # shared with seeded copies

    def initial_state(self, rows):
        return np.full((rows, 2, 13), -1)

    def policy(self, observations, masks, state):
        def read_field(name):
            return observations[:, self.layout[name]].astype(int)

        seats = [f"seat_{seat}" for seat in range(self.rules.num_players)]
        laid, table = read_field("seat_0.laid"), sum(read_field(f"{seat}.laid") for seat in seats)
        is_new, laid_now = (
            state[:, 0, 0] < 0,
            sum(read_field(f"{seat}.last_size") for seat in seats),
        )
        assert not table[is_new].any(), "the state was reset in the middle of a game"
        since = (table - state[:, 1]).sum(1) - laid_now[:, 0]
        assert not since[~is_new].any(), "a tick was missed, or the state outlived its game"
        assert (laid >= state[:, 0]).all(), "the state belongs to another seat"
        self.counts["deals"] += is_new.sum()
        self.counts["ticks"] += len(masks)
        self.counts["forced"] += (masks.sum(1) == 1).sum()
        return masks / masks.sum(1, keepdims=True), np.stack([laid, table], 1)
