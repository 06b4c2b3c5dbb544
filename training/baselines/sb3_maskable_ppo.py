"""sb3-contrib's MaskablePPO in self-play, as in `sb3_selfplay.py`."""

from typing import Any

from battle_pairs_env import Rules
from battle_pairs_env.evaluation.suite import Report

from .. import sb3_selfplay

SEARCH_SPACE = {
    "learning_rate": (2e-3, 3e-2),
    "ent_coef": (0.002, 0.5),
    "gae_lambda": [0.95, 0.8, 1.0],
    "batch_size": [2048, 1024],
    "n_steps": [16, 32],
}


def train(
    rules: Rules,
    steps: int,
    seed: int,
    report: Report,
    network: str = "ranks",
    **hyperparameters: Any,
) -> None:
    """`hyperparameters` are MaskablePPO's."""
    sb3_selfplay.speed_up_torch()
    model = sb3_selfplay.make_model(seed, network, hyperparameters, rules=rules)
    while model.num_timesteps + model.n_steps * model.n_envs <= steps:
        model.learn(1, reset_num_timesteps=False)  # one rollout
        report(model.num_timesteps, sb3_selfplay.export_weights(model))
