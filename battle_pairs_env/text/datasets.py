"""Prompts with the exact value of each legal reply, as a verifiable reward."""

from hashlib import sha256
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Observations
from battle_pairs_env._util.checks import check_float, check_int
from battle_pairs_env.agents import AgentLike
from battle_pairs_env.cards import RANK_VALUES
from battle_pairs_env.evaluation import compute_action_values, solve_equilibrium
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.rules import Rules
from battle_pairs_env.text.prompts import format_full_prompts, list_legal_replies

_POSITION_FIELDS = ("hand", "seat_0.laid", "seat_0.sets", "seat_1.laid", "seat_1.sets")


def make_dataset(
    rules: Rules, agent: AgentLike | None = None, *, test_fraction: float = 0.2, seed: int = 0
) -> dict[str, list[dict[str, Any]]]:
    """Return "train" and "test" rows: one for each observation with a choice in self-play.

    A row has the `prompt`, its `reach_probability` and, for each legal action, an entry in
    `actions`, `replies`, `probabilities` (the agent's) and `values` (the expected outcome).

    Args:
        rules: as for `compute_action_values`.
        agent: plays both seats, before and after the action. By default, an equilibrium.
        test_fraction: the probability that a position is held out, with all of its observations.
        seed: determines the split, which does not depend on `agent`.
    """
    test_fraction = check_float("test_fraction", test_fraction, 0, 1)
    seed = check_int("seed", seed, 0)
    agent = solve_equilibrium(rules).agent if agent is None else agent
    table = compute_action_values(agent, agent, rules)
    splits: dict[str, list[dict[str, Any]]] = {"train": [], "test": []}
    prompts = format_full_prompts(table.observations, table.action_masks, rules)
    for row, prompt in enumerate(prompts):
        actions = np.flatnonzero(table.action_masks[row])
        is_held_out = _hash_position(table.observations[row], seed) < test_fraction
        splits["test" if is_held_out else "train"].append(
            {
                "prompt": prompt,
                "reach_probability": float(table.reach_probabilities[row]),
                "actions": actions.tolist(),
                "replies": list_legal_replies(table.action_masks[row]),
                "probabilities": table.action_probabilities[row, actions].tolist(),
                "values": table.action_values[row, actions].tolist(),
            }
        )
    return splits


def _hash_position(observation: Observations, seed: int) -> float:
    """Hash the hand and the table to [0, 1), ignoring the order of ranks of equal value.

    The last tick is ignored too: prompts that differ only in it are near duplicates.
    """
    layout = get_observation_layout(2, fouls=False)
    fields = [observation[layout[name]].tolist() for name in _POSITION_FIELDS]
    position = sorted(zip(RANK_VALUES, *fields, strict=True))
    return int.from_bytes(sha256(repr((seed, position)).encode()).digest()[:6]) / 2**48
