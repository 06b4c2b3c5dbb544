"""Starting from another agent: its weights where they fit, or else behavioural cloning."""

import numpy as np
import torch

from battle_pairs_env import Agent, BatchEnv
from battle_pairs_env.agents.player import Player
from battle_pairs_env.policies.modules import mask_log_softmax

from .adam import Adam
from .model import Model

_GAME_COUNT, _TICK_COUNT, _LEARNING_RATE = 128, 600, 3e-3
#: Keeps every legal action at a few percent, so that training can still discover it.
_SMOOTHING = 0.1


def start_from(model: Model, agent: Agent, rng: np.random.Generator) -> None:
    """Make the model's policy close to the agent's."""
    if model.copy_policy(getattr(agent, "weights", None)):
        return
    teacher_seed, deal_seed = rng.integers(2**63, size=2).tolist()
    teacher, optimizer = Player(agent.seeded(teacher_seed)), Adam(model)
    env = BatchEnv(_GAME_COUNT, rules=model.rules, seed=deal_seed)
    step, state = env.reset(), None
    for _ in range(_TICK_COUNT):
        teacher_actions = teacher.act(step)
        ended = step.done[:, None].repeat(model.rules.num_players, 1)
        observations, masks, actions, dones = (
            torch.as_tensor(array, device=model.device.name).flatten(0, 1)
            for array in (step.observation, step.action_mask != 0, teacher_actions, ended)
        )
        features = model.compute_features(observations)
        if model.is_recurrent:
            # The state carries over from tick to tick, but the gradient does not.
            initial = model.make_initial_state(len(features))
            state = initial if state is None else model.reset_state(state.detach(), initial, dones)
            logits, _, state = model.step(features, state)
        else:
            logits, _ = model(features)
        is_chosen = torch.nn.functional.one_hot(actions, masks.shape[1]) * masks
        targets = _SMOOTHING * masks / masks.sum(1, keepdim=True) + (1 - _SMOOTHING) * is_chosen
        optimizer.zero_grad()
        (-(targets * mask_log_softmax(logits, masks)).sum(1).mean()).backward()
        optimizer.step(_LEARNING_RATE)
        # Some random play shows the agent positions that it would not reach alone.
        explores = rng.random(teacher_actions.shape) < _SMOOTHING
        step = env.step(np.where(explores, env.sample_actions(), teacher_actions))
