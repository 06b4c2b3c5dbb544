"""Self-play PPO in RLlib, with masks, in one process and without starting Ray.

Run `python examples/rllib_ppo.py`. It drives RLlib's own env runner and learner by hand.
"""

import os

os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # Ray reads this on import, and then never self-starts

import numpy as np
import torch
from gymnasium.spaces import Box, Dict
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env import MultiAgentEnv
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

from battle_pairs_env import battle_pairs_v0
from battle_pairs_env.evaluation import evaluate


def convert_observation(observation):
    """Return an observation with the key and the float mask that RLlib's masking module expects."""
    mask = observation["action_mask"].astype(np.float32)
    return {"observations": observation["observation"], "action_mask": mask}


class BattlePairs(MultiAgentEnv):
    """`parallel_env` for RLlib. Its `env_config` holds the settings."""

    def __init__(self, config=None):
        super().__init__()
        self.game = game = battle_pairs_v0.parallel_env(**(config or {}))
        self.agents = self.possible_agents = game.possible_agents
        features = game.observation_space("player_0")["observation"]
        space = Dict(observations=features, action_mask=Box(0, 1, (game.rules.num_actions,)))
        self.observation_spaces = dict.fromkeys(self.agents, space)
        self.action_spaces = game.action_spaces

    def reset(self, *, seed=None, options=None):
        observations, infos = self.game.reset(seed, options)
        return {seat: convert_observation(value) for seat, value in observations.items()}, infos

    def step(self, actions):
        observations, rewards, terminated, truncated, infos = self.game.step(actions)
        for flags in (terminated, truncated):
            flags["__all__"] = all(flags.values())
        observations = {seat: convert_observation(value) for seat, value in observations.items()}
        return observations, rewards, terminated, truncated, infos


def train(iterations=6, ticks_per_iteration=1000, seed=0):
    """Return the trained policy, as a function that is accepted as an agent."""
    config = (
        PPOConfig()
        # The check plays masked actions, which by default would only cost points.
        .environment(BattlePairs, env_config={"illegal_action": "raise"}, disable_env_checking=True)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(
            rl_module_spec=RLModuleSpec(
                ActionMaskingTorchRLModule, model_config={"fcnet_hiddens": [64, 64]}
            )
        )
        .training(lr=2e-3, gamma=1.0, lambda_=0.9, use_kl_loss=False)
        .debugging(seed=seed)
    )
    runner = MultiAgentEnvRunner(config)
    learner = config.build_learner(spaces=runner.get_spaces())
    for _ in range(iterations):
        runner.module.set_state(learner.module.get_state(inference_only=True))
        episodes = runner.sample(num_timesteps=ticks_per_iteration)
        learner.update(episodes=episodes, num_epochs=4, minibatch_size=512)
    runner.stop()

    def policy(observation):
        rows = {
            key: torch.as_tensor(part)[None]
            for key, part in convert_observation(observation).items()
        }
        logits = learner.module["shared"].forward_inference({"obs": rows})["action_dist_inputs"]
        return logits[0].softmax(-1).detach().numpy()

    return policy


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("Win rate against random:", evaluate(train(), "random", games=2000).share)
