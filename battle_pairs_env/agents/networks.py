"""Torch modules for `train(network=...)` and for your own training code. They need torch."""

from battle_pairs_env.policies.networks.feed_forward import RankNetwork
from battle_pairs_env.policies.networks.gru import GRU
from battle_pairs_env.policies.networks.ranks import RankFeatures, RankHead

__all__ = ["GRU", "RankFeatures", "RankHead", "RankNetwork"]
