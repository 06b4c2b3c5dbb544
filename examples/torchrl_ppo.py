"""Self-play PPO in TorchRL: one policy, with masked logits, plays every seat.

Run `python examples/torchrl_ppo.py`.
"""

import torch
from tensordict.nn import TensorDictModule
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss, ValueEstimators

from battle_pairs_env import battle_pairs_v0
from battle_pairs_env.evaluation import evaluate

# TorchRL stacks "player_0", "player_1", ... into one group, and moves the mask beside them.
OBSERVATION, MASK = ("player", "observation"), ("player", "action_mask")
LOGITS, VALUE = ("player", "logits"), ("player", "state_value")


def train(iterations=8, ticks_per_iteration=500, seed=0):
    """Return the trained policy, as a function that is accepted as an agent."""
    torch.manual_seed(seed)
    game = battle_pairs_v0.parallel_env(observation_mode="flat", illegal_action="raise")
    env = PettingZooWrapper(game, categorical_actions=True, seed=seed)
    logits = MLP(game.layout.size, game.rules.num_actions, num_cells=[64])
    actor = ProbabilisticActor(
        TensorDictModule(logits, [OBSERVATION], [LOGITS]),
        in_keys={"logits": LOGITS, "mask": MASK},
        out_keys=[env.action_key],
        distribution_class=MaskedCategorical,
        default_interaction_type="random",
        return_log_prob=True,
    )
    critic = TensorDictModule(MLP(game.layout.size, 1, num_cells=[64]), [OBSERVATION], [VALUE])
    loss = ClipPPOLoss(
        actor, critic, normalize_advantage=True, normalize_advantage_exclude_dims=[1]
    )
    loss.set_keys(
        reward=env.reward_key,
        action=env.action_key,
        value=VALUE,
        done=("player", "done"),
        terminated=("player", "terminated"),
    )
    loss.make_value_estimator(ValueEstimators.GAE, gamma=1.0, lmbda=0.9)
    optimizer = torch.optim.Adam(loss.parameters(), 3e-3)

    for _ in range(iterations):
        with torch.no_grad():
            ticks = env.rollout(ticks_per_iteration, actor, break_when_any_done=False)
            loss.value_estimator(ticks)
        for _ in range(8):
            losses = loss(ticks)
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            optimizer.step()

    @torch.no_grad()
    def policy(observation):
        scores = logits(torch.as_tensor(observation["observation"]))
        masked = torch.as_tensor(observation["action_mask"] == 0)
        return scores.masked_fill(masked, -torch.inf).softmax(-1).numpy()

    return policy


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("Win rate against random:", evaluate(train(), "random", games=2000).share)
