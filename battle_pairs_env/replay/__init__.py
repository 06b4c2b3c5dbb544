"""Recorded games: small JSON files that replay exactly."""

from battle_pairs_env.replay.recording import record_game
from battle_pairs_env.replay.replay import Replay
from battle_pairs_env.replay.wrappers import RecordBatch, RecordReplays

__all__ = ["RecordBatch", "RecordReplays", "Replay", "record_game"]
