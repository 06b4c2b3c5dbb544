"""The public names of `Weights` and `TabularWeights`."""

from battle_pairs_env.policies.weights import TabularWeights, Weights

__all__ = ["TabularWeights", "Weights"]
