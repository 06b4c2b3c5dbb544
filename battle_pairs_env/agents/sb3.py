"""Stable-Baselines3 models as agents. Nothing here imports torch until it is given a model."""

import math
import sys
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import Features, Masks, Observations, Probabilities
from battle_pairs_env.agents.base import Agent, RecurrentAgent
from battle_pairs_env.observations.validation import to_compact_observations
from battle_pairs_env.rules import Rules

_CHUNK_ROW_COUNT = 4096  # bounds memory use
#: The attribute in which this package's action spaces store their rules, as a dict.
RULES_ATTRIBUTE = "battle_pairs_rules"


def is_sb3_model(candidate: object) -> bool:
    """Return whether it is a Stable-Baselines3 model or policy, without importing the library."""
    common = sys.modules.get("stable_baselines3.common")  # no model can exist before its import
    bases = (common.base_class.BaseAlgorithm, common.policies.BasePolicy) if common else ()
    return isinstance(candidate, bases)


def get_sb3_rules(model: Any) -> list[Rules]:
    """Return the rules that a model was first trained under and those of its environment, if known.

    They differ only if it was loaded with another environment, and it may then have learned either.
    """
    spaces = model.action_space, getattr(getattr(model, "env", None), "action_space", None)
    recorded = (getattr(space, RULES_ATTRIBUTE, None) for space in spaces)
    return list(dict.fromkeys(Rules(**settings) for settings in recorded if settings))


class Sb3Agent(Agent):
    """A copy of a model's policy, with the observation preprocessing of its wrappers.

    Its state is one float32 row for each seat: the stacked frames, and then the LSTM's two states.
    """

    def __init__(self, model: Any, rules: Rules, seed: int | None) -> None:
        super().__init__(rules, seed, type(model).__name__)
        policy = getattr(model, "policy", model)
        self._is_dict = hasattr(policy.observation_space, "spaces")
        self._shapes = self._get_input_shapes(policy, rules)
        self._frame_count = math.prod(self._shapes["observation"]) // self.layout.size
        self._pads_with_first_frame = self._get_padding_type(model) == "reset"
        self._normalizer = self._copy_normalizer(model)
        lstm = getattr(policy, "lstm_actor", None)
        self._lstm_shape = (2, lstm.num_layers, lstm.hidden_size) if lstm else (0,)
        # With several frames, a trailing flag is set after the first tick.
        stack_size = sum(map(math.prod, self._shapes.values())) + 1
        self._lstm_offset = stack_size if self._frame_count > 1 else 0
        self.state_size = self._lstm_offset + math.prod(self._lstm_shape)
        try:  # evaluate one row now, so that an unsupported policy cannot fail during a game
            self._policy = _copy_frozen_policy(policy)
            masks = np.ones((1, rules.num_actions), np.int8)
            self.policy(np.zeros((1, rules.num_features), np.uint8), masks)
        except (AttributeError, TypeError, RuntimeError) as error:
            raise ValueError(
                f"cannot read the logits or action values of {type(policy)}; pass a function "
                "instead, such as lambda observation: model.predict(observation['observation'])[0]"
            ) from error

    def policy(self, observations: Observations, masks: Masks, state: Any = None) -> Probabilities:
        """Return the masked policy, or else the one-hot best action. Update `state` in place."""
        state = np.zeros((len(masks), self.state_size), np.float32) if state is None else state
        scores = np.empty(masks.shape)
        frames, lstm_state = state[:, : self._lstm_offset], state[:, self._lstm_offset :]
        for start in range(0, len(masks), _CHUNK_ROW_COUNT):
            chunk = slice(start, start + _CHUNK_ROW_COUNT)
            inputs = self._build_inputs(observations[chunk], masks[chunk], frames[chunk])
            scores[chunk] = self._compute_scores(inputs, lstm_state[chunk])
        if np.isnan(scores).any():
            raise ValueError(f"{self.name} returned NaN scores; did it diverge?")
        scores[masks == 0] = -np.inf
        if not hasattr(self._policy, "get_distribution"):
            return np.eye(masks.shape[1])[scores.argmax(-1)]
        exponentials = np.exp(scores - scores.max(-1, keepdims=True))
        return exponentials / exponentials.sum(-1, keepdims=True)

    def _build_inputs(self, observations: Observations, masks: Masks, frames: Features) -> Any:
        """Apply the wrappers' normalization and frame stacking, and update `frames` in place."""
        parts = {"observation": observations * self.layout.scale, "action_mask": masks}
        inputs: Any = parts if self._is_dict else parts["observation"]
        # VecNormalize may lie inside the frame stack or outside it.
        normalizer, frame_shape = self._normalizer, (self.layout.size,)
        if normalizer and _get_shapes(normalizer.observation_space)["observation"] == frame_shape:
            inputs, normalizer = normalizer.normalize_obs(inputs), None
        if self._frame_count > 1:
            parts, start = inputs if self._is_dict else {"observation": inputs}, 0
            is_first = frames[:, -1] == 0
            for key, shape in self._shapes.items():
                stack, newest_frame = frames[:, start : start + math.prod(shape)], parts[key]
                if self._pads_with_first_frame:
                    stack[is_first] = np.tile(newest_frame[is_first], self._frame_count)
                stack[:] = np.hstack([stack[:, newest_frame.shape[1] :], newest_frame])
                parts[key], start = stack.reshape(-1, *shape).copy(), start + stack.shape[1]
            frames[:, -1] = 1
            inputs = parts if self._is_dict else parts["observation"]
        return normalizer.normalize_obs(inputs) if normalizer else inputs

    def _compute_scores(self, inputs: Any, lstm_state: Features) -> NDArray[np.float32]:
        """Return logits or action values, and update `lstm_state` in place."""
        import torch

        policy, row_count = self._policy, len(lstm_state)
        inputs = policy.obs_to_tensor(inputs)[0]
        if lstm_state.size:
            state = torch.tensor(lstm_state).view(row_count, *self._lstm_shape).movedim(0, 2)
            state, episode_starts = state.contiguous(), torch.zeros(row_count)
            distribution, states = policy.get_distribution(inputs, tuple(state), episode_starts)
            lstm_state[:] = torch.stack(states).movedim(2, 0).reshape(row_count, -1).numpy()
            return distribution.distribution.logits.numpy()
        if hasattr(policy, "get_distribution"):
            return policy.get_distribution(inputs).distribution.logits.numpy()
        if hasattr(policy, "quantile_net"):
            return policy.quantile_net(inputs).mean(1).numpy()
        if hasattr(policy, "action_net"):  # ARS, which plays its highest score
            features = policy.extract_features(inputs, policy.features_extractor)
            return policy.action_net(features).numpy()
        return policy.q_net(inputs).numpy()

    def _get_input_shapes(self, policy: Any, rules: Rules) -> dict[str, tuple[int, ...]]:
        space, shapes = policy.observation_space, _get_shapes(policy.observation_space)
        sizes = {"observation": rules.num_features, "action_mask": rules.num_actions}
        sizes = sizes if self._is_dict else {"observation": rules.num_features}
        frames = math.prod(shapes.get("observation", ())) // rules.num_features
        concatenated_shapes = {key: (frames * size,) for key, size in sizes.items()}
        stacked_shapes = {key: (frames, size) for key, size in sizes.items()}
        action_count = getattr(policy.action_space, "n", None)
        if shapes not in (concatenated_shapes, stacked_shapes) or action_count != rules.num_actions:
            raise ValueError(
                f"{self.name} was made for other rules or with other wrappers: these rules have "
                f"{rules.num_features} features and {rules.num_actions} actions, and it has "
                f"observations of shape {shapes} and {policy.action_space}"
            )
        if (space["observation"] if self._is_dict else space).low.any():
            raise ValueError(
                f"{self.name} was trained behind a wrapper that rescales observations, which an "
                "agent cannot reproduce; the features are already scaled"
            )
        return shapes

    def _get_padding_type(self, model: Any) -> str:
        """Return the stack's padding at a deal. Only Gymnasium's wrapper stacks on a new axis."""
        if len(self._shapes["observation"]) == 1 or self._frame_count == 1:
            return "zero"
        env = getattr(model, "env", None)
        padding = env.get_attr("padding_type")[0] if env and env.has_attr("padding_type") else None
        if padding not in ("reset", "zero"):
            raise ValueError(
                f"{self.name} reads stacked frames, but does not record their padding; load it "
                "with its FrameStackObservation environment, whose padding_type is reset or zero"
            )
        return str(padding)

    def _copy_normalizer(self, model: Any) -> Any:
        normalizer = getattr(model, "_vec_normalize_env", None)
        if normalizer is not None:
            return deepcopy(normalizer)  # the copy excludes its environment
        # A saved model holds no statistics, but its last observation tells whether it needs them.
        remedy = f"{self.name}.load(path, VecNormalize.load(statistics, env))"
        last_observation = getattr(model, "_last_obs", None)
        if last_observation is not None:
            try:
                features = last_observation["observation"] if self._is_dict else last_observation
                to_compact_observations(features.reshape(-1, self.layout.size), self.layout)
            except ValueError:
                raise ValueError(
                    f"{self.name} was trained on normalised observations; load it with its "
                    f"statistics: {remedy}"
                ) from None
        # Loading with an environment erases that, and leaves only this. It is set by VecNormalize,
        # with or without `norm_obs`, and by every off-policy algorithm.
        elif getattr(model, "_last_original_obs", None) is not None:
            raise ValueError(
                f"{self.name} may have been trained on normalised observations. If so, load it "
                f"with its statistics: {remedy}. If not, load it with no environment: "
                f"{self.name}.load(path)"
            )
        return None


