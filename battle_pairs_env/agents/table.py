"""Choosing the rules and the agents for one game, from a list with one entry per seat."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from battle_pairs_env._util.checks import make_seed_sequence
from battle_pairs_env.agents import loading
from battle_pairs_env.agents.base import Agent
from battle_pairs_env.agents.pool import to_agent_list
from battle_pairs_env.rules import Rules

#: An agent for each seat, or one for all. None is the champion for the rules, or else `patient`.
type SeatAgents = loading.AgentLike | Sequence[loading.AgentLike | None] | None


def resolve_table_rules(agents: SeatAgents, settings: dict[str, Any], user_seats: int = 0) -> Rules:
    """Resolve rules as `evaluate` does. If no agent has any, a list sets `num_players`."""
    specs = to_agent_list(agents)
    has_rules = settings.get("rules") is not None
    if len(specs) > 1 and not has_rules and not loading.find_agent_rules(specs, bool(settings)):
        settings = {"num_players": len(specs) + user_seats} | settings
    return loading.resolve_rules(specs, **settings)


def load_seat_agents(
    agents: SeatAgents, rules: Rules, seat_count: int, seed: int | None, label: str = "agents"
) -> list[Agent]:
    """Load `seat_count` agents with independent random streams. None is the default agent."""
    specs = to_agent_list(agents)
    if len(specs) not in (1, seat_count):
        expected = "one" if seat_count == 1 else f"one for all seats or {seat_count}"
        raise ValueError(
            f"got {len(specs)} {label}, but a game of {rules.num_players} players takes {expected}"
        )
    default_agent = "builtin:champion" if loading.find_shipped_file(rules) else "builtin:patient"
    loaded = [loading.load_agent(default_agent if spec is None else spec, rules) for spec in specs]
    seeds = make_seed_sequence(seed).spawn(1)[0].generate_state(seat_count).tolist()
    return [agent.seeded(None if seed is None else key) for agent, key in zip(cycle(loaded), seeds)]
