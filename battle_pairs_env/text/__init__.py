"""Language models as agents: prompts, a parser of replies, and exact rewards."""

from battle_pairs_env.text.agents import ScoredTextAgent, TextAgent
from battle_pairs_env.text.datasets import make_dataset
from battle_pairs_env.text.prompts import PROMPT_VERSION, format_prompt, format_rules
from battle_pairs_env.text.replies import parse_action
from battle_pairs_env.text.scoring import TransformersScorer

__all__ = [
    "PROMPT_VERSION",
    "ScoredTextAgent",
    "TextAgent",
    "TransformersScorer",
    "format_prompt",
    "format_rules",
    "make_dataset",
    "parse_action",
]
