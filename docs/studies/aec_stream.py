"""MaskablePPO on the AEC view as one stream of turns, and on `sb3_vec_env`, with equal settings.

The stream is what PettingZoo's Stable-Baselines3 tutorial for Connect Four trains on.
"""

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

from battle_pairs_env import battle_pairs_v0, sb3_vec_env
from battle_pairs_env.evaluation import evaluate


class TurnStreamEnv(gymnasium.Env):
    """Each step gives the reward of the seat that acted, and the observation of the next seat."""

    def __init__(self):
        self.aec = battle_pairs_v0.env(observation_mode="flat", reward="outcome")
        self.observation_space = self.aec.observation_space("player_0")
        self.action_space = self.aec.action_space("player_0")

    def reset(self, *, seed=None, options=None):
        self.aec.reset(seed)
        return self.aec.last()[0], {}

    def step(self, action):
        seat = self.aec.agent_selection
        self.aec.step(action)
        observation, _, terminated, truncated, _ = self.aec.last()
        return observation, self.aec.rewards[seat], terminated, truncated, {}

    def action_masks(self):
        return self.aec.last()[4]["action_mask"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    envs = {
        "stream of turns": DummyVecEnv([TurnStreamEnv] * 512),
        "sb3_vec_env": sb3_vec_env(256, reward="outcome"),
    }
    for name, env in envs.items():
        model = MaskablePPO(
            "MlpPolicy", env, n_steps=16, batch_size=2048, n_epochs=1, learning_rate=6e-3, seed=0
        ).learn(300_000)
        print(f"{name}: {evaluate(model, 'random', games=4000).share:.1%} against random")
