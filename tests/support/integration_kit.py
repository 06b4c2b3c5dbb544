"""Helpers that the adapter tests share."""

import random

import numpy as np

from battle_pairs_env import Agent


def sample_from_masks(masks, rng):
    """Sample a uniform legal action for each mask."""
    return (rng.random(np.shape(masks)) * np.asarray(masks, bool)).argmax(-1)


def get_global_rng_state():
    import torch

    return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()


class Spy(Agent):
    """Plays uniformly, and records its observations. Seeded copies share the list."""

    def __init__(self, rules):
        super().__init__(rules)
        self.shown = []

    def policy(self, observations, masks):
        self.shown += [row.tobytes() for row in observations]
        return masks / masks.sum(-1, keepdims=True)
