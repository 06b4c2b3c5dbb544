"""Record the champion's games as a Minari data set, with masks, and clone it from them.

Run `python examples/minari_cloning.py`. It writes the data set to a temporary directory.
"""

import os
import tempfile

import gymnasium
import minari
import numpy as np
import torch

from battle_pairs_env import load_agent
from battle_pairs_env.agents.networks import RankNetwork
from battle_pairs_env.evaluation import evaluate

DATASET_ID = "battle_pairs/champion-v0"


def record_dataset(games=500):
    """Write the data set to Minari's local directory, which MINARI_DATASETS_PATH sets."""
    env = minari.DataCollector(gymnasium.make("BattlePairs-v0"), record_infos=True)
    champion = load_agent("champion", env.unwrapped.rules, seed=0)
    for seed in range(games):
        (observation, info), terminated = env.reset(seed=seed), False
        while not terminated:
            action = champion.act(observation, info["action_mask"])
            observation, _, terminated, _, info = env.step(action)
    env.create_dataset(DATASET_ID, algorithm_name="champion", description="Against patient.")
    env.close()


def clone_policy(updates=300, seed=0):
    """Fit a network to the recorded actions, and return its weights, which can play as an agent."""
    torch.manual_seed(seed)
    dataset = minari.load_dataset(DATASET_ID)
    # An episode has one more observation and info than it has actions.
    episodes = [(e.observations[:-1], e.infos["action_mask"][:-1], e.actions) for e in dataset]
    columns = zip(*episodes, strict=True)
    features, masks, actions = (torch.as_tensor(np.concatenate(column)) for column in columns)
    decision_rows = (masks.sum(1) > 1).nonzero()[:, 0]

    network = RankNetwork(dataset.recover_environment().unwrapped.rules)
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(updates):
        rows = decision_rows[torch.randint(len(decision_rows), (256,))]
        logits = network(features[rows])[0].masked_fill(masks[rows] == 0, -torch.inf)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, actions[rows]).backward()
        optimizer.step()
    return network.weights()


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["MINARI_DATASETS_PATH"] = directory
        record_dataset()
        print(f"Win rate against the champion: {evaluate(clone_policy(), 'champion').share:.1%}")
