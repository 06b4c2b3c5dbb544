"""The Gymnasium spaces that every adapter shares."""

from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium import spaces

from battle_pairs_env.agents.sb3 import RULES_ATTRIBUTE
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.rules import Rules


def make_observation_space(rules: Rules, flat: bool) -> spaces.Space[Any]:
    high = get_observation_layout(rules.num_players, rules.fouls).high
    if flat:
        # A scalar bound: SuperSuit's agent_indicator writes max(high) but declares min(high).
        return spaces.Box(0, high.max(), high.shape, np.float32)
    features = spaces.Box(0, high, dtype=np.float32)
    mask = spaces.Box(0, 1, (rules.num_actions,), np.int8)
    return spaces.Dict({"observation": features, "action_mask": mask})


def make_action_space(rules: Rules) -> spaces.Space[Any]:
    space: Any = spaces.Discrete(rules.num_actions)
    # Stable-Baselines3 saves the space with a model, which can then be played under these rules.
    setattr(space, RULES_ATTRIBUTE, asdict(rules))
    return space
