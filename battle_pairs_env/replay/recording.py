"""Recording a game between agents."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from battle_pairs_env.agents.player import Player
from battle_pairs_env.agents.table import SeatAgents, load_seat_agents, resolve_table_rules
from battle_pairs_env.game import Game
from battle_pairs_env.replay.replay import Replay


def record_game(
    agents: SeatAgents = None,
    *,
    seed: int | None = None,
    deal: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    **settings: Any,
) -> Replay:
    """Play one game between `agents`, and return its replay, with their action probabilities.

    Args:
        agents: one agent per seat, or one for all, in any form that `load_agent` accepts.
            None is the champion, or `patient` where there is none for the rules.
        seed: seeds the deal, the catches and the agents. None uses OS entropy.
        deal: one string per seat: the hand, then the pile from the top down.
        names: a name for each seat, instead of the agents' names.
        settings: `rules`, or `variant` and its overrides. A list of agents sets `num_players`.
    """
    rules = resolve_table_rules(agents, settings)
    initial_game = Game(rules, seed=seed, deal=deal)
    players = [Player(agent) for agent in load_seat_agents(agents, rules, rules.num_players, seed)]
    game, actions, probabilities = initial_game.copy(), [], []
    while not game.done:
        decisions = [player.decide(game.observation(seat)) for seat, player in enumerate(players)]
        actions.append([action for action, _ in decisions])
        probabilities.append([policy for _, policy in decisions])
        game.step(actions[-1])
    names = [player.agent.name for player in players] if names is None else names
    return replace(Replay.of(initial_game, actions, names), probabilities=np.array(probabilities))
