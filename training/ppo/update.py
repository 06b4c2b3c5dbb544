"""Gradient steps on one rollout."""

from dataclasses import dataclass

import torch

from battle_pairs_env.policies.modules import mask_log_softmax

from ..adam import Adam
from ..config import Config
from ..distributed import ProcessGroup
from ..hooks import LossFunction, Minibatch, Schedule, call_loss
from ..model import Model
from .advantages import estimate_advantages
from .loss import compute_ppo_loss
from .metrics import UpdateLog, record_step
from .minibatches import Decisions, Selection, flatten_decisions, split_decisions
from .rollout import Rollout
from .schedules import scale_barrier

_MAX_GRADIENT_NORM = 1.0


@dataclass
class Updater:
    """Improves `model`. `loss_function` and `extra_loss` are the user's, if given."""

    model: Model
    reference_policy: Model
    optimizer: Adam
    group: ProcessGroup
    generator: torch.Generator
    loss_function: LossFunction | None
    extra_loss: LossFunction | None

    def update(self, rollout: Rollout, config: Config, schedule: Schedule) -> UpdateLog:
        """Take `config.epochs` passes over the rollout's decisions."""
        model, optimizer, log = self.model.train(), self.optimizer, []
        targets, explained_variance = estimate_advantages(rollout, config, model.rules.num_players)
        decisions = flatten_decisions(rollout, targets)
        schedule = scale_barrier(schedule, rollout) if config.barrier else schedule
        for _ in range(config.epochs):
            parts = split_decisions(targets.is_decision, config.minibatches, model, self.generator)
            for selection in parts:
                optimizer.zero_grad()
                if len(selection.indices):
                    batch = self._make_minibatch(selection, rollout, decisions, config, schedule)
                    loss = call_loss(self.loss_function or compute_ppo_loss, batch)
                    extra_loss = call_loss(self.extra_loss, batch) if self.extra_loss else None
                    (loss if extra_loss is None else loss + extra_loss).backward()
                    log.append(record_step(batch, loss, extra_loss))
                self.group.average_gradients(optimizer.parameters)  # a rank with no decisions too
                optimizer.step(schedule.learning_rate, _MAX_GRADIENT_NORM)
        return UpdateLog(log, schedule.clip, explained_variance)

    def _make_minibatch(
        self,
        selection: Selection,
        rollout: Rollout,
        decisions: Decisions,
        config: Config,
        schedule: Schedule,
    ) -> Minibatch:
        rows = Decisions._make(field.index_select(0, selection.indices) for field in decisions)
        features = self.model.compute_features(rows.observations)
        log_probabilities, values = selection.evaluate(self.model, rollout, features, rows.masks)
        played_log_probabilities = log_probabilities.gather(1, rows.actions[:, None]).squeeze(1)
        behavior = mask_log_softmax(rows.logits, rows.masks) if config.loss_function else None
        reference = None
        if config.uses_reference_policy:
            reference, _ = selection.evaluate(self.reference_policy, rollout, features, rows.masks)
        return Minibatch(
            network=self.model.module,
            features=features,
            masks=rows.masks,
            actions=rows.actions,
            log_probabilities=log_probabilities,
            values=values,
            advantages=rows.advantages,
            returns=rows.returns,
            progress=schedule.progress,
            log_ratios=played_log_probabilities - rows.action_log_probabilities,
            # The softmax equals exp(), which is slow at masked actions.
            entropies=-(log_probabilities.softmax(1) * log_probabilities).sum(1),
            behavior_log_probabilities=behavior,
            reference_log_probabilities=reference,
            schedule=schedule,
            config=config,
        )
