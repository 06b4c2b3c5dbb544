"""Sampling a model's actions, tick by tick, on NumPy arrays or on a GPU's tensors."""

from typing import NamedTuple

import numpy as np
import torch

from battle_pairs_env.internal import DeviceArray
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.mlp import Mlp
from battle_pairs_env.policies.networks.feed_forward import export_layer

from ..model import Model
from .masking import has_fixed_shapes, select_rows


class Sample(NamedTuple):
    """A model's outputs for some `rows` of one tick."""

    rows: DeviceArray
    actions: DeviceArray
    action_probabilities: DeviceArray
    values: DeviceArray
    logits: DeviceArray


class Actor:
    """A model in the rows that `is_seated` flags, from their deal, with its recurrent state.

    On the CPU a built-in network runs in compiled code, unless the caller `needs_logits` by action.
    """

    def __init__(
        self,
        model: Model,
        is_seated: DeviceArray,
        generator: torch.Generator,
        needs_logits: bool = False,
    ) -> None:
        self.model, self._generator = model.eval(), generator
        self._is_seated = self._is_playing = is_seated
        self._encoder, self._mlp, self._critic_mlp = model.encoder, None, None
        if model.is_builtin and not (has_fixed_shapes(model.device) or needs_logits):
            self._encoder = Encoder(model.module.network, model.rules)
            self._mlp = Mlp(model.module.export_layers())
            if model.has_centralised_critic:
                self._critic_mlp = Mlp([*map(export_layer, model.module.critic)])
        if model.is_recurrent:
            self._initial_state = model.make_initial_state(len(is_seated))
            self._state = self._initial_state.clone()

    def act(
        self,
        observations: DeviceArray,
        masks: DeviceArray,
        is_decision: DeviceArray,
        states: DeviceArray = None,
    ) -> Sample:
        """Sample at least the `is_decision` rows. `states` is for a centralised critic."""
        device, generator = self.model.device, self._generator
        rows = select_rows(self._is_playing if self.model.is_recurrent else is_decision, device)
        if not has_fixed_shapes(device):
            observations, masks = device.take(observations, rows), device.take(masks, rows)
        logits, values = self._evaluate(self._encoder.encode(observations), rows, states)
        key = device.put(torch.randint(2**62, (1,), generator=generator, device=generator.device))
        return Sample(
            rows, *self._encoder.sample_actions(logits, observations, masks, key), values, logits
        )

    def finish_games(self, dones: DeviceArray) -> None:
        """Reset the recurrent state of the rows whose game has ended."""
        if self.model.is_recurrent:
            self._state = self.model.reset_state(
                self._state, self._initial_state, torch.as_tensor(dones)
            )
            self._is_playing = self._is_seated & ~dones

    def _evaluate(
        self, inputs: DeviceArray, rows: DeviceArray, states: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        if self._mlp:
            outputs = self._mlp.forward(inputs)
            if self._critic_mlp:
                cards = self.model.module.encode_hidden_cards(states, rows, self.model.device)
                return outputs, self._critic_mlp.forward(np.hstack([inputs, cards]))[:, 0]
            return outputs, outputs[:, self._encoder.output_size]
        model, features, rows = self.model, torch.as_tensor(inputs), torch.as_tensor(rows)
        if model.is_recurrent:
            logits, values, state = model.step(features, self._state.index_select(0, rows))
            self._state.index_copy_(0, rows, state)
        else:
            logits, values = model(features, states, rows)
        return model.device.put(logits.detach()), model.device.put(values.detach())
