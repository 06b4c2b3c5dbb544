"""DQN in Tianshou: one seat against `random`, with masks in acting, exploring and targets.

Run `python examples/tianshou_dqn.py`.
"""

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from battle_pairs_env import gym_env
from battle_pairs_env.evaluation import evaluate

NUM_GAMES, GAMMA = 16, 0.99


def rename_keys(observation):
    """Use the keys under which Tianshou looks for features and mask."""
    return {"obs": observation["observation"], "mask": observation["action_mask"]}


def make_env():
    env = gym_env("random", observation_mode="dict", illegal_action="raise", shaping_gamma=GAMMA)
    space = gymnasium.spaces.Dict(rename_keys(env.observation_space))
    return gymnasium.wrappers.TransformObservation(env, rename_keys, space)


def train(steps=25_000, seed=0):
    """Return the trained policy, as a function that is accepted as an agent."""
    np.random.seed(seed)  # Tianshou explores with NumPy's global stream
    torch.manual_seed(seed)
    env, envs = make_env(), DummyVectorEnv([make_env] * NUM_GAMES)
    envs.seed(seed * NUM_GAMES)
    network = Net(
        state_shape=env.observation_space["obs"].shape,
        action_shape=env.action_space.n,
        hidden_sizes=[64, 64],
    )
    dqn = DQN(
        policy=DiscreteQLearningPolicy(
            model=network, action_space=env.action_space, eps_training=0.1
        ),
        optim=AdamOptimizerFactory(lr=1e-3),
        gamma=GAMMA,
        n_step_return_horizon=5,
        target_update_freq=100,
    )
    collector = Collector(dqn, envs, VectorReplayBuffer(steps, NUM_GAMES), exploration_noise=True)
    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_env_steps=16 * NUM_GAMES,
            update_step_num_gradient_steps_per_sample=1 / 32,
            batch_size=256,
            show_progress=False,
        )
    )

    @torch.no_grad()
    def policy(observation):
        values = network(observation["observation"][None])[0][0].numpy()
        return np.where(observation["action_mask"], values, -np.inf).argmax()

    return policy


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("Win rate against random:", evaluate(train(), "random", games=2000).share)
