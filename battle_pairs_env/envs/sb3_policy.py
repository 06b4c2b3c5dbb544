"""The rank network as a policy for sb3-contrib's MaskablePPO."""

from copy import copy
from functools import partial
from inspect import signature
from typing import Any, cast

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from battle_pairs_env.agents.networks import RankNetwork
from battle_pairs_env.agents.sb3 import RULES_ATTRIBUTE
from battle_pairs_env.rules import Rules


class _RankNetworkExtractor(BaseFeaturesExtractor):
    """SB3's heads do not see the observation, so this outputs the logits and then the value."""

    def __init__(self, observation_space: Any, rules: Rules, width: int, depth: int) -> None:
        super().__init__(observation_space, rules.num_actions + 1)
        self.network = RankNetwork(rules, width, depth)

    def forward(self, observations: Any) -> Tensor:
        features = observations["observation"] if isinstance(observations, dict) else observations
        logits, values = self.network(features)
        return torch.cat([logits, values[:, None]], 1)


class _ColumnSlice(nn.Module):
    def __init__(self, columns: slice) -> None:
        super().__init__()
        self.columns = columns

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs[:, self.columns]


class RankPolicy(MaskableActorCriticPolicy):
    """A policy that uses the symmetry of the ranks: `MaskablePPO(RankPolicy, env)`.

    `policy_kwargs` may hold `width`, `depth`, `optimizer_class` and `optimizer_kwargs`. The
    observations must be the environment's own, and not normalised or stacked.
    """

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        lr_schedule: Any,
        width: int = 64,
        depth: int = 2,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if not hasattr(action_space, RULES_ATTRIBUTE):
            raise ValueError("RankPolicy needs the action space of a Battle Pairs environment")
        self._sizes = {"width": width, "depth": depth}
        rules = Rules(**getattr(action_space, RULES_ATTRIBUTE))
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            net_arch=[],
            features_extractor_class=_RankNetworkExtractor,
            features_extractor_kwargs={"rules": rules, **self._sizes},
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )

    @property
    def network(self) -> RankNetwork:
        """The torch module. Its `weights()` can be saved and played without torch."""
        return cast(RankNetwork, self.features_extractor.network)

    def __getstate__(self) -> dict[str, Any]:
        # The last distribution holds an autograd graph, which `deepcopy` rejects.
        action_dist: Any = copy(self.action_dist)
        action_dist.distribution = None
        return super().__getstate__() | {"action_dist": action_dist}

    def _build(self, lr_schedule: Any) -> None:
        self._build_mlp_extractor()
        self.action_net = _ColumnSlice(slice(None, -1))
        self.value_net = cast(Any, _ColumnSlice(slice(-1, None)))
        # The gains that SB3 gives its own policies.
        network = self.network
        for module, gain in ((network.layers, 2**0.5), (network.policy, 0.01), (network.value, 1)):
            module.apply(partial(self.init_weights, gain=gain))
        options: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        parameters, names = super()._get_constructor_parameters(), signature(RankPolicy).parameters
        return {name: value for name, value in parameters.items() if name in names} | self._sizes
