"""Agents: scripted, search-based, trained and user-defined. Each observes only one seat."""

from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.agents.loading import AGENT_NAMES, AgentLike, load_agent
from battle_pairs_env.agents.player import Player
from battle_pairs_env.agents.search import SearchAgent

__all__ = [
    "AGENT_NAMES",
    "Agent",
    "AgentLike",
    "Player",
    "RecurrentAgent",
    "SearchAgent",
    "load_agent",
]
