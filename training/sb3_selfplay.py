"""Self-play with Stable-Baselines3's MaskablePPO: one policy learns from every seat at once.

Copy and edit this file, or run it unchanged:

    python -m battle_pairs_training.sb3_selfplay --out runs/sb3
    python -m battle_pairs_training.sb3_selfplay --variant house --players 3 --samples 3000000
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from torch import nn

from battle_pairs_env import sb3_vec_env
from battle_pairs_env.envs.sb3_policy import RankPolicy
from battle_pairs_env.evaluation import evaluate
from battle_pairs_env.internal import add_path_to_errors, check_choice, check_int
from battle_pairs_env.policies.weights import WEIGHTS_FILE, Weights
from battle_pairs_env.rules import VARIANTS

SAMPLES = 1_000_000
NUM_GAMES = 256
WIDTH = 64
# Simulation is cheap, so use one epoch, large batches and a high learning rate.
_COMMON_HYPERPARAMETERS = {"n_steps": 16, "n_epochs": 1, "gamma": 1.0, "gae_lambda": 0.95}
HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "ranks": _COMMON_HYPERPARAMETERS
    | {"batch_size": 1024, "learning_rate": 6e-3, "ent_coef": 0.02},
    "mlp": _COMMON_HYPERPARAMETERS | {"batch_size": 2048, "learning_rate": 6e-3, "ent_coef": 0.01},
}


class Trunk(BaseFeaturesExtractor):
    """Two layers that the policy and the value share, at half the cost of SB3's separate ones."""

    def __init__(self, observation_space: Any, width: int = WIDTH) -> None:
        super().__init__(observation_space, width)
        self.layers = nn.Sequential(*create_mlp(observation_space.shape[0], 0, [width, width]))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Return the hidden features."""
        return self.layers(features)


def speed_up_torch() -> None:
    """Use one thread, which suits so small a network, and disable distribution validation."""
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)


def make_model(
    seed: int = 0, network: str = "ranks", hyperparameters: Any = None, **settings: Any
) -> MaskablePPO:
    """Return an untrained model with its environment. `settings` go to `sb3_vec_env`."""
    network = check_choice("network", network, HYPERPARAMETERS)
    policy_kwargs: dict[str, Any] = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}
    if network == "mlp":
        policy_kwargs |= {"features_extractor_class": Trunk, "net_arch": []}
    return MaskablePPO(
        RankPolicy if network == "ranks" else "MlpPolicy",
        sb3_vec_env(NUM_GAMES, **settings),
        policy_kwargs=policy_kwargs,
        seed=seed,
        device="cpu",
        **HYPERPARAMETERS[network] | (hyperparameters or {}),
    )


def train(samples: int = SAMPLES, seed: int = 0, **options: Any) -> MaskablePPO:
    """Return `make_model`'s model, trained on `samples` actions. This calls `speed_up_torch`."""
    speed_up_torch()
    return make_model(seed, **options).learn(check_int("samples", samples, 1))


def export_weights(model: Any) -> Weights:
    """Return the policy in the form that `load_agent` reads without torch or pickle."""
    if isinstance(model.policy, RankPolicy):
        return model.policy.network.weights()
    first, _, second, _ = model.policy.features_extractor.layers
    layers = [(layer.weight, layer.bias) for layer in (first, second, model.policy.action_net)]
    return Weights(model.env.rules, "mlp", layers)


def main(argv: list[str] | None = None) -> None:
    """Train, save and evaluate a model."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--samples", type=int, default=SAMPLES, help="default: %(default)s")
    parser.add_argument("--variant", default="classic", help=", ".join(VARIANTS))
    parser.add_argument("--players", type=int, default=2, help="2, 3 or 4")
    parser.add_argument("--network", default="ranks", help="ranks, or mlp for a plain network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a new or empty directory for the model")
    arguments = parser.parse_args(argv)
    output_directory = arguments.out
    settings = {"variant": arguments.variant, "num_players": arguments.players}
    try:
        if output_directory:
            output_directory = output_directory.expanduser()
            output_directory.mkdir(parents=True, exist_ok=True)
            if any(output_directory.iterdir()):
                raise ValueError(f"{output_directory} is not empty; choose a new directory")
        model = train(arguments.samples, arguments.seed, network=arguments.network, **settings)
        if output_directory:
            with add_path_to_errors(output_directory / "model.zip"):
                model.save(output_directory / "model.zip")
            export_weights(model).save(output_directory / WEIGHTS_FILE)
    except (ValueError, OSError, MemoryError) as error:
        parser.exit(2, f"error: {error}\n")
    for opponent in ("random", "patient"):
        win_rate = evaluate(model, f"builtin:{opponent}").share
        print(f"Share of wins against {opponent}: {win_rate:.1%}")


if __name__ == "__main__":
    main()