class RecurrentSb3Agent(RecurrentAgent):
    """A model with an LSTM, stacked frames, or both."""

    def __init__(self, model: Sb3Agent, seed: int | None) -> None:
        super().__init__(model.rules, seed, model.name)
        self._model = model

    def initial_state(self, rows: int) -> Features:
        """Return zeros, as Stable-Baselines3 starts an episode."""
        return np.zeros((rows, self._model.state_size), np.float32)

    def policy(  # type: ignore[override]
        self, observations: Observations, masks: Masks, state: Features
    ) -> tuple[Probabilities, Features]:
        state = state.copy()
        return self._model.policy(observations, masks, state), state


def make_sb3_agent(model: Any, rules: Rules, seed: int | None) -> Agent:
    agent = Sb3Agent(model, rules, seed)
    return RecurrentSb3Agent(agent, seed) if agent.state_size else agent


def _get_shapes(space: Any) -> dict[str, tuple[int, ...]]:
    parts = space.items() if hasattr(space, "items") else [("observation", space)]
    return {key: part.shape for key, part in parts}


def _copy_frozen_policy(policy: Any) -> Any:
    """Return a CPU copy. Building or loading a policy would advance the global random state."""
    # The last distribution holds a graph, which cannot be copied; the optimizer is not needed.
    distribution = getattr(getattr(policy, "action_dist", None), "distribution", None)
    optimizer = getattr(policy, "optimizer", None)
    clone = deepcopy(policy, {id(part): None for part in (distribution, optimizer)})
    clone.set_training_mode(False)
    return clone.cpu().requires_grad_(False)
