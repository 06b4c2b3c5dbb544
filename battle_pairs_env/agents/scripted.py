"""Agents that follow a short script. None of them but `random` commits a foul.

A script scores each lay-down with a tuple. The legal lay-down with the highest score is played.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import Actions, Masks, Observations, Probabilities, Records
from battle_pairs_env.actions import CARDS_LAID, NUM_ORDINARY_ACTIONS, WAIT
from battle_pairs_env.agents.base import Agent, OneHotAgent
from battle_pairs_env.agents.kernels import SCRIPT, play_script_row
from battle_pairs_env.cards import COPIES_PER_RANK
from battle_pairs_env.rules import Rules
from battle_pairs_env.runtime.cpu import CPU
from battle_pairs_env.runtime.device import Device


class LayDown(NamedTuple):
    size: int
    rank: int
    held: int
    on_table: bool

    @property
    def leaves_one_card(self) -> bool:
        """Whether it is a pair out of three held, or a triplet out of four."""
        return self.size > 1 and self.held - self.size == 1


def score_greedy(lay_down: LayDown) -> tuple[int, ...]:
    """The largest set, and then the highest rank."""
    return lay_down.size, lay_down.rank


def score_careful(lay_down: LayDown) -> tuple[int, ...]:
    """Greedy, but it avoids leaving one card of a rank, and prefers ranks on the table."""
    return not lay_down.leaves_one_card, lay_down.on_table, *score_greedy(lay_down)


def score_patient(lay_down: LayDown) -> tuple[int, ...]:
    """A rank on the table (singly), then a pair out of four, a triplet, and the cheapest pair."""
    if lay_down.on_table:
        return True, True, lay_down.size == 1, lay_down.rank
    return not lay_down.leaves_one_card, False, lay_down.held, -lay_down.rank


#: Each script, and whether it waits whenever it may.
SCRIPTS: dict[str, tuple[Callable[[LayDown], tuple[int, ...]], bool]] = {
    "greedy": (score_greedy, False),
    "careful": (score_careful, False),
    "patient": (score_patient, True),
}


@cache
def _build_priority_table(name: str) -> NDArray[np.int16]:
    """Return a script's priorities, indexed by [rank is on the table, cards held, action]."""
    script, always_waits = SCRIPTS[name]
    table = np.zeros((2, COPIES_PER_RANK + 1, NUM_ORDINARY_ACTIONS), np.int16)
    scores = {
        (on_table, held, action): script(LayDown(len(cards), cards[0], held, bool(on_table)))
        for on_table, held, action in np.ndindex(table.shape)
        if (cards := CARDS_LAID[action])
    }
    for priority, table_index in enumerate(sorted(scores, key=scores.__getitem__), 1):
        table[table_index] = priority
    table[..., WAIT] = table.size if always_waits else 0
    return table


class ScriptedAgent(OneHotAgent):
    """Plays one of `SCRIPTS`. With a GPU as `device`, `choose` takes and returns its tensors."""

    def __init__(self, rules: Rules, name: str, device: Device = CPU) -> None:
        super().__init__(rules, 0, name)
        self._device = device
        self.priorities = device.put(_build_priority_table(name))

    def choose(self, observations: Observations, masks: Masks) -> Actions:
        device, row_count = self._device, len(masks)
        inputs = observations, device.view(masks, np.int64), self.rules.num_players
        actions = device.empty((row_count,), np.int64)
        device.run(play_script_row, row_count, *inputs, self.priorities, actions)
        return actions


class RandomAgent(Agent):
    """Picks uniformly among the actions that the mask allows, fouls included."""

    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        return masks / masks.sum(-1, keepdims=True)

    def choose(self, observations: Observations, masks: Masks) -> Actions:
        return self.sample_from(masks)


def make_script_records(agents: Sequence[Agent]) -> Records:
    """Return a `SCRIPT` record for each scripted or random agent, for `play_out`."""
    records = np.zeros(len(agents), SCRIPT)
    for record, agent in zip(records, agents, strict=True):
        if isinstance(agent, ScriptedAgent):
            record["priorities"] = agent.priorities
        else:
            record["random"], record["key"] = True, agent.next_key()
    return records
