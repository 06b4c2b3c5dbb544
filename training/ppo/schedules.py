"""The coefficients that change during a run."""

from ..config import Config
from ..hooks import Schedule
from .rollout import Rollout

HEAD_START_ITERATIONS = 12


def compute_schedule(config: Config, progress: float, iteration: int) -> Schedule:
    """Return the coefficients when the fraction `progress` of the budget is spent."""
    head_start = 1 + (config.head_start - 1) * max(0, 1 - iteration / HEAD_START_ITERATIONS)
    return Schedule(
        progress=progress,
        learning_rate=config.learning_rate * (1 - progress) * head_start,
        clip=config.clip * head_start**2,
        entropy=config.entropy + (config.final_entropy - config.entropy) * progress,
        # This peaks at `config.barrier`, at a third of the budget.
        barrier=config.barrier * 27 / 4 * progress * (1 - progress) ** 2,
    )


def scale_barrier(schedule: Schedule, rollout: Rollout) -> Schedule:
    """Divide by a seat's decisions per game, so that longer games get no more mistakes."""
    dones = rollout.dones & rollout.is_learner
    game_count = dones[0].sum() + (dones[1:] & ~dones[:-1]).sum()
    decisions_per_game = (rollout.is_decision.sum() / game_count).clamp(min=1)
    return schedule._replace(barrier=schedule.barrier / decisions_per_game)
