"""Masked self-play PPO. Read `rollout`, `advantages`, `loss` and `update`, in that order."""

from .learner import Learner
from .loss import compute_ppo_loss

__all__ = ["Learner", "compute_ppo_loss"]
